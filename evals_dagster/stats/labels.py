"""A scorer's verdicts beside the labels of a random few, and the mean label that they estimate together.

This is prediction-powered inference with power tuning (Angelopoulos, Duchi and Zrnic 2023): the labels' own mean, plus
an adjustment for how much easier or harder than all tasks the scorer found the labelled ones. The adjustment averages
0 whatever the scorer's faults, so a bad scorer costs precision only.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evals_dagster.stats.intervals import Floats

Flags = NDArray[np.bool_]
Names = NDArray[np.str_]

_FAITH_IN_SCORER = 0.5
"""Draws the slope towards 1, as two labels that agree with the scorer would."""


@dataclass(frozen=True, eq=False)
class Labels:
    """One variant's cells, or one level's votes, with an entry for each, labelled or not."""

    tasks: Names
    verdicts: Floats
    """The scorer's, from 0 to 1. NaN for an invalid cell."""
    values: Floats
    """The label, from 0 to 1. NaN if there is none, or it is unclear."""
    unclear: Flags
    """Labelled, but the raters could not tell."""
    held_out: Flags
    """Labelled after the scorer's last change, so that it cannot have been tuned on the label."""

    def on(self, tasks: Names) -> Self:
        kept = np.isin(self.tasks, tasks)
        return self if kept.all() else type(self)(*(getattr(self, each.name)[kept] for each in fields(self)))

    def by_repetition(self) -> Self:
        """With each cell as a unit of its own, for a figure that rests on one task."""
        return replace(self, tasks=np.arange(len(self.tasks)).astype(str))

    @cached_property
    def scored_tasks(self) -> Names:
        return np.unique(self.tasks[~np.isnan(self.verdicts)])

    @property
    def count(self) -> int:
        return int((~np.isnan(self.values)).sum())

    @property
    def in_doubt(self) -> int:
        return int((self.unclear | np.isnan(self.verdicts)).sum())


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each of its two terms comes with every unit's part in its error. Their squares sum to its variance."""

    alone: float
    """From the labels alone."""
    alone_errors: Floats
    adjustment: float
    adjustment_errors: Floats
    reliance: float
    """From 0 to 1: how much of it rests on verdicts that nobody has checked."""
    labelled: Flags
    """By unit."""

    @property
    def value(self) -> float:
        return min(max(self.alone + self.adjustment, 0.0), 1.0)


def weighted(estimates: Sequence[Estimate], weights: Floats) -> Estimate:
    """A sum of estimates on the same units. Negative weights make it a difference."""
    return Estimate(
        alone=float(weights @ [each.alone for each in estimates]),
        alone_errors=weights @ np.array([each.alone_errors for each in estimates]),
        adjustment=float(weights @ [each.adjustment for each in estimates]),
        adjustment_errors=weights @ np.array([each.adjustment_errors for each in estimates]),
        reliance=float(np.average([each.reliance for each in estimates], weights=np.abs(weights))),
        labelled=np.any([each.labelled for each in estimates], axis=0),
    )


def estimate(cells: Labels, units: Names, doubts_as: float | None = None) -> Estimate | None:
    """`units` are sorted, and include the cells' tasks. None if no cell has a label.

    Invalid cells and unclear labels are left out, or else get the score `doubts_as`.
    """
    unit = np.searchsorted(units, cells.tasks)

    def by_unit(values: Floats | Flags, rows: Flags) -> tuple[Floats, Flags]:
        sizes = np.bincount(unit[rows], minlength=len(units))
        return np.bincount(unit[rows], values[rows], len(units)) / np.maximum(sizes, 1), sizes > 0

    values = cells.values if doubts_as is None else np.where(cells.unclear, doubts_as, cells.values)
    is_scored = ~np.isnan(cells.verdicts)
    has_label = is_scored & ~np.isnan(values)
    if not has_label.any():
        return None
    label, labelled = by_unit(values, has_label)
    alone, n = float(label[labelled].mean()), labelled.sum()
    found = Estimate(alone, labelled * (label - alone) / n, 0, np.zeros(len(units)), 0, labelled)

    # On a task that the scorer may have been tuned on, the label counts and the verdict does not.
    untuned = by_unit(cells.held_out, has_label)[0] == labelled
    if (checked := labelled & untuned).any():
        # An unclear cell is left out of the scorer's mean as it is out of the labels'.
        verdict, scored = by_unit(cells.verdicts, is_scored & (has_label | ~cells.unclear))
        scored &= untuned
        checked_verdict = by_unit(cells.verdicts, has_label)[0]
        slope, mean = _slope(checked_verdict[checked], label[checked]), verdict[scored].mean()
        shortfall, share = checked * (mean - checked_verdict), checked.sum() / n
        errors = labelled * (shortfall - shortfall.sum() / n) / n
        errors += share * scored * (verdict - mean) / scored.sum()
        found = replace(
            found,
            adjustment=float(slope * shortfall.sum() / n),
            adjustment_errors=slope * errors,
            reliance=float(slope * share * (1 - has_label.sum() / is_scored.sum())),
        )
    if doubts_as is None or is_scored.all():
        return found
    invalid, present = by_unit(~is_scored, np.ones(len(unit), dtype=bool))
    lost = float(invalid[present].mean())
    return replace(
        found,
        alone=(1 - lost) * found.alone + lost * doubts_as,
        alone_errors=(1 - lost) * found.alone_errors
        + (doubts_as - found.value) * present * (invalid - lost) / present.sum(),
        adjustment=(1 - lost) * found.adjustment,
        adjustment_errors=(1 - lost) * found.adjustment_errors,
    )


def _slope(verdicts: Floats, labels: Floats) -> float:
    """Of the label on the verdict: the labelled pass rate among the scorer's passes, less that among its fails."""
    centred = verdicts - verdicts.mean()
    slope = (centred @ labels + _FAITH_IN_SCORER) / (centred @ centred + _FAITH_IN_SCORER)
    return min(max(float(slope), 0.0), 1.0)
