"""Every metric of a run's cells: what their scorers gave, and what they spent."""

import sys
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from functools import lru_cache
from typing import TypeVar

import numpy as np
import pandas as pd

from evals_dagster.records import Measure, Outcome
from evals_dagster.spec.task import Task
from evals_dagster.stats.readings import Readings
from evals_dagster.stats.records import SPENT, Variant, VariantEntry
from evals_dagster.store.entries import Stored

H = TypeVar("H", bound=Hashable)
CellMetrics = dict[str, dict[str, Measure]]
"""By cell id and name."""
Metrics = Mapping[str, Mapping[Variant, Readings]]
"""By name and variant."""

_NOTHING_EARNED = Measure(value=0, better="higher")
_CELL_COLUMNS = {
    **dict.fromkeys(("cell_id", "task", *Variant._fields), "string"),
    **{"repetition": "Int64", "stub": "boolean"},
}


def variant_of(result: Stored) -> Variant:
    variant = result.variant
    model = sys.intern(f"{variant.provider}/{variant.requested_model}")  # Frames hold it for every cell.
    return Variant(model, variant.thinking, variant.agent, variant.mode)


def is_refusal(result: Stored) -> bool:
    return result.execution.session.stop_reason in ("refusal", "content_filter")


def metric_names(variants: Sequence[VariantEntry]) -> tuple[list[str], list[str]]:
    """Those that scorers gave, and those of what was spent. A mean that repeats the pass rate is left out."""
    values = [
        (name, m.value, v.pass_rate) for v in variants for name, m in v.metrics.items() if m.value is not None
    ]
    telling = {name for name, value, rate in values if rate is None or abs(value - rate) > 1e-5}
    telling |= {name for v in variants for name, m in v.metrics.items() if m.over_all_cells}
    return sorted(telling - {*SPENT}), [name for name in SPENT if name in {each[0] for each in values}]


def leading_metric(tasks: Sequence[Task], names: Collection[str]) -> str | None:
    """What stands for a cell whose task measures and does not pass: the metric of its first scorer that has one."""
    given = [name for name in names if name not in SPENT]
    task = next((task for task in tasks if task.all_scorers and not task.is_scored), None)
    if task is None:
        return None
    of_scorers = (name for scorer in task.all_scorers for name in (scorer.name, scorer.type) if name in given)
    return next(of_scorers, min(given, default=None))


@lru_cache(maxsize=1024, typed=True)
def _one_copy(value: H) -> H:
    """Most tasks have the same few scorers and scores, and then take no memory for them."""
    return value


def _scorers_by_task(tasks: Iterable[Task]) -> dict[str, object]:
    return {
        task.id: _one_copy(tuple([(each.name, each.type) for each in task.all_scorers])) for task in tasks
    }


def scores_due(tasks: Iterable[Task], results: Collection[Stored]) -> dict[str, Set[str]]:
    """By task, the scores that any answer got there or, if none got any, on tasks with the same scorers."""
    given: dict[str, frozenset[str]] = defaultdict(frozenset)
    for result in results:
        task = result.experiment.task_id
        given[task] = _one_copy(given[task].union(result.outcome.scores))
    if all(given.values()):
        return dict(given)
    scorers = _scorers_by_task(tasks)
    alike: dict[object, set[str]] = defaultdict(set)
    for task, names in given.items():
        alike[scorers.get(task)].update(names)
    return {task: names or alike[scorers.get(task)] for task, names in given.items()}


@lru_cache(maxsize=1024)
def _share(value: float) -> Measure:
    """Most cells have one of a few, and then take no memory for it."""
    return Measure(value=value or 0.0, better="higher")  # The cache takes -0.0 for 0.0.


def scorers_metrics(tasks: Collection[Task], results: Collection[Stored]) -> CellMetrics:
    """By cell id, for the valid ones. A score is a share of its maximum, and a cell that fails without it has 0."""
    due = scores_due(tasks, results)
    # For these, 0 is not the worst.
    others = {name for r in results for name, each in r.outcome.metrics.items() if each.better != "higher"}
    found = {}
    # Cells that share an outcome share their metrics.
    known: dict[tuple[object, ...], dict[str, Measure]] = {}
    for result in (each for each in results if each.outcome.status != "invalid"):
        outcome, task = result.outcome, result.experiment.task_id
        unearned = sorted(due[task] - others) if outcome.status == "fail" else []
        if (key := (id(outcome), *unearned)) not in known:
            known[key] = _metrics_of(outcome, unearned)
        found[result.cell_id] = known[key]
    return found


def _metrics_of(outcome: Outcome, unearned: Iterable[str]) -> dict[str, Measure]:
    metrics = dict.fromkeys(unearned, _NOTHING_EARNED) | outcome.metrics
    for name, score in outcome.scores.items():
        if name not in outcome.metrics and score.max > 0:
            metrics[name] = _share(score.value / score.max)
    return {f"scorer.{name}" if name in SPENT else name: each for name, each in metrics.items()}


def metrics_due_to_invalid(
    tasks: Iterable[Task], results: Collection[Stored], given: CellMetrics
) -> CellMetrics:
    """For each invalid cell, the metrics that others got on its task or else on tasks with the same scorers.

    Each keeps its direction and the largest weight seen there. Its value means nothing.
    """
    if not (invalid := [result for result in results if result.outcome.status == "invalid"]):
        return {}
    scorers = _scorers_by_task(tasks)
    seen: dict[object, dict[str, Measure]] = defaultdict(dict)
    for result in results:
        task = result.experiment.task_id
        for name, measure in given.get(result.cell_id, {}).items():
            for known in (seen[task], seen[scorers.get(task)]):
                if name not in known or (measure.weight or 0) > (known[name].weight or 0):
                    known[name] = measure
    tasks_of = {result.cell_id: result.experiment.task_id for result in invalid}
    return {cell_id: seen[task] or seen[scorers.get(task)] for cell_id, task in tasks_of.items()}


def metrics_frame(results: Iterable[Stored], metrics: CellMetrics) -> pd.DataFrame:
    """For each cell that `metrics` has, a row for each thing that it spent, and then for each metric."""
    measured = [result for result in results if result.cell_id in metrics]
    cells = pd.DataFrame(list(map(_cell_row, measured)), columns=list(_CELL_COLUMNS)).astype(_CELL_COLUMNS)
    names: list[str] = []
    values: list[float | None] = []
    weights: list[float | None] = []
    directions: list[str | None] = []
    no_weights, all_lower = [None] * len(SPENT), ["lower"] * len(SPENT)
    for result in measured:
        session = result.execution.session
        names += SPENT
        values += session.usage.total_tokens, session.cost_usd, session.wall_clock_seconds
        weights += no_weights
        directions += all_lower
        for name, measure in metrics[result.cell_id].items():
            names.append(name)
            values.append(measure.value)
            weights.append(measure.weight)
            directions.append(measure.better)
    rows = np.array([len(SPENT) + len(metrics[result.cell_id]) for result in measured], dtype=int)
    columns = {name: cells[name].array.repeat(rows) for name in _CELL_COLUMNS} | {
        "metric": pd.array(names, "string"),
        "value": pd.array(np.array(values, dtype=float), "Float64"),
        "weight": pd.array(np.array(weights, dtype=float), "Float64"),
        "better": pd.array(directions, "string"),
    }
    return pd.DataFrame(columns, copy=False)


def _cell_row(result: Stored) -> tuple[object, ...]:
    about = result.experiment
    return result.cell_id, about.task_id, *variant_of(result), about.repetition, result.run.stub
