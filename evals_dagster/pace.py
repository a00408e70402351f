"""How long the rest of a run will take."""

from bisect import bisect
from collections.abc import Sequence

_FEWEST_TIMED = 10
_STEADY = 1.3


def seconds_left(finished_at: Sequence[float], elapsed: float, remaining: int) -> float | None:
    """None until the pace is known: the later half of the time must have gone at about that of the whole.

    That rules out a first wave of replies, which all come at once, and a provider that has just slowed.
    """
    if len(finished_at) < _FEWEST_TIMED:
        return None
    lately = 2 * (len(finished_at) - bisect(finished_at, elapsed / 2))
    is_steady = 1 / _STEADY <= lately / len(finished_at) <= _STEADY
    return remaining * elapsed / len(finished_at) if is_steady else None
