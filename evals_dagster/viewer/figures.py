"""A run's headline figures, as the pages plot them."""

from typing import Any

from evals_dagster.analysis import wording as w
from evals_dagster.report.plots import intervals_plot, pass_rate_rows
from evals_dagster.stats.records import VariantEntry
from evals_dagster.viewer.index.summary import RunStatus


def headline_plot(status: RunStatus) -> dict[str, Any] | None:
    """Each variant's pass rate or, where none has one, its leading metric."""
    has_rates = any(entry.pass_rate is not None for entry in status.variants)
    if not (metric := w.PASS_RATE if has_rates else status.metric):
        return None
    numbered, labels = list(enumerate(status.variants)), status.figures.corrected_by if has_rates else None
    if has_rates:
        rows = list(pass_rate_rows(numbered, _basis, has_labels=bool(labels)))
    else:
        measured = ((n, entry, entry.metrics[metric]) for n, entry in numbered if metric in entry.metrics)
        rows = [(entry.label + _basis(entry), own.value, own.ci, n) for n, entry, own in measured]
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


def _basis(entry: VariantEntry) -> str:
    return f" (without {w.count(entry.invalid, 'invalid cell')})" if entry.invalid else ""
