"""Decides whether a command continues a run's current version, or begins the next."""

from collections import defaultdict
from collections.abc import Iterable, Set

from evals_dagster.records.versions import EndedVersion
from evals_dagster.spec.plan import Plan
from evals_dagster.store.entries import CellEntry
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import ImageDigests, is_generated, is_graded
from evals_dagster.store.versions import VERSIONS, Versions, is_real, results_digest


def enter_version(
    plan: Plan,
    store: RunStore,
    images: ImageDigests | None = None,
    asked_afresh: Set[str] = frozenset(),
    *,
    is_judging: bool = False,
) -> int:
    """The version of the records that the command stores. Ask before the first, and before keeping the plan.

    A version ends when one of its results no longer stands, or one of its variants is gone. More tasks, repetitions
    or variants only add to it, and so does the rest of an interrupted, sampled or sharded run. `asked_afresh` are
    the cells of an application with no version, which may have been edited for all that the plan can tell.
    """
    versions = Versions(store.files)
    store.files.refresh()
    if not store.has("cells") or store.plans.later_than(plan):
        return versions.current()

    def stands(entry: CellEntry) -> bool:
        cell = plan.cells[entry.cell_id]
        is_graded_alike = entry.grading_hash is None or is_graded(cell, entry)
        return is_generated(cell, entry, images) and is_graded_alike and cell.id not in asked_afresh

    with store.files.locked(VERSIONS):
        number = versions.current()
        carried = versions.carried_into(number)
        stored = [entry for entry in store.entries().values() if is_real(entry)]
        own = [entry for entry in stored if entry.run.version == number or entry.cell_id in carried]
        standing = {entry.cell_id: entry for entry in stored if entry.cell_id in plan.cells and stands(entry)}
        # Other shards are about to ask the application for the rest of its cells.
        kept = {
            cell_id: entry
            for cell_id, entry in standing.items()
            if not (asked_afresh and plan.cells[cell_id].variant.is_called_afresh)
        }
        if (
            any(entry.cell_id in plan.cells and entry.cell_id not in standing for entry in own)
            or _lacks_a_variant(plan, own)
            or (is_judging and _has_edited_judge(Evidence(plan, store), number))
        ):
            latest = store.plans.latest()
            versions.save(
                EndedVersion(
                    number=number,
                    plan=latest and latest.name,
                    tasks=sorted({entry.experiment.task_id for entry in own}),
                    results_digest=results_digest(own),
                    carried=sorted(kept),
                )
            )
            return number + 1
        # A sample or a narrower matrix may have hidden these when the version began.
        found = {cell_id for cell_id, entry in kept.items() if entry.run.version < number} - carried
        if found and (before := versions.get(number - 1)):
            versions.save(before.model_copy(update={"carried": sorted(carried | found)}))
        return number


def _lacks_a_variant(plan: Plan, entries: Iterable[CellEntry]) -> bool:
    is_planned: dict[object, bool] = defaultdict(bool)
    for entry in entries:
        is_planned[tuple(vars(entry.variant).values())] |= entry.cell_id in plan.cells
    return not all(is_planned.values())


def _has_edited_judge(evidence: Evidence, number: int) -> bool:
    """Whether a verdict of this version is stale, though the answers that it compared are not."""
    for judge in evidence.plan.judges:
        for pair in evidence.comparable_pairs:
            held = evidence.store.verdict(judge.id, pair.id)
            if (
                held
                and held.run.version == number
                and held.is_from_a_model
                and held.comparison.material_digest == evidence.materials[pair.id]
                and not evidence.verdict_of(judge, pair)
            ):
                return True
    return False
