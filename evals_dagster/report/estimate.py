"""What the rest of a run would take in tokens, dollars and time, judged by stored cells and verdicts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from evals_dagster.analysis.wording import labels
from evals_dagster.execution.needs import need_of
from evals_dagster.execution.options import Options
from evals_dagster.records import Session, Usage
from evals_dagster.spec.cells import Cell, Variant
from evals_dagster.spec.plan import Judge, Plan
from evals_dagster.spec.providers import Endpoint
from evals_dagster.stats import records
from evals_dagster.stats.contrasts import paired_t
from evals_dagster.stats.forecasts import Range, detectable_difference, mean_to_come
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import is_generated

_RUNS_READ = 5
_ENOUGH_TASKS = 5
ASSUMED_DISAGREEMENT = 0.3
"""The share of tasks that just one of two variants passes, until enough have been seen."""


class Part(BaseModel):
    """The cells of one variant, or the verdicts of one judge. A range is None where it is unknown."""

    name: str
    unit: str
    provider: str
    to_do: int
    reusable: int = 0
    seen: int
    seen_as_it_is: bool = True
    """False if what was seen was made from other files than today's."""
    tokens: Range | None
    cost_usd: Range | None
    seconds: Range | None
    """If it had its provider to itself."""


class Estimate(BaseModel):
    parts: list[Part]
    tokens: Range | None
    cost_usd: Range | None
    seconds: Range | None
    units: int
    unit: str
    detectable: float | None
    spread_measured: bool


@dataclass(frozen=True)
class _Seen:
    unit: str
    tokens: float | None
    cost_usd: float | None
    seconds: float | None


def estimate(plan: Plan, store: RunStore, reuse: Sequence[RunStore] = ()) -> Estimate:
    others = (run for run in store.siblings() if not run.is_same(store) and run.has("cells"))
    runs = [store, *reuse, *sorted(others, key=RunStore.last_change, reverse=True)[:_RUNS_READ]]
    cells: dict[Variant, list[Cell]] = defaultdict(list)
    for cell in plan.cells.values():
        cells[cell.variant].append(cell)
    evidences = [Evidence(plan, run) for run in runs]
    seen = {variant: _results_seen(own, evidences) for variant, own in cells.items()}
    names = labels([records.Variant(*variant.levels.values()) for variant in cells]).values()
    parts = [
        _cells_part(name, own, seen[variant], [store, *reuse], by_task=len(plan.tasks) > 1)
        for name, (variant, own) in zip(names, cells.items(), strict=True)
    ]
    judged = [_verdicts_part(judge, evidences) for judge in plan.judges]
    spread = _spread(plan, {variant: results for variant, (results, _) in seen.items()})
    units = len(plan.tasks) if len(plan.tasks) > 1 else plan.experiment.matrix.repetitions
    assumed = math.sqrt(ASSUMED_DISAGREEMENT)
    return Estimate(
        parts=parts + judged,
        tokens=_combined(sum, [part.tokens for part in parts + judged]),
        cost_usd=_combined(sum, [part.cost_usd for part in parts + judged]),
        seconds=_combined(sum, [_side_by_side(parts), _side_by_side(judged)]),
        units=units,
        unit="task" if len(plan.tasks) > 1 else "repetition",
        detectable=detectable_difference(units, spread or assumed, len(plan.contrasts)),
        spread_measured=spread is not None,
    )


_Results = list[tuple[Evidence, Stored]]


def _results_seen(cells: Sequence[Cell], runs: Sequence[Evidence]) -> tuple[_Results, bool]:
    """A variant's results from today's files or, with too few of those, from any. The flag says which."""
    current: _Results = []
    earlier: _Results = []
    for cell in cells:
        found = [(run, result) for run in runs if (result := run.store.result(cell.id))]
        real = [(run, r) for run, r in found if not r.run.stub and r.execution.agent_status != "not_run"]
        same = [(run, result) for run, result in real if is_generated(cell, result)]
        current += [(run, run.priced(cell, result)) for run, result in same[:1]]
        earlier += [(run, run.priced(cell, result)) for run, result in (same or real)[:1]]
    is_enough = len({result.experiment.task_id for _, result in current}) >= _ENOUGH_TASKS
    return (current, True) if is_enough or len(current) == len(earlier) else (earlier, False)


def _cells_part(
    name: str,
    cells: Sequence[Cell],
    seen: tuple[_Results, bool],
    sources: Sequence[RunStore],
    *,
    by_task: bool,
) -> Part:
    afresh = cells[0].variant.is_called_afresh
    due = [
        cell
        for cell in cells
        if afresh or need_of(cell, sources[0].result(cell.id), Options(), {}) == "generation"
    ]
    to_do = [cell for cell in due if afresh or not _was_made(cell, sources)]
    results, as_it_is = seen
    amounts = [_amounts(run, r, r.experiment.task_id if by_task else r.cell_id) for run, r in results]
    if cells[0].variant.endpoint.provider.is_recorded and not any(cell.task.graders for cell in cells):
        amounts = [_Seen(cell.id, 0, 0, 0) for cell in cells]
    units = len({cell.task.id if by_task else cell.id for cell in to_do})
    part = _part(name, "cell", cells[0].variant.endpoint, amounts, len(to_do), units)
    return part.model_copy(update={"reusable": len(due) - len(to_do), "seen_as_it_is": as_it_is})


