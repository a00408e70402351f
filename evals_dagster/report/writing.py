"""Renders and writes the three reports."""

import io
from dataclasses import dataclass

from evals_dagster.report.appendix import cell_table, closing_sections
from evals_dagster.report.model import Reduction
from evals_dagster.report.page import render_page
from evals_dagster.report.reduction import reduce
from evals_dagster.report.sections import opening_table, result_sections
from evals_dagster.report.tables import section, templates
from evals_dagster.stats.records import Ranking, VariantEntry
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.evidence import Evidence

# A pull request's comment holds 65,536 characters.
_MARKDOWN_ROWS = 100
_CELLS_AT_ONCE = 1000


@dataclass(frozen=True)
class Reports:
    files: dict[str, bytes]
    reduction: Reduction


def load_templates() -> None:
    """For whoever has time to spare before the first report."""
    for name in ("report.html", "report_parts.html", "report.md", "parts.md"):
        templates().get_template(name)
    for model in (Reduction, VariantEntry, Ranking):
        model.model_rebuild()


def render_reports(evidence: Evidence) -> dict[str, bytes]:
    """By file name. The same plan and stored files give the same bytes, anywhere and at any time."""
    return _render(evidence)[1]


def write_reports(evidence: Evidence) -> Reports:
    reduction, files = _render(evidence)
    evidence.store.published.save_reports(files)
    return Reports(files, reduction)


def _render(evidence: Evidence) -> tuple[Reduction, dict[str, bytes]]:
    reduction = reduce(evidence)
    page = render_page(evidence, reduction)
    return reduction, {
        "results.json": _figures(reduction),
        "report.md": _markdown(reduction).encode(),
        "report.html": page,
    }


def _figures(reduction: Reduction) -> bytes:
    """As `record_bytes`, which would hold the whole text twice. The cells are its last key."""
    opening, closing, file = b'"cells": [', b"\n  ]\n}\n", io.BytesIO()
    file.write(record_bytes(reduction.but(cells=reduction.cells[:_CELLS_AT_ONCE])))
    for start in range(_CELLS_AT_ONCE, len(reduction.cells), _CELLS_AT_ONCE):
        part = reduction.but(cells=reduction.cells[start : start + _CELLS_AT_ONCE])
        file.seek(-len(closing), io.SEEK_END)
        file.write(b"," + record_bytes(part, only={"cells"}).partition(opening)[2])
    return file.getvalue()


def _markdown(reduction: Reduction) -> str:
    sections = [
        *result_sections(reduction),
        *section("cells", "Cells", "", cell_table(reduction, _MARKDOWN_ROWS)),
        *closing_sections(reduction, _MARKDOWN_ROWS),
    ]
    return (
        templates()
        .get_template("report.md")
        .render(reduction=reduction, sections=sections, opening=opening_table(reduction))
    )
