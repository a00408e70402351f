"""A test that may be repeated after every label, as people do who label until they find a difference.

A z statistic over a growing sample is a standardised Brownian motion. The chance that it ever passes a fixed height,
between the first look and the last possible one, is that of Miller and Siegmund, "Maximally selected chi square
statistics" (1982). Looks that come one label at a time have a little less.
"""

import math
from functools import cache

FIRST_LOOK = 10
"""Fewer labelled tasks decide nothing, unless they are all that there are."""


def p_over_looks(z: float, last_look: int) -> float:
    """Two-sided."""
    if not 1.5 < z < math.inf:
        return float(z <= 1.5)
    span = math.log(max(last_look / FIRST_LOOK, 1))
    density = math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return min(density * ((z - 1 / z) * span + 4 / z), 1.0)


@cache
def critical_z(alpha: float, last_look: int) -> float:
    low, high = 1.5, 10.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if p_over_looks(middle, last_look) > alpha else (low, middle)
    return high
