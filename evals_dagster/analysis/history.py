"""The runs of one experiment in the order that they were made, each with its headline figures."""

import json
from collections.abc import Iterable, Iterator
from math import fsum

from pydantic import BaseModel

from evals_dagster.analysis.changes import first_results
from evals_dagster.analysis.run import Analysis
from evals_dagster.records import RaterKind
from evals_dagster.spec.digest import short
from evals_dagster.spec.plan import Plan
from evals_dagster.stats.records import VariantEntry


class RunSummary(BaseModel):
    run_id: str
    finished_at: str | None
    """When its last cell ended."""
    planned: int
    cells: int
    invalid: int
    stub: int
    stopped: bool
    """Whether a stopping rule skipped cells. They count in neither `planned` nor `cells`."""
    redrawn: int
    calls: int
    tokens: int | None
    """With `cost_usd`, all that the run id paid for. None if that of a kept reply is unknown."""
    cost_usd: float | None
    changed: list[str]
    """What sets it apart from the run before it, besides chance and the provider."""
    variants: list[VariantEntry]
    corrected_by: RaterKind | None
    """Whose labels give the variants' `corrected` rates."""


class Setup(BaseModel):
    tasks: set[str]
    """Those that it was to run, whatever became of them."""
    hashes: dict[str, tuple[str, str]]
    """By task and variant, the starts of the generation and grading hashes."""


class RunInHistory(BaseModel):
    """All that the history needs of one run."""

    summary: RunSummary
    setup: Setup

    @classmethod
    def of(cls, run: Analysis, prices: Plan) -> "RunInHistory":
        return cls(summary=_summary(run, prices), setup=_setup(run))


def summaries(runs: Iterable[RunInHistory]) -> list[RunSummary]:
    """Oldest first."""
    read = sorted(((run.summary, run.setup) for run in runs), key=lambda each: each[0].finished_at or "")
    for (made, _), changed in zip(read, changes_along(setup for _, setup in read), strict=True):
        made.changed = changed
    return [made for made, _ in read]


def changes_along(setups: Iterable[Setup]) -> Iterator[list[str]]:
    """For each run, oldest first, what sets it apart from those before it."""
    last: Setup | None = None
    for setup in setups:
        changed = list(_changes(last, setup)) if last and setup.hashes else []
        if setup.hashes:
            # What a run with few results did not show is still as it was last seen.
            known = last.hashes if last and not changed else {}
            last = Setup.model_construct(tasks=setup.tasks, hashes=known | setup.hashes)
        yield changed


def _summary(run: Analysis, prices: Plan) -> RunSummary:
    store, outputs = run.evidence.store, run.sample.outputs.values()
    ledger = store.ledger(prices).totals(reprice=True, damaged=store.unreadable)
    charges = [charge for part in ledger.values() for charge in part]
    # A reply that was cut off may report nothing, which leaves the others' sum worth showing.
    counted = [charge for charge in charges if charge.answered or charge.tokens is not None]
    tokens, costs = [charge.tokens for charge in counted], [charge.usd for charge in counted]
    return RunSummary(
        run_id=run.run_id,
        finished_at=max((result.run.finished_at for result in outputs), default=None),
        planned=len(run.sample.planned),
        cells=len(outputs),
        invalid=sum(result.outcome.status == "invalid" for result in outputs),
        stub=sum(result.run.stub for result in outputs),
        stopped=bool(run.stopping and run.stopping.has_cut),
        redrawn=run.redrawn,
        calls=sum(charge.calls for charge in charges),
        tokens=None if None in tokens else sum(filter(None, tokens)),
        cost_usd=None if None in costs else round(fsum(filter(None, costs)), 6),
        changed=[],
        variants=[] if run.sample.stub else [each for each in run.variants if each.cells],
        corrected_by=run.corrected_by.by if run.corrected_by else None,
    )


def _setup(run: Analysis) -> Setup:
    plan = run.evidence.plan.whole or run.evidence.plan
    tasks = {task.id for task in plan.tasks} | {r.experiment.task_id for r in run.sample.outputs.values()}
    hashes = {
        json.dumps(key): (short(result.generation_hash, 16), short(result.grading_hash or "", 16))
        for key, result in first_results(run).items()
    }
    return Setup(tasks=tasks, hashes=hashes)


def _changes(before: Setup, after: Setup) -> Iterator[str]:
    if before.tasks != after.tasks:
        yield "tasks"
    shared = before.hashes.keys() & after.hashes.keys()
    for place, name in enumerate(("prompts or settings", "scorers")):
        if any(before.hashes[key][place] != after.hashes[key][place] for key in shared):
            yield name
