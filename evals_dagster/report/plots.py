"""What report.html plots. Every figure that a plot prints is worded here, as the tables word it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.measures import metric_names
from evals_dagster.report.findings import ranked_races
from evals_dagster.report.model import Reduction
from evals_dagster.report.reversals import Leads
from evals_dagster.report.stopping import is_a_rate
from evals_dagster.report.tables import UNFOLDED_ROWS
from evals_dagster.report.vote_sections import is_flagged, is_shown, rater_name
from evals_dagster.stats.records import (
    AxisDifference,
    Better,
    Contrast,
    Difference,
    Interval,
    MetricDifference,
    VariantEntry,
)

_Plot = dict[str, Any]
_Row = tuple[str, float | None, Interval | None, int | str]
"""A label, a value, its interval, and its colour: a variant's number, or a word for a result."""

_MOST_ROWS = 40
_MOST_PLOTS = 30


def plots(reduction: Reduction) -> dict[str, list[_Plot]]:
    """By the id of their section. Those with a `choice` are shown when the reader picks it."""
    found = {
        "modes": _modes(reduction),
        "pass-rates": _pass_rates(reduction),
        "stopping": _course(reduction),
        "differences": _differences(reduction),
        "metrics": _metrics(reduction),
        "groups": _groups(reduction),
        "preferences": _preferences(reduction),
    }
    return {name: [each for each in own if each["rows"]] for name, own in found.items()}


def intervals_plot(
    caption: str,
    rows: Iterable[_Row],
    metric: str = w.PASS_RATE,
    kind: Literal["values", "gaps", "votes"] = "values",
) -> _Plot:
    word = w.change if kind == "gaps" else w.figure
    drawn = [
        {
            "label": label,
            "value": value,
            "ci": ci or (value, value),
            "colour": colour,
            "text": word(metric, value),
            "title": f"95% interval: {word(metric, ci[0])} to {word(metric, ci[1])}" if ci else "",
        }
        for label, value, ci, colour in rows
        if value is not None
    ]
    note = f"The first {_MOST_ROWS} of {len(drawn):,}." if len(drawn) > _MOST_ROWS else ""
    return {"caption": caption, "kind": kind, "metric": metric, "rows": drawn[:_MOST_ROWS], "note": note}


def _versus(contrast: Contrast) -> str:
    levels = " \N{MINUS SIGN} ".join(
        w.level_name(contrast.axis, x) for x in (contrast.candidate, contrast.baseline)
    )
    return f"{levels}, with {w.held_names(contrast.held)}" if contrast.held else levels


def _modes(reduction: Reduction) -> Iterator[_Plot]:
    tones = {"justified": "better", "not_justified": "worse", "inconclusive": "undecided"}
    rows = ((race.label, race.delta, race.ci, tones[race.verdict]) for race in ranked_races(reduction))
    yield intervals_plot("Points ahead of Solo at equal tokens, with the 95% interval", rows, kind="gaps")


def _basis(entry: VariantEntry, most: int) -> str:
    if entry.rate.range_with_invalid:
        doubts = w.doubts(entry.invalid, entry.corrected and entry.corrected.unclear)
        return f" ({w.figure_range(w.PASS_RATE, entry.rate)} with {doubts})"
    return f" (on {w.count(entry.n, entry.unit)} only)" if entry.unit == "task" and entry.n < most else ""


def pass_rate_rows(
    numbered: Iterable[tuple[int, VariantEntry]], basis: Callable[[VariantEntry], str], *, has_labels: bool
) -> Iterator[_Row]:
    """With labels, the scorer's own rate stands in grey under each corrected one."""
    for colour, entry in numbered:
        if entry.corrected or not has_labels:
            yield entry.label + basis(entry), entry.rate.value, entry.rate.ci, colour
        if has_labels:
            yield f"{entry.label}, by the scorer alone", entry.pass_rate, entry.ci, "undecided"


def _pass_rates(reduction: Reduction) -> Iterator[_Plot]:
    ranked = sorted(enumerate(reduction.variants), key=lambda each: -(each[1].rate.value or 0))
    most = max(each.n for each in reduction.variants)
    used = reduction.corrected_by
    rows = pass_rate_rows(ranked, lambda entry: _basis(entry, most), has_labels=bool(used))
    spent = ", regardless of tokens" if reduction.compute_matched else ""
    yield intervals_plot(f"{'Corrected pass' if used else 'Pass'} rate, with its 95% interval{spent}", rows)
    for name in () if reduction.stub else ("tokens", "cost"):
        known = [(n, v, x) for n, v in ranked if v.ci and name in v.metrics and (x := v.metrics[name].value)]
        points = [
            {
                "label": v.label,
                "colour": n,
                "x": x,
                "value": v.pass_rate,
                "ci": v.ci,
                "title": f"{v.label}\n{w.percent(v.pass_rate)} for {w.figure(name, x)}",
                "curve": [
                    {
                        "x": x * step.tokens / v.solo_curve[0].tokens,
                        "retrying": x * step.tokens_retrying / v.solo_curve[0].tokens,
                        "value": step.pass_rate,
                        "title": f"{v.label}, best of {step.attempts}: {w.percent(step.pass_rate)}",
                    }
                    for step in v.solo_curve
                    if len(v.solo_curve) > 1
                ],
            }
            for n, v, x in known[:_MOST_ROWS]
        ]
        has_curve, raced = any(point["curve"] for point in points), bool(reduction.compute_matched)
        notes = [
            "Line: Solo@k, the best of k attempts." if has_curve else "",
            "Dotted: Solo that stops at its first pass." if has_curve and raced else "",
            f"The best {_MOST_ROWS} of {len(known):,}." if len(known) > _MOST_ROWS else "",
        ]
        if has_curve or len(points) > 1:
            rate = "The scorer's pass rate" if used else "Pass rate"
            caption, note = f"{rate} against {name}", " ".join(filter(None, notes))
            yield {
                "caption": caption,
                "kind": "frontier",
                "metric": name,
                "rows": points,
                "note": note,
                "raced": raced,
            }


