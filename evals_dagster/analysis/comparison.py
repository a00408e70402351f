"""Two runs side by side: paired differences in pass rates, metrics and votes, and the tasks that moved."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

import numpy as np
from pydantic import computed_field

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.changes import edited_variants, tasks_by_variant, what_differs, what_is_left_out
from evals_dagster.analysis.run import Analysis, under_rules_of
from evals_dagster.stats.classification import Classified
from evals_dagster.stats.contrasts import corrected
from evals_dagster.stats.differences import Flip, VariantChange, flips_between, paired, run_differences
from evals_dagster.stats.metrics import changed_tasks, gap
from evals_dagster.stats.readings import Readings
from evals_dagster.stats.records import SPENT, Better, Entry, Gap, Labelled, Paired, TaskChange, Variant
from evals_dagster.stats.tallies import Tally, on_shared_tasks
from evals_dagster.stats.vote_records import Meeting
from evals_dagster.stats.votes import ALL_JUDGES
from evals_dagster.store.versions import VersionStore, version_of

T = TypeVar("T")


class MetricChange(Gap, Labelled):
    metric: str
    better: Better
    tasks: list[TaskChange] = []
    """Those on which a scorer's metric changed, worst first."""


class VoteChange(Paired):
    """The win rate of `level` against `opponent` in two runs, on the tasks that have votes in both."""

    rater: str
    axis: str
    level: str
    opponent: str
    flagged: bool
    """Whether the audit of either run faults the judge, so that no conclusion is drawn."""
    flips: list[Flip]

    @property
    def label(self) -> str:
        return f"{w.level_name(self.axis, self.level)} against {w.level_name(self.axis, self.opponent)}"


