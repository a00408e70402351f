"""Rates and paired differences corrected by labels. All are in closed form, so every machine gets the same."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from evals_dagster.stats.contrasts import allowing_for_invalid
from evals_dagster.stats.intervals import wilson, with_invalid
from evals_dagster.stats.labels import Estimate, Labels, Names, estimate, weighted
from evals_dagster.stats.looks import FIRST_LOOK, critical_z, p_over_looks
from evals_dagster.stats.records import ALPHA, Corrected, Labelling, Paired, Rate, Unit, Z
from evals_dagster.stats.stopped import is_cut_short, scaled

_UNSEEN_ERRORS = 2.5
"""A few labels can miss a scorer's errors, so the variance is estimated as if they had found this many more."""
_SKEW = 0.7
"""How far the interval follows the skew of the errors that they did find. Both were chosen by simulation."""


def corrected_rate(cells: Labels) -> Corrected | None:
    """None if no cell has a label."""
    if not (cells.count or cells.unclear.any()):
        return None
    cells, unit = _in_units(cells)
    seen = _rate(cells, unit)
    bounds = with_invalid(seen, _rate(cells, unit, 0), _rate(cells, unit, 1)) if cells.in_doubt else None
    return Corrected(
        **(vars(bounds) if bounds else {}),
        pass_rate=seen.value,
        ci=seen.ci,
        labels=cells.count,
        unclear=int(cells.unclear.sum()),
        n=seen.n,
        unit=unit,
    )


def lead_over_half(cells: Labels, doubts_as: float | None) -> tuple[float, float]:
    """One-sided, that the rate is above one half: for people who label until it is, and for a single look."""
    cells, unit = _in_units(cells)
    rate = _rate(cells, unit, doubts_as)
    z = (2 * (rate.value or 0) - 1) * math.sqrt(rate.effective_n)
    can_decide = len(np.unique(cells.tasks[~np.isnan(cells.values)])) >= min(FIRST_LOOK, rate.n)
    two_sided = p_over_looks(abs(z), len(cells.tasks)) if can_decide else 1
    half = scaled(two_sided, early=is_cut_short(rate.n, unit)) / 2
    return half if z > 0 else 1 - half, float(ndtr(-z))


def _in_units(cells: Labels) -> tuple[Labels, Unit]:
    return (cells, "task") if len(np.unique(cells.tasks)) > 1 else (cells.by_repetition(), "repetition")


def _rate(cells: Labels, unit: Unit, doubts_as: float | None = None) -> Rate:
    """Wilson's interval at the effective sample size, which is never less than the number of labelled units."""
    units = np.unique(cells.tasks)
    scored = len(cells.scored_tasks)
    if (found := estimate(cells, units, doubts_as)) is None:
        return Rate(value=float(np.nanmean(cells.verdicts)), ci=(0, 1), n=scored, unit=unit)
    rate, n = found.value, int(found.labelled.sum())
    errors = found.alone_errors + found.adjustment_errors
    # Towards 0 and 1, Wilson's interval itself leaves room for unseen errors.
    unseen = _UNSEEN_ERRORS * found.reliance * 2 * math.sqrt(rate * (1 - rate)) / n**2
    variance = (float(errors @ errors) + unseen) * (float(stdtrit(n, 1 - ALPHA / 2)) / Z) ** 2
    effective = rate * (1 - rate) / variance if variance > 1e-12 else n
    effective = max(min(effective, scored), n)
    if is_cut_short(scored, unit):
        effective *= (Z / critical_z(ALPHA, len(cells.tasks))) ** 2
    # Wilson's interval leans towards one half. A scorer's errors lean it their own way.
    lean = float((errors**3).sum()) / max(variance, 1e-12) - (1 - 2 * rate) / effective
    low, high = (end + _SKEW * found.reliance * lean * Z**2 / 2 for end in wilson(rate, effective))
    ci = (min(max(low, 0), rate), max(min(high, 1), rate))
    return Rate(value=rate, ci=ci, n=scored, unit=unit, effective_n=effective)


def corrected_difference(pairs: Sequence[tuple[Labels, Labels]], scorers: Paired) -> Paired:
    """Over pairs of a baseline and a candidate, whose difference by the scorer's own verdicts is `scorers`."""
    shared = [_on_both(a, b, np.intersect1d(a.scored_tasks, b.scored_tasks)) for a, b in pairs]
    seen = _difference(shared, scorers)
    whole = [_on_both(a, b, np.intersect1d(a.tasks, b.tasks)) for a, b in pairs]
    if not (doubts := sum(side.in_doubt for pair in whole for side in pair)):
        return seen
    worst, best = (_difference(whole, scorers, candidate_gets) for candidate_gets in (0, 1))
    unclear = sum(int(side.unclear.sum()) for pair in whole for side in pair)
    return allowing_for_invalid(seen, worst, best, doubts).but(unclear=unclear)