def _course(reduction: Reduction) -> Iterator[_Plot]:
    if stopped := reduction.stopped:
        shown, metric = stopped.comparisons[0], w.PASS_RATE if is_a_rate(stopped) else stopped.metric
        course, ahead, behind = stopped.course, shown.first, shown.second
        if course and course[-1].delta < 0:
            course = [each.but(delta=-each.delta, ci=(-each.ci[1], -each.ci[0])) for each in course]
            ahead, behind = behind, ahead
        rows = [
            {**vars(each), "title": f"{w.count(each.tasks, 'task')}: {w.change_span(metric, each.ci)}"}
            for each in course
        ]
        unit = "points" if is_a_rate(stopped) else stopped.metric
        caption = f"The lead of {ahead} over {behind} in {unit}, as the tasks came in"
        note = (
            "The band is a 95% interval that holds whenever one stops. The rule asks for more, so the band can "
            "leave 0 well before the stop. The dashed lines are the margin."
        )
        yield {
            "caption": caption,
            "kind": "course",
            "metric": metric,
            "rows": rows,
            "note": note,
            "margin": stopped.margin,
        }


def _differences(reduction: Reduction) -> Iterator[_Plot]:
    # An average over the other axes would hide a reversal.
    leads = Leads(reduction)
    is_reversed = any(leads.reversal_on(axis) for axis in {each.axis for each in reduction.differences})
    found = reduction.variant_differences if is_reversed else reduction.differences
    yield _gaps(reduction, found, w.PASS_RATE, "higher")


def _tone(difference: Difference, better: Better) -> str:
    return w.outcome(difference, better) if difference.significant else "undecided"


def _gaps(
    reduction: Reduction, found: Sequence[AxisDifference | MetricDifference], metric: str, better: Better
) -> _Plot:
    """Where there are many, only each variant against the leader."""
    unit = "points" if metric == w.PASS_RATE else metric
    ranked = next((each.standings for each in reduction.rankings if each.metric == metric), [])
    if len(found) > UNFOLDED_ROWS and len(ranked) > 1:
        rows = [(s.label, s.gap.delta, s.gap.ci, _tone(s.gap, better)) for s in ranked if s.gap]
        return intervals_plot(
            f"Difference from {ranked[0].label} in {unit}, with its 95% interval", rows, metric, "gaps"
        )
    rows = [(_versus(each), each.delta, each.ci, _tone(each, better)) for each in found if len(found) > 1]
    return intervals_plot(f"Difference in {unit}, with its 95% interval", rows, metric, "gaps")


def _metrics(reduction: Reduction) -> Iterator[_Plot]:
    scored, spent = metric_names(reduction.variants)
    for name in [*scored[:_MOST_PLOTS], *spent]:
        own = [(v.label, v.metrics[name], n) for n, v in enumerate(reduction.variants) if name in v.metrics]
        better = own[0][1].better
        own.sort(key=lambda each: (each[1].value or 0) * {"higher": -1, "lower": 1, None: 0}[better])
        caption = f"{name}, with its 95% interval" + (f" ({better} is better)" if better else "")
        yield intervals_plot(caption, ((label, m.value, m.ci, n) for label, m, n in own), name) | {
            "choice": name
        }
        found = [each for each in reduction.metric_differences if each.metric == name]
        yield _gaps(reduction, found, name, better) | {"choice": name}


def _groups(reduction: Reduction) -> Iterator[_Plot]:
    number = {each.variant: n for n, each in enumerate(reduction.variants)}
    for group, found in groupby(reduction.groups, key=lambda entry: entry.group):
        entries = [
            (f"{g.level}: {g.label}" if len(number) > 1 else g.level, g, number[g.variant]) for g in found
        ]
        rates = ((label, g.pass_rate, g.ci, n) for label, g, n in entries)
        rate = "The scorer's pass rate" if reduction.corrected_by else "Pass rate"
        yield intervals_plot(f"{rate} by {group}, with its 95% interval", rates) | {"choice": group}
        for name in metric_names(reduction.variants)[0][:_MOST_PLOTS]:
            rows = ((label, m.value, m.ci, n) for label, g, n in entries if (m := g.metrics.get(name)))
            yield intervals_plot(f"{name} by {group}, with its 95% interval", rows, name) | {
                "choice": f"{group}: {name}"
            }


def _preferences(reduction: Reduction) -> Iterator[_Plot]:
    raters = [
        rater
        for rater in dict.fromkeys(each.rater for each in reduction.win_rates)
        if is_shown(reduction, rater)
    ]
    for metric in dict.fromkeys(["overall", *(each.metric for each in reduction.win_rates)]):
        for rater in raters:
            own = [each for each in reduction.win_rates if (each.rater, each.metric) == (rater, metric)]
            is_corrected, own = any(each.corrected for each in own), [each.decisive for each in own]
            colour = "undecided" if is_flagged(reduction, rater) else "votes"
            rows = (
                (w.level_name(each.axis, each.level), each.win_rate, each.ci, colour)
                for each in sorted(own, key=lambda each: (each.axis, -each.win_rate))
            )
            caption = "Win rate" if metric == "overall" else f"Win rate on {metric}"
            caption += f", as rated by {rater_name(reduction, rater)}"
            caption += ", and corrected by people's preferences" if is_corrected else ""
            yield intervals_plot(caption, rows, kind="votes") | {"choice": metric}