class RunComparison(Entry):
    baseline: str
    candidate: str
    variants: list[VariantChange]
    notes: list[str]
    metrics: list[MetricChange] = []
    votes: list[VoteChange] = []
    all_invalid: list[str] = []
    """The variants that both runs have, but whose invalid cells leave no task to compare."""

    @property
    def is_empty(self) -> bool:
        return not (self.variants or self.metrics or self.votes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def answer(self) -> str:
        if self.is_empty:
            return f"{_opening(self.baseline)} and {self.candidate} share no scored task of any variant."
        outcomes = [(self._subject(change.label), outcome_of(change)) for change in self.variants]
        outcomes += [
            (self._subject(c.label, c.metric), outcome_of(c)) for c in self.metrics if c.metric not in SPENT
        ]
        outcomes += [(f"{c.label} in the votes of {c.rater}", outcome_of(c)) for c in self.votes]
        outcomes += [(self._subject(label), w.RESTS_ON_INVALID) for label in self.all_invalid]

        def named(word: str) -> str:
            return w.listed(name for name, outcome in outcomes if outcome == word)

        moved = [
            f"{word} than {self.baseline} for {named(word)}" for word in ("worse", "better") if named(word)
        ]
        sentences = [f"{_opening(self.candidate)} is {', and '.join(moved)}."] if moved else []
        if doubted := named(w.RESTS_ON_INVALID):
            sentences.append(f"It is undecided for {doubted}: the result depends on the invalid cells.")
        if unclear := named(w.RESTS_ON_UNCLEAR):
            sentences.append(f"It is undecided for {unclear}: the result depends on the unclear labels.")
        if flagged := named(w.NOT_COUNTED):
            sentences.append(f"No conclusion is drawn for {flagged}: the audit found a fault in a judge.")
        return (
            " ".join(sentences)
            or f"There is no detectable difference between {self.baseline} and {self.candidate}."
        )

    def _subject(self, label: str, metric: str | None = None) -> str:
        """Where two variants of one run are compared, the sentence has named the variant already."""
        if label == self.candidate:
            return f"the metric {metric}" if metric else "the pass rate"
        return f"{label} in {metric}" if metric else label


def _opening(name: str) -> str:
    """At the start of a sentence. A run id or a level keeps its case."""
    return name.capitalize() if name.startswith("version ") else name


def outcome_of(change: VariantChange | MetricChange | VoteChange) -> str:
    if isinstance(change, MetricChange):
        return w.outcome(change, change.better)
    if isinstance(change, VoteChange):
        return w.NOT_COUNTED if change.flagged else w.outcome(change)
    return "worse" if change.baseline_better else w.outcome(change)


def _names(before: Analysis, after: Analysis) -> tuple[str, str]:
    first, second = stores = before.evidence.store, after.evidence.store
    if first.is_same(second):
        return f"version {version_of(first)}", f"version {version_of(second)}"
    was, now = (f"{s.run_id}@{s.version.number}" if isinstance(s, VersionStore) else s.run_id for s in stores)
    return "the baseline" if was == now else was, now


def compare(before: Analysis, after: Analysis, names: tuple[str, str] | None = None) -> RunComparison:
    """`after` against the baseline `before`. Each may have been made from its own version of the experiment."""
    names = names or _names(before, after)
    old, new = set(tasks_by_variant(before)), set(tasks_by_variant(after))
    labels = w.labels(old | new)
    notes = [*what_is_left_out(before, names[0]), *what_is_left_out(after, names[1])]
    notes += what_differs(before, after, names)
    if replacement := _replacement(before, after):
        if before.evidence is not after.evidence:  # Two variants of one run were chosen, and need no excuse.
            was, now = labels[min(old)], labels[replacement]
            notes.append(f"Each side has one variant, so {now} is compared with {was}.")
        old = new
    for name, alone in zip(names, (old - new, new - old), strict=True):
        if alone:
            notes.append(f"Only {name} scored {w.listed(labels[variant] for variant in sorted(alone))}.")
    found = RunComparison(baseline=names[0], candidate=names[1], variants=[], notes=notes)
    if before.sample.stub or after.sample.stub:
        return found
    with under_rules_of(after, before):
        rates = run_differences(_baseline_tallies(before, after), after.tallies)
        variants = [change.but(label=labels[change.variant]) for change in rates]
        metrics = list(_metric_changes(before, after, variants, labels))
        votes = list(_vote_changes(before, after))
    compared = {change.variant for change in variants} | {change.variant for change in metrics}
    spoilt = [after.labels[each] for each in with_invalid_cells(before, after) if each not in compared]
    notes += _on_labels(before, after, variants)
    return found.but(variants=variants, metrics=metrics, votes=votes, all_invalid=spoilt, notes=notes)


def _baseline_tallies(before: Analysis, after: Analysis) -> dict[Variant, Tally]:
    """A change is corrected only where both runs have labels on that variant, from the same kind of rater."""
    is_same_kind = len({run.corrected_by and run.corrected_by.by for run in (before, after)}) == 1
    found = dict(matched(before, after, before.tallies))
    for variant, old in found.items():
        sides = (old, after.tallies.get(variant))
        if not (is_same_kind and all(side and side.labels and side.labels.count for side in sides)):
            found[variant] = replace(old, labels=None)
    return found


def _on_labels(before: Analysis, after: Analysis, changes: list[VariantChange]) -> Iterator[str]:
    if not (used := after.corrected_by or before.corrected_by):
        return
    left = w.listed(each.label for each in changes if each.labels is None)
    if done := w.listed(each.label for each in changes if each.labels is not None):
        rates = f"The pass rates of {done}" if left else "The pass rates"
        yield (
            f"{rates} are corrected by {used.name}. "
            "Whether a task is listed as better or worse goes by the scorer alone."
        )
    if left:
        yield (
            f"The pass rates of {left} are the scorer's own. To correct them, both runs need labels on those "
            "answers, from people in both or from a model in both."
        )


def with_invalid_cells(before: Analysis, after: Analysis) -> list[Variant]:
    """The variants of both runs that have an invalid cell on a scored task in either."""
    old = matched(before, after, before.tallies)
    return [v for v, own in after.tallies.items() if v in old and (own.invalid or old[v].invalid)]


def matched(before: Analysis, after: Analysis, of_before: Mapping[Variant, T]) -> Mapping[Variant, T]:
    """Something of the baseline's variants, under the variants of `after` that they are set against."""
    if (replacement := _replacement(before, after)) is None:
        return of_before
    (replaced,) = before.tallies
    return {replacement: of_before[replaced]} if replaced in of_before else {}


def metric_sides(before: Analysis, after: Analysis, name: str) -> dict[Variant, tuple[Readings, Readings]]:
    """Each variant that has the metric in both runs."""
    old = matched(before, after, before.metrics.get(name, {}))
    return {
        variant: (old[variant], own) for variant, own in after.metrics.get(name, {}).items() if variant in old
    }


def _replacement(before: Analysis, after: Analysis) -> Variant | None:
    """Where each run has one variant and they differ, the later one."""
    old, new = before.tallies.keys(), after.tallies.keys()
    is_replaced = len(old) == len(new) == 1 and old != new
    return min(new) if is_replaced and before.sample.valid and after.sample.valid else None


def _metric_changes(
    before: Analysis, after: Analysis, variants: list[VariantChange], labels: Mapping[Variant, str]
) -> Iterator[MetricChange]:
    # A scorer's score repeats its own pass rate, and must not bring back a change that labels took away.
    old = matched(before, after, before.tallies)
    rates = {
        each.variant: [
            side.rates.mean() for side in on_shared_tasks(old[each.variant], after.tallies[each.variant])
        ]
        for each in variants
    }
    for name in after.metrics:
        family = [
            MetricChange(
                **vars(moved),
                **variant._asdict(),
                label=labels[variant],
                metric=name,
                better=both[1].better,
                tasks=[] if name in SPENT else changed_tasks(*both),
            )
            for variant, both in metric_sides(before, after, name).items()
            if (moved := gap([both]))
        ]
        # A mean that only repeats the pass rate says nothing more.
        if any(isinstance(own, Classified) for own in after.metrics[name].values()) or not all(
            np.allclose(rates.get(c.variant, np.nan), (c.baseline_value, c.candidate_value)) for c in family
        ):
            yield from corrected(family)


def _vote_changes(before: Analysis, after: Analysis) -> Iterator[VoteChange]:
    """Each rater's changes are one Holm family."""
    old, new = before.vote_tallies, after.vote_tallies
    if not (old and new):
        return
    judges, edited = before.audits.keys() | after.audits.keys(), edited_variants(before, after)
    flagged = {name for run in (before, after) for name, audit in run.audits.items() if audit.flags}
    if flagged:
        flagged.add(ALL_JUDGES)

    def precedence(meeting: Meeting) -> tuple[bool, float, str]:
        """A change is told of the level that was edited, or else of the one that was ahead."""
        was_edited = any(getattr(variant, meeting.axis) == meeting.level for variant in edited)
        return was_edited, round(old[meeting].pass_rate().value or 0, 9), meeting.level

    told = [
        each
        for each in new
        if each in old
        and precedence(each) > precedence(each._replace(level=each.opponent, opponent=each.level))
        and (each.rater != ALL_JUDGES or len(judges) > 1)
    ]
    for rater, meetings in groupby(told, key=lambda each: each.rater):
        yield from corrected(
            [
                VoteChange(
                    **vars(moved),
                    **meeting._asdict(),
                    flagged=rater in flagged,
                    flips=flips_between(old[meeting], new[meeting]),
                )
                for meeting in meetings
                if (moved := paired([(old[meeting], new[meeting])]))
            ]
        )
