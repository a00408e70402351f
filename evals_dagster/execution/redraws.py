"""Counts redraws: reruns of a result whose inputs had not changed. Keeping only the last can flatter a rate."""

from typing import TypeVar

from evals_dagster.records import Result, Verdict
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.fingerprints import still_hold
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import is_made_from

R = TypeVar("R", Result, Verdict)


def answers_drawn(store: RunStore, cell: Cell, generation_hash: str) -> int:
    """How many real answers the run has had for this cell and hash. An attempt that gave none does not count."""
    for result, _ in store.cell_history(cell.id):
        if result and is_made_from(result, cell, generation_hash) and not result.run.stub:
            return result.run.redrawn + (result.execution.agent_status != "not_run")
    return 0


def verdicts_drawn(previous: Verdict | None) -> int:
    if previous is None or previous.run.stub:
        return 0
    return previous.run.redrawn + (previous.infrastructure_error is None)


def regraded(previous: Result, result: Result) -> Result:
    """Counts a redraw if the same scorers gave another grade on a second try, as a model grader can."""
    before, after = previous.outcome, result.outcome
    same_scorers = (
        previous.grading_hash == result.grading_hash
        and previous.grading_fingerprints in ({}, result.grading_fingerprints)
        and all(still_hold(read, after.files_read.get(name, {})) for name, read in before.files_read.items())
        and (after.status == "invalid" or before.scorer_versions == after.scorer_versions)
    )
    changed = (before.status, before.scores) != (after.status, after.scores)
    if same_scorers and changed and before.status != "invalid":
        return with_redraws(result, previous.run.redrawn + 1)
    return result


def with_redraws(record: R, redrawn: int) -> R:
    if redrawn <= record.run.redrawn:
        return record
    return record.model_copy(update={"run": record.run.model_copy(update={"redrawn": redrawn})})
