"""Scenarios on one real webserver and daemon, which write to the pooled SQLite storage as `evals` does."""

import json
import re
import time
from collections import Counter
from datetime import UTC, datetime

import psutil
import pytest

from evals_dagster import project as evals_project
from evals_dagster.assets.graph import range_tags
from evals_dagster.judging.material import material_of
from evals_dagster.planning.loading import load_plan
from evals_dagster.records import Preference, RaterInfo
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.web.view_address import running_view
from tests.support.containers import containers_of
from tests.support.deployment import Experiments, deployed, free_port, honest
from tests.support.model_server import Fault, ModelServer, Say
from tests.support.rating import fetch
from tests.support.waiting import patiently

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

RETRIES = {"retry_invalid": True, "max_retries": 2, "retry_delay_seconds": 1}
QUIET = {"refresh_reports": False}


class World:
    def __init__(self, directory):
        self.faults = {}  # By (model, prompt).
        self.server = ModelServer(lambda call: self.faults.get((call.model, call.prompt)) or honest(call))
        self.project = project = Experiments(directory, self.server)
        self.closed_port = free_port()
        models = [{"id": name} for name in ("alpha", "beta", "arbiter")]
        provider = {"runner": "api", "base_url": self.server.base_url, "retries": 0, "models": models}
        absent = provider | {"base_url": f"http://127.0.0.1:{self.closed_port}/v1"}
        boxed = provider | {"runner": "command", "command": "sleep 900"}
        project.write("models.yaml", {"providers": {"p": provider, "absent": absent, "boxed": boxed}})
        project.add("boxed", model="boxed/alpha", automation=QUIET)
        project.add("clicked", rows=4, automation=QUIET)
        project.add("whole", rows=2, judged=True)
        project.add("starter", rows=2, judged=True)
        project.add("again", rows=2, automation=QUIET)
        project.add("slow", rows=2, automation=QUIET)
        project.add("flaky", rows=3, automation=RETRIES | QUIET)
        project.add("refusing", rows=3, model="absent/alpha", automation=RETRIES | QUIET)
        project.add("edited", judged=True, task=["../../tasks/edited", "../../tasks/other"], automation=QUIET)
        project.task("other", prompt="other says 2")
        project.write("experiments/typo/experiment.yaml", "id: typo\ntask: x\nmatrx: {model: p/alpha}\n")

    def suffer_outages(self):
        self.faults["alpha", "flaky says 0"] = self.faults["alpha", "flaky says 1"] = Fault(503)
        # Each leaves out its last cell, which no retry may then pay for.
        self.project.evals("run", "experiments/flaky", "--filter", "task=flaky-1,flaky-2", code=1)
        del self.faults["alpha", "flaky says 0"]
        refused = self.project.evals(
            "run", "experiments/refusing", "--filter", "task=refusing-1,refusing-2", code=2
        )
        assert "cannot reach provider" in refused.err and self.project.outcomes("refusing") == {}
        return ModelServer(honest, port=self.closed_port)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("daemon"))
    with deployed(world.project) as world.dagster:
        yield world
    world.server.stop()


def cell(name, row, model="alpha"):
    return f"{name}-{row + 1}-p-{model}-off-default-r1"


def let_tick(dagster, sensor, after):
    patiently(lambda: dagster.ticks(sensor, since=after))


def test_the_ui_and_the_view_listen_on_one_guarded_port_each_with_telemetry_off(world):
    ui = psutil.Process(world.dagster.process.pid)
    servers = [server for server in [ui, *ui.children(recursive=True)] if server.is_running()]
    sockets = [found for server in servers for found in server.net_connections("tcp")]
    listening = {f"http://{s.laddr.ip}:{s.laddr.port}" for s in sockets if s.status == psutil.CONN_LISTEN}
    view = running_view(evals_project.Project(world.project.directory)).url("")
    assert listening == {world.dagster.url, view}
    assert fetch(view)[0] == 403
    assert re.search(r'"telemetryEnabled": "?false', world.dagster.fetch("/").decode())


