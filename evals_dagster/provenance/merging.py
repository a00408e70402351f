"""Builds one run from bundles that were made elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.execution.kept_plan import keep_plan
from evals_dagster.execution.versions import enter_version
from evals_dagster.provenance.archive import BundleError, unpack
from evals_dagster.provenance.bundles import OpenedCell, open_cell, parsed, read_bundled
from evals_dagster.provenance.cell_checks import CellCheck
from evals_dagster.provenance.record_checks import is_sound
from evals_dagster.records import Invocation, Label, Preference, Result, Verdict
from evals_dagster.records.explanations import Explanation
from evals_dagster.spec.files import shown
from evals_dagster.spec.names import directory_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.history import HISTORY
from evals_dagster.store.journal import TRANSCRIPT, Journal
from evals_dagster.store.preregistration import adopt_lock
from evals_dagster.store.published import BUNDLE_SUFFIX, LEDGER_PREFIX, RUN_BUNDLE
from evals_dagster.store.record_store import BundledRecord
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import is_current, is_generated, is_graded
from evals_dagster.store.versions import in_version


@dataclass
class Merged:
    cells: int = 0
    present: int = 0
    """Cells that the run held already, with the same result."""
    unlocked: int = 0
    """Cells that named a lock which is not this run's, and now name none."""
    verdicts: int = 0
    preferences: int = 0
    labels: int = 0
    left_out: list[str] = field(default_factory=list)
    """Verdicts, preferences and labels on other outputs, or on a pair where the run has another."""


def merge_bundles(plan: Plan, store: RunStore, sources: Sequence[Path]) -> Merged:
    """Checks every bundle before it writes any cell, so a refused merge changes nothing."""
    archives = [archive for source in sources for archive in _archives(source)]
    cells: dict[str, Path] = {}
    for path in (path for path in archives if path.name != RUN_BUNDLE):
        result = _open(plan, path).result
        if (first := cells.get(result.cell_id)) or _is_rival(plan, store.result(result.cell_id), result):
            raise BundleError(
                f"the cell {result.cell_id} is a duplicate: {shown(path)} has it, and so has "
                f"{shown(first) if first else store}; leave one out, or merge under a new --run-id"
            )
        cells[result.cell_id] = path
    records: list[BundledRecord] = []
    ledgers = [
        (path.name.removeprefix(LEDGER_PREFIX), read_bundled(path, limits.RUN_BUNDLE_BYTES))
        for path in _ledger_files(sources, archives)
    ]
    for path in (path for path in archives if path.name == RUN_BUNDLE):
        files = unpack(shown(path), read_bundled(path, limits.RUN_BUNDLE_BYTES), limits.RUN_BUNDLE_BYTES)
        records += _records_in(path, files)
        ledgers += [(Path(name).name, data) for name, data in files.items() if name.startswith("spending/")]
    for path in (path for source in sources for path in sorted(source.glob("**/invocations/*.json"))):
        records.append(parsed(Invocation, read_bundled(path, limits.SPEC_BYTES), shown(path)))
    if any(
        isinstance(r, Invocation) and directory_name(r.dagster_run_id) != r.dagster_run_id for r in records
    ):
        raise BundleError("the id of an invocation escapes its directory")

    merged, lock_digest = Merged(), adopt_lock(plan, store)
    version = enter_version(plan, store)
    with suppress(UsageError):  # A plan that holds a key is not stored.
        keep_plan(plan, store)
    for name, content in ledgers:
        store.ledger(plan).adopt(name, content)
    opened = (_open(plan, path) for path in cells.values())
    claims = [_add_cell(plan, store, each, lock_digest, version, merged).claim for each in opened]
    for claim in claims:
        claim.sync().result()
    evidence = Evidence(plan, store, reprice=False)
    for record in records:
        if isinstance(record, Invocation):
            store.save_invocation(record)
        elif isinstance(record, Verdict):
            _add_verdict(evidence, in_version(record, version), merged)
    _add_preferences(evidence, [record for record in records if isinstance(record, Preference)], merged)
    _add_labels(evidence, [record for record in records if isinstance(record, Label)], merged)
    for each in evidence.standing_explanations(
        record for record in records if isinstance(record, Explanation)
    ):
        if (held := store.explanation(each.model, each.cell_id)) is None or held.digest != each.digest:
            store.save_explanation(each)
    store.files.close()
    return merged


def _archives(source: Path) -> list[Path]:
    found = sorted(source.rglob(f"*{BUNDLE_SUFFIX}")) if source.is_dir() else [source]
    found = [
        path for path in found if f"/{HISTORY}/bundles/" not in f"/{path.relative_to(source).as_posix()}"
    ]
    if not (found and source.exists()):
        raise UsageError(f"no bundles at {shown(source)}; `evals bundle --cells-only` makes them")
    return found


