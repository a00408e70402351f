"""The analysis of one run. Each figure is computed when it is first asked for, and then kept."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Self, TypeVar

from evals_dagster.analysis import wording
from evals_dagster.analysis.causes import CauseCount, Failure, cause_counts, failures_in
from evals_dagster.analysis.explanations import Explained, explained_in
from evals_dagster.analysis.figures import task_figures
from evals_dagster.analysis.measures import Metrics, variant_of
from evals_dagster.analysis.rankings import Comparisons, Groups, compare_in_groups, compare_variants, labelled
from evals_dagster.analysis.sample import Sample
from evals_dagster.analysis.scorer_audit import LabelsUsed, ScorerAudit
from evals_dagster.analysis.suspects.finding import ranking_without_suspects, suspects_in
from evals_dagster.analysis.suspects.records import Suspect, WithoutSuspects
from evals_dagster.analysis.variants import variant_entries
from evals_dagster.stats.agreement import agreements
from evals_dagster.stats.audit import judge_audits
from evals_dagster.stats.gate import capabilities, compute_matched
from evals_dagster.stats.mode_records import Capability, ComputeMatched
from evals_dagster.stats.pass_rates import flaky_tasks
from evals_dagster.stats.preferences import head_to_head, vote_tallies, win_rates
from evals_dagster.stats.readings import readings
from evals_dagster.stats.records import FlakyTask, Variant, VariantEntry
from evals_dagster.stats.rules import following
from evals_dagster.stats.stopped import StoppingRule, allowing_for
from evals_dagster.stats.strengths import bradley_terry
from evals_dagster.stats.tallies import Tally, tallies
from evals_dagster.stats.vote_records import Agreement, HeadToHead, JudgeAudit, Meeting, Strength, WinRate
from evals_dagster.store.evidence import Evidence

T = TypeVar("T")


@contextmanager
def under_rules_of(*runs: "Analysis") -> Iterator[None]:
    """Within it, the statistics follow the first run's rules, and allow for a stopping rule of any of them."""
    stopping = max(filter(None, (run.stopping for run in runs)), key=lambda rule: rule.has_cut, default=None)
    with following(runs[0].evidence.rules), allowing_for(stopping):
        yield


def _figure(compute: Callable[["Analysis"], T]) -> "cached_property[T]":
    @wraps(compute)
    def under_its_rules(analysis: "Analysis") -> T:
        with under_rules_of(analysis):
            return compute(analysis)

    return cached_property(under_its_rules)


