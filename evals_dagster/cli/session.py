"""Runs the engine for a command, and sends its events to the terminal and to Dagster's recorder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from evals_dagster.cli import collector
from evals_dagster.cli.progress import terminal_progress
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import WHOLE, CellsCounted, Made, Stage, StageStarted
from evals_dagster.execution.options import Options
from evals_dagster.launch.recorder_process import RecorderProcess
from evals_dagster.launch.recording import Recording
from evals_dagster.project import Project
from evals_dagster.spec.files import shown
from evals_dagster.store.published import BUNDLES

if TYPE_CHECKING:
    from evals_dagster.cli.arguments import Target


def open_recording(project: Project) -> Recording:
    """Opens the recorder. A caller that runs the command in-process may pass its own, as click's `obj`."""
    context = click.get_current_context(silent=True)
    return Recording(project, (context and context.obj) or RecorderProcess)


@contextmanager
def open_session(target: "Target", **settings: Any) -> Iterator["Session"]:
    engine = Engine(target.plan, target.store, Options(**settings))
    before = engine.store.published.replaced()
    collector.release()
    try:
        with open_recording(target.project) as recording, engine:
            yield Session(engine, recording, is_in_ui=target.is_in_ui(target.plan))
    finally:
        for kind, place in engine.store.published.replaced():
            if (kind, place) not in before:
                click.echo(f"the {kind} that this replaced are kept in {place}")


class Session:
    def __init__(self, engine: Engine, recording: Recording, *, is_in_ui: bool) -> None:
        self._engine, self._recording, self._is_in_ui = engine, recording, is_in_ui
        self.cells = CellsCounted(0, 0)

    def run(self, first: Stage, last: Stage | None = None) -> None:
        engine, progress, stage = self._engine, terminal_progress(), first
        try:
            for event in self._recording.of(
                engine, engine.run(first, last or first), is_in_ui=self._is_in_ui
            ):
                progress.show(event)
                if isinstance(event, StageStarted):
                    stage = event.stage
                elif isinstance(event, CellsCounted):
                    self.cells = event
                elif isinstance(event, Made) and event.key == WHOLE and not engine.options.restore:
                    self._show_whole(stage, event)
        finally:
            progress.stop()

    def _show_whole(self, stage: Stage, made: Made) -> None:
        store, facts = self._engine.store, made.facts or {}
        if stage == "reduction":
            click.echo(f"\n{facts['headline']}\n")
            click.echo(f"report: {shown(store.published.page)} (also report.md and results.json)")
        else:
            click.echo(
                f"bundles: {store.files.where(BUNDLES)} ({'signed' if facts['signed'] else 'unattested'})"
            )
