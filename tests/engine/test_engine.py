"""The engine, as its callers use it: with no command and no Dagster."""

import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evals_dagster.engine import head_start
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import (
    STAGES,
    CaughtUp,
    Checked,
    Failed,
    Made,
    StageEnded,
    StageStarted,
)
from evals_dagster.errors import EvalsError
from evals_dagster.execution import snapshot
from evals_dagster.execution.options import Options
from evals_dagster.provenance import own_bundles, verification
from evals_dagster.provenance.freshness import Freshness
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from tests.support.model_server import Fault, Say


def engine_of(project, **options):
    return Engine(project.plan(), RunStore(project.run_directory()), Options(**options))


def run(project, **options):
    with engine_of(project, **options) as engine:
        return list(engine.run())


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def checks(events):
    return {check.name: check.passed for check in only(Checked, events)}


def test_it_tells_of_every_stage_and_check_and_then_finds_nothing_due(project):
    project.dataset(3)
    first, again = run(project), run(project)
    for events in (first, again):
        assert [event.stage for event in only(StageStarted, events)] == list(STAGES)
        assert only(StageEnded, events) == [StageEnded(stage) for stage in STAGES]
        assert checks(events) == {"cells_complete": True, "bundles_valid": True}
    made = {event.key: event.version for event in only(Made, first)[:3]}
    assert only(StageStarted, again)[0].finished == made
    assert not any(event.due for event in only(StageStarted, again))
    assert len(project.server.calls) == 3


def test_a_failed_cell_is_raised_only_after_the_report_and_the_bundles(project):
    project.dataset(2)
    project.models(retries=0)
    project.server.script = lambda call: Fault(500) if call.prompt == "Say 1" else "0"
    events = []
    with pytest.raises(EvalsError, match="1 of the cells"), engine_of(project) as engine:
        events.extend(engine.run())
    assert [event.key for event in only(Failed, events)] == ["sum-2-p-alpha-off-default-r1"]
    assert [event.succeeded for event in only(StageEnded, events)] == [False] + [True] * 7
    assert checks(events) == {"cells_complete": False, "bundles_valid": True}


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_it_runs_beside_an_event_loop_and_leaves_the_process_as_it_was(project, on_another_thread):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, list(logging.root.handlers), logging.root.level, os.getcwd(), dict(os.environ)  # noqa: PTH109

    async def notebook_cell():
        before = state()
        with ThreadPoolExecutor(1) as thread:
            events = thread.submit(run, project).result() if on_another_thread else run(project)
        assert state() == before
        return events

    assert checks(asyncio.run(notebook_cell()))["bundles_valid"]


@pytest.mark.parametrize("how", ["cancel", "leave"])
def test_stopping_it_keeps_what_was_paid_for(project, how):
    project.dataset(4)
    project.server.script = lambda call: Say("x", delay=60 if call.prompt == "Say 3" else 0)
    events = []
    with pytest.raises(KeyboardInterrupt), engine_of(project) as engine:
        for event in engine.run():
            events.append(event)
            if isinstance(event, CaughtUp) and len(only(Made, events)) == 3:
                if how == "leave":
                    raise KeyboardInterrupt
                engine.cancel()
    assert only(StageEnded, events) == (
        [StageEnded("cell_outputs", interrupted=True)] if how == "cancel" else []
    )
    project.server.script = lambda call: "x"
    assert only(StageStarted, run(project))[0].due == ["sum-4-p-alpha-off-default-r1"]


def between_the_bundling_stages(project, act):
    with engine_of(project) as engine:
        for event in engine.run():
            if event == StageEnded("cell_bundles"):
                act(engine)
    project.evals("verify", project.run_directory() / "bundles")


def test_a_bundle_that_is_damaged_meanwhile_is_made_again(project):
    between_the_bundling_stages(
        project, lambda _: next(project.run_directory().glob("bundles/sum-*")).write_bytes(b"")
    )


def test_a_cell_that_goes_meanwhile_is_not_bundled(project):
    between_the_bundling_stages(
        project, lambda engine: engine.store.withdraw_cell(next(iter(engine.plan.cells)), before="9999")
    )
    assert len(json.loads((project.run_directory() / "bundles/manifest.json").read_text())["missing"]) == 1