@dataclass(frozen=True, eq=False)
class Analysis:
    """Of a whole, partial or stopped run. Take a new one, from new evidence, to see later writes."""

    sample: Sample

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        return cls(Sample.of(evidence))

    def without(self, cell_ids: Set[str]) -> Self:
        """The same run, as if it lacked these cells."""
        return type(self)(self.sample.without(cell_ids)) if cell_ids else self

    @property
    def evidence(self) -> Evidence:
        return self.sample.evidence

    @property
    def run_id(self) -> str:
        return self.evidence.store.run_id

    @cached_property
    def stopping(self) -> StoppingRule | None:
        plan, stopping = self.evidence.plan, self.evidence.stopping
        if stopping is None:
            return None
        has_cut = len(plan.cells) < len((plan.whole or plan).cells)
        return StoppingRule(stopping.position, has_cut, {stopping.metric: stopping.rule.range})

    @cached_property
    def labels(self) -> dict[Variant, str]:
        """In the plan's order."""
        planned = [Variant(*each.levels.values()) for each in self.evidence.plan.variants]
        return wording.labels(dict.fromkeys([*planned, *map(variant_of, self.sample.results.values())]))

    @cached_property
    def redrawn(self) -> int:
        """How many of the cells and verdicts replaced an earlier result for the same question."""
        verdicts = (each for each in self.evidence.verdicts if each.comparison.left in self.sample.planned)
        runs = [result.run for result in self.sample.outputs.values()] + [each.run for each in verdicts]
        return sum(run.redrawn > 0 for run in runs)

    # What further statistics are computed from, within `under_rules_of`.

    @cached_property
    def tallies(self) -> dict[Variant, Tally]:
        return tallies(self.sample.cells)

    @cached_property
    def metrics(self) -> Metrics:
        return {**readings(self.sample.measures()), **task_figures(self.sample)}

    @cached_property
    def vote_tallies(self) -> dict[Meeting, Tally]:
        return vote_tallies(self.sample.votes)

    # Scores and metrics.

    @_figure
    def variants(self) -> list[VariantEntry]:
        return list(variant_entries(self.sample, self.labels, self.tallies, self.metrics))

    @_figure
    def comparisons(self) -> Comparisons:
        return compare_variants(self.sample, self.variants, self.tallies, self.metrics)

    @_figure
    def groups(self) -> Groups:
        return compare_in_groups(self.sample, self.labels)

    @_figure
    def compute_matched(self) -> list[ComputeMatched]:
        return labelled(compute_matched(self.sample.cells), self.labels)

    @_figure
    def capabilities(self) -> list[Capability]:
        return labelled((each for each in capabilities(self.tallies) if each.pass_rate.n), self.labels)

    @_figure
    def flaky_tasks(self) -> list[FlakyTask]:
        return labelled(flaky_tasks(self.tallies), self.labels)

    # The scorers against labels.

    @cached_property
    def labels_used(self) -> LabelsUsed | None:
        return self.sample.labels.used() if self.sample.labels else None

    @property
    def corrected_by(self) -> LabelsUsed | None:
        """None if the pass rates are the scorers' own."""
        return self.labels_used if self.labels_used and self.labels_used.correct_rates else None

    @cached_property
    def scorer_audit(self) -> list[ScorerAudit]:
        return self.sample.labels.audits(self.sample.cells, self.labels) if self.sample.labels else []

    # Why cells failed.

    @cached_property
    def failures(self) -> dict[str, Failure]:
        """By cell id, for each cell that failed or is invalid."""
        return failures_in(self.sample)

    @cached_property
    def causes(self) -> list[CauseCount]:
        return cause_counts(self.sample.counted, self.failures, self.labels)

    @cached_property
    def suspects(self) -> list[Suspect]:
        """Tasks that may be broken, the likeliest first."""
        return suspects_in(self.sample, self.failures)

    @_figure
    def without_suspects(self) -> WithoutSuspects | None:
        if not (tasks := {each.task for each in self.suspects}) or not self.comparisons.rankings:
            return None
        cells = self.evidence.plan.cells.values()
        rest = self.without({cell.id for cell in cells if cell.task.id in tasks})
        rankings = compare_variants(rest.sample, self.variants, rest.tallies, {}).rankings
        return (
            ranking_without_suspects(self.comparisons.rankings[0], rankings[0], rest.tallies)
            if rankings
            else None
        )

    @cached_property
    def explanations(self) -> list[Explained]:
        return list(explained_in(self.sample, self.labels))

    # Votes.

    @_figure
    def win_rates(self) -> list[WinRate]:
        return win_rates(self.sample.votes)

    @_figure
    def head_to_head(self) -> list[HeadToHead]:
        return head_to_head(self.sample.votes)

    @_figure
    def variant_head_to_head(self) -> list[HeadToHead]:
        votes = self.sample.votes
        return head_to_head(votes, pooled=False) if (votes["held"] != "{}").any() else []

    @_figure
    def strengths(self) -> list[Strength]:
        return bradley_terry(self.sample.votes_given)

    # A stopping rule looks at neither of these, so they keep their ordinary intervals.

    @_figure
    def audits(self) -> dict[str, JudgeAudit]:
        with allowing_for(None):
            found = judge_audits(self.sample.votes_given) if self.evidence.plan.judges else []
        return {audit.id: audit for audit in found}

    @_figure
    def agreements(self) -> list[Agreement]:
        with allowing_for(None):
            return agreements(self.sample.votes_given)
