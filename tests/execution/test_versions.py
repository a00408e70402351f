"""Each edit that changes results is a version of the run."""

import shlex
import shutil

import pytest

from tests.support.comparisons import prefers, run_pairs
from tests.support.edits import answer, compared, edit, rates, run_edit, start
from tests.support.model_server import Fault
from tests.support.project import EXPERIMENT, RUBRIC


def version(project):
    return len(list(project.run_directory().glob("versions/*.json"))) + 1


def test_an_edit_is_compared_with_the_version_before_and_going_back_pays_nothing(project, either_store):
    start(project, rows=4)
    assert "version" not in run_edit(project, 0, 1, command="all").out
    printed = run_edit(project, 1, 4, command="all").out
    assert "p/alpha: 25% to 75%, +50.0 points" in printed
    assert "1 worse: sum-0" in printed and "3 better: sum-1, sum-2 and sum-3" in printed
    assert "in full: evals compare experiments/exp --previous" in printed

    run_edit(project, 0, 1)
    assert len(project.server.calls) == 8
    back = compared(project, "--previous")
    assert (back["baseline"], back["candidate"], rates(back)) == ("version 2", "version 3", [(0.75, 0.25, 4)])
    first = compared(project, "@1", "@2")
    assert [
        (t["task"], t["outcome"], t["baseline_answer"], t["candidate_answer"]) for t in first["tasks"][:2]
    ] == [
        ("sum-0", "worse", "0", "unsure of 1-4"),
        ("sum-1", "better", "unsure of 0-1", "1"),
    ]
    assert "-Know 0 to 1.\n+Know 1 to 4.\n Say 0" in first["prompts"][0]["diff"]
    assert "is not significantly worse than version 2" in project("gate", "--baseline", "@2", code=None).out


def test_added_examples_are_named_and_shown_as_earlier_turns(project):
    start(project, rows=2)
    run_edit(project, 0, 1)
    edit(project, 0, 1, few_shot={"count": 1, "answer": "It is {{n}}."})
    project("run")
    found = compared(project, "--previous")
    [shown] = found["prompts"]
    assert found["notes"] == ["The earlier turns differ on 2 tasks."]
    assert shown["part"] == "turns" and "It is 1." in shown["diff"]


def test_more_tasks_repetitions_or_variants_and_a_rerun_only_add_to_a_version(project):
    start(project, rows=4)
    run_edit(project, 0, 4, "--sample", 2)
    project("run")
    project.experiment({"model": ["p/alpha", "p/beta"], "repetitions": 2})
    project("run")
    project("run", "--rerun", "--sample", 1)
    assert "has no previous version" in project("compare", "--previous", code=2).err

    run_edit(project, 0, 2)
    assert rates(compared(project, "--previous")) == [(1, 0.5, 4), (1, 0.5, 4)]


def test_shards_and_the_rest_of_a_sample_belong_to_the_edit_that_began_them(project):
    start(project)
    run_edit(project, 0, 6)
    run_edit(project, 0, 3, "--sample", 2)
    assert [n for *_, n in rates(compared(project, "--previous"))] == [2]
    project("run", "--filter", "shard=1/2")
    project("run", "--filter", "shard=2/2")
    assert version(project) == 2 and rates(compared(project, "--previous")) == [(1, 0.5, 6)]


def test_an_unfinished_version_has_only_its_own_cells(project):
    start(project, rows=4)
    run_edit(project, 0, 4)
    run_edit(project, 0, 0, "--filter", "task=sum-0,sum-1")
    run_edit(project, 0, 4)
    assert "between version 1 and version 3" in project("reduce").out
    found = compared(project, "--previous")
    assert rates(found) == [(0, 1, 2)] and "version 2 has no result for 2 of its 4 cells." in found["notes"]
    run_edit(project, 0, 1)
    assert rates(compared(project, "--previous")) == [(1, 0.25, 4)]


def test_an_edit_that_gave_no_valid_result_is_no_version(project):
    start(project, rows=2)
    run_edit(project, 0, 2)
    project.server.script = lambda call: Fault(401)
    edit(project, 0, 0)
    assert project("run", code=None).code
    project.server.script = answer
    run_edit(project, 0, 1)
    assert version(project) == 2 and rates(compared(project, "--previous")) == [(1, 0.5, 2)]


def test_a_variant_that_an_edit_left_alone_is_in_both_versions(project):
    start(project, rows=4)
    edit(project, 0, 4)

    def run_with(text, *arguments):
        agents = {"kept": {"prompt": "{{prompt}}"}, "tuned": {"prompt": text}}
        project.experiment({"agent": list(agents)}, agents=agents)
        project("run", *arguments)

    run_with("Know 0 to 1. Say {{n}}")
    run_with("Know 0 to 2. Say {{n}}", "--sample", 1)
    project("run")
    run_with("Know 0 to 3. Say {{n}}")
    found = compared(project, "--previous")
    assert rates(found) == [(1, 1, 4), (0.5, 0.75, 4)]
    assert [each["labels"] for each in found["prompts"]] == [["tuned"]]


