"""A comparison of two runs or versions: in a few lines, and in full for the terminal, as Markdown and as JSON."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.comparison import RunComparison, outcome_of
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.side_by_side import ChangedTask, SideBySide, answer_text
from evals_dagster.printable import printable, printable_lines
from evals_dagster.report.tables import Table, table, templates, terminal_table
from evals_dagster.stats.differences import Flip
from evals_dagster.stats.records import SPENT, Paired

_MARKDOWN_TASKS = 50
"""In each table, since a pull request's comment holds 65,536 characters."""
_MARKDOWN_DIFF = 3_000
_ANSWER_CHARACTERS = 160
_COLUMN_WIDTH = 40


def comparison_summary(comparison: RunComparison) -> list[str]:
    """The answer, each paired difference, and the tasks that flipped."""
    lines = [comparison.answer]
    for rates in comparison.variants:
        lines += [f"  {rates.label}: {_moved(rates)}", *_flipped(rates.flips)]
    for change in (each for each in comparison.metrics if each.metric not in SPENT and each.delta):
        name = change.metric
        lines.append(
            f"  {change.label}, {name}: {w.figure(name, change.baseline_value)} to "
            f"{w.figure(name, change.candidate_value)}, {w.change(name, change.delta)} "
            f"({w.change_span(name, change.ci)}) on {w.count(change.n, change.unit)}"
        )
    for votes in comparison.votes:
        lines += [f"  {votes.label}, by {votes.rater}: {_moved(votes)}", *_flipped(votes.flips)]
    return [printable(line) for line in (*lines, *(f"  note: {note}" for note in comparison.notes))]


def _moved(change: Paired) -> str:
    return (
        f"{w.percent(change.baseline_rate)} to {w.percent(change.candidate_rate)}, {w.points(change.delta)} points "
        f"({w.points_span(change.ci)}) on {w.count(change.n, change.unit)}"
    )


def _flipped(flips: list[Flip]) -> Iterator[str]:
    worse = [flip.task for flip in flips if flip.candidate_rate < flip.baseline_rate]
    better = [flip.task for flip in flips if flip.candidate_rate > flip.baseline_rate]
    for word, tasks in (("worse", worse), ("better", better)):
        if tasks:
            yield f"    {len(tasks):,} {word}: {w.listed(tasks)}"


def comparison_json(found: SideBySide, before: Analysis, after: Analysis) -> str:
    fields = found.model_dump(mode="json")
    for task in fields["tasks"]:
        task["baseline_answer"] = answer_text(before, task["baseline_cell"])
        task["candidate_answer"] = answer_text(after, task["candidate_cell"])
    return json.dumps(fields, indent=2, ensure_ascii=False)


def comparison_markdown(found: SideBySide, before: Analysis, after: Analysis) -> str:
    diffs = []
    for prompt in found.prompts:
        text = printable_lines(w.shortened(prompt.diff, _MARKDOWN_DIFF))
        # Longer than any run of backticks within, which then cannot end the block.
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        diffs.append((prompt.title, fence, text))
    tasks = _task_tables(found, before, after, _MARKDOWN_TASKS)
    template = templates().get_template("comparison.md")
    return template.render(comparison=found, figures=figure_tables(found), diffs=diffs, tasks=tasks)


def comparison_text(found: SideBySide, before: Analysis, after: Analysis) -> str:
    def titled(shown: Table, widest: int | None = None) -> str:
        return "\n".join(filter(None, [printable(shown.title), terminal_table(shown, widest)]))

    blocks = [
        printable(found.answer),
        *map(titled, figure_tables(found)),
        *(f"{printable(each.title)}\n{printable_lines(each.diff)}" for each in found.prompts),
        *(titled(each, _COLUMN_WIDTH) for each in _task_tables(found, before, after, None)),
        "\n".join(f"note: {printable(note)}" for note in found.notes),
    ]
    return "\n\n".join(filter(None, blocks))


def changed_count(found: SideBySide) -> str:
    return f"{len(found.that_got('worse')):,} worse and {len(found.that_got('better')):,} better"


def _task_tables(found: SideBySide, before: Analysis, after: Analysis, most: int | None) -> list[Table]:
    def answer(run: Analysis, cell_id: str) -> str:
        """Its start and its end, where the final answer tends to be."""
        text, half = " ".join(answer_text(run, cell_id).split()), _ANSWER_CHARACTERS // 2
        return text if len(text) <= _ANSWER_CHARACTERS else f"{text[:half]} … {text[-half:]}"

    columns: dict[str, Callable[[ChangedTask], str]] = {
        "Task": lambda c: c.task,
        "Variant": lambda c: c.label if is_of_several else "",
        ">Before": lambda c: w.figure(c.metric, c.baseline_value),
        ">After": lambda c: w.figure(c.metric, c.candidate_value),
        "Answer before": lambda c: answer(before, c.baseline_cell),
        "Answer after": lambda c: answer(after, c.candidate_cell),
    }
    is_of_several = len(after.labels) > 1
    tables = []
    for outcome in ("worse", "better"):
        if tasks := found.that_got(outcome):
            metric = "" if tasks[0].metric == w.PASS_RATE else f" in {tasks[0].metric}"
            title = f"Tasks that got {outcome}{metric} (of {changed_count(found)})"
            tables.append(table(tasks, columns, title=title, most=most))
    return [*tables, *other_changes(found, most)]


