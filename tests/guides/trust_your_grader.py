import json
import re

import pytest

pytestmark = pytest.mark.system

RIGHT = {
    "week": 168,
    "leap": 366,
    "bytes": 96,
    "a day": 1440,
    "km": 3500,
    "feet": 48,
    "angles": 180,
    "7 years": 84,
}
IMPORT = "evals label experiments/units --from"
FILL_IN = f"""
import csv, re
rows = list(csv.DictReader(open("labels.csv", encoding="utf-8-sig")))
for row in rows:
    right = next(number for word, number in {RIGHT}.items() if word in row["task"])
    row["pass"] = "yes" if row["answer"] == str(right) else "no"
with open("labels.csv", "w") as file:
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(rows)
"""


def reply(call):
    """The smaller model is wrong by one on the four largest numbers. The grader does as its rubric says."""
    right = next((number for word, number in RIGHT.items() if word in call.prompt), None)
    if call.model.startswith("smollm2"):
        return str(right + ("360m" in call.model and right in (168, 180, 1440, 3500)))
    if call.model == "gpt-6.1-terra":
        cause = {"name": "off by one", "description": "It misses by one.", "quote": "169"}
        is_proposing = "Propose up to" in call.prompt
        return json.dumps(
            {"causes": [cause]} if is_proposing else {"quote": str(right + 1), "finding": "off by one"}
        )
    wanted = re.search(r"The answer gives (\d+)", call.prompt)
    passed = not wanted or f"\n{wanted[1]}\n" in call.prompt
    return json.dumps({"rationale": "I compared them.", "pass": passed, "score": int(passed)})


def prepare(project, request):
    project.server.script = reply
    project.write("fill_in.py", FILL_IN)
    return {IMPORT: f"python fill_in.py\n{IMPORT}"}


def check(project):
    results = json.loads((project.directory / "runs/units/default/results.json").read_text())
    assert [variant["pass_rate"] for variant in results["variants"]] == [3 / 8, 7 / 8]
    assert [variant["corrected"]["labels"] for variant in results["variants"]] == [8, 8]
    assert [(each["false_passes"], each["false_fails"]) for each in results["scorer_audit"]] == [(0, 1)] * 2
    assert [suspect["task"] for suspect in results["suspects"]] == ["units-leap"]
    sql = "select count(*) as cells from explanations where finding = 'off by one'"
    assert json.loads(project.evals("query", "experiments/units", sql, "--format", "json").out) == [
        {"cells": 4}
    ]
    listed = project.evals("label", "experiments/units", "--agreement").out
    assert "on 14 of 16 answers" in listed and "units-leap-local-smollm2-1-7b-off-default-r1" in listed
