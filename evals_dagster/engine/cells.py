"""The stage `cell_outputs`: generates and grades the cells that are missing, stale or invalid."""

from collections import Counter
from collections.abc import Generator

from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import (
    CellsCounted,
    Event,
    Noted,
    StageStarted,
    Warned,
)
from evals_dagster.engine.survey import survey
from evals_dagster.engine.versions import skipped
from evals_dagster.planning.consistency import warnings


def cell_outputs(context: Context, request: StageRequest) -> Generator[Event]:
    plan, store, options = context.plan, context.store, context.options
    if options.generate:
        yield from map(Warned, (*plan.doubts, *warnings(plan)))
    found = survey(context, request.among(plan.cells))
    for place in sorted(store.unreadable):
        yield Warned(f"{place} cannot be read; `evals run` restores it from the cell's transcript")
    finished = found.versions
    if found.stopping:
        finished = skipped(request.among(plan.cells), found.stopping.counted().cells) | finished
    images = {image.name: digest for image, digest in found.images.items()}
    yield StageStarted(
        "cell_outputs",
        request.id,
        [cell.id for cell in found.due],
        finished,
        lanes=Counter(cell.variant.endpoint.provider_name for cell in found.due),
        images=_images_as_run(context) if options.restore else images,
    )
    yield CellsCounted(found.done, len(found.absent), found.invalid_causes)
    if found.due:
        from evals_dagster.engine.due_cells import make_cells  # Slow to import.

        try:
            yield from make_cells(context, request, found, set(finished))
        finally:
            context.forget()
    if found.done and options.generate:
        yield Noted(f"cells: {found.done:,} already finished")


def _images_as_run(context: Context) -> dict[str, str]:
    """The digests of the images that the cells last ran in, for when there is no container engine to ask."""
    real = (result for result in context.evidence().outputs.values() if not result.run.stub)
    used = {
        context.plan.cells[result.cell_id].image: result.container.digest
        for result in sorted(real, key=lambda result: result.run.finished_at)
    }
    return {image.name: digest for image, digest in used.items() if image and digest}
