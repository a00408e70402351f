"""Variants against each other: in pass rate, in each metric, and within each group of tasks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from evals_dagster.analysis.measures import Metrics, metric_names
from evals_dagster.analysis.sample import Sample
from evals_dagster.analysis.wording import PASS_RATE, varying
from evals_dagster.stats.differences import level_differences, paired
from evals_dagster.stats.groups import by_group
from evals_dagster.stats.metrics import gap
from evals_dagster.stats.ranking import contest
from evals_dagster.stats.records import (
    MOST_GROUP_LEVELS,
    MOST_LEVELS,
    AxisDifference,
    GroupDifference,
    GroupEntry,
    Labelled,
    MetricDifference,
    Ranking,
    Variant,
    VariantEntry,
)
from evals_dagster.stats.tallies import Tally
from evals_dagster.store.evidence import Evidence

L = TypeVar("L", bound=Labelled)


@dataclass(frozen=True)
class Comparisons:
    rankings: list[Ranking]
    differences: list[AxisDifference]
    """In pass rate, between the levels of each axis, pooled over the other axes."""
    variant_differences: list[AxisDifference]
    """Empty where only one axis varies, since they would repeat `differences`."""
    metric_differences: list[MetricDifference]


@dataclass(frozen=True)
class Groups:
    groups: list[GroupEntry]
    group_differences: list[GroupDifference]


def labelled(entries: Iterable[L], labels: Mapping[Variant, str]) -> list[L]:
    return [entry.but(label=labels[entry.variant]) for entry in entries]


def compare_variants(
    sample: Sample, variants: Sequence[VariantEntry], tallies: Mapping[Variant, Tally], metrics: Metrics
) -> Comparisons:
    plan, rules = sample.evidence.plan, sample.evidence.rules
    labels = {each.variant: each.label for each in variants}
    axes, varied, most = plan.axes, varying(labels), MOST_LEVELS if rules.limits_levels else None
    # Of two that do equally well, the one that spends less comes first.
    by_cost = sorted(
        variants, key=lambda v: [math.inf if n is None else n for n in (v.mean_cost_usd, v.mean_tokens)]
    )
    sides = {each.variant: tallies[each.variant] for each in by_cost if each.variant in tallies}
    passing = contest(sides, paired, axes, most=most, ranked=rules.ranking_is_corrected)
    standings = passing.standings({each.variant: each.rate.value or 0 for each in variants})
    rankings = [Ranking(metric=PASS_RATE, better="higher", standings=labelled(standings, labels))]
    metric_differences, telling = [], metric_names(variants)[0]
    for name, given in metrics.items():
        known = {v.variant: own for v in by_cost if (own := given.get(v.variant)) and own.known}
        found, better = contest(known, gap, axes), next(iter(given.values())).better
        metric_differences += [
            MetricDifference(**vars(contrast), **vars(difference), metric=name, better=better)
            for contrast, difference in found.along(axes, varied)
        ]
        if better and name in telling:
            standings = found.standings({variant: own.by_task.value for variant, own in known.items()})
            rankings.append(Ranking(metric=name, better=better, standings=labelled(standings, labels)))
    # The figure, or else the scorer, that a task lists first leads the answer.
    named = [figure.name for task in plan.tasks for figure in task.figures]
    for scorer in (each for task in plan.tasks for each in task.scorers):
        named += [scorer.name, scorer.type] if rules.rankings_follow_scorer_types else [scorer.name]
    listed = list(dict.fromkeys([PASS_RATE, *named]))
    rankings.sort(key=lambda each: listed.index(each.metric) if each.metric in listed else len(listed))
    return Comparisons(
        rankings=[each for each in rankings if each.standings],
        differences=level_differences(tallies, axes, most),
        variant_differences=[
            AxisDifference(**vars(contrast), **vars(difference))
            for contrast, difference in passing.along(axes if len(varied) > 1 else (), varied)
        ],
        metric_differences=metric_differences,
    )


def groups_of(evidence: Evidence) -> dict[str, dict[str, list[str]]]:
    """For each group, the tasks in each of its levels."""
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for task in evidence.plan.tasks:
        for group, level in task.categories if evidence.rules.lists_are_categories else task.groups.items():
            found[group].setdefault(level, []).append(task.id)
    return dict(sorted(found.items()))


def compare_in_groups(sample: Sample, labels: Mapping[Variant, str]) -> Groups:
    plan, place = sample.evidence.plan, {variant: n for n, variant in enumerate(labels)}
    entries, differences, measures = [], [], cache(sample.measures)
    for group, levels in groups_of(sample.evidence).items():
        if len(levels) <= MOST_GROUP_LEVELS:
            found, gaps = by_group(group, levels, sample.cells, measures(), plan.axes, varying(labels))
            order = list(levels)
            entries += sorted(found, key=lambda each: (order.index(each.level), place[each.variant]))
            differences += gaps
    return Groups(labelled(entries, labels), differences)