@pytest.mark.parametrize("note", ["", "[]", '{"made": 1}'])
def test_a_damaged_note_of_the_checks_only_has_them_made_again(project, note):
    run(project)
    for name in (".reports-checked", ".bundles-checked"):
        (project.run_directory() / name).write_text(note)
    assert checks(run(project)) == {"cells_complete": True, "bundles_valid": True}


def test_the_command_imports_neither_dagster_nor_the_report_to_start():
    code = "import sys, evals_dagster.cli.session; print({'dagster', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def checked_at_the_end(monkeypatch):
    """Starts the bundler for any number of cells, and lists the cells that the last stage still had to check."""
    monkeypatch.setattr(head_start, "FEWEST_CELLS", 1)
    cells, check = [], verification.CellCheck
    for module in (verification, own_bundles):
        monkeypatch.setattr(
            module, "CellCheck", lambda cell, *rest: cells.append(cell.id) or check(cell, *rest)
        )
    return cells


@pytest.mark.system
def test_cells_are_bundled_and_verified_as_they_end(project, checked_at_the_end):
    project.dataset(3)
    events = run(project)
    bundling, reducing, _ = only(StageStarted, events)[-3:]
    assert (bundling.stage, reducing.stage) == ("cell_bundles", "reduction")
    assert (bundling.due, checked_at_the_end) == ([], [])
    assert checks(events)["bundles_valid"]
    project.evals("verify", project.run_directory() / "bundles")


@pytest.mark.system
@pytest.mark.parametrize("damaged", ["bundles/*-r1.tar.gz", "report.md"])
def test_cells_that_were_checked_early_excuse_no_later_damage(project, checked_at_the_end, damaged):
    project.dataset(2)
    with engine_of(project) as engine:
        for event in engine.run():
            if event == StageEnded("reduction") and damaged == "report.md":
                (project.run_directory() / damaged).write_text("All is well.")
                Freshness(Evidence(engine.plan, engine.store)).note_reports(
                    {
                        name: engine.store.published.report(name)
                        for name in ("results.json", damaged, "report.html")
                    }
                )
            elif isinstance(event, Made) and "signed" in (event.facts or {}) and damaged != "report.md":
                next(project.run_directory().glob(damaged)).write_bytes(b"damaged")
            elif isinstance(event, Checked) and event.name == "bundles_valid":
                check = event
    assert not check.passed
    assert ("report was edited" if damaged == "report.md" else "was changed") in check.summary


@pytest.mark.system
def test_a_cell_that_is_changed_after_its_early_check_is_checked_again(project, checked_at_the_end):
    project.dataset(2)
    with engine_of(project) as engine:
        for event in engine.run():
            if event == StageEnded("cell_bundles"):
                result = engine.store.result(cell_id := next(iter(engine.plan.cells)))
                outcome = result.outcome.model_copy(update={"status": "pass"})
                engine.store.update_grade(result.model_copy(update={"outcome": outcome}), {})
            elif isinstance(event, Checked) and event.name == "bundles_valid":
                assert not event.passed
    assert cell_id in checked_at_the_end


@pytest.mark.system
def test_a_cell_of_an_earlier_command_is_checked_at_the_end(project, checked_at_the_end):
    project.dataset(1)
    project("run")
    store = RunStore(project.run_directory())
    result = store.result(*store.cell_ids())
    outcome = result.outcome.model_copy(update={"status": "pass"})
    store.update_grade(result.model_copy(update={"outcome": outcome}), {})
    project.dataset(3)
    assert not checks(run(project))["bundles_valid"]
    assert checked_at_the_end == [result.cell_id]


@pytest.mark.system
def test_tasks_that_do_not_come_back_from_the_bundled_plan_fail_the_check(
    project, checked_at_the_end, monkeypatch
):
    write = snapshot._Writer.tasks
    monkeypatch.setattr(
        snapshot._Writer, "tasks", lambda *given: [task | {"groups": {"a": "b"}} for task in write(*given)]
    )
    project.dataset(2)
    (check,) = (each for each in only(Checked, run(project)) if each.name == "bundles_valid")
    assert not check.passed and "report was edited" in check.summary


@pytest.mark.system
def test_a_finished_set_of_bundles_stays_whole_until_their_stage(project, checked_at_the_end):
    run(project)
    with engine_of(project, rerun=True) as engine:
        for event in engine.run():
            if isinstance(event, StageStarted) and event.stage == "cell_bundles":
                break
    assert event.due
    project.evals("verify", project.run_directory() / "bundles")