def other_changes(found: SideBySide, most: int | None) -> list[Table]:
    """The tasks whose verdicts changed, or a metric other than the one that the answers are listed by."""
    listed = {task.metric for task in found.tasks}
    metrics = dict.fromkeys((c.metric, c.better) for c in found.metrics if c.metric not in listed)
    tables = [_flipped_verdicts(found), *(_moved_tasks(found, *each) for each in metrics)]
    return [
        replace(each, rows=each.rows[:most], left_out=len(each.rows) - len(each.rows[:most]))
        for each in tables
        if each.rows
    ]


def figure_tables(comparison: RunComparison) -> list[Table]:
    rates = table(
        comparison.variants,
        {
            "Variant": lambda c: c.label,
            **_rate_columns(),
            ">Tokens before": lambda c: w.number(c.baseline_tokens),
            ">Tokens after": lambda c: w.number(c.candidate_tokens),
            "Result": outcome_of,
        },
        note=f"Before is {comparison.baseline}, and after is {comparison.candidate}. "
        "A regression is tested one-sided and a gain two-sided, both with Holm's correction.",
    )
    votes = table(
        comparison.votes,
        {"Rater": lambda c: c.rater, "Level": lambda c: c.label, **_rate_columns(), "Result": outcome_of},
        title="Win rates",
    )
    metrics = table(
        comparison.metrics,
        {
            "Metric": lambda c: c.metric,
            "Variant": lambda c: c.label,
            ">Before": lambda c: w.figure(c.metric, c.baseline_value),
            ">After": lambda c: w.figure(c.metric, c.candidate_value),
            ">Difference": lambda c: w.change(c.metric, c.delta),
            ">95% interval": lambda c: w.change_span(c.metric, c.ci),
            ">With invalid cells": lambda c: w.change_range(c.metric, c),
            ">n": lambda c: w.count(c.n, c.unit),
            "Result": outcome_of,
        },
        title="Metrics",
    )
    return [each for each in (rates, votes, metrics) if each.rows]


def _rate_columns() -> dict[str, Callable[[Paired], str]]:
    return {
        ">Before": lambda c: w.percent(c.baseline_rate),
        ">After": lambda c: w.percent(c.candidate_rate),
        ">Points": lambda c: w.points(c.delta),
        ">95% interval": lambda c: w.points_span(c.ci),
        ">With invalid cells": lambda c: w.change_range(w.PASS_RATE, c),
        ">Scorer's points": lambda c: w.points(c.scorer_delta),
        ">Labels": lambda c: w.number(c.labels),
        ">n": lambda c: w.count(c.n, c.unit),
    }


def _flipped_verdicts(comparison: RunComparison) -> Table:
    rows = [(f"{c.label}, by {c.rater}", flip) for c in comparison.votes for flip in c.flips]
    worse = sum(flip.candidate_rate < flip.baseline_rate for _, flip in rows)
    return table(
        sorted(rows, key=lambda row: row[1].candidate_rate - row[1].baseline_rate),
        {
            "Task": lambda row: row[1].task,
            "Win rate of": lambda row: row[0],
            ">Before": lambda row: w.percent(row[1].baseline_rate),
            ">After": lambda row: w.percent(row[1].candidate_rate),
        },
        title=f"Tasks whose verdict flipped, worst first ({worse:,} worse, {len(rows) - worse:,} better)",
    )


def _moved_tasks(comparison: RunComparison, name: str, better: str | None) -> Table:
    rows = [(c.label, task) for c in comparison.metrics if c.metric == name for task in c.tasks]
    sign = -1 if better == "lower" else 1
    rows.sort(key=lambda row: sign * (row[1].candidate_value - row[1].baseline_value))
    worse = sum(sign * (task.candidate_value - task.baseline_value) < 0 for _, task in rows)
    order = f", worst first ({worse:,} worse, {len(rows) - worse:,} better)" if better else ""
    return table(
        rows,
        {
            "Task": lambda row: row[1].task,
            "Variant": lambda row: row[0],
            ">Before": lambda row: w.figure(name, row[1].baseline_value),
            ">After": lambda row: w.figure(name, row[1].candidate_value),
        },
        title=f"Tasks on which {name} changed{order}",
    )
