"""What each partition shows in Dagster's UI."""

import dagster as dg
import pytest

from tests.support.code_location import checks, code_location
from tests.support.deployment import VERDICT, free_port
from tests.support.model_server import Fault


def test_just_the_failed_cells_are_red_each_with_its_cause_until_a_run_id_that_has_them_succeeds(
    project, server
):
    project.models(retries=0)
    project.dataset(10)
    project("run", "--filter", "task=sum-1,sum-2")
    server.script = lambda call: Fault(500, f"no luck with {call.prompt}")
    failing = (2, 3, 4, 5, 6, 7, 10)
    project("run", "--run-id", "other", "--filter", f"task={','.join(f'sum-{n}' for n in failing)}", code=1)
    with code_location(project) as location:
        assert location.colours() == "grrrrrr--r"
        errors = location.observed("cell_outputs", "error")
        assert len(errors) == 7
        for number in failing:
            assert f"no luck with Say {number - 1}" in errors[f"sum-{number}-p-alpha-off-default-r1"]
        project("run", "--filter", "task=sum-1")
        assert location.colours() == "ggrrrrr--r"
    assert len(server.calls) == 2 + 7


@pytest.mark.system
def test_a_backfill_that_fails_reddens_what_it_asked_for_and_its_retry_no_more(project):
    project.models(retries=0, base_url=f"http://127.0.0.1:{free_port()}/v1")
    project.dataset(6)
    project.experiment(automation={"retry_invalid": True, "max_retries": 1, "retry_delay_seconds": 0})
    cells = list(project.plan().cells)
    with code_location(project) as location:
        for cell in (cells[0], cells[-1]):
            assert not location.backfill("cell_outputs", [cell]).success
        assert location.tick_and_run("exp__retry_invalid") == [False]
        assert location.colours() == "r----r"
        assert "cannot reach provider" in location.observed("cell_outputs", "error")[cells[-1]]
        for _ in range(2):
            assert location.tick("exp__retry_invalid") == []
            assert "Gave up on 2 of the cells of the run id default" in location.skip_reason


@pytest.mark.system
def test_good_cells_that_a_killed_backfill_left_red_turn_green_again_with_no_call(project, server):
    project.dataset(2)
    project("run")
    server.script = lambda call: Fault(401)
    with code_location(project) as location:
        assert not location.backfill("cell_outputs", list(project.plan().cells), rerun=True).success
        assert location.colours() == "rr"
        server.calls.clear()
        project("run")
        assert (location.colours(), server.calls) == ("gg", [])


@pytest.mark.system
def test_a_pair_with_nothing_to_hold_is_grey_until_a_backfill_asks_for_it(project):
    project.experiment({"model": ["p/alpha", "p/beta"]})
    project("run")
    pairs = list(project.plan().pairs)
    with code_location(project) as location:
        project("reduce")
        for asset in ("verdicts", "preferences"):
            assert location.colours(asset) == "-"
            assert location.backfill(asset, pairs).success
            assert location.colours(asset) == "g"
    assert project.records("preferences")[0].metadata["raters"].value == 0


@pytest.mark.system
def test_a_pair_whose_judge_failed_is_red_and_names_the_judge(project, server):
    project.models(retries=0)
    project.dataset(2)
    project.experiment(judged=True)
    project("run")
    server.script = lambda call: Fault(500) if "Say 1" in call.prompt else VERDICT
    project("judge", code=1)
    with code_location(project) as location:
        assert sorted(location.colours("verdicts")) == ["g", "r"]
        (error,) = location.observed("verdicts", "error").values()
    assert error.startswith("the judge j: ")


