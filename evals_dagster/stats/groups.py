"""Rates, metrics and differences within each level of a group of tasks, such as each topic."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from evals_dagster.stats.correction import corrected_rate
from evals_dagster.stats.differences import paired
from evals_dagster.stats.metrics import summary
from evals_dagster.stats.ranking import contest
from evals_dagster.stats.readings import readings
from evals_dagster.stats.records import GroupDifference, GroupEntry
from evals_dagster.stats.tallies import by_variant, tally

_MOST_COMPARED = 5


def by_group(
    group: str,
    tasks_in: Mapping[str, Collection[str]],
    cells: pd.DataFrame,
    measures: pd.DataFrame,
    axes: Sequence[str],
    varying: Sequence[str],
) -> tuple[list[GroupEntry], list[GroupDifference]]:
    """`tasks_in` is by level. The differences of all levels share one error rate, which holds if they overlap too."""
    every = {level: cells[cells["task"].isin(tasks)] for level, tasks in tasks_in.items()}
    cells_in = {level: found for level, found in every.items() if len(found)}
    entries, differences = [], []
    for level in cells_in:
        metrics, counts = readings(measures[measures["task"].isin(tasks_in[level])]), {}
        for variant, own in by_variant(cells_in[level]):
            counts[variant] = tally(own)
            rate, labels = counts[variant].pass_rate(), counts[variant].labels
            entries.append(
                GroupEntry(
                    **variant._asdict() | rate.model_dump(exclude={"value"}),
                    **vars(counts[variant].with_invalid()),
                    group=group,
                    level=level,
                    tasks=len(set(own["task"])),
                    pass_rate=rate.value,
                    corrected=labels and corrected_rate(labels),
                    metrics={name: summary(by[variant]) for name, by in metrics.items() if variant in by},
                )
            )
        found = contest(counts, paired, axes, most=_MOST_COMPARED, ranked=False, families=len(cells_in))
        differences += [
            GroupDifference(**vars(contrast), **vars(gap), group=group, level=level)
            for contrast, gap in found.along(axes, varying)
        ]
    return entries, differences
