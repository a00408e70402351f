"""Whether a run is no worse than an earlier one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.changes import is_scored_alike, real_results, tasks_by_variant
from evals_dagster.analysis.comparison import (
    RunComparison,
    compare,
    matched,
    metric_sides,
    with_invalid_cells,
)
from evals_dagster.analysis.gate.ages import ages
from evals_dagster.analysis.gate.claims import Claims, Ruling
from evals_dagster.analysis.gate.leads import UNKNOWN, Lead, Standard
from evals_dagster.analysis.run import Analysis, under_rules_of
from evals_dagster.stats.contrasts import corrected
from evals_dagster.stats.records import Variant
from evals_dagster.store.entries import Stored


def against_baseline(before: Analysis, after: Analysis, claims: Claims) -> Iterator[Ruling]:
    comparison, stored = compare(before, after), before.sample.outputs.values()
    faults = _faults(before, after)
    if w.PASS_RATE in claims.metrics:
        faults += _uncorrected(after, comparison)
    if faults:
        faults.append("--allow-incomplete accepts that.")
    usable = not comparison.is_empty and not any(result.run.stub for result in stored)
    detail = [comparison.answer, *comparison.notes] if comparison.is_empty else [*faults, *comparison.notes]
    yield Ruling(
        f"{comparison.baseline} is fit to compare with",
        usable and (not faults or claims.allow_incomplete),
        f"{' '.join(detail) or 'Nothing else differs.'} {ages(stored)}".strip(),
    )
    # A run id has no space, and a name such as "version 1" needs no noun.
    other = comparison.baseline if " " in comparison.baseline else f"the run {comparison.baseline}"
    standard = Standard(claims)
    for metric in () if comparison.is_empty else claims.metrics:
        if metric == w.PASS_RATE:
            leads = _in_pass_rate(before, after, comparison)
        else:
            with under_rules_of(after, before):
                sides = metric_sides(before, after, metric).items()
                leads = _as_family({v: Lead.of_metric([both], claims.relative_margin) for v, both in sides})
        if not leads:
            yield Ruling(
                standard.claim("this run", other, metric, better=False), False, UNKNOWN.format(metric)
            )
        for variant, lead in leads.items():
            label, fell = after.labels[variant], w.listed(_worse_tasks(comparison, variant, metric))
            if lead:
                yield standard.ruling(label, other, lead, better=False, more=fell and f"Worse on {fell}.")
            else:
                yield Ruling(
                    standard.claim(label, other, metric, better=False), False, UNKNOWN.format(metric)
                )


def _in_pass_rate(before: Analysis, after: Analysis, comparison: RunComparison) -> dict[Variant, Lead | None]:
    # A variant must not escape the claim because invalid cells leave it nothing to compare.
    spoilt = with_invalid_cells(before, after)
    return dict.fromkeys(spoilt) | {change.variant: Lead.of_rates(change) for change in comparison.variants}


def _worse_tasks(comparison: RunComparison, variant: Variant, metric: str) -> Iterator[str]:
    for rates in comparison.variants:
        if (rates.variant, w.PASS_RATE) == (variant, metric):
            yield from (each.task for each in rates.flips if each.candidate_rate < each.baseline_rate)
    for change in comparison.metrics:
        if (change.variant, change.metric) == (variant, metric):
            is_lower = change.better == "lower"
            yield from (t.task for t in change.tasks if (t.candidate_value > t.baseline_value) == is_lower)


def _as_family(leads: dict[Variant, Lead | None]) -> dict[Variant, Lead | None]:
    family = iter(corrected([lead.difference for lead in leads.values() if lead]))
    return {variant: lead and replace(lead, difference=next(family)) for variant, lead in leads.items()}


def _faults(baseline: Analysis, current: Analysis) -> list[str]:
    faults = []
    if any(result.status_word in ("invalid", "ungraded") for result in baseline.sample.outputs.values()):
        faults.append("It is incomplete.")
    # Against a baseline of a few tasks, nothing could ever be significantly worse.
    had, has = matched(baseline, current, tasks_by_variant(baseline)), tasks_by_variant(current)
    if any(2 * len(had[variant] & tasks) < len(tasks) for variant, tasks in has.items() if variant in had):
        faults.append("It covers fewer than half of the tasks.")
    if _is_scored_otherwise(baseline, current):
        faults.append("It was scored by other checks, which could hide a loss.")
    return faults


def _uncorrected(current: Analysis, comparison: RunComparison) -> Iterator[str]:
    """A scorer that this run's labels have shown to err must not decide the gate."""
    audits = current.scorer_audit if current.corrected_by else ()
    misjudged = {each.variant for each in audits if each.false_passes or each.false_fails}
    changes = (each for each in comparison.variants if each.labels is None and each.variant in misjudged)
    if names := w.listed(each.label for each in changes):
        yield (
            f"This run's labels show that the scorer errs on {names}, which could hide a loss, and the baseline "
            "has no such labels to correct it by. `evals label --run-id` adds some."
        )


def _is_scored_otherwise(baseline: Analysis, current: Analysis) -> bool:
    # A cell notes only what it met, so each distinct way in which a task was scored is compared.
    ways = defaultdict[str, dict[str, Stored]](dict)
    for result in real_results(current):
        outcome = result.outcome
        way = result.grading_hash, result.grading_fingerprints, outcome.scorer_versions, outcome.files_read
        ways[result.experiment.task_id][repr((*way, bool(outcome.scores)))] = result
    return not all(
        is_scored_alike(was, now)
        for was in real_results(baseline)
        for now in ways[was.experiment.task_id].values()
    )
