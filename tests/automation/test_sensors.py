"""What the sensors and the schedule decide. test_daemon.py has Dagster's daemon run them."""

import json
import os
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from evals_dagster.automation import follow_ups
from tests.support.code_location import checks, code_location
from tests.support.deployment import VERDICT
from tests.support.model_server import Fault

RETRIES = {"retry_invalid": True, "max_retries": 2, "retry_delay_seconds": 0}


def answer(call):
    return VERDICT if call.model == "arbiter" else call.prompt.split()[-1]


@pytest.fixture
def no_quiet_time(monkeypatch):
    monkeypatch.setattr(follow_ups, "_QUIET_SECONDS", 0)


def test_nothing_that_spends_is_on_until_the_experiment_opts_in(project, server):
    project.models(retries=0)
    server.script = lambda call: Fault(500)
    project.experiment(automation={"retry_delay_seconds": 0})
    project("run", code=1)
    project.task(prompt="Changed.")
    with code_location(project) as location:
        assert location.repository.schedule_defs == []
        for name in ("exp__retry_invalid", "exp__rerun_stale"):
            assert location.repository.get_sensor_def(name).default_status == dg.DefaultSensorStatus.STOPPED
            assert location.tick(name) == [], "nor if someone switches it on in the UI"


@pytest.mark.system
def test_the_delay_before_a_retry_doubles(project, server):
    project.models(retries=0)
    server.script = lambda call: Fault(500)
    project.experiment(automation=RETRIES | {"retry_delay_seconds": 1000})
    project("run", code=1)

    def let_pass(seconds):
        for path in project.run_directory().glob("setbacks/*.json"):
            setback = json.loads(path.read_text())
            earlier = datetime.fromisoformat(setback["at"]) - timedelta(seconds=seconds)
            path.write_text(json.dumps(setback | {"at": earlier.isoformat()}))

    with code_location(project) as location:
        retries = []
        for seconds in (0, 1000, 1000, 1000, 100_000):
            let_pass(seconds)
            retries.append(len(location.tick_and_run("exp__retry_invalid")))
    assert retries == [0, 1, 0, 1, 0]


@pytest.mark.system
def test_the_retry_sensor_says_what_it_is_doing_where_its_page_shows_it(project, server):
    project.models(retries=0)
    server.script = lambda call: Fault(500)
    project.experiment(automation=RETRIES | {"max_retries": 1})
    project("run", code=1)
    with code_location(project) as location:

        def said():
            assert location.tick("exp__retry_invalid") == []
            assert location.cursors["exp__retry_invalid"].startswith(location.skip_reason)
            return location.skip_reason

        location.cursors["exp__retry_invalid"] = "[]"  # As 0.2.0 left it.
        (request,) = location.tick("exp__retry_invalid")
        job = location.repository.get_job("exp__all")
        at_work = location.instance.create_run_for_job(
            job, status=dg.DagsterRunStatus.STARTED, tags=job.run_tags | request.tags
        )
        assert said() == "Retry 1 of 1 is at work on the run id default."
        location.instance.report_run_failed(at_work)
        assert not location.execute("exp__all", request.run_config, request.tags).success
        assert said().startswith("Gave up on 1 of the cells")


def test_a_cell_that_would_meet_the_same_refusal_is_not_retried(project, server):
    project.models(retries=0)
    project.dataset(2)
    project.experiment(automation=RETRIES)
    rubric = {"type": "rubric", "model": "p/arbiter", "criteria": "It is safe."}
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None, scorers=[rubric])
    filtered = Fault(400, '{"error": {"code": "content_filter"}}')
    server.script = lambda call: (
        "x" if call.model == "alpha" else filtered if "Say 0" in call.prompt else Fault(503)
    )
    project("run", code=1)
    with code_location(project) as location:
        (request,) = location.tick("exp__retry_invalid")
    assert [cell in str(request.run_config) for cell in project.results()] == [False, True]


@pytest.mark.system
@pytest.mark.parametrize("cause", ["key", "budget"])
def test_a_refused_key_or_a_spent_budget_ends_the_retries(project, server, cause):
    project.models(retries=0, concurrency=1)
    project.dataset(3)
    project.experiment(automation=RETRIES | {"max_retries": 50}, budget={"tokens": 10})
    server.script = lambda call: Fault(500)
    project("run", code=1)
    server.script = lambda call: Fault(401) if cause == "key" else "0"
    with code_location(project) as location:
        assert location.tick_and_run("exp__retry_invalid") == [False]
        assert location.tick("exp__retry_invalid") == []
    assert "invalid" in project.statuses()


@pytest.mark.system
def test_a_spent_budget_leaves_a_report_and_the_same_launch_resumes(project, server):
    project.models(concurrency=1)
    project.dataset(4)
    server.script = answer
    for tokens, success, cells in ((30, False, 2), (1000, True, 4)):
        project.experiment(budget={"tokens": tokens})
        with code_location(project) as location:
            assert location.execute("exp__all").success == success
        assert project.reduction()["counts"]["passed"] == len(server.calls) == cells


@pytest.mark.system
def test_a_judges_outage_is_retried_without_running_a_cell(project, server):
    project.models(retries=0)
    project.dataset(2)
    project.experiment(judged=True, automation=RETRIES)
    server.script = lambda call: Fault(500) if call.model == "arbiter" else answer(call)
    project("run", "--filter", "task=sum-1", "--run-id", "mine")
    project("judge", "--run-id", "mine", code=1)
    server.script = answer
    with code_location(project) as location:
        assert location.tick_and_run("exp__retry_invalid") == [True]
        assert location.tick("exp__retry_invalid") == []
    assert project.reduction("mine")["counts"].items() >= {"verdicts": 1, "missing": 2}.items()


