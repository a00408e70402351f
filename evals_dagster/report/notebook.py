"""A run's answer, plot and tables for a notebook's cell: HTML and SVG with no script, which every viewer shows."""

from typing import NamedTuple

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.measures import metric_names
from evals_dagster.report.headline import closing_lines, headline_tables
from evals_dagster.report.model import Reduction
from evals_dagster.report.tables import templates

_MOST_PLOTS = 4
_LABEL_CHARACTERS = 40


class _Mark(NamedTuple):
    """A variant's value and interval, as shares of the axis."""

    label: str
    text: str
    value: float
    low: float
    high: float


class _Plot(NamedTuple):
    title: str
    marks: list[_Mark]
    ticks: list[tuple[float, str]]


def notebook_html(reduction: Reduction) -> str:
    names = () if reduction.stub else [w.PASS_RATE, *metric_names(reduction.variants)[0]]
    plots = [plot for name in names if (plot := _plot(reduction, name))]
    return (
        templates()
        .get_template("notebook.html")
        .render(
            reduction=reduction,
            plots=plots[:_MOST_PLOTS],
            tables=headline_tables(reduction),
            notes=closing_lines(reduction),
        )
    )


def _plot(reduction: Reduction, name: str) -> _Plot | None:
    found = [
        (variant.label, metric.value, *(metric.ci or (metric.value, metric.value)))
        for variant in reduction.variants
        if (metric := variant.figures.get(name)) and metric.value is not None
    ]
    if not found:
        return None
    start, end = min(0, *(low for *_, low, _ in found)), max(1, *(high for *_, high in found))
    marks = [
        _Mark(
            w.shortened(label, _LABEL_CHARACTERS),
            w.figure(name, value),
            *((each - start) / (end - start) for each in (value, low, high)),
        )
        for label, value, low, high in found
    ]
    ticks = [(step / 4, w.figure(name, start + step / 4 * (end - start))) for step in range(5)]
    rate = "Corrected pass rate" if reduction.corrected_by else "Pass rate"
    return _Plot(rate if name == w.PASS_RATE else name, marks, ticks)
