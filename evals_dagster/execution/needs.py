"""Decides what each cell still needs."""

from collections.abc import Iterable
from typing import Literal

from evals_dagster.environments.base import Connect
from evals_dagster.environments.task_images import digest_of_images
from evals_dagster.execution.options import Options
from evals_dagster.spec.cells import Cell, Image
from evals_dagster.spec.digest import digest_of
from evals_dagster.store.entries import Stored
from evals_dagster.store.standing import ImageDigests, is_generated, is_graded, outdated_scorers

Need = Literal["generation", "grading"]


def observe_images(images: Iterable[Image | None], engine: Connect, options: Options) -> ImageDigests:
    """Raises UsageError, before any cell runs, if an image is absent or is not the pinned one.

    One of a terminal task is left out instead: it is built or pulled when a cell needs it.
    """
    if options.stub or not options.generate:
        return {}
    asked = [image for image in dict.fromkeys(images) if image]
    wanted = list(dict.fromkeys(part for image in asked for part in image.parts or [image]))
    digests = {image: engine().resolve(image.name, image.pinned) for image in wanted if not image.sources}
    if len(digests) < len(wanted):
        found = {image: digest_of_images(engine(), image.sources) for image in wanted if image.sources}
        digests |= {image: digest for image, digest in found.items() if digest}
    for image in asked:
        if image.parts and digests.keys() >= set(image.parts):
            digests[image] = digest_of([digests[part] for part in image.parts])
    return {image: digests[image] for image in asked if image in digests}


def need_of(
    cell: Cell,
    result: Stored | None,
    options: Options,
    images: ImageDigests,
    sandbox_image: str | None = None,
) -> Need | None:
    """What the cell lacks, whether or not these options allow it to be made."""
    if result is None or not is_generated(cell, result, images) or result.execution.agent_status == "not_run":
        return "generation"
    if options.generate and options.redoes(was_stub=result.run.stub):
        return "generation"
    if result.outcome.status == "invalid" or not is_graded(cell, result) or outdated_scorers(cell, result):
        return "grading"
    outcome = result.outcome
    if (outcome.sandbox_settings and outcome.sandbox_settings != cell.sandbox_digest) or (
        outcome.sandbox_image and sandbox_image not in (None, outcome.sandbox_image)
    ):
        return "grading"
    if options.rerun and not options.generate:
        return "grading"
    if not asks_for_another_sandbox(result, options):
        return None
    # What a mode did rests on what its checks and its code gave.
    return "generation" if cell.variant.mode.consults_check or cell.variant.mode.runs_code else "grading"


def asks_for_another_sandbox(result: Stored, options: Options) -> bool:
    """Whether --sandbox differs from the one that graded the result. Sandboxes have different programs."""
    used = result.outcome.sandbox_option
    return used is not None and options.sandbox not in ("auto", used)


def is_due(need: Need | None, result: Stored | None, options: Options) -> bool:
    if need != "generation":
        return need is not None and options.grade
    would_displace_a_paid_result = options.stub and result is not None and not result.run.stub
    return options.generate and not would_displace_a_paid_result
