import csv
import json
import re

import pytest

pytestmark = pytest.mark.system


def prepare(project, request):
    def answer(call):
        word = re.search(r'"(\w+)"', call.items[-1]["content"])[1]
        with (project.directory / "opposites.csv").open() as rows:
            opposite = dict(csv.reader(rows))[word]
        has_examples = call.turn > 0
        return opposite if has_examples else f'The opposite of "{word}" is "{opposite}".'

    project.server.script = answer


def check(project):
    results = json.loads((project.directory / "runs/opposites/default/results.json").read_text())
    assert [variant["pass_rate"] for variant in results["variants"]] == [1]
    assert "Version 2 is better" in project.evals("compare", "opposites.yaml", "--previous").out