def _ledger_files(sources: Sequence[Path], archives: Sequence[Path]) -> list[Path]:
    """Those of whole runs, and those that lie beside the cells' bundles."""
    found = [path for source in sources for path in source.glob("**/spending/*.jsonl")]
    for directory in {archive.parent for archive in archives}:
        found += directory.glob(f"{LEDGER_PREFIX}*.jsonl")
    return sorted(found)


def _open(plan: Plan, path: Path) -> OpenedCell:
    opened = open_cell(shown(path), read_bundled(path, limits.CELL_BUNDLE_BYTES))
    result, cell = opened.result, plan.cells.get(opened.result.cell_id)
    if (
        cell is None
        or not is_generated(cell, result)
        or (result.grading_hash and not is_graded(cell, result))
    ):
        raise BundleError(
            f"{shown(path)} has a foreign spec_hash: its cell {result.cell_id} was not made from this "
            "experiment as it is now; use the same files, --modes, --trials and --sample in both places"
        )
    CellCheck(cell, opened).run()
    return opened


def _is_rival(plan: Plan, held: Result | None, result: Result) -> bool:
    """A stale or invalid cell may be replaced, and so may one that awaits the grade which `result` brings."""
    cell = plan.cells[result.cell_id]
    if held is None or not is_generated(cell, held) or held.outcome.status == "invalid":
        return False
    same_work = held.artifacts.get(TRANSCRIPT) == result.artifacts.get(TRANSCRIPT) and (
        (held.run.dagster_run_id, held.output_digest) == (result.run.dagster_run_id, result.output_digest)
    )
    return not (
        same_work
        and (
            not is_graded(cell, held)
            or (held.grading_hash, held.outcome) == (result.grading_hash, result.outcome)
        )
    )


def _add_cell(
    plan: Plan, store: RunStore, opened: OpenedCell, lock_digest: str | None, version: int, merged: Merged
) -> Journal:
    result = in_version(opened.result, version)
    if result.run.lock_digest not in (None, lock_digest):
        result = result.without_lock()
        merged.unlocked += 1
    if (journal := store.claim_cell(result.cell_id)) is None:
        raise EvalsError(f"another process is running the cell {result.cell_id}; merge again once it ends")
    with journal:
        if (held := store.result(result.cell_id)) and in_version(held, version) == result:
            merged.present += 1
            return journal
        if _is_rival(plan, held, result):
            raise BundleError(f"the cell {result.cell_id} is a duplicate: another process has just made it")
        if journal.content:
            store.retire(journal)
        store.commit_cell(journal, result, opened.files)
        merged.cells += 1
    return journal


def _records_in(path: Path, files: Mapping[str, bytes]) -> Iterator[BundledRecord]:
    kinds: Mapping[str, type[BundledRecord]] = {
        "judgments": Verdict,
        "preferences": Preference,
        "labels": Label,
        "explanations": Explanation,
        "invocations": Invocation,
    }
    for name, data in files.items():
        if kind := kinds.get(name.partition("/")[0]):
            yield parsed(kind, data, f"{shown(path)}: {name}")


def _add_verdict(evidence: Evidence, verdict: Verdict, merged: Merged) -> None:
    plan, material = evidence.plan, evidence.materials.get(verdict.pair_id)
    judge = next((judge for judge in plan.judges if judge.id == verdict.judge.id), None)
    if judge and is_current(plan, judge, verdict, material):
        pair = plan.pairs[verdict.pair_id]
        if (held := evidence.verdict_of(judge, pair)) and in_version(held, verdict.run.version) == verdict:
            return
        if (held is None or held.infrastructure_error) and is_sound(verdict, judge, pair):
            evidence.store.save_verdict(verdict)
            merged.verdicts += 1
            return
    merged.left_out.append(f"the verdict of {verdict.judge.id} on {verdict.pair_id}")


def _add_preferences(evidence: Evidence, preferences: list[Preference], merged: Merged) -> None:
    held = {(preference.rater.id, preference.pair_id): preference for preference in evidence.preferences}
    for preference in preferences:
        key = preference.rater.id, preference.pair_id
        if key not in held and evidence.standing([preference]):
            evidence.store.save_preference(held.setdefault(key, preference))
            merged.preferences += 1
        elif held.get(key) != preference:
            merged.left_out.append(f"the preference of {preference.rater.id} on {preference.pair_id}")


def _add_labels(evidence: Evidence, labels: list[Label], merged: Merged) -> None:
    """Labels never rival each other: all are kept, and each rater's latest counts."""
    held, new = set(map(record_bytes, evidence.store.labels())), []
    for label in labels:
        if evidence.answers.get(label.cell_id) != label.answer_digest:
            merged.left_out.append(f"the label of {label.rater.id} on {label.cell_id}")
        elif (content := record_bytes(label)) not in held:
            held.add(content)
            new.append(label)
    evidence.store.save_labels(new)
    merged.labels = len(new)
