"""Only what a change affects is paid for again, and nothing that was paid for is lost."""

import json
import shutil

import pytest

from tests.support.grading import sandbox_named
from tests.support.model_server import Fault
from tests.support.project import EXPERIMENT


def calls_of(project, *arguments, **options):
    project.server.calls.clear()
    project(*arguments, **options)
    return project.server.calls


def test_five_repetitions_are_five_calls_and_a_second_run_makes_none(project):
    project.experiment({"repetitions": 5})
    assert len(calls_of(project, "run")) == 5
    assert not calls_of(project, "run")
    assert sorted(record.partition for record in project.records("cell_outputs")) == sorted(project.results())
    with project.instance() as instance:
        assert len(instance.get_runs()) == 1, "with nothing to do there is no run"


def test_each_record_carries_its_cells_provenance(project):
    project.server.script = lambda call: "4"
    project("run")
    (record,), result = project.records("cell_outputs"), project.result()
    metadata = {name: entry.value for name, entry in record.metadata.items()}
    assert metadata["spec_hash"] == result["spec_hash"]
    assert metadata["output_digest"] == result["output_digest"]
    assert (metadata["run_id"], metadata["cell_tokens"], metadata["answer"]) == ("default", 15, "4")


def test_lost_records_are_written_again_with_no_call(project):
    project.dataset(3)
    project("run")
    shutil.rmtree(project.directory / ".dagster")
    assert not calls_of(project, "run")
    assert len(project.records("cell_outputs")) == 3


@pytest.fixture
def grid(project):
    """Two tasks, two models and two agents, all run."""
    project.task("other", prompt="What is 3 + 1?", input="input.txt")
    project.write("tasks/other/input.txt", "first")
    project.write("experiments/exp/terse.md", "Be brief.")
    project.grid = {
        "matrix": {"model": ["p/alpha", "p/beta"], "agent": ["terse", "plain"]},
        "agents": {"terse": "terse.md"},
    }
    project.experiment(**project.grid)
    project.server.script = lambda call: "4"
    assert len(calls_of(project, "run")) == 8
    return project


