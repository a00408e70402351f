"""The difference between two rates: interval, p value, Holm's correction, and the data it needs."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy.special import stdtr, stdtrit

from evals_dagster.stats.intervals import Floats
from evals_dagster.stats.power import need_of
from evals_dagster.stats.records import ALPHA, Difference, Gap, Interval, Unit, score_bound
from evals_dagster.stats.rules import current_rules

D = TypeVar("D", bound=Difference)

_NO_DIFFERENCE = 1e-12


def paired_t(differences: Floats, unit: Unit = "task", *, reach: float = 1.0) -> Difference:
    """A t interval on per-unit differences, with two made-up units, +1 and -1, of weight one half.

    They keep it from collapsing when few units differ (after Agresti and Min 2005). It stays within `reach` of 0.
    """
    n = len(differences)
    if n == 0:
        raise ValueError("a paired difference needs at least one unit")
    total, squares = float(differences.sum()), float(differences @ differences)
    centre = total / (n + 1)
    variance = (squares + 1 - (n + 1) * centre**2) / n
    spread = math.sqrt(max(squares - total**2 / n, 0.0) / max(n - 1, 1))
    found = _difference(total / n, centre, math.sqrt(variance / (n + 1)), n, spread, n, unit, reach)
    if reach != 1:
        return found
    squared = differences * differences
    moments = (total / n, squares / n, float(squared @ differences) / n, float(squared @ squared) / n)
    return _with_need(found.but(ci=_allowing_for_unseen_tasks(found), moments=moments))


def _allowing_for_unseen_tasks(found: Difference) -> Interval:
    """A few tasks lost outright are easily missed, so the end that is further from 0 goes to the score bound."""
    low, high = found.ci
    if current_rules().allows_for_unseen_tasks:
        if found.delta <= _NO_DIFFERENCE:
            low = min(low, score_bound(found.delta, found.spread, found.n))
        if found.delta >= -_NO_DIFFERENCE:
            high = max(high, -score_bound(-found.delta, found.spread, found.n))
    return low, high


def _with_need(found: Difference) -> Difference:
    return found if found.significant else found.but(need=need_of(found, ALPHA))


def unpaired(
    candidate: float,
    candidate_n: float,
    baseline: float,
    baseline_n: float,
    *,
    repetitions: int,
    extra_error: float = 0.0,
) -> Difference:
    """Two rates on a single task, whose repetitions are independent (Agresti and Caffo 2000).

    `extra_error` is added to the standard error, which bounds the total whatever their correlation.
    """
    first = (candidate * candidate_n + 1) / (candidate_n + 2)
    second = (baseline * baseline_n + 1) / (baseline_n + 2)
    variance = first * (1 - first) / (candidate_n + 2) + second * (1 - second) / (baseline_n + 2)
    error = math.sqrt(variance) + extra_error
    spread = error * math.sqrt(repetitions)
    if current_rules().need_matches_test:
        # The made-up trials of the interval fade as real ones are added.
        seen = candidate * (1 - candidate) / candidate_n + baseline * (1 - baseline) / baseline_n
        spread = (math.sqrt(seen) + extra_error) * math.sqrt(repetitions)
    return _with_need(
        _difference(candidate - baseline, first - second, error, math.inf, spread, repetitions, "repetition")
    )


def holm(p_values: Sequence[float], untested: int = 0) -> list[float]:
    """Step-down adjusted p values (Holm 1979), in the order given. The `untested` count as p = 1."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * (np.arange(len(order), 0, -1) + untested)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return [float(p) for p in adjusted]


def corrected(family: Sequence[D], untested: int = 0) -> list[D]:
    """Apply Holm's correction to uncorrected differences as one family."""
    two_sided = holm([d.p_value for d in family], untested)
    one_sided = holm([d.p_worse for d in family], untested)
    least_two_sided = holm([d.p_least if d.invalid else d.p_value for d in family], untested)
    least_one_sided = holm([d.p_loss for d in family], untested)
    result = []
    for d, p, p_worse, p_least, p_worse_least in zip(
        family, two_sided, one_sided, least_two_sided, least_one_sided, strict=True
    ):
        # More tasks would bring more invalid cells with them, so then no number can be advised.
        can_advise = p >= ALPHA and not (isinstance(d, Gap) or d.is_sequential or d.invalid)
        can_advise &= d.labels is None or d.labelling is not None
        # Gains elsewhere ease the two-sided correction only, and a significant loss is still a loss.
        worse = min(p_worse, p) if d.p_worse < 0.5 else p_worse
        result.append(
            d.but(
                p_adjusted=p,
                significant=p < ALPHA,
                p_worse=worse,
                p_worse_least=min(p_worse_least, worse),
                rests_on_invalid=bool(d.invalid) and p_least < ALPHA <= p,
                need=need_of(d, ALPHA / (len(family) + untested)) if can_advise else None,
            )
        )
    return result


def allowing_for_invalid(seen: D, worst: Difference | None, best: Difference | None, cells: int) -> D:
    """Makes a difference significant only if it also is with all invalid cells scored against it.

    `seen` leaves them out. `worst` scores them against the candidate, and `best` for it; either is None if a
    metric has no bound on that side. These are the bounds of Horowitz and Manski (2000) for missing outcomes.
    """
    against = worst if seen.delta > 0 else best
    p_value = max(seen.p_value, against.p_value) if against and against.delta * seen.delta > 0 else 1
    p_least = min(each.p_value if each else 0 for each in (seen, worst, best))
    return seen.but(
        invalid=cells,
        worst=worst,
        range_with_invalid=(worst and worst.delta, best and best.delta),
        ci_with_invalid=(worst and min(worst.ci[0], seen.ci[0]), best and max(best.ci[1], seen.ci[1])),
        p_value=p_value,
        p_adjusted=p_value,
        significant=p_value < ALPHA,
        rests_on_invalid=p_least < ALPHA <= p_value,
        p_least=p_least,
        p_worse=max(seen.p_worse, best.p_worse) if best else 1,
        p_worse_least=min(seen.p_loss, worst.p_loss) if worst else 0,
        need=None,
    )


def _difference(
    delta: float,
    centre: float,
    error: float,
    freedom: float,
    spread: float,
    n: int,
    unit: Unit,
    reach: float = 1.0,
) -> Difference:
    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    p_value = 2 * float(stdtr(freedom, -abs(centre) / error))
    return Difference(
        delta=delta,
        ci=(max(min(centre - half, delta), -reach), min(max(centre + half, delta), reach)),
        n=n,
        unit=unit,
        standard_error=error,
        spread=spread,
        p_value=p_value,
        p_adjusted=p_value,
        significant=p_value < ALPHA,
        p_worse=p_value / 2 if centre < 0 else 1 - p_value / 2,
        need=None,
    )
