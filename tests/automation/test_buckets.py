"""The sensors, backfills and the UI's reports, with runs in a real bucket."""

import dagster as dg
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from evals_dagster.automation import follow_ups
from evals_dagster.launch.ui import REPORTS_PATH, report_route
from evals_dagster.resources.heartbeat import beating
from tests.support.code_location import code_location
from tests.support.deployment import VERDICT
from tests.support.model_server import Fault

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("bucket")]


def test_sensors_retry_rerun_and_refresh(project, server, monkeypatch):
    monkeypatch.setattr(follow_ups, "_QUIET_SECONDS", 0)
    project.models(retries=0)
    automation = {"retry_invalid": True, "retry_delay_seconds": 0, "rerun_stale": True}
    project.experiment(judged=True, automation=automation)
    server.script = lambda call: Fault(500)
    project("run", code=1)
    server.script = lambda call: VERDICT if call.model == "arbiter" else "4"
    with code_location(project) as location:
        assert location.tick_and_run("exp__retry_invalid") == [True]
        for sensor in ("retry_invalid", "rerun_stale", "refresh_reports"):
            assert location.tick(f"exp__{sensor}") == []
        project("judge", "--rerun")
        assert location.tick_and_run("exp__refresh_reports", "exp__report") == [True]
        project.task(prompt="What is 1 + 3?")
        assert len(location.tick("exp__rerun_stale")) == 1
    assert not project.run_directory().exists()


def test_a_backfill_stores_its_cells_and_the_ui_serves_their_report(project, server):
    project.dataset(3)
    cells = list(project.plan().cells)
    with code_location(project) as location:
        assert location.backfill("cell_outputs", cells[:2]).success and location.colours() == "gg-"
        assert location.backfill("cell_outputs", cells).success and location.colours() == "ggg"
        assert location.execute("exp__report").success
    assert len(server.calls) == 3
    ui = TestClient(Starlette(routes=[report_route(project.directory / "elsewhere")]))
    assert "p/alpha" in ui.get(f"{REPORTS_PATH}/exp/default").text
    assert ui.get(f"{REPORTS_PATH}/exp/absent").status_code == 404


def test_a_run_is_failed_once_its_worker_has_been_silent_for_two_leases(project):
    with code_location(project) as location:
        instance = location.instance
        job = location.repository.get_job("exp__all")
        silent, alive, unknown = (
            instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED).run_id for _ in range(3)
        )
        with beating(instance, silent):
            pass
        failed_after = []
        for tick in range(9):
            instance.daemon_cursor_storage.set_cursor_values({f"evals/heartbeat/{alive}": str(tick)})
            location.tick("close_dead_runs")
            failed_after.append(
                [run for run in (silent, alive, unknown) if instance.get_run_by_id(run).is_finished]
            )
    assert failed_after == [[]] * 7 + [[silent]] * 2
