"""Where a run with a stopping rule stands: a pure function of the plan and of the stored records.

Tasks count in one seeded order, and only as far as that order is unbroken, since the cells that end
first are no random sample. So no concurrency and no crash can change the decision.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from evals_dagster.errors import UsageError, suggest
from evals_dagster.records import Measure, Result
from evals_dagster.spec.cells import Cell, Variant
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.experiment import JUDGES, PASS_RATE
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Plan
from evals_dagster.stats.rules import RULES, Rules
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import is_current, is_generated, is_graded, material_digest

_VOTES = {"left": 1, "right": -1, "tie": 0}


class _Mean(NamedTuple):
    """Of the valid values, and of all with the invalid ones at either end of their range. NaN if there are none."""

    seen: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float], invalid: int, low: float, high: float) -> "_Mean":
        means = ([*values, *added] for added in ([], [low] * invalid, [high] * invalid))
        return cls(*(fmean(each) if each else math.nan for each in means))

    def minus(self, other: "_Mean") -> "_Mean":
        return _Mean(self.seen - other.seen, self.least - other.most, self.most - other.least)


class StoppingState:
    def __init__(self, plan: Plan, store: RunStore, rules: Rules = RULES) -> None:
        from evals_dagster.stats.sequential import Contest  # Only a run with a rule needs NumPy to start.

        assert plan.experiment.stop
        self._plan, self._store, self.rule = plan, store, plan.experiment.stop
        self._rules = rules
        self.metric = plan.deciding_metric
        self.order = sorted(
            (task.id for task in plan.tasks), key=lambda task: digest_of("stop", self.rule.seed, task)
        )
        self.position = {task: index for index, task in enumerate(self.order)}
        self._number = {variant: index for index, variant in enumerate(plan.variants)}
        sides = (
            [(c.left, c.right) for c in plan.contrasts]
            if self.metric == JUDGES
            else combinations(plan.variants, 2)
        )
        self.comparisons: list[tuple[Variant, Variant]] = list(sides)
        self.contest = Contest(
            [(self._number[a], self._number[b]) for a, b in self.comparisons], self.rule.margin / self.scale
        )
        self.differences: list[list[float]] = []
        """For each task so far and each comparison, how much better its first variant did, from -1 to 1, or NaN."""
        self.extremes: list[tuple[list[float], list[float]]] = []
        """For each task so far, the least and the most that those could be, however invalid cells are scored."""
        self._was_measured = False
        self._cells: dict[str, list[Cell]] = defaultdict(list)
        self._pairs: dict[str, list[Pair]] = defaultdict(list)
        for cell in plan.cells.values():
            self._cells[cell.task.id].append(cell)
        for pair in plan.pairs.values() if self.metric == JUDGES else ():
            self._pairs[pair.left.task.id].append(pair)

    @property
    def scale(self) -> float:
        """A difference of 1 in the metric's own unit. A win rate moves from a half by half of the votes' mean."""
        return 0.5 if self.metric == JUDGES else self.rule.range[1] - self.rule.range[0]

    @property
    def is_over(self) -> bool:
        return self.contest.is_decided or self.contest.tasks == len(self.order)

    def skips(self, cell: Cell) -> bool:
        last = self.contest.dropped_after.get(self._number[cell.variant])
        if last is None and self.contest.is_decided:
            last = self.contest.tasks
        return last is not None and self.position[cell.task.id] >= last

    def awaited(self) -> tuple[list[Cell], list[Pair]]:
        """The cells and pairs that the rule needs for its next task."""
        if self.is_over:
            return [], []
        task = self.order[self.contest.tasks]
        return [cell for cell in self._cells[task] if not self.skips(cell)], self.pairs_on(task)

    def pairs_on(self, task: str) -> list[Pair]:
        return [pair for pair in self._pairs[task] if not (self.skips(pair.left) or self.skips(pair.right))]

    def pairs_to_come(self) -> list[Pair]:
        return [pair for task in self.order[self.contest.tasks :] for pair in self.pairs_on(task)]

    def running_difference(self) -> str:
        """The difference so far in the first undecided comparison, as text."""
        contest, found = self.contest, self.contest.findings
        index = (
            contest.open[0] if contest.open else next((i for i, f in enumerate(found) if f != "within"), 0)
        )
        seen = [row[index] for row in self.differences if not math.isnan(row[index])]
        first, second = self.comparisons[index]
        differing = [axis for axis, level in first.levels.items() if level != second.levels[axis]]
        a, b = (" ".join(side.levels[axis] for axis in differing) for side in (first, second))
        state = "decided" if contest.is_decided else f"{len(contest.open)} of {len(found)} comparisons open"
        return (
            f"{a} minus {b}: {fmean(seen or [0]) * self.scale:+.3g} after {contest.tasks:,} tasks ({state})"
        )

    def advance(self, unsettled: Container[Cell] = ()) -> "StoppingState":
        """Takes in tasks while all their records are up to date. Those in `unsettled` are about to be replaced."""
        while not self.is_over:
            cells, pairs = self.awaited()
            if any(cell in unsettled for cell in cells) or (results := self._results(cells)) is None:
                break
            found = self._votes(pairs, results) if self.metric == JUDGES else self._gaps(cells, results)
            if found is None:
                break
            seen, least, most = ([each[place] for each in found] for place in range(3))
            if not self._rules.invalid_cannot_decide:
                least = most = seen
            self.contest.add(least, most)
            self.differences.append(seen)
            self.extremes.append((least, most))
        return self

    def counted(self) -> Plan:
        """The plan without what the rule has skipped."""
        cells = [cell for cell in self._plan.cells.values() if not self.skips(cell)]
        pairs = (p for p in self._plan.pairs.values() if not (self.skips(p.left) or self.skips(p.right)))
        return self._plan.only(cells, pairs)

    def _results(self, cells: Iterable[Cell]) -> dict[Cell, Result] | None:
        """The cells' results, without the `invalid` ones. None while any is still to come."""
        found = {}
        for cell in cells:
            if (result := self._store.result(cell.id)) is None or not is_generated(cell, result):
                return None
            if result.outcome.status != "invalid":
                if not is_graded(cell, result):
                    return None
                found[cell] = result
        return found

    def _gaps(self, cells: Sequence[Cell], results: dict[Cell, Result]) -> list[_Mean]:
        values = defaultdict(list)
        for cell, result in results.items():
            if (value := self._merit(result)) is not None:
                values[cell.variant].append(value)
        is_measured = self.metric != PASS_RATE or cells[0].task.is_scored
        invalid = Counter(cell.variant for cell in cells if is_measured and cell not in results)
        means = {variant: _Mean.of(values[variant], invalid[variant], 0, 1) for variant in self._number}
        return [means[a].minus(means[b]) for a, b in self.comparisons]

    def _merit(self, result: Result) -> float | None:
        """The result's metric, scaled from 0 (the worst) to 1 (the best)."""
        outcome, (low, high) = result.outcome, self.rule.range
        if self.metric == PASS_RATE:
            return {"pass": 1, "fail": 0}.get(outcome.status)
        shares = {
            name: Measure(value=s.value / s.max, better="higher")
            for name, s in outcome.scores.items()
            if s.max
        }
        known = shares | outcome.metrics
        if (measure := known.get(self.metric)) is None:
            if outcome.status != "fail" and not self._was_measured:
                raise UsageError(
                    f'stop.metric: {result.cell_id} has no "{self.metric}"; {suggest(self.metric, known)}'
                )
            return 0 if outcome.status == "fail" else None
        self._was_measured = True
        if measure.better is None or measure.weight is not None or not low <= measure.value <= high:
            raise UsageError(
                f'stop.metric: "{self.metric}" is {measure.value:g} for {result.cell_id}; a rule needs a metric that '
                f"is averaged over tasks, has a better direction, and stays within stop.range, now [{low:g}, {high:g}]"
            )
        share = (measure.value - low) / (high - low)
        return share if measure.better == "higher" else 1 - share

    def _votes(self, pairs: Sequence[Pair], results: dict[Cell, Result]) -> list[_Mean] | None:
        plan, votes, asked = self._plan, defaultdict(list), Counter[tuple[Variant, Variant]]()
        for pair in pairs:
            sides = pair.left.variant, pair.right.variant
            asked[sides] += len(plan.judges)
            if pair.left not in results or pair.right not in results:
                continue
            material = material_digest(plan, pair, results[pair.left], results[pair.right])
            for judge in plan.judges:
                verdict = self._store.verdict(judge.id, pair.id)
                if verdict is None or not is_current(plan, judge, verdict, material):
                    return None
                if verdict.overall_preference:
                    votes[sides].append(_VOTES[verdict.overall_preference])
        return [_Mean.of(votes[sides], asked[sides] - len(votes[sides]), -1, 1) for sides in self.comparisons]
