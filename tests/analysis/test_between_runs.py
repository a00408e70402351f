"""`compare` on votes and metrics, `runs` through an outage, and reading a run that is under way."""

import json

import pytest

from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.side_by_side import side_by_side
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from tests.report.imagined import imagined, matrix, number_of
from tests.report.runs import evidence_of, judges, number_in, picks_by
from tests.support.model_server import Fault


def test_compare_finds_a_fall_in_the_win_rate_of_the_edited_prompt_and_names_its_tasks(project, server):
    project.task(dataset=[{"n": n} for n in range(10)], prompt="Say {{n}}", match=None)
    project.experiment(
        {"agent": ["new", "old"]}, agents={"new": "new.md", "old": "old.md"}, judges=judges(j="arbiter")
    )
    server.script = lambda call: (
        picks_by(call, int)
        if call.model == "arbiter"
        else call.items[0]["content"].split()[-1]
        if number_in(call)
        else "5"
    )
    project.write("experiments/exp/old.md", "Merit 5")
    for run_id, merit in (("main", 9), ("default", 1)):
        project.write("experiments/exp/new.md", f"Merit {merit}")
        project("run", "--run-id", run_id)
        project("judge", "--run-id", run_id)
    printed = project("compare", "main").out
    assert printed.startswith("default is worse than main for new against old in the votes of j.")
    assert "Tasks whose verdict flipped, worst first (9 worse, 0 better)" in printed
    [votes] = json.loads(project("compare", "main", "--format", "json").out)["votes"]
    assert (votes["level"], votes["baseline_rate"], votes["candidate_rate"]) == ("new", 0.95, 0.05)
    assert {flip["task"] for flip in votes["flips"]} == {f"sum-{n}" for n in range(2, 11)}


def test_compare_names_the_tasks_on_which_a_metric_got_worst(project):
    plan = matrix(project, 10, "a")

    def run(rate):
        def outcome(cell):
            wer = {"value": rate(number_of(cell)), "better": "lower", "weight": 20 + number_of(cell)}
            return {"status": "unscored", "metrics": {"wer": wer}}

        return Analysis.of(imagined(plan, outcome))

    found = side_by_side(run(lambda n: 0.1), run(lambda n: 0.1 * n if n > 2 else 0.1 if n else 0))
    [change] = [each for each in found.metrics if each.metric == "wer"]
    assert [each.task for each in change.tasks] == [*(f"sum-{n}" for n in range(10, 3, -1)), "sum-1"]
    assert [each.task for each in found.that_got("worse")] == [f"sum-{n}" for n in range(10, 3, -1)]
    assert [(each.task, each.metric) for each in found.that_got("better")] == [("sum-1", "wer")]


def test_an_outage_is_no_change_and_its_point_says_what_it_rests_on(project, server):
    project.dataset(12)
    project.models(retries=0)
    for run_id, otherwise in (("a", "wrong"), ("b", Fault()), ("c", "wrong")):
        server.script = lambda call, otherwise=otherwise: (
            str(number_in(call)) if number_in(call) < 6 else otherwise
        )
        project("run", "--run-id", run_id, code=int(run_id == "b"))
    assert [run["changed"] for run in json.loads(project("runs", "--format", "json").out)] == [[], [], []]
    [row] = [line for line in project("runs").out.splitlines() if line.startswith("b ")]
    assert "6 tasks" in row and " 50% to 100% " in row and "6 invalid" in row


@pytest.mark.system
def test_a_stopped_run_keeps_its_figures_after_an_edit(project, server):
    project.dataset(60)
    project.experiment({"model": ["p/alpha", "p/beta"]}, stop={"margin": 0.05})
    server.script = lambda call: str(number_in(call)) if call.model == "alpha" else "wrong"
    project("run", "--run-id", "main")
    project("reduce", "--run-id", "main")
    tasks = project.reduction("main")["stopped"]["tasks"]
    assert len(project.results("main")) > 2 * tasks
    project.experiment({"model": ["p/alpha", "p/beta"]})
    project("run")
    assert f"{2 * tasks} of {2 * tasks}, stopped early" in project("runs").out
    compared = json.loads(project("compare", "main", "--format", "json").out)
    assert [change["n"] for change in compared["variants"]] == [tasks, tasks]
    assert not any("no result" in note for note in compared["notes"])


def test_a_cell_that_ends_while_a_run_is_read_is_not_taken_for_a_stale_one(project):
    project.dataset(3)
    project("run", "--filter", "task=sum-1")
    evidence = Evidence(project.plan(), RunStore(project.run_directory()))
    assert len(evidence.results) == 1
    project("run")
    assert evidence.stale_cells() == 0
    project.task(dataset="rows.jsonl", prompt="Do say {{n}}", match={"type": "exact", "expected": "{{n}}"})
    assert evidence_of(project).stale_cells() == 3
    assert "3 of the stored cells do not count, because an edit" in project("query", "SELECT 1").err


def test_grading_some_cells_does_not_call_the_others_graded(project):
    project.dataset(4)
    project("run", "--no-grade")
    assert "already graded" not in project("grade", "--filter", "task=sum-1").out
    assert project.statuses() == ["fail", "unscored", "unscored", "unscored"]
    assert "1 already graded" in project("grade", "--filter", "task=sum-1,sum-2").out
