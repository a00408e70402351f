"""The stages `cell_bundles` and `run_manifest`: write the bundles, and verify them."""

from collections.abc import Generator
from itertools import islice
from pathlib import Path

from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import WHOLE, CaughtUp, Checked, Event, Made, StageStarted
from evals_dagster.engine.outcomes import Outcome
from evals_dagster.engine.versions import skipped
from evals_dagster.errors import EvalsError
from evals_dagster.provenance.bundles import bundle_cell, open_cell, pack_cell, read_cell
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.entries import result_digest
from evals_dagster.store.evidence import Evidence

BUNDLES_VALID = "bundles_valid"
_VERSIONS = "bundle-versions"
_BATCH = 500


def cell_bundles(context: Context, request: StageRequest) -> Generator[Event]:
    freshness, store, restore = context.freshness(), context.store, context.options.restore
    evidence, all_current = freshness.evidence, not restore and freshness.bundles_were_current
    finished, due = skipped(request.among(context.plan.cells), evidence.plan.cells), {}
    stubs = {cell_id: {"stub": True} for cell_id, entry in evidence.entries.items() if entry.run.stub}
    if all_current and (known := store.index.recall(_VERSIONS, evidence.outputs_digest)):
        finished |= {cell_id: known[cell_id] for cell_id in request.among(known) if cell_id in known}
        yield StageStarted("cell_bundles", request.id, [], finished, facts=stubs)
        return
    versions, cells = {}, evidence.plan.cells
    for cell_id in filter(cells.__contains__, request.among(context.plan.cells)):
        if (entry := evidence.outputs.get(cell_id)) is None:
            continue
        version = versions[cell_id] = entry.digest
        if all_current or _is_bundled(context, evidence, cells[cell_id], version):
            finished[cell_id] = version
        elif not restore:
            due[cell_id] = version
    if request.keys is None:
        store.index.remember(_VERSIONS, evidence.outputs_digest, versions)
    yield StageStarted("cell_bundles", request.id, list(due), finished, facts=stubs)
    waiting = iter(due)
    while batch := list(islice(waiting, _BATCH)):
        made = []
        for cell_id in batch:
            context.raise_if_cancelled()
            if result := evidence.output_of(cells[cell_id]):
                version = result_digest(result)
                context.bundled[cell_id] = version, bundle_cell(store, result).digest
                made.append(Made(cell_id, version))
        store.files.flush()  # Whoever reads the events may look for these bundles from another process.
        yield from made
        yield CaughtUp()
    freshness.bundled.update(
        (cell_id, digest)
        for cell_id, (version, digest) in context.bundled.items()
        if version == (due.get(cell_id) or finished.get(cell_id))
    )


def _is_bundled(context: Context, evidence: Evidence, cell: Cell, version: str) -> bool:
    if (stored := context.store.published.cell_bundle(cell.id)) is None:
        return False
    if context.options.restore:  # An earlier release may have written the same result in other bytes.
        return result_digest(open_cell(cell.id, stored).result) == version
    known = version, digest_bytes(stored)
    if context.bundled.get(cell.id) != known:
        result = evidence.output_of(cell)
        if (
            not result
            or result_digest(result) != version
            or stored != pack_cell(read_cell(context.store, result))
        ):
            return False
        context.bundled[cell.id] = known
    return True


def run_manifest(context: Context, request: StageRequest) -> Generator[Event]:
    published, options = context.store.published, context.options
    if not request.renew and not options.signing_key and context.freshness().bundles_were_current:
        version = digest_bytes(published.manifest() or b"")
        if outcome := Outcome.of_version(published, "bundles_checked", version):
            yield StageStarted("run_manifest", request.id, (), {WHOLE: version})
            yield from outcome.events()
            return
    yield StageStarted("run_manifest", request.id, [WHOLE], {})
    packed = None if options.restore else _bundle_run(context)
    digest = digest_bytes(published.manifest() or b"")
    yield (made := Made(WHOLE, digest, {"digest": digest, "signed": published.is_signed}))
    yield (check := _verified(context, packed))
    if check.passed and not options.restore:
        Outcome(made, [check]).save(published, "bundles_checked")


def _bundle_run(context: Context) -> tuple[str, str]:
    from evals_dagster.provenance.manifest import bundle_run

    key = context.options.signing_key
    return bundle_run(context.freshness(), Path(key) if key else None)


def _verified(context: Context, packed: tuple[str, str] | None) -> Checked:
    from evals_dagster.provenance.own_bundles import are_as_made
    from evals_dagster.provenance.verification import verify_bundles

    try:
        if not (packed and context.checked and are_as_made(context.freshness(), context.checked, *packed)):
            context.forget()  # Verifying needs the memory.
            verify_bundles(context.store.published.bundles)
    except EvalsError as error:
        return Checked(BUNDLES_VALID, False, str(error))
    return Checked(BUNDLES_VALID, True, "Verified, except for the signer's identity.")
