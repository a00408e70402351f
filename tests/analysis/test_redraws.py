"""Results that were drawn again make a run development evidence."""

import pytest

from tests.report.runs import judges, number_in, verdict
from tests.support.model_server import Fault


def right(call):
    return str(number_in(call))


def claim(project, run_id="default"):
    project("reduce", "--run-id", run_id)
    found = project.reduction(run_id)
    return found["claim_boundary"]["level"], found["counts"]["redrawn"]


@pytest.fixture
def locked(project, server):
    """It fails the last of three tasks, twice."""
    project.dataset(3)
    project.models(retries=0)
    project.experiment({"repetitions": 2})
    project("lock")
    server.script = lambda call: right(call) if number_in(call) < 2 else "wrong"
    project("run")
    server.script = right
    return project


def test_rerunning_the_failures_until_they_pass_is_said_everywhere(locked):
    assert claim(locked) == ("preregistered evidence", 0)
    locked("run", "--rerun", "--filter", "task=sum-3")
    locked("all")
    found = locked.reduction()
    assert found["claim_boundary"]["lacking"] == ["it has 2 results from a rerun"]
    assert (
        found["answer"]
        == "p/alpha passes 100% of the time. 2 results came from a rerun, which can flatter a figure."
    )
    assert "2 rerun" in locked("runs").out
    assert "2 results came from a rerun" in locked("gate", "--min-pass-rate", "1").out
    locked.evals("verify", locked.run_directory() / "bundles")
    locked("run", "--run-id", "copy", "--reuse", "default")
    assert claim(locked, "copy") == ("development evidence", 2)


@pytest.mark.system
def test_an_outage_between_two_draws_hides_nothing(locked, server):
    server.script = lambda call: Fault()
    locked("run", "--rerun", "--filter", "task=sum-3", code=1)
    server.script = right
    locked("run")
    assert claim(locked) == ("development evidence", 2)


def test_retrying_an_outage_or_repeating_a_grade_draws_nothing_again(locked, server):
    server.script = lambda call: Fault() if number_in(call) == 2 else right(call)
    locked("run", "--run-id", "second", code=1)
    server.script = right
    locked("run", "--run-id", "second", "--rerun", "--filter", "task=sum-3")
    locked("grade", "--run-id", "second", "--rerun")
    assert claim(locked, "second") == ("preregistered evidence", 0)


@pytest.mark.system
def test_a_stopped_run_that_is_redone_was_drawn_again(project, server):
    project.dataset(40)
    project.experiment({"model": ["p/alpha", "p/beta"]}, stop={"margin": 0.05})
    server.script = lambda call: right(call) if call.model == "alpha" else "wrong"
    project("run")
    project("run", "--rerun")
    assert claim(project)[1] == 2 * project.reduction()["stopped"]["tasks"]


def test_a_judge_or_a_grader_that_is_asked_again_draws_again(project, server):
    project.task(match=None, scorers=[{"type": "rubric", "model": "p/beta", "criteria": "Is it right?"}])
    project.experiment({"agent": ["one", "other"]}, judges=judges(j="arbiter"))
    grade = "false"
    server.script = lambda call: {"alpha": "4", "arbiter": verdict("tie")}.get(
        call.model, f'{{"reason": "So.", "pass": {grade}}}'
    )
    project("run")
    project("judge")
    project("judge", "--rerun")
    assert claim(project)[1] == 1
    grade = "true"
    project("grade", "--rerun")
    assert claim(project)[1] == 3
