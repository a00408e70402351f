"""How figures and names are written, the same in every report."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping

from evals_dagster.stats.records import (
    Better,
    Difference,
    Extremes,
    Interval,
    Need,
    Rate,
    Variant,
    WithInvalid,
)

NOTHING = "\N{EN DASH}"
PASS_RATE = "pass_rate"
RESTS_ON_INVALID = "depends on invalid cells"
RESTS_ON_UNCLEAR = "depends on unclear labels"
NOT_COUNTED = "not counted"
PLURALS = {"model": "models", "thinking": "thinking levels", "agent": "agents", "mode": "modes"}


def percent(value: float | None) -> str:
    """Only a true 0 or 1 is written as 0% or 100%."""
    if value is None:
        return NOTHING
    if 0 < value < 0.01 or 0.99 < value < 1:
        return f"{min(max(value, 0.001), 0.999):.1%}"
    return f"{value:.0%}"


def span(ci: Interval | None) -> str:
    return f"{percent(ci[0])} to {percent(ci[1])}" if ci else NOTHING


def points(value: float | None) -> str:
    return NOTHING if value is None else f"{round(100 * value, 1) + 0.0:+.1f}"


def points_span(ci: Interval | None) -> str:
    return f"{points(ci[0])} to {points(ci[1])}" if ci else NOTHING


def with_span(value: float | None, ci: Interval | None) -> str:
    return f"{percent(value)} ({span(ci)})" if ci else percent(value)


def rate(figure: Rate) -> str:
    return (
        f"{percent(figure.value)} ({span(figure.ci)}, {count(figure.n, figure.unit)})"
        if figure.n
        else NOTHING
    )


def number(value: float | None, decimals: int = 0) -> str:
    return NOTHING if value is None else f"{value:,.{decimals}f}"


def dollars(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"${value:,.{2 if value >= 1 or value == 0 else 4 if value >= 0.001 else 6}f}"


def figure(metric: str, value: float | None) -> str:
    """A metric's value, to three digits or so."""
    if value is None or metric == PASS_RATE:
        return percent(value)
    if metric == "cost":
        return f"-{dollars(-value)}" if value < 0 else dollars(abs(value))
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), 6) if value else 0
    return f"{value:z,.{min(decimals, 1) if metric == 'tokens' else decimals}f}".removesuffix(".0")


def change(metric: str, value: float) -> str:
    if metric == PASS_RATE:
        return points(value)
    return f"+{figure(metric, value)}" if value > 0 else figure(metric, value)


def figure_span(metric: str, ci: Interval | None) -> str:
    return f"{figure(metric, ci[0])} to {figure(metric, ci[1])}" if ci else NOTHING


def change_span(metric: str, ci: Interval) -> str:
    return f"{change(metric, ci[0])} to {change(metric, ci[1])}"


def figure_range(metric: str, found: WithInvalid) -> str:
    """What a value could be with its invalid cells. Empty if it has none."""
    return _extremes(found.range_with_invalid, lambda end: figure(metric, end))


def change_range(metric: str, found: WithInvalid) -> str:
    return _extremes(found.range_with_invalid, lambda end: change(metric, end))


def _extremes(ends: Extremes | None, text: Callable[[float], str]) -> str:
    if ends is None:
        return ""
    low, high = ends
    if low is None:
        return "anything" if high is None else f"at most {text(high)}"
    return f"at least {text(low)}" if high is None else f"{text(low)} to {text(high)}"


def could_be(metric: str, difference: Difference) -> str:
    """Such as "With the 4 invalid cells, the difference could be -10.0 to +30.0 points."."""
    if not difference.invalid:
        return ""
    size = change_range(metric, difference)
    unit = " points" if metric == PASS_RATE and size != "anything" else ""
    amounts = {"invalid cell": difference.invalid - difference.unclear, "unclear label": difference.unclear}
    doubts = listed(count(amount, noun) for noun, amount in amounts.items() if amount)
    return f"With the {doubts}, the difference could be {size}{unit}."


def doubts(invalid: object, unclear: object) -> str:
    """What a range allows for, given whether there is any of each."""
    if not unclear:
        return "invalid cells"
    return "invalid cells and unclear labels" if invalid else "unclear labels"


def doubts_in(differences: Iterable[Difference]) -> str:
    counts = [(each.invalid - each.unclear, each.unclear) for each in differences]
    return doubts(any(invalid for invalid, _ in counts), any(unclear for _, unclear in counts))


def uncorrected(difference: Difference) -> str:
    """For a corrected difference, what the scorer alone makes it."""
    if difference.labels is None:
        return ""
    labels = count(difference.labels, "label")
    return f"That is corrected by {labels}; the scorer alone gives {points(difference.scorer_delta)}."


def gap(metric: str, difference: Difference) -> str:
    """Such as "+5.0 points (95% interval +1.2 to +8.8) on 40 tasks"."""
    size = change(metric, difference.delta) + (" points" if metric == PASS_RATE else "")
    return f"{size} (95% interval {change_span(metric, difference.ci)}) on {count(difference.n, difference.unit)}"


def outcome(difference: Difference, better: Better = "higher") -> str:
    if not difference.significant:
        if not difference.rests_on_invalid:
            return "undecided"
        return RESTS_ON_UNCLEAR if difference.unclear else RESTS_ON_INVALID
    direction = "higher" if difference.delta > 0 else "lower"
    return direction if better is None else "better" if direction == better else "worse"


def held_names(held: Mapping[str, str]) -> str:
    return " · ".join(level_name(*each) for each in held.items())


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(names: Iterable[str], most: int = 6) -> str:
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def needed(need: Need | None) -> str:
    if need is None:
        return ""
    more = count(need.more, f"more {need.unit}")
    size = f"{round(100 * need.effect, 1):g} points"
    return f"About {more} would probably show a difference of {size}, if the results vary no more than these."


def from_reruns(results: int) -> str:
    if not results:
        return ""
    return f"{count(results, 'result')} came from a rerun, which can flatter a figure."


def level_name(axis: str, level: str) -> str:
    return f"thinking {level}" if axis == "thinking" else level


def varying(variants: Collection[Variant]) -> list[str]:
    return [axis for axis in Variant._fields if len({getattr(each, axis) for each in variants}) > 1]


def labels(variants: Collection[Variant]) -> dict[Variant, str]:
    """For each variant, the levels that tell it from the others."""
    axes = varying(variants) or ["model"]
    return {each: " · ".join(level_name(axis, getattr(each, axis)) for axis in axes) for each in variants}


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