def _was_made(cell: Cell, sources: Sequence[RunStore]) -> bool:
    made = (result for store in sources for result, _ in store.cell_history(cell.id) if result)
    return any(
        is_generated(cell, r) and not r.run.stub and r.execution.agent_status != "not_run" for r in made
    )


def _amounts(run: Evidence, result: Stored, unit: str) -> _Seen:
    """With the calls of its grader and of its simulated user."""
    session, helping = result.execution.session, run.helping_calls(result)
    if result.variant.harness == "recorded":
        session = Session(usage=Usage.of(), cost_usd=0)
    tokens = [session.usage.total_tokens, *(step.reply.usage.total_tokens for step in helping)]
    costs = [session.cost_usd, *map(run.cost_of_step, helping)]
    seconds = (session.wall_clock_seconds or 0) + sum(step.reply.seconds for step in helping)
    return _Seen(unit, _sum(tokens), _sum(costs), seconds)


def _sum(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else sum(filter(None, amounts))


def _verdicts_part(judge: Judge, runs: Sequence[Evidence]) -> Part:
    plan, seen, done = runs[0].plan, [], 0
    for pair in plan.pairs.values():
        found = (run.store.verdict(judge.id, pair.id) for run in runs)
        real = (v for v in found if v and v.is_from_a_model)
        if verdict := next((v for v in real if v.judge.model == judge.endpoint.name), None):
            unit, usage = pair.left.task.id if len(plan.tasks) > 1 else pair.id, verdict.usage
            seen.append(
                _Seen(unit, usage.total_tokens, usage.cost(judge.endpoint.model.price), verdict.seconds)
            )
            held = runs[0].verdict_of(judge, pair)
            done += bool(held and held.is_from_a_model)
    to_do = len(plan.pairs) - done
    units = min(to_do, len(plan.tasks)) if len(plan.tasks) > 1 else to_do
    return _part(f"judge {judge.id}", "verdict", judge.endpoint, seen, to_do, units)


def _part(name: str, unit: str, endpoint: Endpoint, seen: Sequence[_Seen], to_do: int, units: int) -> Part:
    def total(amount_of: Callable[[_Seen], float | None], at_once: int = 1) -> Range | None:
        if not to_do:
            return Range(0, 0, 0)
        by_unit = defaultdict(list)
        for each in seen:
            if (amount := amount_of(each)) is not None:
                by_unit[each.unit].append(amount)
        mean = mean_to_come(np.array([fmean(amounts) for amounts in by_unit.values()]), units)
        return mean and Range(*(bound * to_do / at_once for bound in mean))

    return Part(
        name=name,
        unit=unit,
        provider=endpoint.provider_name,
        to_do=to_do,
        seen=len(seen),
        tokens=total(lambda each: each.tokens),
        cost_usd=total(lambda each: each.cost_usd),
        seconds=total(lambda each: each.seconds, min(endpoint.provider.concurrency, to_do)),
    )


def _combined(combine: Callable[[Sequence[float]], float], ranges: Sequence[Range | None]) -> Range | None:
    """Bound by bound, since all parts rest on the same tasks and so err together."""
    known = [Range(0, 0, 0), *filter(None, ranges)]
    return None if None in ranges else Range(*map(combine, zip(*known, strict=True)))


def _side_by_side(parts: Sequence[Part]) -> Range | None:
    """Providers work at the same time, and each on one part after another."""
    providers = {part.provider for part in parts}
    return _combined(max, [_combined(sum, [p.seconds for p in parts if p.provider == n]) for n in providers])


def _spread(plan: Plan, seen: Mapping[Variant, _Results]) -> float | None:
    """The widest of one task's difference between two variants that are compared."""
    rates: dict[Variant, dict[str, float]] = {}
    for variant, results in seen.items():
        scored = [result for _, result in results if result.outcome.status in ("pass", "fail")]
        trials = Counter(result.experiment.task_id for result in scored)
        passes = Counter(result.experiment.task_id for result in scored if result.outcome.status == "pass")
        rates[variant] = {task: passes[task] / trials[task] for task in trials}
    spreads = []
    for contrast in plan.contrasts:
        left, right = rates[contrast.left], rates[contrast.right]
        if len(shared := sorted(left.keys() & right.keys())) >= _ENOUGH_TASKS:
            error = paired_t(np.array([left[task] - right[task] for task in shared])).standard_error
            spreads.append(error * math.sqrt(len(shared) + 1))
    return max(spreads, default=None)
