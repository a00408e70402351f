"""Has workers generate and grade the cells that are due, and yields events for each result."""

from collections.abc import Generator
from contextlib import closing

from evals_dagster.blame import CAUSES, Cause, explain_invalid
from evals_dagster.engine.calling import open_stage
from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import (
    Event,
    Failed,
    ImageFound,
    Made,
    Warned,
    WorkDone,
)
from evals_dagster.engine.stream import Stream
from evals_dagster.engine.survey import Survey
from evals_dagster.engine.unfinished import PartitionsFailed, tracking_unfinished
from evals_dagster.engine.versions import cell_version, skipped
from evals_dagster.execution.cells import open_worker
from evals_dagster.execution.stage import StageContext
from evals_dagster.execution.workers import work_through
from evals_dagster.records import Result, Verdict
from evals_dagster.spec.cells import Cell
from evals_dagster.store.run_store import OUTPUT

_ANSWER_BYTES = 1000


def make_cells(
    context: Context, request: StageRequest, found: Survey, finished: set[str]
) -> Generator[Event]:
    plan, stream = context.plan, Stream(context.cancelled)
    stage = open_stage(context, request, stream)
    images = dict(found.images)
    errors: dict[str, str] = {}
    causes: dict[str, Cause | None] = {}
    with (
        tracking_unfinished(stage, "cells", (cell.id for cell in found.due)) as unfinished,
        closing(stream.run(_complete_all(stage, found, stream))) as items,
    ):
        for item in items:
            if not isinstance(item, Result):
                assert not isinstance(item, Verdict)
                yield item
                continue
            cell = plan.cells[item.cell_id]
            yield _done(stage, cell, item, generated=found.due[cell] == "generation")
            digest = None if item.run.stub else item.container.digest
            if digest and cell.image and cell.image not in images and found.due[cell] == "generation":
                images[cell.image] = digest
                yield ImageFound(cell.image.name, digest)
            if error := item.execution.infrastructure_error:
                errors[cell.id], causes[cell.id] = error, item.execution.failure_cause
                yield Failed(cell.id, error)
            else:
                unfinished.remove(cell.id)
                finished.add(cell.id)
                yield Made(cell.id, cell_version(item))
        if found.stopping:
            counted = context.evidence().plan.cells
            unfinished.intersection_update(counted)
            others = (cell_id for cell_id in request.among(plan.cells) if cell_id not in finished)
            yield from (Made(*each) for each in skipped(others, counted).items())
        if errors := {cell_id: error for cell_id, error in errors.items() if cell_id in unfinished}:
            left = [causes[cell_id] or "infrastructure" for cell_id in errors]
            # Running again cannot fill a gap in an imported log, so it is a warning, not a failure.
            if finished and set(left) == {"not_recorded"}:
                yield from map(Warned, explain_invalid(left))
                return
            can_retry = all(CAUSES[cause].rerun_can_help for cause in left)
            heading = "met an infrastructure failure" if can_retry else "are invalid"
            raise PartitionsFailed.of(f"of the cells {heading}", errors, explain_invalid(left))


async def _complete_all(stage: StageContext, found: Survey, stream: Stream) -> None:
    async with open_worker(stage, found.due, found.images) as worker:
        if found.stopping:
            from evals_dagster.engine.stopping import StoppingScheduler  # Imports the judges.

            await StoppingScheduler(found.stopping, found.due, stage, worker, stream).run()
        else:
            await work_through(list(found.due), worker.complete, stream.put, worker.lane, stream.warn)


def _done(stage: StageContext, cell: Cell, result: Result, *, generated: bool) -> WorkDone:
    execution, reused = result.execution, generated and result.run.reused is not None
    why = execution.infrastructure_error or execution.agent_error or ""
    if not why and result.status_word == "fail":
        why = f'answered "{stage.store.preview(cell.id, OUTPUT, _ANSWER_BYTES) or ""}"'
    tokens = execution.session.usage.total_tokens if generated and not reused else 0
    lane = cell.variant.endpoint.provider_name
    return WorkDone(cell.id, lane, result.status_word, tokens, reused, why, stage.ledger.recorded_usd)
