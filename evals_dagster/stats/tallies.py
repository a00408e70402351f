"""From the cells frame to per-task counts for each variant."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evals_dagster.stats.intervals import Floats, task_rate, with_invalid
from evals_dagster.stats.labels import Labels, estimate
from evals_dagster.stats.records import SPENT, Rate, Variant, WithInvalid

AXES = Variant._fields
SOLO = "solo"

Columns = dict[str, NDArray[Any]]
"""Plain arrays, since a frame for each of hundreds of variants would cost more than its statistics."""


@dataclass(frozen=True, eq=False)
class Tally:
    """One variant's scored cells, an entry for each task.

    `tokens` is a mean, and NaN if unknown. `failing_tokens` is the part of that mean which was
    spent on cells that failed the visible check.
    """

    tasks: NDArray[np.str_]
    trials: Floats
    passes: Floats
    visible_passes: Floats
    tokens: Floats
    failing_tokens: Floats
    token_variance: Floats
    invalid: "InvalidCells | None" = None
    labels: Labels | None = None
    """None if the run has no labels. With them, its merits and differences are corrected."""

    @property
    def rates(self) -> Floats:
        """The pass rate on each task."""
        return self.passes / self.trials

    @property
    def merits(self) -> Floats:
        return self.rates + (self.corrected_mean - self.rates.mean()) if self.labels else self.rates

    @property
    def corrected_mean(self) -> float:
        """The pass rate, corrected if there are labels."""
        found = self.labels and estimate(self.labels, np.unique(self.labels.tasks))
        return found.value if found else float(self.rates.mean())

    def pass_rate(self) -> Rate:
        """The pass rate across tasks."""
        return task_rate(self.rates, self.trials)

    def select(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """The same variant on some of its tasks, without its invalid cells and its labels."""
        return type(self)(
            *(column[which] for name, column in vars(self).items() if name not in ("invalid", "labels"))
        )

    def scoring_invalid(self, *, passed: bool) -> "Tally":
        if self.invalid is None:
            return self
        return self.invalid.passing if passed else self.invalid.failing

    def with_invalid(self) -> WithInvalid:
        """What the pass rate could be."""
        if self.invalid is None:
            return WithInvalid()
        return with_invalid(
            self.pass_rate(), self.invalid.failing.pass_rate(), self.invalid.passing.pass_rate()
        )


@dataclass(frozen=True, eq=False)
class InvalidCells:
    """The task of each, and the variant's tally if they all failed, and if they all passed."""

    tasks: NDArray[np.str_]
    failing: Tally
    passing: Tally


def invalid_on(tasks: NDArray[np.str_], *sides: Tally) -> int:
    return sum(int(np.isin(side.invalid.tasks, tasks).sum()) for side in sides if side.invalid)


def on_shared_tasks(first: Tally, second: Tally) -> tuple[Tally, Tally]:
    """Both tallies, cut to the tasks that each has scored."""
    _, in_first, in_second = np.intersect1d(
        first.tasks, second.tasks, assume_unique=True, return_indices=True
    )
    return first.select(in_first), second.select(in_second)


def by_variant(cells: pd.DataFrame) -> Iterator[tuple[Variant, Columns]]:
    """Each variant's cells, in an order and with types that do not depend on the caller's."""
    plain: Columns = {name: cells[name].to_numpy(dtype=str) for name in ("task", "status")}
    plain["passed"] = plain["status"] == "pass"
    plain["visible"] = plain["passed"] | cells["visible_pass"].astype("boolean").fillna(False).to_numpy(
        dtype=bool
    )
    plain |= {name: cells[name].astype("Float64").to_numpy(dtype=float, na_value=np.nan) for name in SPENT}
    plain["in_doubt"] = in_doubt(cells)
    if "label" in cells:
        plain |= {name: cells[name].to_numpy() for name in ("cell_id", "label", "unclear", "held_out")}
    for variant, rows in rows_by_variant(cells):
        # Floating-point sums depend on the order of their terms.
        rows = rows[np.lexsort([plain[name][rows] for name in reversed(SPENT)])]
        yield variant, {name: column[rows] for name, column in plain.items()}