@pytest.mark.system
def test_what_was_mended_by_hand_is_not_retried_whatever_another_run_id_shows(project, server):
    project.models(retries=0)
    project.experiment(automation=RETRIES)
    server.script = lambda call: Fault(500)
    project("run", code=1)
    project("run", "--run-id", "broken", code=1)
    server.script = answer
    project("run")
    with code_location(project) as location:
        assert [request.tags["evals/run_id"] for request in location.tick("exp__retry_invalid")] == ["broken"]


@pytest.mark.system
def test_stale_cells_and_verdicts_are_made_again_once_with_no_reload(project, server):
    project.task("other", prompt="Other 1")
    project.experiment(judged=True, automation={"rerun_stale": True})
    server.script = answer
    project("run")
    project("judge")
    project("run", "--run-id", "earlier")
    project.task("unrun", prompt="Unrun 1")

    def calls_after(edit):
        with code_location(project) as location:
            assert location.tick("exp__rerun_stale") == []
            edit()
            (request,) = location.tick("exp__rerun_stale")
            assert location.tick("exp__rerun_stale") == []
        server.calls.clear()
        with code_location(project) as worker:
            assert worker.execute("exp__all", request.run_config).success
        return sorted(call.model for call in server.calls)

    assert calls_after(lambda: project.task("other", prompt="Other 2")) == [
        "alpha",
        "arbiter",
        "arbiter",
        "beta",
    ]
    rubric = {"instructions": "Be brief.", "metrics": [{"id": "fidelity"}]}
    assert calls_after(lambda: project.write("judges/rubric.yaml", rubric)) == ["arbiter"] * 4


@pytest.mark.system
@pytest.mark.parametrize("then", ["edit", "launch"])
def test_a_rerun_that_was_terminated_stays_stopped_until_the_next_edit_or_launch(project, then):
    def reword(prompt):
        project.task(dataset="rows.jsonl", prompt=prompt, match={"type": "exact", "expected": "{{n}}"})

    project.dataset(4)
    project.experiment(automation={"rerun_stale": True})
    project("run")
    reword("Repeat {{n}}")
    with code_location(project) as location:
        (request,) = location.tick("exp__rerun_stale")
        # The sensor's run gets one cell done before it is terminated.
        project("run", "--filter", "shard=1/4")
        job = location.repository.get_job("exp__all")
        run = location.instance.create_run_for_job(job, run_config=request.run_config, tags=job.tags)
        location.instance.report_run_canceled(run)
        for _ in range(2):
            assert location.tick("exp__rerun_stale") == []
            assert "until the next edit or launch" in location.skip_reason
        if then == "edit":
            reword("Echo {{n}}")
        else:
            project("run", "--filter", "shard=2/4")
        assert len(location.tick("exp__rerun_stale")) == 1


def test_a_moved_image_tag_is_observed_and_its_cells_are_rerun(project, engine, request):
    name = f"localhost/evals-moving-{os.getpid()}"
    engine.api.tag("localhost/evals-agent", name)
    request.addfinalizer(lambda: engine.api.remove_image(name))
    project.models(runner="command", command="echo 4")
    project.experiment(container={"image": name}, automation={"rerun_stale": True})
    project("run")
    container = engine.api.create_container(name, "true")
    moved = engine.api.commit(container, repository=name)["Id"]
    engine.api.remove_container(container)
    with code_location(project) as location:
        location.tick("observe_sources")
        (newest,) = location.instance.fetch_observations(dg.AssetKey(["exp", "images"]), limit=1).records
        assert newest.asset_observation.metadata["digest"].value == moved
        assert location.tick_and_run("exp__rerun_stale") == [True]
    assert project.result()["container"]["digest"] == moved


@pytest.mark.system
def test_new_verdicts_refresh_the_report_and_leave_signed_bundles_alone(project, server, no_quiet_time):
    project.experiment(judged=True)
    server.script = answer
    project("run")
    project.evals("keygen", "key")
    project("bundle", "--sign", "key")
    manifest = (project.run_directory() / "bundles/manifest.json").read_bytes()
    with code_location(project) as location:
        assert location.tick("exp__refresh_reports") == []
        project("judge")
        assert location.tick_and_run("exp__refresh_reports", "exp__report") == [True]
        assert location.tick("exp__refresh_reports") == []
    assert project.reduction()["counts"]["verdicts"] == 1
    assert (project.run_directory() / "bundles/manifest.json").read_bytes() == manifest


def test_a_report_is_not_refreshed_into_an_empty_one(project, no_quiet_time):
    project("run")
    project("reduce")
    project("run", "--rerun")
    project.task(prompt="Another task altogether.")
    with code_location(project) as location:
        assert location.tick("exp__refresh_reports") == []


@pytest.mark.system
def test_each_tick_of_the_schedule_is_a_new_run_id_that_is_compared_with_the_last(project, server):
    project.dataset(12)
    project.experiment(automation={"schedule": "0 6 * * *"})

    def tick(day):
        with code_location(project) as location:
            context = dg.build_schedule_context(
                scheduled_execution_time=datetime(2027, 1, day, 6, tzinfo=UTC),
                repository_def=location.repository,
            )
            (request,) = (
                location.repository.get_schedule_def("exp__schedule").evaluate_tick(context).run_requests
            )
            assert location.execute("exp__all", request.run_config).success
        return checks(project).get("no_drift")

    server.script = answer
    assert tick(1) is None
    assert tick(2)[0]
    server.script = lambda call: "drifted"
    passed, summary = tick(3)
    assert not passed and "scheduled-20270103T0600Z is worse than scheduled-20270102T0600Z" in summary
    assert len(server.calls) == 3 * 12