def test_a_broken_experiment_shows_its_error_beside_the_others(world):
    description = world.dagster.asset("broken_experiments/typo", "description")["description"]
    assert "experiment.yaml:3" in description and 'did you mean "matrix"' in description
    assert len(world.dagster.asset("clicked/cell_outputs", "partitionKeys")["partitionKeys"]) == 4


@pytest.mark.long
def test_a_backfill_from_the_browser_fills_the_partitions_and_a_second_pays_only_for_the_failed(world, page):
    dagster, project = world.dagster, world.project
    world.faults["alpha", "clicked says 1"] = Fault(500)
    world.faults["alpha", "clicked says 2"] = Say("a wrong answer")
    page.set_default_timeout(200_000)
    dagster.sign_in(page)

    def backfill(which):
        page.goto(f"{dagster.url}/assets/clicked/cell_outputs?view=partitions")
        page.get_by_role("button", name="Materialize…").click()
        page.get_by_role("dialog").get_by_role("button", name=which, exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name=re.compile("^Launch (backfill|1 run)")).click()
        page.get_by_role("dialog").wait_for(state="hidden")

    backfill("All")
    cells = {cell("clicked", row) for row in range(4)}
    failed = {cell("clicked", 1)}
    patiently(lambda: dagster.partitions("clicked/cell_outputs") == (cells - failed, failed))
    page.goto(f"{dagster.url}/assets/clicked/cell_outputs?view=partitions&partition={cell('clicked', 2)}")
    page.get_by_text("a wrong answer").first.wait_for()

    del world.faults["alpha", "clicked says 1"]
    backfill("Failed and missing")
    patiently(lambda: dagster.partitions("clicked/cell_outputs") == (cells, set()))
    page.goto(f"{dagster.url}/locations/evals/asset-groups/clicked")
    page.get_by_text("cell_bundles").first.wait_for()
    assert {url.split("/")[2] for url in page.requested if url.startswith("http")} == {
        dagster.url.split("/")[2]
    }
    assert Counter(prompt[-1] for _, prompt in project.calls("clicked")) == {"0": 1, "1": 2, "2": 1, "3": 1}


@pytest.mark.long
def test_materialize_all_makes_the_whole_experiment_and_ends_green(world, page):
    dagster, project = world.dagster, world.project
    page.set_default_timeout(200_000)
    page.set_viewport_size({"width": 1500, "height": 900})
    dagster.sign_in(page)
    page.goto(f"{dagster.url}/locations/evals/asset-groups/starter")
    page.get_by_role("button", name=re.compile("Materialize all")).click()
    page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name="Launch backfill").click()
    page.get_by_role("dialog").wait_for(state="hidden")
    assert (
        patiently(lambda: (newest := dagster.backfills()[0]) != "REQUESTED" and newest) == "COMPLETED_SUCCESS"
    )
    project.evals("verify", project.stored("starter") / "bundles")
    assert dagster.runs_of_sensor("starter__refresh_reports") == []


@pytest.mark.long
def test_a_failed_stage_of_the_job_or_of_the_command_can_be_re_executed(world):
    dagster, project = world.dagster, world.project
    world.faults["alpha", "again says 1"] = Fault(500)
    project.evals("run", "experiments/again", "--run-id", "command", code=1)
    dagster.outcome(job := dagster.launch("again__all"))
    of_job_tag = [{"key": "evals/launched_by", "value": job}]
    del world.faults["alpha", "again says 1"]
    of_command, of_job = dagster.runs(pipelineName="again__run_cells")
    retries = (
        dagster.re_execute(of_command["id"], "FROM_FAILURE"),
        dagster.re_execute(of_job["id"], "ALL_STEPS"),
    )
    assert [dagster.outcome(retry) for retry in retries] == ["SUCCESS"] * 2
    stages_of_jobs = dagster.runs(pipelineName="again__run_cells", tags=of_job_tag)
    assert [run["id"] for run in stages_of_jobs] == [of_job["id"]], "a re-execution is no stage of that job"
    assert list(project.outcomes("again").values()) == ["pass"] * 2
    assert Counter(prompt[-1] for _, prompt in project.calls("again")) == {"0": 2, "1": 4}


