"""Whether a run's verdicts, preferences, explanations and lock follow from the plan and from its cells."""

from collections.abc import Mapping

from evals_dagster.explaining.material import cell_text
from evals_dagster.judging.prompt import parse_presentation
from evals_dagster.judging.verdicts import agreed
from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.bundles import parsed
from evals_dagster.records import Comparison, Presentation, Verdict
from evals_dagster.scorers.lenient_json import UnreadableJson
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import digest_bytes, short
from evals_dagster.spec.lock import Lock
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Judge, Plan
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.preregistration import listed


def checked_locks(plan: Plan, files: Mapping[str, bytes]) -> dict[str, Lock]:
    """By digest, the locks in run.tar.gz, each of which must be of the bundled specs."""
    locks = {}
    for name in (name for name in files if name.startswith("locks/")):
        digest = digest_bytes(files[name])
        if name != f"locks/{short(digest, 64)}.json":
            raise BundleError(f"the lock {name} was changed: it does not have the digest that names it")
        lock = locks[digest] = parsed(Lock, files[name], name)
        if differences := lock.differences(plan, {}, comments=False):
            raise BundleError(f"the run claims to be preregistered, but since its lock:{listed(differences)}")
    return locks


def check_lock_claim(cell: Cell, result: Stored, locks: Mapping[str, Lock]) -> None:
    if (digest := result.run.lock_digest) is None:
        return
    if digest not in locks:
        raise BundleError(
            f"the cell {cell.id} claims to be preregistered, but its lock is not in the bundles"
        )
    image, locked = cell.image, locks[digest].digests.get("image", {})
    if image and not result.run.stub and locked.get(image.label) != result.container.digest:
        raise BundleError(f"the cell {cell.id} claims to be preregistered, but ran in another image")


def check_records(evidence: Evidence) -> None:
    """Those beside the cells."""
    _check_comparisons(evidence)
    _check_explanations(evidence)


def _check_comparisons(evidence: Evidence) -> None:
    pairs, judges = evidence.plan.pairs, {judge.id: judge for judge in evidence.plan.judges}
    for verdict in evidence.verdicts:
        pair, judge = pairs.get(verdict.pair_id), judges.get(verdict.judge.id)
        if not (pair and judge and is_sound(verdict, judge, pair)):
            raise BundleError(
                f"the verdict of {verdict.judge.id} on {verdict.pair_id} was edited: "
                "it does not follow from the judge's replies"
            )
    for preference in evidence.preferences:
        if not _is_of(preference.comparison, pairs[preference.pair_id]):
            raise BundleError(
                f"the preference of {preference.rater.id} on {preference.pair_id} names other cells"
            )


def _check_explanations(evidence: Evidence) -> None:
    for each in (each for each in evidence.explanations if each.finding or each.quote):
        result = evidence.outputs[each.cell_id]
        is_of_its_kind = (each.about == "failure") == (result.outcome.status == "fail")
        text = cell_text(evidence.store, evidence.plan.cells[each.cell_id], result)
        if not (is_of_its_kind and text.holds(each.quote)):
            raise BundleError(f"the explanation of {each.cell_id} was edited: it does not quote that cell")


def is_sound(verdict: Verdict, judge: Judge, pair: Pair) -> bool:
    if not _is_of(verdict.comparison, pair) or verdict.judge.model != judge.endpoint.name:
        return False
    # A verdict is held to the rule that it was read by, which is that of its release.
    release = verdict.run.harness_version
    order, heard = (
        verdict.comparison.presented_order,
        [_read(p, judge, release) for p in verdict.presentations],
    )
    if [(p.metrics, p.overall) for p in heard] != [(p.metrics, p.overall) for p in verdict.presentations]:
        return False
    recorded = verdict.invalid, verdict.metrics, verdict.overall_preference
    if verdict.infrastructure_error:
        return len(heard) < 2 and recorded == (True, {}, None)
    if order[0] == order[1] or [p.order for p in heard] != [order, order[::-1]]:
        return False
    if not all(p.overall for p in heard):
        return recorded == (True, {}, None)
    metrics = {m.id: agreed(heard, [p.metrics[m.id] for p in heard]) for m in judge.rubric.metrics}
    return recorded == (False, metrics, agreed(heard, [p.overall for p in heard]))


def _read(shown: Presentation, judge: Judge, release: str) -> Presentation:
    try:
        return parse_presentation(
            shown.replies[-1] if shown.replies else "",
            judge.rubric,
            shown.order,
            repair=not release.startswith("0.1."),
            quoted=release.startswith(("0.1.", "0.2.")),
        )
    except UnreadableJson:
        return Presentation(order=shown.order)


def _is_of(comparison: Comparison, pair: Pair) -> bool:
    return (comparison.left, comparison.right) == (pair.left.id, pair.right.id)
