"""Paired differences in pass rate: between levels, between variants, and between runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import comb
from statistics import fmean

import numpy as np
from pydantic import computed_field

from evals_dagster.stats.contrasts import allowing_for_invalid, corrected, paired_t, unpaired
from evals_dagster.stats.correction import corrected_difference
from evals_dagster.stats.intervals import balanced_size
from evals_dagster.stats.ranking import S, merits_of, pairs_among
from evals_dagster.stats.records import MOST_LEVELS, AxisDifference, Entry, Figure, Labelled, Paired, Variant
from evals_dagster.stats.stopped import allowed_for
from evals_dagster.stats.tallies import AXES, SOLO, Tally, invalid_on, on_shared_tasks


class Flip(Entry):
    task: str
    baseline_rate: Figure
    candidate_rate: Figure


class VariantChange(Paired, Labelled):
    """One variant in two runs, on the tasks that both scored."""

    baseline_tokens: Figure | None
    candidate_tokens: Figure | None
    shared_tasks: int
    candidate_tasks: int
    flips: list[Flip]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def baseline_better(self) -> bool:
        return super().baseline_better

    @computed_field  # type: ignore[prop-decorator]
    @property
    def floor(self) -> Figure:
        return super().floor


def level_differences(
    counts: Mapping[Variant, Tally], axes: Sequence[str] = AXES, most: int | None = MOST_LEVELS
) -> list[AxisDifference]:
    """Compare each two levels of each axis, pooled over the other axes, as one Holm family.

    Only variants alike on the other axes are set against each other, and their differences are
    averaged within a task. The baseline is Solo, or else the level that sorts first.
    """
    merits, found, untested = merits_of(counts), [], 0
    for axis in axes:
        by_level = defaultdict(list)
        for variant, merit in merits.items():
            by_level[getattr(variant, axis)].append(merit)
        pairs = pairs_among(sorted(by_level, key=lambda level: -fmean(by_level[level])), most)
        untested += comb(len(by_level), 2) - len(pairs)
        sides = by_level_of(counts, axis)
        for first, second in sorted(sorted(pair, key=lambda level: (level != SOLO, level)) for pair in pairs):
            if gap := paired(matches(sides, first, second)):
                found.append(
                    AxisDifference(**vars(gap), axis=axis, baseline=first, candidate=second, held={})
                )
    return corrected(found, untested)


def by_level_of(sides: Mapping[Variant, S], axis: str) -> dict[str, dict[Variant, S]]:
    """For each level of the axis, its sides by their levels on the other axes."""
    found: dict[str, dict[Variant, S]] = defaultdict(dict)
    for variant, side in sides.items():
        found[getattr(variant, axis)][variant._replace(**{axis: ""})] = side
    return found


def matches(by_level: Mapping[str, Mapping[Variant, S]], baseline: str, candidate: str) -> list[tuple[S, S]]:
    """The sides of two levels that are alike on the other axes."""
    first, second = by_level.get(baseline, {}), by_level.get(candidate, {})
    return [(side, second[others]) for others, side in first.items() if others in second]


def run_differences(before: Mapping[Variant, Tally], after: Mapping[Variant, Tally]) -> list[VariantChange]:
    """Compare each variant that two runs have both scored on some task, as one Holm family."""
    found = (_change(variant, before[variant], after[variant]) for variant in before if variant in after)
    return corrected([change for change in found if change])


def _change(variant: Variant, before: Tally, after: Tally) -> VariantChange | None:
    if (found := paired([(before, after)])) is None:
        return None
    shared = on_shared_tasks(before, after)[0].tasks
    tokens = [None if np.isnan(mean := side.tokens.mean()) else mean for side in (before, after)]
    return VariantChange(
        **vars(found),
        **variant._asdict(),
        baseline_tokens=tokens[0],
        candidate_tokens=tokens[1],
        shared_tasks=len(shared),
        candidate_tasks=len(after.tasks),
        flips=flips_between(before, after),
    )


def flips_between(before: Tally, after: Tally) -> list[Flip]:
    """The tasks whose rate changed, worst first."""
    old, new = on_shared_tasks(before, after)
    flips = (
        Flip(task=task, baseline_rate=was, candidate_rate=now)
        for task, was, now in zip(old.tasks, old.rates, new.rates, strict=True)
        if was != now
    )
    return sorted(flips, key=lambda flip: flip.candidate_rate - flip.baseline_rate)


def paired(pairs: Sequence[tuple[Tally, Tally]]) -> Paired | None:
    """The difference over pairs of a baseline and a candidate, before Holm. None if they share no task.

    It is corrected by labels if both sides are of a run that has some.
    """
    if not pairs or (seen := _paired(pairs)) is None:
        return None
    if labelled := [(a.labels, b.labels) for a, b in pairs if a.labels and b.labels]:
        return corrected_difference(labelled, seen)
    if not any(side.invalid for pair in pairs for side in pair):
        return seen
    worst, best = (
        [(a.scoring_invalid(passed=not passed), b.scoring_invalid(passed=passed)) for a, b in pairs]
        for passed in (False, True)
    )
    cells = sum(
        invalid_on(np.intersect1d(a.tasks, b.tasks), *pair) for (a, b), pair in zip(worst, pairs, strict=True)
    )
    return allowing_for_invalid(seen, _paired(worst), _paired(best), cells) if cells else seen


def _paired(pairs: Sequence[tuple[Tally, Tally]]) -> Paired | None:
    baselines, candidates = zip(*(on_shared_tasks(*pair) for pair in pairs), strict=True)
    tasks, index = np.unique(np.concatenate([t.tasks for t in baselines]), return_inverse=True)
    if len(tasks) == 0:
        return None
    before, after = (
        np.bincount(index, np.concatenate([t.rates for t in side])) / np.bincount(index)
        for side in (baselines, candidates)
    )
    change = after - before
    if len(tasks) > 1:
        difference = paired_t(change)
    else:
        before_n, after_n = (np.concatenate([t.trials for t in side]) for side in (baselines, candidates))
        difference = unpaired(
            float(after[0]),
            balanced_size(after_n),
            float(before[0]),
            balanced_size(before_n),
            repetitions=int(min(before_n.min(), after_n.min())),
        )
    return Paired(
        **vars(allowed_for(difference, change, tasks)),
        baseline_rate=float(before.mean()),
        candidate_rate=float(after.mean()),
        improved=int(np.sum(change > 1e-9)),
        regressed=int(np.sum(change < -1e-9)),
    )