def test_one_launch_reports_despite_a_failed_cell_and_a_preference_refreshes_the_report_once(world, page):
    dagster, project = world.dagster, world.project
    world.faults["beta", "whole says 1"] = Fault(500)
    run_id = dagster.launch("whole__all", {"run_id": "mine"})
    assert dagster.outcome(run_id) == "FAILURE"
    stages = dagster.runs(tags=[{"key": "evals/launched_by", "value": run_id}])
    assert [stage["status"] for stage in stages] == ["FAILURE", *["SUCCESS"] * 4]

    page.set_default_timeout(200_000)
    page.set_viewport_size({"width": 1500, "height": 4000})
    dagster.sign_in(page)
    page.goto(f"{dagster.url}/runs/{run_id}")
    page.get_by_text("cells: 4 of 4 done, 1 invalid, 3 pass").wait_for()
    page.locator("a[href='/evals/view/experiments/whole/runs/mine']").first.wait_for()
    for stage in stages:
        page.locator(f"a[href*='/runs/{stage['id']}']").first.wait_for()
    page.goto(page.locator("a[href$='/whole/mine']").first.get_attribute("href"))
    assert "whole" in page.title()

    store = RunStore(project.stored("whole", "mine"))

    def counts():
        return json.loads(store.published.report())["counts"]

    assert counts().items() >= {"passed": 3, "invalid": 1, "verdicts": 1, "preferences": 0}.items()
    project.evals("verify", store.published.bundles)
    assert dagster.partitions("whole/cell_outputs")[1] == {cell("whole", 1, "beta")}

    def calls():
        return sum("whole says" in call.prompt for call in world.server.calls)

    assert calls() == 4 + 2
    evidence = Evidence(load_plan(project.directory / "experiments/whole", project.directory), store)
    (pair,) = evidence.comparable_pairs
    store.save_preference(
        Preference(
            pair_id=pair.id,
            rater=RaterInfo(id="rater"),
            comparison=material_of(evidence, pair).comparison(0, "rater"),
            overall_preference="left",
            recorded_at=datetime.now(UTC).isoformat(),
        )
    )
    (refresh,) = patiently(lambda: dagster.runs_of_sensor("whole__refresh_reports"))
    assert dagster.outcome(refresh["id"]) == "SUCCESS"
    assert counts()["preferences"] == 1
    assert dagster.partitions("whole/preferences")[0] == {pair.id}
    let_tick(dagster, "whole__refresh_reports", after=time.time())
    assert len(dagster.runs_of_sensor("whole__refresh_reports")) == 1
    assert calls() == 4 + 2


@pytest.mark.long
def test_an_outage_heals_by_itself_and_a_cell_that_always_fails_stops_being_retried(world, request):
    dagster, project, recovered = world.dagster, world.project, world.suffer_outages()
    request.addfinalizer(recovered.stop)
    patiently(lambda: list(project.outcomes("refusing").values()) == ["pass", "pass"])
    patiently(lambda: len(dagster.runs_of_sensor("flaky__retry_invalid")) == 2)
    first, last = dagster.runs_of_sensor("flaky__retry_invalid")
    assert dagster.outcome(last["id"]) == "FAILURE"
    (ended,) = dagster.runs(runIds=[last["id"]])
    let_tick(dagster, "flaky__retry_invalid", after=ended["endTime"] + 4 * RETRIES["retry_delay_seconds"])
    assert [run["id"] for run in dagster.runs_of_sensor("flaky__retry_invalid")] == [first["id"], last["id"]]
    assert list(project.outcomes("flaky").values()) == ["pass", "invalid"]
    assert Counter(prompt[-1] for _, prompt in project.calls("flaky")) == {"0": 2, "1": 3}
    assert len(recovered.calls) == 2