def test_another_model_in_place_of_the_first_is_a_version(project):
    start(project, rows=2)
    run_edit(project, 0, 2)
    project.experiment({"model": ["p/beta"]})
    project.server.script = lambda call: "0"
    project("run")
    assert rates(compared(project, "--previous")) == [(1, 0.5, 2)]


def test_a_new_grade_is_a_version_that_keeps_the_answers(project):
    start(project, rows=2)
    run_edit(project, 0, 1)
    edit(project, 0, 1, match={"type": "contains", "expected": "unsure"})
    project("grade")
    run_edit(project, 1, 2)
    found = compared(project, "@1", "@2")
    assert [(t["outcome"], t["baseline_answer"], t["candidate_answer"]) for t in found["tasks"]] == [
        ("worse", "0", "0"),
        ("better", "unsure of 0-1", "unsure of 0-1"),
    ]
    assert "The checks differ on 2 tasks." in found["notes"] and not found["prompts"]


def test_an_edited_rubric_is_a_version_with_its_own_verdicts(project):
    run_pairs(project, tasks=3, judge=prefers("First"))
    project("judge")
    project.write("judges/rubric.yaml", RUBRIC | {"instructions": "Prefer the later one."})
    script = project.server.script
    project.server.script = lambda call: prefers("Second")(call) if call.model == "arbiter" else script(call)
    project("judge")
    (votes,) = compared(project, "--previous")["votes"]
    assert (votes["level"], votes["baseline_rate"], votes["candidate_rate"]) == ("p/alpha", 1, 0)


@pytest.mark.system
def test_each_run_of_an_application_with_no_version_is_one_whatever_its_shards(project):
    start(project, rows=2, model=["app/own"])
    project.write(
        "models.yaml",
        {"providers": {"app": {"runner": "python", "use": "app.py:reply", "models": [{"id": "own"}]}}},
    )
    for reply in ("0", "neither"):
        project.write("app.py", f"def reply(prompt):\n    return {reply!r}\n")
        project("run", "--filter", "shard=1/2")
        project("run", "--filter", "shard=2/2")
    assert version(project) == 2 and rates(compared(project, "--previous")) == [(0.5, 0, 2)]


def test_merged_bundles_join_the_version_of_the_run_that_takes_them(project):
    start(project, rows=2)
    run_edit(project, 0, 2)
    run_edit(project, 0, 1, "--run-id", "elsewhere")
    project("bundle", "--cells-only", "--run-id", "elsewhere")
    for _ in range(2):
        project("merge", "runs/exp/elsewhere/bundles")
    run_edit(project, 0, 0)
    assert rates(compared(project, "@1", "@2")) == [(1, 0.5, 2)]


def test_the_report_counts_distinct_versions_and_the_offered_check_runs_only_unseen_tasks(project):
    start(project, rows=6)
    for high in (1, 6, 1):
        run_edit(project, 0, high, "--sample", 2)
    printed = run_edit(project, 0, 5, "--sample", 3, command="all").out
    assert "3 versions of this run have seen 2 of these 3 tasks" in printed
    assert project.reduction()["counts"]["versions"] == 3
    project.evals("verify", "runs/exp/default/bundles")

    offer = next(
        line for line in printed.splitlines() if line.startswith("No version has seen 3 other tasks")
    )
    project.evals(*shlex.split(offer.partition(": evals ")[2]))
    assert (
        len(project.results("check")) == 3 and not project.results("check").keys() & project.results().keys()
    )
    assert "needs a run of its own" in project("run", "--unseen", code=2).err
    assert "leaves nothing to run" in project("run", "--unseen", "--run-id", "more", code=2).err

    project("run")
    project("run", "--run-id", "check")
    assert len(project.results("check")) == 3


@pytest.mark.parametrize("lost", ["versions/1.json", "history", "plans"])
def test_a_damaged_version_does_not_stop_the_report(project, lost):
    start(project, rows=2)
    run_edit(project, 0, 2)
    run_edit(project, 0, 1)
    path = project.run_directory() / lost
    shutil.rmtree(path) if path.is_dir() else path.write_text("{")
    project("reduce")
    assert project.reduction()["variants"][0]["pass_rate"] == 0.5
    assert project.evals("compare", EXPERIMENT, "--previous", code=None).code == (0 if lost == "plans" else 2)
