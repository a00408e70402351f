"""A run's headline figures, as the pages plot them."""

from typing import Any

from evals_dagster.analysis import wording as w
from evals_dagster.report.plots import intervals_plot
from evals_dagster.stats.records import Interval, VariantEntry
from evals_dagster.viewer.index.summary import RunStatus


def headline_plot(status: RunStatus) -> dict[str, Any] | None:
    """Each variant's pass rate or, where none has one, its leading metric."""
    has_rates = any(entry.pass_rate is not None for entry in status.variants)
    if not (metric := w.PASS_RATE if has_rates else status.metric):
        return None
    rows = [
        (entry.label + _basis(entry), *_figure(entry, metric), n) for n, entry in enumerate(status.variants)
    ]
    labels = status.figures.corrected_by if has_rates else None
    name = "Pass rate" if has_rates else metric
    if status.done < status.planned:
        name += " so far"
    if labels:
        name += f", corrected by {labels.name}"
    plot = intervals_plot(f"{name}, with its 95% interval", rows, metric)
    plot["note"] = f"{plot['note']} {status.figures.caveat}".strip()
    for row in plot["rows"]:
        row["text"] += f" ({w.figure_span(metric, row['ci'])})" if row["title"] else ""
    return plot if plot["rows"] else None


def _figure(entry: VariantEntry, metric: str) -> tuple[float | None, Interval | None]:
    if metric == w.PASS_RATE:
        rate = entry.corrected or entry
        return rate.pass_rate, rate.ci
    found = entry.metrics.get(metric)
    return (found.value, found.ci) if found else (None, None)


def _basis(entry: VariantEntry) -> str:
    if entry.corrected:
        return f" ({w.count(entry.corrected.labels, 'label')}; the scorer gives {w.percent(entry.pass_rate)})"
    return f" (without {w.count(entry.invalid, 'invalid cell')})" if entry.invalid else ""
