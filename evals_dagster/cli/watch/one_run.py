"""One run of `evals all`, in a process of its own, so that nothing of an earlier run's code or files is left in it.

The processes are forked from a server that has imported this module, and with it all that is slow to import.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import click

from evals_dagster.cli.stages import everything
from evals_dagster.errors import EvalsError
from evals_dagster.functions import reads
from evals_dagster.launch.recorder_process import RecorderProcess
from evals_dagster.printable import printable_lines
from evals_dagster.project import Project
from evals_dagster.redaction import redact_output
from evals_dagster.report.writing import load_templates

_SECONDS_BEFORE_DAGSTER = 1.5

for _module in (
    *("cli.session", "cli.watch.loop", "engine.due_cells", "engine.last_edit"),
    *("kinds.transform.kind", "modes.solo", "runners.api"),
):
    import_module(f"evals_dagster.{_module}")
load_templates()


def run_once(parameters: dict[str, Any], environment: dict[str, str], watcher: Connection) -> None:
    """Tells the watcher what it has read once the experiment has loaded, and again when it is done."""
    os.environ.clear()
    os.environ.update(environment | {reads.WATCH_VARIABLE: "1"})
    signal.signal(signal.SIGINT, lambda *_: None)  # The watcher gets Ctrl-C too, and passes it on once.
    redact_output()
    project = Project.here()
    noted = reads.Reads(project.directory, ignored=[project.runs, project.dagster_home])
    recorders: list[_LateRecorder] = []

    def tell(*, is_done: bool) -> None:
        with suppress(OSError):  # The watcher was killed.
            watcher.send(([*noted.paths(), *reads.OF_APPLICATIONS], bool(recorders), is_done))

    def start_recording(project: Project, terminate: Callable[[], None]) -> RecorderProcess:
        recorders.append(recorder := _LateRecorder(project, terminate))
        tell(is_done=False)
        return recorder

    with _showing_errors():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with click.Context(everything, info_name="all", obj=start_recording) as context:
                context.invoke(everything, **parameters)
        finally:
            signal.signal(signal.SIGTERM, lambda *_: None)
    tell(is_done=True)
    with _showing_errors("the results are stored, but Dagster did not record them: "):
        for recorder in recorders:
            recorder.finish_now()


class _LateRecorder(RecorderProcess):
    """Neither the command nor the next run waits for Dagster."""

    _starting: threading.Timer | None = None

    def start(self) -> None:
        """Importing Dagster takes a core, which the first cells and the view need more."""
        self._starting = threading.Timer(_SECONDS_BEFORE_DAGSTER, super().start)
        self._starting.start()

    def finish(self) -> None:
        pass

    def finish_now(self) -> None:
        if self._starting:
            self._starting.join()
        super().finish()


@contextmanager
def _showing_errors(heading: str = "") -> Iterator[None]:
    try:
        yield
    except (EvalsError, OSError) as error:
        click.echo(f"error: {heading}{printable_lines(str(error))}", err=True)
    except KeyboardInterrupt:
        pass
