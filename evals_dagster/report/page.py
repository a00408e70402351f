"""report.html: one file that loads nothing, and runs no script but its own."""

import io
from collections import defaultdict
from collections.abc import Container
from typing import Any

from evals_dagster.analysis.causes import describe
from evals_dagster.analysis.measures import leading_metric
from evals_dagster.records import Preference, Verdict
from evals_dagster.report.appendix import closing_sections
from evals_dagster.report.cell_blocks import shown_status
from evals_dagster.report.details import details
from evals_dagster.report.model import Reduction
from evals_dagster.report.plots import plots
from evals_dagster.report.sections import opening_table, result_sections
from evals_dagster.report.standalone import DataList, data_pieces, self_contained
from evals_dagster.store.evidence import Evidence

_SCRIPTS = (
    "cell.js",
    "tables.js",
    "plots.js",
    "page.js",
    "viewer.js",
    "explorer.js",
    "printing.js",
)
LISTED_ROWS = 500


def render_page(evidence: Evidence, reduction: Reduction) -> bytes:
    summary, held = data_pieces(_summary(evidence, reduction)), details(evidence)
    left_out, detail_pieces = held.pop("left_out"), data_pieces(held)
    del held
    # Jinja keeps what a template with macros was given until the next garbage collection. So it gets no
    # cells, and gets the data as iterators, which let go of it.
    pieces = self_contained(
        "report.html",
        _SCRIPTS,
        reduction=reduction.but(cells=[]),
        opening=opening_table(reduction),
        results=result_sections(reduction),
        closing=closing_sections(reduction, LISTED_ROWS),
        left_out=left_out,
        summary=summary,
        details=detail_pieces,
    )
    # As one string, a single emoji would make the whole page take four bytes a character.
    page = io.BytesIO()
    page.writelines(piece.encode(errors="replace") for piece in pieces)
    return page.getvalue()


def _summary(evidence: Evidence, reduction: Reduction) -> dict[str, Any]:
    """What the page needs at once. The details are parsed only when a cell is opened or searched for."""
    tasks = {task.id: index for index, task in enumerate(evidence.plan.tasks)}
    scored = {task.id for task in evidence.plan.tasks if task.is_scored}
    variants = {each.variant: index for index, each in enumerate(reduction.variants)}
    flagged = {judge.id for judge in reduction.judges if judge.flags}
    votes = _votes(evidence, flagged)
    causes = {name: index for index, name in enumerate(sorted({c.cause for c in reduction.cells if c.cause}))}
    directions = {name: each.better for v in reduction.variants for name, each in v.metrics.items()}
    metric = leading_metric(evidence.plan.tasks, directions)
    return {
        "metric": metric and {"name": metric, "better": directions[metric]},
        "causes": list(map(describe, causes)),
        "stub": reduction.stub,
        "plots": plots(reduction),
        "variants": [each.label for each in reduction.variants],
        "flagged": sorted(flagged),
        "tasks": DataList(tasks),
        "groups": DataList(
            [f"{name}: {level}" for name, level in task.categories] for task in evidence.plan.tasks
        ),
        "cells": DataList(
            (
                cell.cell_id,
                tasks[cell.task],
                variants[cell.variant],
                cell.repetition,
                shown_status(cell.status, is_stub=cell.stub, is_scored=cell.task in scored),
                *((None,) * 3 if cell.stub else (cell.tokens, cell.seconds, cell.cost_usd)),
                cell.retries + max(cell.tries - 1, 0),
                int(cell.refused),
                causes.get(cell.cause or ""),
                cell.metrics.get(metric) if metric and not cell.stub else None,
                *votes.get(cell.cell_id, ()),
            )
            for cell in reduction.cells
        ),
    }


def _votes(evidence: Evidence, flagged: Container[str]) -> dict[str, list[int]]:
    """By cell id, how many of the votes that count it won, tied and lost."""
    given: list[Verdict | Preference] = [
        v for v in evidence.verdicts if not v.run.stub and v.judge.id not in flagged
    ]
    found: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for vote in (*given, *(each for each in evidence.preferences if not each.stub)):
        if vote.overall_preference:
            place = ("left", "tie", "right").index(vote.overall_preference)
            found[vote.comparison.left][place] += 1
            found[vote.comparison.right][2 - place] += 1
    return found
