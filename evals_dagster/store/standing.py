"""Whether stored records are still up to date with the plan."""

from collections.abc import Mapping

from evals_dagster.records import Verdict, migration
from evals_dagster.records.transcript import Step
from evals_dagster.spec.cells import STUB, Cell, Image
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.fingerprints import TOOLBOX, Fingerprints, files_in, still_hold
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Judge, Plan
from evals_dagster.store.entries import Stored

ImageDigests = Mapping[Image, str]
"""As observed on the engine. Without one at hand, an unpinned cell is taken at the digest that it recorded."""


def is_generated(cell: Cell, result: Stored, images: ImageDigests | None = None) -> bool:
    """Whether the result was made from the cell as the plan now has it. It may still be `invalid`."""
    digest = STUB if result.run.stub else None
    if (image := cell.image) and not result.run.stub:
        is_older = migration.was_built_without_layout(cell, result.fingerprints)
        observed = None if is_older else (images or {}).get(image)
        digest = image.pinned or observed or result.container.digest
    return result.cell_id == cell.id and is_made_from(result, cell, cell.generation_hash(digest))


def is_made_from(record: Stored | Step, cell: Cell, generation_hash: str) -> bool:
    return (
        record.generation_hash == generation_hash
        and still_hold(record.fingerprints, cell.fingerprints)
        and not _files_changed(cell, record.fingerprints)
    )


def _files_changed(cell: Cell, recorded: Fingerprints) -> bool:
    """Whether a file has changed that the cell's toolbox read, or a scorer that its mode consulted."""
    readers = [(scorer.name, scorer.function) for scorer in cell.task.scorers]
    readers.append((TOOLBOX, cell.task.dialogue and cell.task.dialogue.toolbox))
    return any(function and function.has_changed(files_in(recorded, name)) for name, function in readers)


def is_graded(cell: Cell, result: Stored) -> bool:
    return (
        result.grading_hash == cell.grading_hash
        and still_hold(result.grading_fingerprints, cell.grading_fingerprints)
        and not scorer_files_changed(cell, result)
    )


def scorer_files_changed(cell: Cell, result: Stored) -> bool:
    """Whether a file that a `python` scorer read for this grade was edited. A bundle's plan cannot tell."""
    if not (read := result.outcome.files_read):
        return False
    return any(
        scorer.function and scorer.function.has_changed(read.get(scorer.name, {}))
        for scorer in cell.task.scorers
    )


def outdated_scorers(cell: Cell, result: Stored) -> list[str]:
    """The scorers with a newer version than graded the result. Its grade counts until it is graded again."""
    latest = {scorer.name: scorer.version for scorer in cell.task.all_scorers}
    used = migration.scorer_versions(result.outcome, latest)
    return [name for name, version in used.items() if version < latest.get(name, 0)]


def answer_digest(result: Stored) -> str:
    """Identifies what a label is about. It is unchanged by regrading, but not by a new question or answer."""
    return digest_of(result.generation_hash, result.output_digest)


def scorers_digest(result: Stored) -> str | None:
    """A digest of all that decided the grade. Scorers edited after a label may have been tuned on it."""
    outcome = result.outcome
    parts = result.grading_hash, result.grading_fingerprints, outcome.scorer_versions, outcome.files_read
    return digest_of(*parts) if result.grading_hash else None


def explained_digest(result: Stored) -> str:
    """Identifies what an explanation is about. A failure's cause depends on the scorers; cheating does not."""
    status = result.outcome.status
    return digest_of(answer_digest(result), status, result.grading_hash if status == "fail" else None)


def judged_inputs(plan: Plan, pair: Pair) -> list[str]:
    default = ["diff", "output"] if pair.left.task.environment else ["output"]
    return sorted(set(plan.experiment.judging.inputs or default))


def material_digest(plan: Plan, pair: Pair, left: Stored, right: Stored) -> str:
    inputs = judged_inputs(plan, pair)
    shows_grade = "evaluator_summary" in inputs
    sides = [
        [r.generation_hash, r.output_digest, r.grading_hash if shows_grade else None] for r in (left, right)
    ]
    return digest_of(inputs, sides)


def verdict_hash(plan: Plan, judge: Judge, material: str, *, stub: bool, limit: int | None = None) -> str:
    judging = plan.experiment.judging
    return digest_of(
        judge.digest, material, limit or judging.max_characters or migration.FORMER_LIMIT, judging.seed, stub
    )


def is_current(plan: Plan, judge: Judge, verdict: Verdict, material: str | None) -> bool:
    """Whether the judge would be asked the same now. A limit on length matters only where it cuts."""
    if material is None or not still_hold(verdict.fingerprints, judge.endpoint.fingerprints):
        return False
    if verdict.spec_hash == verdict_hash(plan, judge, material, stub=verdict.run.stub):
        return True
    limit, shown = migration.shown_to_judge(verdict)
    return (
        shown is not None
        and shown <= (plan.experiment.judging.max_characters or shown)
        and verdict.spec_hash == verdict_hash(plan, judge, material, stub=verdict.run.stub, limit=limit)
    )
