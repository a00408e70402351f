"""Reads a run for its figures, whatever has been edited since it was made."""

from collections.abc import Callable

from evals_dagster.analysis.history import RunInHistory
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.sample import Sample
from evals_dagster.errors import UsageError
from evals_dagster.provenance.as_run import plan_as_run
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.ledger import prices_digest
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.versions import VersionStore

_SUMMARY = "summary"


def evidence_as_run(store: RunStore, today: Plan, warn: Callable[[str], None]) -> Evidence | None:
    """Under the plan that the run was made with, with today's prices and figures. None if it keeps no readable plan."""
    try:
        plan = plan_as_run(store)
    except UsageError as error:
        warn(str(error))
        return None
    return Evidence(plan.priced_as(today).with_figures_of(today), store) if plan else None


def analysis_as_run(store: RunStore, today: Plan, warn: Callable[[str], None]) -> Analysis:
    """A run that keeps no plan is read from its cells alone."""
    evidence = evidence_as_run(store, today, warn)
    # A version's last command may have run only a sample of it.
    if evidence and not isinstance(store, VersionStore):
        return Analysis.of(evidence)
    return Analysis(Sample.of_all_stored(evidence or Evidence(today, store)))


def run_in_history(store: RunStore, today: Plan, warn: Callable[[str], None]) -> RunInHistory:
    """From the index, unless a record, a price or a figure has changed since it was last asked for."""
    figures = [(task.id, task.grading_digest, repr(task.figures)) for task in today.tasks if task.figures]
    inputs = digest_of(store.contents_digest(), prices_digest(today), figures)
    if kept := store.index.recall(_SUMMARY, inputs):
        return RunInHistory.model_validate(kept)
    warnings: list[str] = []
    found = RunInHistory.of(analysis_as_run(store, today, warnings.append), today)
    for warning in warnings:
        warn(warning)
    # Without a plan of its own, a run is read by its bundles or by today's files.
    if store.plans.latest() and not warnings:
        store.index.remember(_SUMMARY, inputs, found.model_dump())
    return found
