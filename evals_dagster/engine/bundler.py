"""A process that bundles and verifies cells as they end. It has only the plan that the run keeps, as a verifier has.

Its first line is that plan's digest. It then answers each line, of task ids by cell id, with the bundles that passed.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from pydantic_core import from_json, to_json

from evals_dagster.errors import EvalsError
from evals_dagster.execution.snapshot import SNAPSHOT, snapshot_digest
from evals_dagster.provenance.bundles import pack_cell, read_cell
from evals_dagster.provenance.cell_checks import CellCheck, Run, own_loop
from evals_dagster.provenance.snapshot import TaskReader, read_snapshot, restore_plan
from evals_dagster.spec.cells import Cell, expand
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.entries import result_digest
from evals_dagster.store.published import BUNDLE_SUFFIX
from evals_dagster.store.run_store import RunStore

_CELLS_HELD = 500


class _KeptCells:
    """Holds each task as JSON, in a tenth of the memory, until one of its cells ends."""

    def __init__(self, files: dict[str, bytes]) -> None:
        snapshot = read_snapshot(files.pop(SNAPSHOT), SNAPSHOT)
        # New keys, since the parsed ones would keep the memory around them from being returned.
        self._tasks = {task["id"].encode(): to_json(task) for task in snapshot.tasks}
        plan = restore_plan(snapshot.model_copy(update={"tasks": snapshot.tasks[:1]}), files)
        self.may_stop = plan.experiment.stop is not None
        self._variants, self._reader = plan.variants, TaskReader(snapshot, files)
        self.of_task = lru_cache(max(1, _CELLS_HELD // len(plan.cells)))(self._of_task)

    def _of_task(self, task_id: str) -> Mapping[str, Cell]:
        stored = self._tasks.get(task_id.encode())
        return expand(list(self._reader.read([from_json(stored)])), self._variants) if stored else {}


def main(store: RunStore) -> None:
    if (kept := store.plans.latest()) is None:
        return
    files = store.plans.snapshot(kept.name)
    digest, cells = snapshot_digest(files), _KeptCells(files)
    print(json.dumps(digest), flush=True)
    with own_loop() as run:
        for line in sys.stdin:
            store.files.refresh()
            bundled = list(_bundled(store, cells, json.loads(line), run))
            store.files.flush()
            print(json.dumps(bundled), flush=True)


def _bundled(
    store: RunStore, cells: _KeptCells, task_ids: Mapping[str, str], run: Run
) -> Iterator[tuple[str, str, str, int]]:
    """Each result is bundled as stored. The stage `cell_bundles` redoes one whose price or lock has changed."""
    # An interrupt must leave a finished set of bundles whole, and a stopping rule may yet drop these cells.
    may_write = not store.published.manifest() and not cells.may_stop
    for cell_id, task_id in task_ids.items():
        if (cell := cells.of_task(task_id).get(cell_id)) and (result := store.result(cell_id)):
            with suppress(EvalsError):
                data = pack_cell(opened := read_cell(store, result))
                CellCheck(cell, opened, run).run()
                if may_write:
                    store.published.place(cell_id + BUNDLE_SUFFIX, data)
                yield cell_id, result_digest(result), digest_bytes(data), opened.size


if __name__ == "__main__":
    main(RunStore(sys.argv[1]))