def in_doubt(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows stand for an invalid cell or verdict that a result must survive."""
    return frame["in_doubt"].to_numpy(dtype=bool) if "in_doubt" in frame else np.zeros(len(frame), dtype=bool)


def rows_by_variant(frame: pd.DataFrame) -> list[tuple[Variant, NDArray[np.intp]]]:
    rows = defaultdict(list)
    for row, levels in enumerate(zip(*(frame[axis].tolist() for axis in AXES), strict=True)):
        rows[levels].append(row)
    return [(Variant(*levels), np.array(rows[levels])) for levels in sorted(rows)]


def tally(variant_cells: Columns) -> Tally:
    """Count the scored cells in one group from `by_variant`."""
    is_scored = variant_cells["passed"] | (variant_cells["status"] == "fail")
    seen = _count(variant_cells, is_scored)
    if "label" in variant_cells:
        seen = replace(seen, labels=_labels(variant_cells, is_scored))
    if not (doubted := variant_cells["in_doubt"]).any():
        return seen
    # An invalid cell is taken to spend what the variant's others do on its task, or else on average.
    usual = dict(zip(seen.tasks, seen.tokens, strict=True))
    mean, tokens = seen.tokens.mean() if usual else np.nan, variant_cells["tokens"].copy()
    tokens[doubted] = [usual.get(task, mean) for task in variant_cells["task"][doubted]]
    failing, passing = (
        variant_cells
        | {name: np.where(doubted, passed, variant_cells[name]) for name in ("passed", "visible")}
        | {"tokens": tokens}
        for passed in (False, True)
    )
    counted = is_scored | doubted
    invalid = InvalidCells(variant_cells["task"][doubted], _count(failing, counted), _count(passing, counted))
    return replace(seen, invalid=invalid)


def _labels(cells: Columns, is_scored: NDArray[np.bool_]) -> Labels:
    verdicts = np.where(is_scored, cells["passed"], np.nan)
    if not is_scored.any():
        # A verdict that is the same on every cell leaves the labels to stand alone.
        is_scored = cells["status"] == "unscored"
        verdicts[is_scored] = 0.5
        cells = cells | {"held_out": np.zeros_like(is_scored)}
    rows = np.flatnonzero(is_scored | cells["in_doubt"])
    rows = rows[np.argsort(cells["cell_id"][rows].astype(str))]
    return Labels(
        cells["task"][rows], verdicts[rows], *(cells[name][rows] for name in ("label", "unclear", "held_out"))
    )


def tally_of_votes(tasks: NDArray[np.str_], scores: Floats, labels: Labels | None = None) -> Tally:
    """One level's votes, as trials of which a tie passes half. An invalid one has the score NaN."""
    doubted = np.isnan(scores)

    def counting(invalid_as: float, rows: NDArray[np.bool_]) -> Tally:
        won = np.where(doubted, invalid_as, scores)
        return _count({"task": tasks, "passed": won, "visible": won, "tokens": won * np.nan}, rows)

    seen, every = replace(counting(0, ~doubted), labels=labels), np.ones(len(tasks), dtype=bool)
    if not doubted.any():
        return seen
    return replace(seen, invalid=InvalidCells(tasks[doubted], counting(0, every), counting(1, every)))


def _count(cells: Columns, rows: NDArray[np.bool_]) -> Tally:
    scored = {name: column[rows] for name, column in cells.items()}
    tasks, index = np.unique(scored["task"], return_inverse=True)

    def total(values: Floats) -> Floats:
        return np.bincount(index, weights=values, minlength=len(tasks)).astype(float)

    trials = total(np.ones(len(index)))
    tokens = scored["tokens"].astype(float)
    visible = scored["visible"].astype(float)
    mean_tokens = total(tokens) / trials
    return Tally(
        tasks=tasks,
        trials=trials,
        passes=total(scored["passed"].astype(float)),
        visible_passes=total(visible),
        tokens=mean_tokens,
        failing_tokens=total(tokens * (1 - visible)) / trials,
        token_variance=total((tokens - mean_tokens[index]) ** 2) / np.maximum(trials - 1, 1),
    )


def tallies(cells: pd.DataFrame) -> dict[Variant, Tally]:
    """Every variant's tally, in sorted order."""
    return {variant: tally(group) for variant, group in by_variant(cells)}