@pytest.mark.parametrize("launch", ["job", "stage", "command", "killed"])
@pytest.mark.long
def test_cancelling_or_killing_a_run_stops_its_calls_and_keeps_what_finished(world, launch):
    dagster, project = world.dagster, world.project
    world.faults["alpha", "slow says 1"] = Say(delay=900)
    stored = project.stored("slow", launch)
    if launch in ("job", "stage"):
        run_id = dagster.launch("slow__all", {"run_id": launch})
    else:
        process = project.spawn("run", "experiments/slow", "--run-id", launch)
    patiently(lambda: world.server.in_flight and (stored / "cells" / cell("slow", 0)).exists())
    (stage,) = patiently(lambda: dagster.runs(pipelineName="slow__run_cells", statuses=["STARTED"]))

    if launch in ("job", "stage"):
        dagster.terminate(run_id if launch == "job" else stage["id"])
        assert dagster.outcome(run_id) == dagster.outcome(stage["id"]) == "CANCELED"
    elif launch == "command":
        dagster.terminate(stage["id"])
        assert dagster.outcome(stage["id"]) == "CANCELED"
        output = process.communicate()[0]
        assert process.returncode == 130 and "Traceback" not in output, output
    else:
        process.kill()
        process.communicate()
        assert dagster.outcome(stage["id"]) == "FAILURE"
    patiently(lambda: not world.server.in_flight)
    assert [path.name for path in stored.glob("cells/*")] == [cell("slow", 0)]
    assert not (stored / "report.md").exists()
    assert dagster.partitions("slow/cell_outputs")[1] == set()


@pytest.mark.long
def test_cancelling_a_run_removes_its_containers(world, engine):
    dagster = world.dagster
    run_id = dagster.launch(
        "boxed__run_cells", tags={"dagster/partition": "boxed-1-boxed-alpha-off-default-r1"}
    )

    def busy_worker():
        processes = psutil.Process(dagster.process.pid).children(recursive=True)
        return next((process.pid for process in processes if containers_of(engine, process.pid)), None)

    worker = patiently(busy_worker)
    dagster.terminate(run_id)
    assert dagster.outcome(run_id) == "CANCELED"
    assert containers_of(engine, worker) == []


@pytest.mark.long
def test_an_edit_marks_just_what_it_affects_as_stale_until_that_is_made_again(world):
    dagster, project = world.dagster, world.project
    assets = ["cell_outputs", "verdicts", "preferences", "reduction", "cell_bundles", "run_manifest"]

    def stale():
        return {name: found for name in assets if (found := dagster.stale(f"edited/{name}"))}

    project.evals("all", "experiments/edited")
    assert stale() == {}

    project.task("other", prompt="other says 4")
    dagster.reload()
    others = {f"other-p-{model}-off-default-r1" for model in ("alpha", "beta")}
    patiently(lambda: dagster.stale("edited/cell_outputs"))
    assert stale() == {"cell_outputs": others, "reduction": {""}, "run_manifest": {""}}

    every_cell = range_tags(dagster.asset("edited/cell_outputs", "partitionKeys")["partitionKeys"])
    assert dagster.outcome(dagster.launch("edited__run_cells", tags=every_cell)) == "SUCCESS"
    assert stale().keys() == {"verdicts", "reduction", "cell_bundles", "run_manifest"}
    assert (stale()["verdicts"], stale()["cell_bundles"]) == ({"--vs--".join(sorted(others))}, others)
    project.evals("all", "experiments/edited")
    assert stale() == {}

    project.write("judges/rubric.yaml", {"instructions": "Prefer brevity.", "metrics": [{"id": "fidelity"}]})
    dagster.reload()
    assert stale().keys() == {"verdicts", "reduction", "run_manifest"}
    project.evals("all", "experiments/edited")
    assert stale() == {}
    assert len(project.calls("edited")) == 2
