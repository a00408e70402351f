"""A project whose prompt is edited, with a scripted model that does as well as the prompt says."""

import json
import re

from tests.support.project import EXPERIMENT


def answer(call):
    """ "Know 2 to 5. Say 3" is answered rightly, and "Know 2 to 5. Say 7" is not."""
    low, high, number = map(int, re.findall(r"\d+", call.prompt))
    return str(number) if low <= number < high else f"unsure of {low}-{high}"


def start(project, rows=6, **matrix):
    project.dataset(rows)
    project.experiment(matrix)
    project.server.script = answer


def edit(project, low, high, **keys):
    match = {"type": "exact", "expected": "{{n}}"}
    prompt = f"Know {low} to {high}.\nSay {{{{n}}}}"
    project.task(**{"dataset": {"file": "rows.jsonl", "id": "n"}, "prompt": prompt, "match": match} | keys)


def run_edit(project, low, high, *arguments, command="run"):
    edit(project, low, high)
    return project(command, *arguments)


def compared(project, *arguments):
    return json.loads(project.evals("compare", EXPERIMENT, *arguments, "--format", "json").out)


def rates(comparison):
    return [(each["baseline_rate"], each["candidate_rate"], each["n"]) for each in comparison["variants"]]
