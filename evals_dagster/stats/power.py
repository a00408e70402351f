"""How many more tasks, repetitions of one task or labels an undecided comparison needs."""

import math
from bisect import bisect_left

from scipy.special import ndtri, stdtrit

from evals_dagster.stats.looks import FIRST_LOOK, critical_z
from evals_dagster.stats.records import Difference, Labelling, Need
from evals_dagster.stats.rules import current_rules
from evals_dagster.stats.stopped import final_alpha

POWER = 0.8
_SMALL_EFFECT = 0.05
_MARGIN_FOR_POWER = float(ndtri(POWER))


def need_of(found: Difference, alpha: float) -> Need:
    """It supposes that further units differ as these did, with a mean difference of the need's `effect`."""
    # No amount of data detects a difference of 0, so a tiny one is planned for as a small one.
    effect = max(abs(found.delta), min(_SMALL_EFFECT, found.standard_error))
    if found.labelling:
        return _for_corrected(found, found.labelling, effect, final_alpha(alpha))
    if not current_rules().need_matches_test:
        more = _by_normal_theory(effect, found.spread**2, alpha) - found.n
    elif found.moments:
        more = _for_paired_t(found, effect, final_alpha(alpha))
    else:
        # Passes and failures cannot differ by `effect` and vary less than this.
        variance = max(found.spread**2, effect * (1 - effect))
        more = _by_normal_theory(effect, variance, final_alpha(alpha)) - found.n
    return Need(more=max(more, 1), unit=found.unit, effect=effect)


def _for_corrected(found: Difference, labelling: Labelling, effect: float, alpha: float) -> Need:
    """Labels take away the variance that the scorer adds. What the choice of tasks adds, only more tasks do."""
    labelled, cells = labelling
    wanted = (effect / (critical_z(alpha, cells) + _MARGIN_FOR_POWER)) ** 2
    now, spread = found.standard_error**2, max(found.spread**2, effect * (1 - effect))
    least = min(spread / found.n, now)
    if wanted <= least or labelled >= found.n:
        return Need(more=max(math.ceil(spread / wanted) - found.n, 1), unit=found.unit, effect=effect)
    left = (wanted - least) / (now - least) if now > wanted else 1
    enough = 1 / (1 / found.n + left * (1 / labelled - 1 / found.n))
    more = max(math.ceil(round(enough, 6)), min(FIRST_LOOK, found.n), labelled + 1) - labelled
    return Need(more=more, unit="labelled task", effect=effect)


def _by_normal_theory(effect: float, variance: float, alpha: float) -> int:
    ratio = ((float(ndtri(1 - alpha / 2)) + _MARGIN_FOR_POWER) / effect) ** 2
    # Solves N^2 = ratio * (N * variance + 1), where the 1 is the made-up units' sum of squares.
    linear = ratio * variance
    total = (linear + math.sqrt(linear**2 + 4 * ratio)) / 2
    # Two more make up for using normal quantiles in place of Student's.
    return math.ceil(round(total, 6)) + 2


def _for_paired_t(found: Difference, effect: float, alpha: float) -> int:
    """`paired_t` is significant when S > c * sqrt(Q + 1), for the sum S of the differences and Q of their squares.

    Where few tasks differ, S and Q rise together, so the chance of that is taken by the delta method over both.
    """
    mean, second, third, fourth = found.moments
    seen_sum, seen_squares = found.n * abs(mean), found.n * second
    # Tasks won outright make up what the effect exceeds the observed difference by.
    won = (effect - abs(mean)) / (1 - abs(mean)) if effect > abs(mean) else 0
    # With no difference either side could be the better, so plan for the one that takes more tasks.
    skew = math.copysign(1, mean) * third if abs(mean) > 1e-12 else -abs(third)
    m2, m3, m4 = ((1 - won) * each + won for each in (second, skew, fourth))

    def is_enough(more: int) -> bool:
        n = found.n + more
        t = float(stdtrit(n, 1 - alpha / 2))
        c, root = t * math.sqrt((n + 1) / (n + t**2)), math.sqrt(seen_squares + more * m2 + 1)
        slope = c / (2 * root)
        variance = m2 - effect**2 - 2 * slope * (m3 - effect * m2) + slope**2 * (m4 - m2**2)
        return seen_sum + more * effect - c * root >= _MARGIN_FOR_POWER * math.sqrt(more * max(variance, 0))

    most = 2 * _by_normal_theory(effect, m2, alpha) + 20
    return bisect_left(range(most), True, lo=1, key=is_enough)
