"""Reads back the plan that a run was made with."""

from collections.abc import Mapping

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.execution.snapshot import SNAPSHOT
from evals_dagster.provenance.archive import BundleError, unpack
from evals_dagster.provenance.bundles import read_bundled
from evals_dagster.provenance.snapshot import read_snapshot, restore_plan
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.published import RUN_BUNDLE
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.versions import VersionStore


def plan_as_run(store: RunStore) -> Plan | None:
    """The plan under which the run last stored a record. A run of 0.1.0 has one only in its bundles."""
    try:
        if isinstance(store, VersionStore):
            return restored_plan(store.plans.snapshot(name)) if (name := store.version.plan) else None
        if kept := store.plans.latest():
            return restored_plan(store.plans.snapshot(kept.name))
        most = limits.RUN_BUNDLE_BYTES
        bundled = (
            unpack(RUN_BUNDLE, read_bundled(path, most), most) for path in store.published.run_bundles()
        )
        return max(
            map(restored_plan, bundled), key=lambda plan: len(Evidence(plan, store).results), default=None
        )
    except BundleError as error:
        raise UsageError(f"the plan that {store} keeps cannot be read: {error}") from None


def restored_plan(files: Mapping[str, bytes]) -> Plan:
    return restore_plan(read_snapshot(files.get(SNAPSHOT), SNAPSHOT), files)
