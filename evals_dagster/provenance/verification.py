"""Checks a directory of bundles with nothing else at hand. Nothing in them is imported or run on the host."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evals_dagster import limits
from evals_dagster.build import build_digest
from evals_dagster.execution.snapshot import EXPERIMENT, SNAPSHOT
from evals_dagster.provenance.archive import BundleError, unpack
from evals_dagster.provenance.bundles import open_cell
from evals_dagster.provenance.cell_checks import CellCheck, Run, own_loop
from evals_dagster.provenance.freshness import records_of
from evals_dagster.provenance.listing import (
    PROBLEMS_SHOWN,
    cell_of,
    check_listing,
    read_archive,
    read_manifest,
    refuse,
)
from evals_dagster.provenance.manifest import BUILD, RECORD_DIRECTORIES, Manifest
from evals_dagster.provenance.record_checks import (
    check_lock_claim,
    check_records,
    checked_locks,
)
from evals_dagster.provenance.regrading import graded_at, lacking_extras, regrade
from evals_dagster.provenance.report_checks import compare_reports, rules_of
from evals_dagster.provenance.snapshot import read_snapshot, restore_plan
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.lock import Lock
from evals_dagster.spec.names import directory_name
from evals_dagster.spec.plan import Overrides, Plan
from evals_dagster.stats.rules import Rules
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.published import FIGURES, MANIFEST, PAGES, RUN_BUNDLE
from evals_dagster.store.scratch import ScratchStore


@dataclass(frozen=True)
class Verification:
    """What was found in bundles that passed. The numbers are of cells, unless named otherwise."""

    manifest: Manifest
    manifest_digest: str
    signer_checked: bool
    planned: int
    stopped: tuple[int, int] | None
    """After how many tasks the stopping rule decided, and of how many."""
    ungraded: int
    invalid: int
    stub: int
    recorded: int
    matched: int
    graded_by_code: int
    taken_on_trust: int
    regraded: bool
    own_modes: int
    verdicts: int
    preferences: int
    labels: int
    explanations: int
    locked: tuple[str, Lock] | None
    overrides: Overrides
    pages_checked: bool
    reports: Mapping[str, bytes]
    """As this build draws them from the verified records, by file name."""
    rules: Rules
    other_files: list[str]
    """In the directory, and no part of the bundles."""
    other_reports: list[str]
    """Beside the directory, and neither the bundled ones nor this build's."""
    lacking_extras: Sequence[str] = ()
    """For want of these, some scores were taken on trust."""


def verify_bundles(
    directory: Path,
    signer: str | None = None,
    *,
    sandbox: str | None = None,
    figures_only: bool = False,
) -> Verification:
    """Raises BundleError if anything is amiss. With `sandbox`, checks that run code are run again there."""
    with opened_bundles(directory, signer, sandbox, figures_only) as (found, _):
        return found


@contextmanager
def opened_bundles(
    directory: Path,
    signer: str | None = None,
    sandbox: str | None = None,
    figures_only: bool = False,
) -> Iterator[tuple[Verification, Evidence]]:
    """Verifies them, and keeps their run readable until the block ends."""
    manifest, manifest_digest = read_manifest(directory, signer)
    other_files = check_listing(directory, manifest)
    files = _run_files(directory, manifest)
    is_this_build = files.pop(BUILD, b"") == build_digest().encode() and not figures_only
    rules = rules_of(files, is_this_build=is_this_build)
    # The reports are large, and are unpacked again only if those that the records give are different.
    report_digests = {name: digest_bytes(files.pop(name)) for name in (FIGURES, *PAGES) if name in files}
    plan = _read_plan(manifest, files)
    # Under a stopping rule, which cells are due is known only once their records are read.
    _check_cell_set(plan, manifest, whole=plan.experiment.stop is None)
    locks = checked_locks(plan, files)
    del files[SNAPSHOT]  # It is large, and the plan now holds what it says.
    with tempfile.TemporaryDirectory(prefix="evals-verify-") as scratch, tempfile.TemporaryFile() as spool:
        store = ScratchStore(Path(scratch, manifest.run_id), spool)
        records = {name: data for name, data in files.items() if name.partition("/")[0] in RECORD_DIRECTORIES}
        store.add_records(records)
        with own_loop() as run:
            _unpack_cells(directory, manifest, plan, locks, store, run)
        evidence = Evidence(plan, store, reprice=False, rules=rules)
        if evidence.stopping:
            _check_cell_set(evidence.plan, manifest, whole=True)
        if strays := sorted(records.keys() - records_of(evidence).keys()):
            raise BundleError(f"{RUN_BUNDLE}: {strays[0]} does not fit its schema, or is not of these cells")
        check_records(evidence)
        from evals_dagster.report.writing import render_reports  # Slow to import; damage is named without it.

        fresh = render_reports(evidence)
        are_equal = report_digests == {name: digest_bytes(data) for name, data in fresh.items()}
        reports = fresh if are_equal else _run_files(directory, manifest)
        pages_checked = compare_reports(reports, fresh, manifest.harness_version, is_this_build=is_this_build)
        if sandbox:
            regrade(evidence, sandbox)
        outputs, results = evidence.outputs.values(), evidence.results.values()
        claimed = {result.run.lock_digest for result in outputs}
        found = Verification(
            manifest=manifest,
            manifest_digest=manifest_digest,
            signer_checked=signer is not None,
            planned=len(evidence.plan.cells),
            stopped=(stopping.contest.tasks, len(stopping.order))
            if (stopping := evidence.stopping) and stopping.contest.is_decided
            else None,
            ungraded=len(outputs) - len(results),
            invalid=sum(result.outcome.status == "invalid" for result in results),
            stub=sum(result.run.stub for result in outputs),
            recorded=sum(result.variant.harness == "recorded" for result in outputs),
            matched=len(graded_at("here", evidence)),
            graded_by_code=len(graded_at("sandbox", evidence)),
            taken_on_trust=len(graded_at("nowhere", evidence)),
            regraded=sandbox is not None,
            own_modes=sum(plan.cells[result.cell_id].variant.mode.source is not None for result in outputs),
            verdicts=len(evidence.verdicts),
            preferences=len(evidence.preferences),
            labels=len(evidence.labels),
            explanations=len(evidence.explanations),
            locked=next((item for item in locks.items() if claimed == {item[0]}), None),
            overrides=plan.overrides,
            pages_checked=pages_checked,
            reports=fresh,
            rules=rules,
            other_files=other_files,
            other_reports=[
                name
                for name in (FIGURES, *PAGES)
                if _differs(directory / ".." / name, reports[name], fresh[name])
            ],
            lacking_extras=lacking_extras(evidence),
        )
        yield found, evidence


