"""From the measures frame to each variant's values of each metric."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evals_dagster.stats.intervals import Floats
from evals_dagster.stats.records import (
    SPENT,
    Better,
    Interval,
    Variant,
)
from evals_dagster.stats.stopped import stated_range
from evals_dagster.stats.tallies import in_doubt, rows_by_variant


@dataclass(frozen=True, eq=False)
class Sums:
    """A numerator and a denominator for each unit. A plain mean has denominators of 1."""

    units: NDArray[np.str_]
    totals: Floats
    weights: Floats

    @classmethod
    def averaged(cls, units: NDArray[np.str_], totals: Floats, weights: Floats) -> "Sums":
        names, index, sizes = np.unique(units, return_inverse=True, return_counts=True)
        return cls(names, np.bincount(index, totals) / sizes, np.bincount(index, weights) / sizes)

    @property
    def value(self) -> float:
        return float(self.totals.sum() / self.weights.sum())

    @property
    def linear(self) -> Floats:
        """Figures whose mean is the ratio, and whose spread is that of its error (the delta method)."""
        return self.value + (self.totals - self.value * self.weights) / float(self.weights.mean())


@dataclass(frozen=True, eq=False)
class Readings:
    """One metric of one variant, an entry for each cell."""

    name: str
    better: Better
    pooled: bool
    cell_tasks: NDArray[np.str_]
    repetitions: NDArray[np.str_]
    totals: Floats
    weights: Floats
    invalid: "Readings | None" = None
    """Its invalid cells, whose totals are unknown."""

    @cached_property
    def by_task(self) -> Sums:
        return Sums.averaged(self.cell_tasks, self.totals, self.weights)

    def by_repetition(self, task: str) -> Sums:
        own = self.cell_tasks == task
        return Sums.averaged(self.repetitions[own], self.totals[own], self.weights[own])

    @property
    def known(self) -> bool:
        return bool(np.isfinite(self.totals.sum()) and self.weights.sum() > 0)

    @property
    def tasks(self) -> NDArray[np.str_]:
        return self.by_task.units

    @property
    def merits(self) -> Floats:
        return self.by_task.linear * (-1 if self.better == "lower" else 1)

    @cached_property
    def is_share(self) -> bool:
        return (
            self.name not in SPENT
            and not self.pooled
            and bool(np.all((self.totals >= 0) & (self.totals <= 1)))
        )

    @property
    def bounds(self) -> Interval | None:
        low, high = stated_range(self.name) or (0, 1)
        is_within = bool(np.all((self.totals >= low) & (self.totals <= high)))
        return (low, high) if is_within and self.name not in SPENT and not self.pooled else None

    @cached_property
    def limits(self) -> Interval:
        """The least and the most that it can be. Unless a stopping rule states them, its values must tell."""
        if bounds := self.bounds:
            return bounds
        if np.any(self.totals < 0):
            return -math.inf, math.inf
        is_rate = self.pooled and bool(np.all((self.totals <= self.weights) | (self.weights == 0)))
        return 0, 1 if is_rate else math.inf

    def scoring_invalid(self, value: float) -> "Readings | None":
        """With each invalid cell at this value. None if there is such a cell and the value is infinite."""
        if (invalid := self.invalid) is None:
            return self
        if math.isinf(value):
            return None
        return replace(
            self,
            cell_tasks=np.concatenate([self.cell_tasks, invalid.cell_tasks]),
            repetitions=np.concatenate([self.repetitions, invalid.repetitions]),
            totals=np.concatenate([self.totals, value * np.where(invalid.weights == 0, 1, invalid.weights)]),
            weights=np.concatenate([self.weights, invalid.weights]),
            invalid=None,
        )

    def scaled(self, factor: float) -> "Readings":
        return replace(self, totals=self.totals * factor)

    def select(self, rows: NDArray[np.bool_]) -> "Readings":
        columns = ("cell_tasks", "repetitions", "totals", "weights")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    @cached_property
    def is_yes_or_no(self) -> bool:
        return self.is_share and bool(np.all(self.totals % 1 == 0))


def readings(measures: pd.DataFrame) -> dict[str, dict[Variant, Readings]]:
    """By metric and variant, both sorted. A metric whose cells disagree on its direction has none."""
    found: dict[str, dict[Variant, Readings]] = {}
    for name, rows in measures.groupby("metric", observed=True):
        value, weight = (
            rows[c].astype("Float64").to_numpy(float, na_value=np.nan, copy=True) for c in ("value", "weight")
        )
        directions, pooled = rows["better"].dropna().unique(), not np.isnan(weight).all()
        better = directions[0] if len(directions) == 1 else None
        weight[np.isnan(weight)] = 1
        tasks = rows["task"].to_numpy(dtype=str)
        # From a list, since a column of integers would give each text room for 21 digits.
        repetitions = np.array(list(map(str, rows["repetition"].tolist())), dtype=str)
        found[str(name)], doubted = {}, in_doubt(rows)
        for variant, at in rows_by_variant(rows):
            # Floating-point sums depend on the order of their terms.
            own = at[np.lexsort((weight[at], value[at]))]
            every = Readings(
                str(name),
                better,
                pooled,
                tasks[own],
                repetitions[own],
                (value[own] * np.where(weight[own] == 0, 1, weight[own])).astype(float),
                weight[own].astype(float),
            )
            if (invalid := doubted[own]).any():
                every = replace(every.select(~invalid), invalid=every.select(invalid))
            found[str(name)][variant] = every
    return found
