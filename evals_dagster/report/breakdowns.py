"""The sections of a report on metrics, and on groups of tasks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.measures import metric_names
from evals_dagster.report.model import Reduction
from evals_dagster.report.tables import MOST_ROWS, UNFOLDED_ROWS, Section, Table, section, table
from evals_dagster.stats.records import (
    Contrast,
    Gap,
    GroupEntry,
    Metric,
    Ranking,
    Standing,
)

_MOST_METRIC_COLUMNS = 4


def breakdown_sections(reduction: Reduction) -> list[Section]:
    return [] if reduction.stub else [*_metrics(reduction), *_groups(reduction)]


def contrast_columns() -> dict[str, Callable[[Contrast], str]]:
    return {
        "Level": lambda d: w.level_name(d.axis, d.candidate),
        "Against": lambda d: w.level_name(d.axis, d.baseline),
        "With": lambda d: w.held_names(d.held),
    }


def ranking_table(reduction: Reduction, ranking: Ranking) -> Table:
    """Empty for one variant, and for two that the other tables already set against each other."""
    metric, standings = ranking.metric, ranking.standings

    def of_gap(text: Callable[[Gap], str]) -> Callable[[Standing], str]:
        return lambda each: text(each.gap) if each.gap else ""

    def result(each: Standing) -> str:
        if each.gap:
            return w.outcome(each.gap, ranking.better)
        return "first" if each is standings[0] else "shares no task"

    is_partial = any(
        each.gap and (each.gap.candidate_value, each.gap.baseline_value) != (each.value, standings[0].value)
        for each in standings
    )
    is_told = len(standings) == 1 or (len(reduction.variants) == 2 and bool(reduction.differences))
    return table(
        () if is_told else standings,
        {
            "Variant": lambda each: each.label,
            ">On its own tasks"
            if is_partial
            else (">Corrected rate" if reduction.corrected_by else ">Pass rate")
            if metric == w.PASS_RATE
            else ">Value": lambda each: w.figure(metric, each.value),
            ">Shared with the leader": of_gap(lambda gap: w.count(gap.n, gap.unit) * is_partial),
            ">Both on those (it, leader)": of_gap(
                lambda gap: (
                    f"{w.figure(metric, gap.candidate_value)}, {w.figure(metric, gap.baseline_value)}"
                    if is_partial
                    else ""
                )
            ),
            ">Points" if metric == w.PASS_RATE else ">Difference": of_gap(
                lambda gap: w.change(metric, gap.delta)
            ),
            ">95% interval": of_gap(lambda gap: w.change_span(metric, gap.ci)),
            f">With {w.doubts_in(each.gap for each in standings if each.gap)}": of_gap(
                lambda gap: w.change_range(metric, gap)
            ),
            "Result": result,
        },
        title="Ranking" if metric == w.PASS_RATE else f"Ranking by {metric}",
        note="Each is compared with the leader, on the tasks that both have. Results are corrected for every "
        "pair of variants, since any could have come first.",
        folded=metric != w.PASS_RATE and ranking is not reduction.rankings[0],
        most=MOST_ROWS,
    )


def metric_table(reduction: Reduction, names: Sequence[str]) -> Table:
    def kind(metric: Metric) -> str:
        return ", ".join(
            filter(None, [metric.better and f"{metric.better} is better", "pooled" if metric.pooled else ""])
        )

    rows = [(name, v, v.metrics[name]) for name in names for v in reduction.variants if name in v.metrics]
    return table(
        rows,
        {
            "Metric": lambda row: f"{row[0]} ({kind(row[2])})" if kind(row[2]) else row[0],
            "Variant": lambda row: row[1].label,
            ">Value": lambda row: "unknown" if row[2].value is None else w.figure(row[0], row[2].value),
            ">95% interval": lambda row: w.figure_span(row[0], row[2].ci),
            ">With invalid cells": lambda row: w.figure_range(row[0], row[2]),
            ">n": lambda row: w.count(row[2].n, row[2].unit) if row[2].n else w.NOTHING,
        },
        note="A pooled metric is a ratio of sums over the tasks, so a longer task weighs more."
        if any(metric.pooled for _, _, metric in rows)
        else "",
        most=MOST_ROWS,
    )


def _metrics(reduction: Reduction) -> list[Section]:
    def differences(names: Sequence[str], title: str) -> Table:
        found = [each for name in names for each in reduction.metric_differences if each.metric == name]
        return table(
            found,
            {
                "Metric": lambda d: d.metric,
                **contrast_columns(),
                ">Values": lambda d: (
                    f"{w.figure(d.metric, d.candidate_value)}, {w.figure(d.metric, d.baseline_value)}"
                ),
                ">Difference": lambda d: w.change(d.metric, d.delta),
                ">95% interval": lambda d: w.change_span(d.metric, d.ci),
                ">With invalid cells": lambda d: w.change_range(d.metric, d),
                ">n": lambda d: w.count(d.n, d.unit),
                "Result": lambda d: w.outcome(d, d.better),
            },
            title=title,
            note="Paired by task. Each metric's comparisons are corrected together (Holm), and intervals are not.",
            folded=names is spent or len(found) > UNFOLDED_ROWS,
            most=MOST_ROWS,
        )

    scored, spent = metric_names(reduction.variants)
    return section(
        "metrics",
        "Metrics",
        "Figures for one cell, averaged within a task first. A score is a share of its maximum."
        + (" They are not corrected by labels." if reduction.corrected_by else "")
        + (" They are not adjusted for the tokens that a mode spends." if reduction.compute_matched else ""),
        metric_table(reduction, scored),
        table(
            [(name, method) for name, methods in reduction.methods.items() for method in methods],
            {"Metric": lambda row: row[0], "Method": lambda row: row[1]},
            title="How they were measured",
            most=MOST_ROWS,
        ),
        *(ranking_table(reduction, each) for each in reduction.rankings if each.metric != w.PASS_RATE),
        differences(scored, "Differences"),
        replace(metric_table(reduction, spent), title="What a cell spends", folded=True),
        differences(spent, "Differences in what a cell spends"),
    )


def _groups(reduction: Reduction) -> list[Section]:
    tables = (
        each
        for group, entries in groupby(reduction.groups, key=lambda entry: entry.group)
        for each in _group_tables(reduction, group, list(entries))
    )
    lead = "The same figures within each category of tasks."
    if used := reduction.corrected_by:
        lead += f" Each category's differences are corrected by its own share of the {used.name}."
    return section("groups", "Groups", lead, *tables)


def _group_tables(reduction: Reduction, group: str, entries: Sequence[GroupEntry]) -> Iterator[Table]:
    def metric(name: str) -> Callable[[GroupEntry], str]:
        return lambda entry: w.figure(name, entry.metrics.get(name, Metric()).value)

    yield table(
        entries,
        {
            "Category": lambda g: g.level,
            "Variant": lambda g: g.label,
            ">Tasks": lambda g: w.number(g.tasks),
            ">Corrected (95% interval)": lambda g: (
                w.with_span(g.corrected.pass_rate, g.corrected.ci) if g.corrected else ""
            ),
            ">Scorer's rate" if reduction.corrected_by else ">Pass rate": lambda g: w.percent(g.pass_rate),
            ">95% interval": lambda g: w.span(g.ci),
            ">With invalid cells": lambda g: w.figure_range(w.PASS_RATE, g),
            **{
                f">{name} ": metric(name)
                for name in metric_names(reduction.variants)[0][:_MOST_METRIC_COLUMNS]
            },
        },
        title=f"By {group}",
        folded=len(entries) > 2 * UNFOLDED_ROWS,
        most=5 * MOST_ROWS,
    )
    found = [each for each in reduction.group_differences if each.group == group]
    decided = sum(each.significant for each in found)
    yield table(
        sorted(found, key=lambda each: not each.significant),
        {
            "Category": lambda d: d.level,
            **contrast_columns(),
            ">Points": lambda d: w.points(d.delta),
            ">95% interval": lambda d: w.points_span(d.ci),
            f">With {w.doubts_in(found)}": lambda d: w.change_range(w.PASS_RATE, d),
            ">n": lambda d: w.count(d.n, d.unit),
            "Result": w.outcome,
        },
        title=f"Differences by {group} ({decided:,} of {len(found):,} decided)",
        note="Results are corrected for the number of categories and of comparisons, and intervals are not.",
        folded=len(found) > UNFOLDED_ROWS,
        most=MOST_ROWS,
    )
