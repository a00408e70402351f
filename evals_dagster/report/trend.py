"""The runs of one experiment as a table, and as a page that plots them."""

from collections.abc import Iterable, Sequence
from operator import methodcaller
from typing import Any

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.history import RunSummary
from evals_dagster.report.standalone import data_script, self_contained
from evals_dagster.report.tables import Table, table
from evals_dagster.stats.records import VariantEntry


def runs_table(runs: Sequence[RunSummary]) -> Table:
    """A row for each variant of each run, with the run's own facts on the first."""
    names = w.labels({entry.variant for run in runs for entry in run.variants})
    rows = [
        {
            **(_facts(run) if index == 0 else {}),
            "Variant": names[entry.variant] if entry else "",
            ">Pass rate (95% interval)": w.with_span(entry.pass_rate, entry.ci) if entry else "",
            ">Corrected by labels": _corrected(run, entry) if entry else "",
            ">n": w.count(entry.n, entry.unit) if entry and entry.n else "",
            ">With invalid cells": w.figure_range(w.PASS_RATE, entry) if entry else "",
        }
        for run in runs
        for index, entry in enumerate(run.variants or [None])
    ]
    columns = (
        "Run",
        "Finished (UTC)",
        "Variant",
        ">Pass rate (95% interval)",
        ">Corrected by labels",
        ">n",
        ">With invalid cells",
        "Cells",
        ">Tokens",
        ">Cost",
        "Changed",
    )
    return table(rows, {name: methodcaller("get", name, "") for name in columns})


def _corrected(run: RunSummary, entry: VariantEntry) -> str:
    if entry.corrected is None:
        return ""
    rate = w.with_span(entry.corrected.pass_rate, entry.corrected.ci)
    return f"{rate}, model-labelled" if run.corrected_by == "model" else rate


def _facts(run: RunSummary) -> dict[str, str]:
    amounts = {"invalid": run.invalid, "STUB": run.stub, "rerun": run.redrawn}
    notes = [f"{amount:,} {word}" for word, amount in amounts.items() if amount]
    if run.stopped:
        notes.append("stopped early")
    return {
        "Run": run.run_id,
        "Finished (UTC)": (run.finished_at or "")[:16].replace("T", " "),
        "Cells": ", ".join([f"{run.cells:,} of {run.planned:,}", *notes]),
        ">Tokens": w.number(run.tokens),
        ">Cost": w.dollars(run.cost_usd) if run.calls else w.NOTHING,
        "Changed": ", ".join(run.changed),
    }


def trend_points(
    runs: Iterable[tuple[str, str | None, Sequence[str], Sequence[VariantEntry]]],
) -> list[dict[str, Any]]:
    """For trend.js, from each run's id, its date, what it changed and its variants."""
    listed = list(runs)
    names = w.labels({entry.variant for *_, variants in listed for entry in variants})
    plotted = {"pass_rate", "ci", "n", "unit", "range_with_invalid", "invalid", "missing", "metrics"}
    return [
        {"run": run_id, "at": date, "changed": changed, "label": names[entry.variant]}
        | {"corrected": entry.corrected and entry.corrected.pass_rate}
        | entry.model_dump(mode="json", include=plotted)
        for run_id, date, changed, variants in listed
        for entry in variants
    ]


def trend_page(experiment: str, runs: Sequence[RunSummary]) -> str:
    points = trend_points((run.run_id, run.finished_at, run.changed, run.variants) for run in runs)
    pieces = self_contained(
        "trend.html",
        ["trend.js"],
        experiment=experiment,
        runs=runs,
        table=runs_table(runs),
        points=data_script(points),
    )
    return "".join(pieces)
