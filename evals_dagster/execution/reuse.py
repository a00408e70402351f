"""Finds work that was paid for before: in the run's history, or in the runs that --reuse names."""

from collections.abc import Iterator, Sequence

from evals_dagster.execution.needs import asks_for_another_sandbox
from evals_dagster.execution.redraws import with_redraws
from evals_dagster.execution.stage import StageContext, now
from evals_dagster.records import Result, Reuse, RunInfo, Verdict
from evals_dagster.records.transcript import AnyStep, AttemptStep
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.plan import Judge
from evals_dagster.store.run_store import GRADER_CALLS, RunStore
from evals_dagster.store.standing import is_current, is_made_from


def earlier_steps(
    stage: StageContext, cell: Cell, generation_hash: str, previous: Result | None
) -> Sequence[AnyStep]:
    """The steps of one earlier run of this cell and hash. A finished run is preferred to a newer partial one."""

    def are_of_the_cell(steps: Sequence[AnyStep]) -> bool:
        return bool(steps) and all(is_made_from(step, cell, generation_hash) for step in steps)

    if are_of_the_cell(own := stage.store.transcript(cell.id)):
        return own
    # Do not reuse attempts that the user discarded with --rerun.
    set_aside = previous is not None and is_made_from(previous, cell, generation_hash)
    partial: Sequence[AnyStep] = ()
    for store in _sources(stage, own_history=not set_aside):
        for result, steps in store.cell_history(cell.id):
            if not are_of_the_cell(steps):
                continue
            consulted = cell.variant.mode.consults_check or cell.variant.mode.runs_code
            if result and consulted and asks_for_another_sandbox(result, stage.options):
                continue
            origin = _reuse_of(store, result.run if result else None)
            steps = [step.model_copy(update={"reused": step.reused or origin}) for step in steps]
            if result and result.execution.agent_status != "not_run":
                return steps
            partial = partial or steps
    return partial


def earlier_grader_calls(stage: StageContext, cell_id: str) -> Iterator[AttemptStep]:
    """The cell's earlier grader calls, newest first. Each is keyed by its request, so only that can reuse it."""
    for store in () if stage.options.rerun else _sources(stage, own_history=True):
        for _, steps in store.cell_history(cell_id, GRADER_CALLS):
            yield from (step for step in steps if isinstance(step, AttemptStep))


def earlier_verdict(
    stage: StageContext, judge: Judge, pair_id: str, material: str, previous: Verdict | None
) -> Verdict | None:
    """A verdict that the judge gave earlier on the same material, if there is one."""
    for store in () if stage.options.rerun else _sources(stage, own_history=previous is None):
        for verdict in store.verdict_history(judge.id, pair_id):
            if verdict.is_from_a_model and is_current(stage.plan, judge, verdict, material):
                run = stage.run_info(now(), [_reuse_of(store, verdict.run)])
                return with_redraws(verdict.model_copy(update={"run": run}), verdict.run.redrawn)
    return None


def _sources(stage: StageContext, *, own_history: bool) -> Iterator[RunStore]:
    if not stage.options.stub:
        yield from [stage.store] if own_history else []
        yield from stage.reused_runs


def _reuse_of(store: RunStore, run: RunInfo | None) -> Reuse:
    if run is None:
        return Reuse(run_id=store.run_id)
    first = run.reused or Reuse(run_id=run.id, made_at=run.started_at, lock_digest=run.lock_digest)
    return first.model_copy(update={"redrawn": run.redrawn})