@pytest.mark.system
def test_an_edit_is_traced_to_its_file_and_its_stale_cells_are_listed(project):
    project.write("experiments/exp/terse.md", "Be terse.")
    project.dataset(3)
    project.experiment({"agent": ["default", "terse"]}, agents={"terse": "terse.md"})
    project("run")

    def after_a_reload():
        with code_location(project) as location:
            location.tick("observe_sources")
            changed = location.observed("experiment", "changed") | location.observed("tasks", "changed")
        return changed, checks(project, "cell_outputs")["cells_current"]

    project.write("experiments/exp/terse.md", "Be very terse.")
    agent = {"p/alpha off terse solo": "experiments/exp/terse.md"}
    assert after_a_reload() == (
        agent,
        (False, "3 of 6 cells are stale, since these changed: experiments/exp/terse.md"),
    )
    with code_location(project) as location:
        check = dg.AssetCheckKey(dg.AssetKey(["exp", "cell_outputs"]), "cells_current")
        found = location.instance.get_latest_asset_check_evaluation_record(check).evaluation.metadata
    assert [row.data for row in found["cells"].records] == [
        {"cell": f"sum-{n}-p-alpha-off-terse-r1", "changed": "experiments/exp/terse.md"} for n in (1, 2, 3)
    ]
    project.write("tasks/sum/rows.jsonl", '{"n": 0}\n{"n": 1}\n{"n": 7}\n')
    changed, (_, summary) = after_a_reload()
    assert changed == agent | {"sum": "tasks/sum/rows.jsonl"} and summary.startswith("6 of 6 cells are stale")
    project("run")
    assert after_a_reload()[1] == (True, "0 of 6 cells are stale")


def test_every_job_that_builds_on_cells_refuses_a_run_id_that_has_none(project):
    project.experiment(judged=True)
    plan, config = project.plan(), {"resources": {"run": {"config": {"run_id": "mistyped"}}}}
    cell, pair = ({"dagster/partition": next(iter(keys))} for keys in (plan.cells, plan.pairs))
    jobs = {"reduce": {}, "report": {}, "bundle_run": {}, "bundle_cells": cell}
    with code_location(project) as location:
        for job, tags in (jobs | {"judge_pairs": pair, "record_preferences": pair}).items():
            (failure,) = location.execute(f"exp__{job}", config, tags).get_step_failure_events()
            assert "holds no cells" in failure.step_failure_data.error.to_string(), job
        assert not location.instance.get_latest_materialization_event(dg.AssetKey(["exp", "reduction"]))
    assert not project.run_directory("mistyped").exists()


@pytest.mark.system
def test_only_a_failure_on_a_run_id_that_exists_turns_the_reports_and_bundles_red(project, monkeypatch):
    project("all")
    with code_location(project) as location:

        def is_red(asset):
            """The UI goes by the last run that planned the asset."""
            planned = location.instance.get_latest_planned_materialization_info(dg.AssetKey(["exp", asset]))
            return location.instance.get_run_by_id(planned.run_id).is_failure

        mistyped = {"resources": {"run": {"config": {"run_id": "defualt"}}}}
        for job, asset in (("reduce", "reduction"), ("bundle_run", "run_manifest")):
            (failure,) = location.execute(f"exp__{job}", mistyped).get_step_failure_events()
            assert 'did you mean "default"?' in failure.step_failure_data.error.to_string()
            assert not is_red(asset)
            (made,) = location.execute(f"exp__{job}").get_asset_materialization_events()
            assert made.asset_key == dg.AssetKey(["exp", asset])
        monkeypatch.setattr("evals_dagster.report.writing.write_reports", lambda evidence: 1 / 0)
        assert not location.execute("exp__reduce").success
        assert is_red("reduction")


@pytest.mark.system
@pytest.mark.parametrize("launch", ["command", "backfill"])
def test_what_a_stopping_rule_skipped_is_green_and_asks_for_no_further_run(project, server, launch):
    project.dataset(40)
    project.experiment(judged=True, stop={"when": "decided", "margin": 0.05})
    server.script = lambda call: {"arbiter": VERDICT, "alpha": call.prompt.split()[-1], "beta": "no"}[
        call.model
    ]
    plan = project.plan()
    assets = {
        "cell_outputs": plan.cells,
        "verdicts": plan.pairs,
        "preferences": plan.pairs,
        "cell_bundles": plan.cells,
    }
    with code_location(project) as location:
        for asset, keys in assets.items() if launch == "backfill" else ():
            assert location.backfill(asset, list(keys)).success
            assert set(location.colours(asset)) == {"g"}, asset
        bundled = {path.name for path in project.run_directory().glob("bundles/sum-*")}
        assert "warning: the other pairs" not in project("all").err
        used = project.reduction()["counts"]["verdicts"]
        assert used < 30 and len(bundled) == (2 * used if launch == "backfill" else 0)
        grey = {asset: len(location.colours(asset).replace("g", "")) for asset in assets}
        assert grey == dict.fromkeys(assets, 0) | {"preferences": used if launch == "command" else 0}
        runs = location.instance.get_runs_count()
        project("all")
        assert location.instance.get_runs_count() == runs
    assert all(passed for passed, _ in checks(project, "run_manifest").values())