def _on_both(first: Labels, second: Labels, tasks: Names) -> tuple[Labels, Labels]:
    return first.on(tasks), second.on(tasks)


def _difference(
    pairs: Sequence[tuple[Labels, Labels]], scorers: Paired, candidate_gets: float | None = None
) -> Paired:
    pairs = [pair for pair in pairs if len(pair[0].tasks)]
    if scorers.unit == "repetition" and all(len(set(a.tasks)) == 1 for a, _ in pairs):
        pairs = [(a.by_repetition(), b.by_repetition()) for a, b in pairs]
    units = np.unique(np.concatenate([side.tasks for pair in pairs for side in pair]))
    baseline_gets = None if candidate_gets is None else 1 - candidate_gets
    befores = [each for a, _ in pairs if (each := estimate(a, units, baseline_gets))]
    afters = [each for _, b in pairs if (each := estimate(b, units, candidate_gets))]
    plain = Paired(
        **scorers.model_dump(include={"n", "unit", "improved", "regressed"}),
        delta=scorers.delta,
        baseline_rate=scorers.baseline_rate,
        candidate_rate=scorers.candidate_rate,
        ci=(-1, 1),
        p_adjusted=1,
        significant=False,
        need=None,
        labels=sum(side.count for pair in pairs for side in pair),
        scorer_delta=scorers.delta,
        sure_floor=-1,
    )
    if len(befores) + len(afters) < 2 * len(pairs):
        return plain
    weights = np.array([len(np.unique(a.tasks)) for a, _ in pairs], dtype=float)
    weights /= weights.sum()
    before, after = (float(weights @ [each.value for each in side]) for side in (befores, afters))
    gap = weighted([*befores, *afters], np.concatenate([-weights, weights]))
    n = min(int(each.labelled.sum()) for each in (*befores, *afters))
    most = max(len(side.tasks) for pair in pairs for side in pair)
    found = plain.but(delta=after - before, baseline_rate=before, candidate_rate=after)
    return _tested(found, gap, n, most)


def _tested(found: Paired, gap: Estimate, n: int, most: int) -> Paired:
    """`n` units of each side are labelled, and people could label `most` cells of it."""
    # Where both sides are right on the same tasks, the scorer adds more noise than it takes away.
    noise = float(gap.adjustment_errors @ gap.adjustment_errors)
    gain = -float(gap.alone_errors @ gap.adjustment_errors)
    trust = min(max(gain / noise, 0.0), 1.0) if noise > 1e-18 else 0.0
    errors = gap.alone_errors + trust * gap.adjustment_errors
    # The 1 is `paired_t`'s two made-up tasks, which also draw the centre towards 0.
    made_up = (1 + _UNSEEN_ERRORS * trust * gap.reliance) / n**2
    error = math.sqrt(float(errors @ errors) + made_up)
    centre = (gap.alone + trust * gap.adjustment) * (1 - (1 - trust * gap.reliance) / (n + 1))

    def reach(z: float) -> float:
        return error * float(stdtrit(n, ndtr(z)))

    is_early = is_cut_short(found.n, found.unit)
    sure = reach(critical_z(ALPHA, most))
    half = sure if is_early else reach(Z)
    tail = float(stdtr(n, -abs(centre) / error))
    can_decide = n >= min(FIRST_LOOK, found.n) and centre * found.delta > 0
    p_value = scaled(p_over_looks(-float(ndtri(tail)), most), early=is_early) if can_decide else 1.0
    spread = math.sqrt(n * float(gap.alone_errors @ gap.alone_errors))
    return found.but(
        ci=(max(min(centre - half, found.delta), -1), min(max(centre + half, found.delta), 1)),
        standard_error=error,
        spread=spread,
        p_value=p_value,
        p_adjusted=p_value,
        significant=p_value < ALPHA,
        p_worse=p_value / 2 if centre < 0 and can_decide else 1 - p_value / 2,
        # Nobody labels until a gate fails, so it looks for a loss with the ordinary test.
        p_worse_least=tail if centre < 0 else 1 - tail,
        sure_floor=max(min(centre - sure, found.delta), -1),
        is_sequential=is_early,
        labelling=Labelling(n, most),
    )
