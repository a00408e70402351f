import json

import pytest

from tests.support.deployment import VERDICT

PAIR = "sum-1-p-alpha-off-default-r1--vs--sum-1-p-beta-off-default-r1"


@pytest.mark.system
def test_lineage_leads_from_a_verdict_to_its_two_cells_of_the_same_run_id(project, server):
    project.dataset(2)
    project.experiment(judged=True)
    retitle = "\x1b]0;owned\x07"  # Click would strip a colour by itself.
    server.script = lambda call: VERDICT if call.model == "arbiter" else f"mine {retitle}"
    project("run")
    server.script = lambda call: VERDICT if call.model == "arbiter" else "another run's"
    project("run", "--run-id", "other")
    project("judge")
    project("reduce")

    (verdict,) = json.loads(project("lineage", PAIR, "--json").out)
    left, right, rubric = verdict["inputs"]
    assert [left["partition"], right["partition"]] == PAIR.split("--vs--")
    assert left["metadata"]["output_digest"] == project.results()[left["partition"]]["output_digest"]
    assert rubric["metadata"]["digest"] == project.plan().judges[0].digest
    assert [source["partition"] for source in left["inputs"]] == ["p/alpha off default solo", "sum"]
    printed = project("lineage", PAIR).out
    assert "answer: mine" in printed and "owned" in printed and "\x1b" not in printed

    (report,) = json.loads(project("lineage", "--json").out)
    assert [found["asset"] for found in report["inputs"]] == ["cell_outputs"] * 4 + ["verdicts"] * 2
    assert {found["metadata"]["run_id"] for found in report["inputs"]} == {"default"}


@pytest.mark.system
def test_lineage_gives_the_task_as_it_was_when_the_cell_was_made(project):
    def task_digest(run_id):
        (cell,) = json.loads(
            project("lineage", "sum-p-alpha-off-default-r1", "--json", "--run-id", run_id).out
        )
        return cell["inputs"][1]["metadata"]["digest"]

    project("run")
    first = task_digest("default")
    project.task(prompt="Changed.")
    project("run", "--run-id", "later")
    assert task_digest("default") == first != task_digest("later")


def test_an_unknown_or_unrecorded_subject_is_explained(project):
    assert 'did you mean "sum-p-alpha-off-default-r1"' in project("lineage", "sum-p-alpha-r1", code=2).err
    assert "evals restore" in project("lineage", code=2).err
