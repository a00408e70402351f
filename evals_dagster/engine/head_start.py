"""Begins the later stages' work while the cells wait for their model. Those stages redo whatever it did not do."""

import gc
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import chain

from evals_dagster.engine.context import Context
from evals_dagster.engine.events import CaughtUp, Event, Failed, Made, StageStarted
from evals_dagster.provenance.bundles import CheckedBundle, CheckedCells

# The bundler's process takes about as long to start as this many cells do to bundle and check.
FEWEST_CELLS = 500
_LARGEST_BATCH = 200


class HeadStart:
    """Imports the report's libraries, and then has another process bundle and verify each cell that ends.

    In that order, since Dagster is starting too, and a third process would take the calls' core.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._is_large, self._is_closed = context, False, False
        self._cells: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def following(self, events: Iterable[Event]) -> Iterator[Event]:
        """Passes on the events of the cells' stage."""
        for event in events:
            if isinstance(event, StageStarted):
                self._is_large = len(event.due) >= FEWEST_CELLS
            elif isinstance(event, CaughtUp) and not self._thread:  # The calls are under way.
                self._thread = threading.Thread(target=self._work, name="evals-head-start", daemon=True)
                self._thread.start()
            elif isinstance(event, Made | Failed) and self._is_large:
                self._cells.put(event.key)
            yield event
        self._cells.put(None)  # The bundler frees its memory before the reports need it.
        if self._is_large:
            gc.collect()  # So do the stage's workers, which refer to each other.

    def finish(self) -> bool:
        """Waits for the work to end. Returns whether it has bundled every cell that has a result."""
        self._join()
        context = self._context
        return bool(context.bundled) and context.bundled.keys() >= context.evidence().entries.keys()

    def _join(self) -> None:
        self._cells.put(None)
        if self._thread:
            self._thread.join()

    def close(self) -> None:
        self._is_closed = True
        if self._process:
            self._process.terminate()
        self._join()

    def _work(self) -> None:
        _load_report()
        batches = self._batches()
        if first := next(batches, None):  # By the first cell's end, the run has kept its plan.
            # If the process ends early, the stages meet the same fault themselves, and report it.
            with suppress(OSError, ValueError):
                self._bundle(chain([first], batches))

    def _batches(self) -> Iterator[list[str]]:
        batch: list[str | None] = []
        while None not in batch and not self._is_closed:
            batch = [self._cells.get() for _ in range(max(1, min(self._cells.qsize(), _LARGEST_BATCH)))]
            yield list(filter(None, batch))

    def _bundle(self, batches: Iterable[list[str]]) -> None:
        from evals_dagster.provenance.own_bundles import gives_back_tasks  # Slow to import.

        context, cells = self._context, self._context.plan.cells
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evals_dagster.engine.bundler", context.store.files.address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        with process:
            assert process.stdin and process.stdout
            checked = CheckedCells(json.loads(process.stdout.readline()))
            if gives_back_tasks(context.store, checked.snapshot_digest, context.plan):
                context.checked = checked
            for batch in batches:
                tasks = {cell_id: cells[cell_id].task.id for cell_id in batch}
                process.stdin.write(json.dumps(tasks).encode() + b"\n")
                process.stdin.flush()
                for cell_id, version, digest, size in json.loads(process.stdout.readline()):
                    cell = cells[cell_id]  # Its copy of the id is held already.
                    context.bundled[cell.id] = version, digest
                    checked.bundles[cell.id] = CheckedBundle(digest, size)


def _load_report() -> None:
    from evals_dagster.report.writing import load_templates

    load_templates()
    for module in ("own_bundles", "verification"):
        import_module(f"evals_dagster.provenance.{module}")