def _run_files(directory: Path, manifest: Manifest) -> dict[str, bytes]:
    return unpack(RUN_BUNDLE, read_archive(directory, manifest, RUN_BUNDLE), limits.RUN_BUNDLE_BYTES)


def _read_plan(manifest: Manifest, files: Mapping[str, bytes]) -> Plan:
    snapshot = read_snapshot(files.get(SNAPSHOT), f"{RUN_BUNDLE}: {SNAPSHOT}")
    plan = restore_plan(snapshot, files)
    if digest_bytes(plan.source) != manifest.experiment_digest:
        raise BundleError(f"{EXPERIMENT} was changed: its digest is not the one in the manifest")
    if directory_name(manifest.run_id) != manifest.run_id:
        raise BundleError(f"{MANIFEST}: the run id {manifest.run_id[:200]!r} escapes its directory")
    claimed = manifest.experiment, manifest.run_id, manifest.harness_version
    if claimed != (plan.id, snapshot.run_id, snapshot.harness_version):
        raise BundleError(f"{MANIFEST} names another experiment, run or release than {RUN_BUNDLE}")
    for name, data in files.items():
        is_content = name == f"files/{digest_bytes(data).removeprefix('sha256:')}"
        is_record = "/" in name and name.partition("/")[0] in RECORD_DIRECTORIES
        if not (is_content or is_record or name in (EXPERIMENT, SNAPSHOT)):
            raise BundleError(f"{RUN_BUNDLE}: {name!r} was added, or does not have the digest that names it")
    return plan


def _check_cell_set(plan: Plan, manifest: Manifest, *, whole: bool) -> None:
    bundled, missing = (
        {cell_of(name) for name in manifest.bundles if name != RUN_BUNDLE},
        set(manifest.missing),
    )
    refuse(
        [
            f"the cell {cell} was added: the experiment has no such cell"
            for cell in bundled - plan.cells.keys()
        ]
        + [
            f"the cell {cell} was removed: the experiment has it, and the manifest does not"
            for cell in plan.cells.keys() - bundled - missing
            if whole
        ]
        + [f"{MANIFEST} wrongly lists {cell} as missing" for cell in missing - (plan.cells.keys() - bundled)]
    )


def _unpack_cells(
    directory: Path,
    manifest: Manifest,
    plan: Plan,
    locks: Mapping[str, Lock],
    store: ScratchStore,
    run: Run,
) -> None:
    problems, size = [], 0
    for name in (name for name in manifest.bundles if name != RUN_BUNDLE):
        cell = plan.cells[cell_of(name)]
        try:
            opened = open_cell(name, read_archive(directory, manifest, name))
            CellCheck(cell, opened, run).run()
            size += opened.size
            store.add_cell(opened.result, opened.files)
            check_lock_claim(cell, opened.result, locks)
        except BundleError as problem:
            problems.append(str(problem))
            if len(problems) == PROBLEMS_SHOWN:
                break
            continue
        if size > limits.BUNDLES_BYTES:
            raise BundleError(
                f"the bundles expand past the limit of {limits.BUNDLES_BYTES // limits.MIB:,} MiB"
            )
    refuse(problems)


def _differs(path: Path, *contents: bytes) -> bool:
    if not path.is_file():
        return False
    return path.stat().st_size not in map(len, contents) or path.read_bytes() not in contents
