"""What a report says of the findings of `evals explain`."""

from collections.abc import Callable, Iterator

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.explanations import Explained, ExplainedCause
from evals_dagster.report.model import Reduction
from evals_dagster.report.tables import MOST_ROWS, MOST_VARIANT_COLUMNS, Section, Table, table


def explanation_sections(reduction: Reduction) -> list[Section]:
    found = reduction.explanations
    lead = " ".join(summary_of(each, reduction.counts.failed) for each in found)
    labels = [each.label for each in reduction.variants]
    tables = [shown for each in found for shown in explanation_tables(each, labels)]
    # It stands even with no table: that a model read every pass and found nothing is a result.
    return [Section("explanations", "Explanations (model-labelled)", lead, tables)] if found else []


def cheating_lines(reduction: Reduction) -> Iterator[str]:
    for each in reduction.explanations:
        if each.cheating:
            yield (
                f"{each.model} saw signs of cheating in {w.count(len(each.cheating), 'passing cell')} "
                "(model-labelled). They still count as passing; read them before you trust the rate."
            )


def summary_of(found: Explained, failed: int) -> str:
    sentences = []
    if found.failures_read:
        sentences.append(f"{found.model} read {found.failures_read:,} of {w.count(failed, 'failure')}.")
    if found.passes_read:
        passes = w.count(found.passes_read, "passing cell")
        sentences.append(f"{found.model} saw signs of cheating in {len(found.cheating):,} of {passes}.")
    if found.dropped:
        sentences.append(
            f"Its reply on {w.count(found.dropped, 'cell')} was dropped as unusable, for example for a false quote."
        )
    if found.truncated:
        sentences.append(f"It saw only part of {w.count(found.truncated, 'long cell')}.")
    return " ".join([*sentences, "These findings are model-labelled, and change no score."])


def explanation_tables(found: Explained, labels: list[str]) -> list[Table]:
    def of_variant(label: str) -> Callable[[ExplainedCause], str]:
        return lambda cause: w.number(cause.by_variant.get(label, 0))

    shown = labels if 1 < len(labels) <= MOST_VARIANT_COLUMNS else []
    causes = table(
        found.causes,
        {
            "Cause": lambda each: f"{each.cause}: {each.description}",
            ">Cells": lambda each: w.number(each.cells),
            **{f">{label} ": of_variant(label) for label in shown},
            "For example": lambda each: f'"{each.example.quote}"',
            "Cell": lambda each: each.example.cell_id,
        },
        title=f"Causes of failure, by {found.model}",
        most=MOST_ROWS,
    )
    cheating = table(
        found.cheating,
        {
            "Cell": lambda each: each.cell_id,
            "Finding": lambda each: each.finding,
            "Quote": lambda each: f'"{each.quote}"',
        },
        title=f"Passes that may be cheating, by {found.model}",
        most=MOST_ROWS,
    )
    return [each for each in (causes, cheating) if each.rows]
