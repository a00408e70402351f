"""Decides whether an evaluation continues one that was cut short."""

from pathlib import Path

from evals_dagster.functions.inputs import digest_of_path
from evals_dagster.spec.fingerprints import APPLICATION, files_in
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore


def answers_to_keep(plan: Plan, store: RunStore) -> int:
    """How many stored answers of unversioned functions to keep. Normally they are all asked for again.

    They are kept if the last evaluation was interrupted, and no file that they read has changed.
    """
    cells = [cell for cell in plan.cells.values() if cell.variant.is_called_afresh]
    starts = (each for each in store.invocations() if each.stage == "cells")
    if not cells or (last := max(starts, key=lambda each: each.started_at, default=None)) is None:
        return 0
    note = store.unfinished().get(f"{last.dagster_run_id}.cells.json")
    if note is None or note.may_pass:
        return 0
    evidence = Evidence(plan, store)
    if all(evidence.output_of(plan.cells[name]) for name in note.partitions if name in plan.cells):
        return 0
    # Each file is noted once, by the call that first read it, and that cell may have left the plan.
    stored = filter(None, map(store.result, store.cell_ids()))
    read = {each for result in stored for each in files_in(result.fingerprints, APPLICATION).items()}
    if any(digest_of_path(Path(path)) != digest for path, digest in read):
        return 0
    return sum(evidence.output_of(cell) is not None for cell in cells)