CHANGES = {
    "prompt": (lambda p: p.task(prompt="Two and two?"), lambda call: call.prompt == "Two and two?"),
    "input": (lambda p: p.write("tasks/other/input.txt", "second"), lambda call: "second" in call.prompt),
    "agent file": (
        lambda p: p.write("experiments/exp/terse.md", "Short."),
        lambda call: len(call.body["messages"]) == 2,
    ),
    "limit": (
        lambda p: p.experiment(
            **p.grid, limits={"per_model_overrides": {"p/beta": {"cell_timeout_seconds": 60}}}
        ),
        lambda call: call.model == "beta",
    ),
    "model setting": (
        lambda p: p.models(models=[{"id": "alpha", "sampling": {"temperature": 0}}, {"id": "beta"}]),
        lambda call: call.model == "alpha",
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_reruns_just_the_cells_that_it_affects(grid, change):
    make, is_affected = CHANGES[change]
    make(grid)
    calls = calls_of(grid, "run")
    assert len(calls) == 4
    assert all(map(is_affected, calls))
    assert len(list(grid.run_directory().glob("history/*/1/output.md"))) == 4, "the replaced results are kept"


def test_comments_moves_routes_prices_and_added_models_rerun_nothing(grid, tmp_path):
    grid.grid["matrix"]["model"].append("p/arbiter")
    grid.experiment(**grid.grid, question="Anything?")
    grid.write(EXPERIMENT, "# a comment\n" + (grid.directory / EXPERIMENT).read_text())
    models = [{"id": name, "price": {"input": 1, "output": 1}} for name in ("alpha", "beta", "arbiter")]
    route = grid.server.base_url + "/"
    grid.models(base_url=route, api_key={"literal": "new"}, concurrency=2, models=models)
    grid.directory = grid.directory.rename(tmp_path / "moved")
    assert {call.model for call in calls_of(grid, "run")} == {"arbiter"}


def test_a_changed_check_regrades_solo_and_reruns_modes_that_consulted_it(project):
    project.experiment({"mode": "fusion", "baseline_repetitions": 2})
    project.server.script = lambda call: "4"
    project("run")
    project.task(match={"type": "contains", "expected": "5"})
    assert len(calls_of(project, "run")) == 3 + 1, "fusion's candidates and its merge"
    assert project.statuses() == ["fail"] * 3


def test_grading_is_a_step_of_its_own_and_needs_no_key(project):
    project.models(api_key={"env": "KEY"})
    project.server.script = lambda call: "4"
    project("run", "--no-grade", env={"KEY": "k"})
    assert project.result()["grading_hash"] is None
    assert not calls_of(project, "grade")
    assert project.statuses() == ["pass"]
    assert [record.metadata["status"].value for record in project.records("cell_outputs")] == [
        "ungraded",
        "pass",
    ]


def test_a_task_without_scoring_is_unscored(project):
    project.task(match=None)
    project("run")
    assert project.statuses() == ["unscored"]
    assert not calls_of(project, "run")


def test_rerun_pays_again_and_keeps_the_old_result(project):
    project.server.script = lambda call: "old"
    project("run")
    project.server.script = lambda call: "4"
    assert len(calls_of(project, "run", "--rerun")) == 1
    assert project.statuses() == ["pass"]
    assert [path.read_text() for path in project.run_directory().glob("history/*/*/output.md")] == ["old"]


def test_a_filter_runs_only_its_cells(project):
    project.dataset(3)
    project.experiment(judged=True)
    assert [call.model for call in calls_of(project, "run", "--filter", "model=p/beta")] == ["beta"] * 3
    assert (
        len(calls_of(project, "run", "--rerun", "--filter", "model=*/beta", "--filter", "task=sum-1,sum-3"))
        == 2
    )
    assert 'did you mean "p/beta"' in project("run", "--filter", "model=beta", code=2).err


def test_run_ids_share_nothing(project):
    project("run")
    assert len(calls_of(project, "run", "--run-id", "second")) == 1


def test_a_stub_never_stands_in_for_a_real_cell_nor_replaces_one(project):
    assert not calls_of(project, "run", "--stub")
    stub = project.result()
    assert stub["run"]["stub"]
    assert len(calls_of(project, "run")) == 1
    real = project.result()
    assert real["spec_hash"] != stub["spec_hash"]
    project("run", "--stub", "--rerun")
    assert project.result() == real
    project.task(prompt="Changed.")
    project("run", "--stub")
    assert project.result() == real, "not even when it is stale"


def test_a_run_goes_on_with_the_files_that_it_started_with(project):
    project.dataset(20)
    project.models(concurrency=1)

    def script(call):
        project.write(EXPERIMENT, "broken: [")
        project.write("tasks/sum/rows.jsonl", "")
        return call.prompt.split()[1] if call.prompt.startswith("Say") else "?"

    project.server.script = script
    project("run")
    assert project.statuses() == ["pass"] * 20


def test_a_corrupt_result_is_restored_from_its_transcript(project):
    project.server.script = lambda call: "4"
    project("run")
    (path,) = project.run_directory().glob("cells/*/result.json")
    path.write_text(path.read_text()[:50])
    assert "result.json cannot be read" in project("run").err
    assert len(project.server.calls) == 1
    assert project.statuses() == ["pass"]


def test_an_edited_output_is_not_graded(project):
    project("run")
    (path,) = project.run_directory().glob("cells/*/output.md")
    path.write_text("4")
    assert "was changed after the cell ran" in project("grade", "--rerun", code=1).err
    assert project.statuses() == ["fail"]


def test_an_invalid_cell_of_several_attempts_keeps_the_finished_ones(project):
    project.models(retries=0)
    project.experiment({"mode": "fusion", "baseline_repetitions": 1})
    project.server.script = lambda call: Fault(500) if "Candidate" in call.prompt else "5"
    project("run", code=1)
    project.server.script = lambda call: "4"
    (merge,) = calls_of(project, "run")
    assert "Candidate 3" in merge.prompt
    fused = project.results()["sum-p-alpha-off-default-fusion-r1"]
    assert (fused["outcome"]["status"], fused["execution"]["session"]["usage"]["total_tokens"]) == (
        "pass",
        60,
    )


@pytest.mark.parametrize("budget", [{"tokens": 100}, {"usd": 0.0001}])
def test_a_budget_stops_the_run_cleanly_and_a_larger_one_resumes_it(project, budget):
    project.dataset(30)
    project.models(concurrency=2, models=[{"id": "alpha", "price": {"input": 1, "output": 1}}])
    project.experiment(budget=budget)
    assert "the budget is spent" in project("run", code=1).err
    assert 7 <= len(project.server.calls) == len(project.results()) <= 8, "over by no more than was in flight"
    paid = len(project.server.calls)
    assert not calls_of(project, "run", code=1)
    project.experiment(budget={key: amount * 10 for key, amount in budget.items()})
    assert len(calls_of(project, "run")) == 30 - paid


def test_a_cell_over_its_token_limit_has_failed(project):
    project.experiment(limits={"cell_max_tokens": 12})
    project.server.script = lambda call: "4"
    project("run")
    assert project.result()["execution"]["agent_status"] == "budget_exhausted"
    assert project.statuses() == ["fail"]
    assert json.dumps(project.server.calls[0].body["max_tokens"]) == "12"


def test_a_stub_run_leaves_the_paid_attempts_of_an_unfinished_cell(project):
    project.server.script = lambda call: "5"
    project.models(concurrency=1)
    matrix = {"mode": ["deep"], "baseline_repetitions": 1}
    project.experiment(matrix, budget={"tokens": 20})
    paid = len(calls_of(project, "run", "--filter", "mode=deep", code=1))
    assert 0 < paid < 4
    project("run", "--stub")
    project.experiment(matrix)
    assert len(calls_of(project, "run", "--filter", "mode=deep")) == 4 - paid


def test_naming_another_sandbox_grades_again_with_no_call(project):
    sandbox_named("bubblewrap")
    project.task(kind="code", lang="py", check="true", match=None)
    project("run", "--sandbox", "host")
    assert "already graded" in project("grade").out
    assert project.result()["outcome"]["sandbox"] == "host"
    assert not calls_of(project, "run", "--sandbox", "bubblewrap")
    assert project.result()["outcome"]["sandbox"] == "bubblewrap"


def test_naming_another_sandbox_reruns_a_mode_that_consulted_the_first(project):
    sandbox_named("bubblewrap")
    project.task(kind="code", lang="py", check='test "$PWD" = /work', match=None)
    project.experiment({"mode": "escalate", "baseline_repetitions": 1})
    assert len(calls_of(project, "run", "--sandbox", "host")) == 1 + 5
    assert len(calls_of(project, "all", "--sandbox", "bubblewrap")) == 1
    assert project.statuses() == ["pass", "pass"]
    project.evals("verify", project.run_directory() / "bundles", "--regrade")


def test_a_run_graded_in_docker_is_verified_there(project, engine):
    project.task(kind="code", lang="py", check='test "$PWD" != /work', match=None)
    project("all", "--sandbox", "docker")
    assert project.statuses() == ["pass"]
    project.evals("verify", project.run_directory() / "bundles", "--regrade")
