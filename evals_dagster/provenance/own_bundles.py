"""Checks the bundles that this command has just made, without doing again what it has already shown.

`evals verify` checks each cell against the bundled plan, and renders the reports from the bundled records. Here the
bundler has checked the cells. The reports are a function of the plan and the records, so it is enough that the
bundles hold the very plan and records that they were rendered from.
"""

from itertools import zip_longest

from evals_dagster import limits
from evals_dagster.execution.snapshot import SNAPSHOT, snapshot_digest
from evals_dagster.provenance.bundles import CheckedCells, open_cell
from evals_dagster.provenance.cell_checks import CellCheck, own_loop
from evals_dagster.provenance.freshness import Freshness
from evals_dagster.provenance.listing import check_listing, read_archive, read_manifest
from evals_dagster.provenance.record_checks import check_lock_claim, check_records, checked_locks
from evals_dagster.provenance.snapshot import TaskReader, read_snapshot
from evals_dagster.spec.plan import Plan
from evals_dagster.store.published import BUNDLE_SUFFIX, RUN_BUNDLE
from evals_dagster.store.run_store import RunStore


def are_as_made(
    freshness: Freshness, checked: CheckedCells, manifest_digest: str, reports_digest: str
) -> bool:
    """False if only a whole verification can tell. Raises BundleError as that would.

    The two digests are those of what `bundle_run` packed.
    """
    evidence, specs = freshness.evidence, freshness.beside_cells
    directory = evidence.store.published.bundles
    manifest, digest = read_manifest(directory, None)
    if (
        digest != manifest_digest
        or reports_digest not in freshness.rendered
        or checked.snapshot_digest != snapshot_digest(specs)
    ):
        return False
    check_listing(directory, manifest)
    read_archive(directory, manifest, RUN_BUNDLE)
    locks, size = checked_locks(evidence.plan.whole or evidence.plan, specs), 0
    with own_loop() as run:
        for cell_id, result in evidence.outputs.items():
            cell, name = evidence.plan.cells[cell_id], cell_id + BUNDLE_SUFFIX
            archive = read_archive(directory, manifest, name)
            if manifest.bundles[name] != freshness.bundled.get(cell_id):
                return False
            if (known := checked.bundles.get(cell_id)) and known.digest == manifest.bundles[name]:
                size += known.expanded_bytes
            else:
                CellCheck(cell, opened := open_cell(name, archive), run).run()
                size += opened.size
            check_lock_claim(cell, result, locks)
    check_records(evidence)
    return size <= limits.BUNDLES_BYTES


def gives_back_tasks(store: RunStore, digest: str, plan: Plan) -> bool:
    """Whether the run's kept plan has this digest, and gives back each task as it is."""
    kept = store.plans.latest()
    files = store.plans.snapshot(kept.name) if kept else {}
    if snapshot_digest(files) != digest:
        return False
    snapshot = read_snapshot(files[SNAPSHOT], SNAPSHOT)
    restored = TaskReader(snapshot, files).read(snapshot.tasks)
    return all(task == again for task, again in zip_longest(plan.tasks, restored))
