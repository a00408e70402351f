"""Each variant's own figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from statistics import fmean

from evals_dagster.analysis.measures import Metrics, is_refusal, scores_due, variant_of
from evals_dagster.analysis.sample import Sample
from evals_dagster.stats.gate import solo_curves
from evals_dagster.stats.metrics import summary
from evals_dagster.stats.pass_rates import variant_summaries
from evals_dagster.stats.records import Variant, VariantEntry
from evals_dagster.stats.tallies import Tally
from evals_dagster.store.entries import Stored


def variant_entries(
    sample: Sample, labels: Mapping[Variant, str], tallies: Mapping[Variant, Tally], metrics: Metrics
) -> Iterator[VariantEntry]:
    plan, rules = sample.evidence.plan, sample.evidence.rules
    summaries, curves = {each.variant: each for each in variant_summaries(sample.cells)}, solo_curves(tallies)
    due = scores_due(plan.tasks, sample.results.values()) if rules.unanswered_scores_zero else {}
    absent = (plan.cells[cell_id] for cell_id in sample.planned if cell_id not in sample.results)
    missing = Counter(Variant(*cell.variant.levels.values()) for cell in absent)
    stubs = Counter(variant_of(r) for r in sample.results.values() if r.run.stub != sample.stub)
    valid = defaultdict(list)
    for result in sample.valid:
        valid[variant_of(result)].append(result)
    for variant, label in labels.items():
        yield (summaries.get(variant) or VariantEntry(**variant._asdict())).but(
            label=label,
            missing=missing[variant] + (0 if rules.stubs_counted_apart else stubs[variant]),
            stub=stubs[variant],
            refused=sum(map(is_refusal, valid[variant])),
            tool_errors=sum(result.execution.session.tool_errors for result in valid[variant]),
            mean_scores=_mean_scores(valid[variant], due),
            solo_curve=curves.get(variant, []),
            metrics={name: summary(by[variant]) for name, by in metrics.items() if variant in by},
        )


def _mean_scores(results: Iterable[Stored], due: Mapping[str, Set[str]]) -> dict[str, float]:
    """Partial credit, averaged within a task first. A cell without a score that is due has 0 of it."""
    by_task, shares = defaultdict(list), defaultdict(list)
    for result in results:
        by_task[result.experiment.task_id].append(result.outcome)
    for task, trials in by_task.items():
        unearned = due.get(task, ()) if any(each.status == "fail" for each in trials) else ()
        for name in set(unearned).union(*(each.scores for each in trials)):
            earned = (s.value / s.max for each in trials if (s := each.scores.get(name)) and s.max > 0)
            shares[name].append(sum(earned) / len(trials))
    return {name: fmean(shares[name]) for name in sorted(shares)}
