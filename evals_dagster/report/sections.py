"""The body of a report, which report.md and report.html both show."""

from collections.abc import Callable

from evals_dagster.analysis import wording as w
from evals_dagster.report.agents import agent_sections
from evals_dagster.report.breakdowns import breakdown_sections, contrast_columns, ranking_table
from evals_dagster.report.explanations import explanation_sections
from evals_dagster.report.findings import ranked_races
from evals_dagster.report.label_sections import label_sections
from evals_dagster.report.model import Reduction
from evals_dagster.report.reversals import Leads, depends_on
from evals_dagster.report.stopping import stop_sections
from evals_dagster.report.suspects import suspect_sections
from evals_dagster.report.tables import MOST_ROWS, UNFOLDED_ROWS, Section, Table, section, table
from evals_dagster.report.vote_sections import vote_sections
from evals_dagster.stats.records import MOST_LEVELS, AxisDifference, VariantEntry

_OPENING_ROWS = 8
_BY_SCORER = " This rests on the scorer's own verdicts, since labels cover only one attempt at a task."


def result_sections(reduction: Reduction) -> list[Section]:
    """A mode's plain pass rate ignores what it spends, so its race at equal tokens comes first."""
    parts = (
        _compute_matched,
        _pass_rates,
        stop_sections,
        _differences,
        suspect_sections,
        label_sections,
        agent_sections,
        breakdown_sections,
        vote_sections,
        explanation_sections,
    )
    return [each for part in parts for each in part(reduction)]


def opening_table(reduction: Reduction) -> Table:
    """The races in brief, to stand under the answer."""
    return table(
        () if reduction.stub else ranked_races(reduction),
        {
            "Mode": lambda r: r.label,
            ">Passes": lambda r: w.percent(r.pass_rate),
            ">Tokens, as a multiple of Solo's": lambda r: w.number(r.k, 1),
            ">Solo at equal tokens": lambda r: w.percent(r.solo_at_k),
            ">Points ahead (95% interval)": lambda r: (
                f"{w.points(r.delta)} ({w.points_span(r.ci)})" if r.ci else w.NOTHING
            ),
            ">With invalid cells": lambda r: w.change_range(w.PASS_RATE, r),
            "Verdict": lambda r: r.verdict.replace("_", " "),
        },
        note=" ".join(filter(None, [_correction_note(reduction), _holdout_note(reduction)])),
        most=_OPENING_ROWS,
    )


def _correction_note(reduction: Reduction) -> str:
    is_needed = any(
        r.ci and r.ci[0] * r.ci[1] > 0 and r.verdict == "inconclusive"
        for r in reduction.compute_matched
        if not (r.rests_on_invalid or r.rests_on_scorer)
    )
    return "Verdicts are corrected for the number of modes tried, but intervals are not." if is_needed else ""


def _holdout_note(reduction: Reduction) -> str:
    if not any(
        point.pass_rate < variant.pass_at_k.get(str(point.attempts), 0) - 1e-5
        for variant in reduction.variants
        for point in variant.solo_curve
    ):
        return ""
    return (
        "Solo picks among its attempts by the visible check, and the one that it picks must also pass the holdout, "
        "a check that no mode sees. So Solo@k is below pass@k, which counts any attempt that passes both."
    )


def variant_table(reduction: Reduction) -> Table:
    used = reduction.corrected_by
    doubts = w.doubts(
        reduction.counts.invalid, any(v.corrected and v.corrected.unclear for v in reduction.variants)
    )

    statuses = {cell.status for cell in reduction.cells}
    only_ungraded = "ungraded" in statuses and "missing" not in statuses

    def labels(entry: VariantEntry) -> str:
        return w.number(entry.corrected.labels) if entry.corrected else "none, so not corrected"

    notes = [
        f"Corrected by {used.name}." if used else "",
        "Tokens, cost and seconds are means for one cell.",
        f"The range is between all {doubts} failing and all passing."
        if reduction.counts.invalid or any(v.rate.range_with_invalid for v in reduction.variants)
        else "",
    ]
    return table(
        reduction.variants,
        {
            "Variant": lambda v: v.label,
            ">Corrected rate" if used else ">Pass rate": lambda v: w.percent(v.rate.value),
            ">95% interval": lambda v: w.span(v.rate.ci),
            f">With {doubts}": lambda v: w.figure_range(w.PASS_RATE, v.rate),
            ">Scorer's rate": lambda v: w.with_span(v.pass_rate, v.ci) if used else "",
            ">Model labels" if used and used.by == "model" else ">Labels": lambda v: (
                labels(v) if used else ""
            ),
            ">n": lambda v: w.count(v.n, v.unit) if v.n else w.NOTHING,
            ">Cells": lambda v: w.number(v.cells),
            ">Unscored": lambda v: w.number(v.unscored or None),
            ">Invalid": lambda v: w.number(v.invalid or None),
            ">Ungraded" if only_ungraded else ">Missing": lambda v: w.number(v.missing or None),
            ">Stubs": lambda v: w.number(v.stub or None),
            ">Refused": lambda v: w.number(v.refused or None),
            ">Tool errors": lambda v: w.number(v.tool_errors or None),
            ">Tokens": lambda v: (
                "unknown"
                if v.cells > v.invalid and v.mean_tokens is None
                else w.figure("tokens", v.mean_tokens)
            ),
            ">Cost": lambda v: w.dollars(None if reduction.stub else v.mean_cost_usd),
            ">Seconds": lambda v: w.figure("seconds", v.mean_seconds),
        },
        note=" ".join(filter(None, notes)),
    )


def race_table(reduction: Reduction) -> Table:
    return table(
        ranked_races(reduction),
        {
            "Variant": lambda r: r.label,
            ">Pass rate": lambda r: w.percent(r.pass_rate),
            ">k": lambda r: w.number(r.k, 1),
            ">Solo@k": lambda r: w.percent(r.solo_at_k),
            ">Customary": lambda r: w.percent(r.solo_at_k_plugin),
            ">Points": lambda r: w.points(r.delta),
            ">95% interval": lambda r: w.points_span(r.ci),
            ">With invalid cells": lambda r: w.change_range(w.PASS_RATE, r),
            "Verdict": lambda r: r.verdict.replace("_", " "),
            "Against retrying": lambda r: r.verdict_vs_retry.replace("_", " "),
        },
        note="k is the mode's tokens over Solo's, and Solo@k the chance that any of k Solo attempts passes. "
        "The customary figure, 1 - (1 - p)^k, tends to underestimate that, so no verdict uses it. "
        "Retrying is a Solo that stops at its first pass. Verdicts are corrected for their number (Holm) and "
        "intervals are not, so one can exclude 0 while its verdict is inconclusive.",
    )


def _pass_rates(reduction: Reduction) -> list[Section]:
    variants = reduction.variants
    by_k = table(
        ((v, k) for v in variants if len(v.pass_at_k) > 1 for k in v.pass_at_k),
        {
            "Variant": lambda row: row[0].label,
            ">k": lambda row: row[1],
            ">pass@k": lambda row: w.with_span(row[0].pass_at_k[row[1]], row[0].pass_at_k_ci[row[1]]),
            ">pass^k": lambda row: w.with_span(row[0].pass_hat_k[row[1]], row[0].pass_hat_k_ci[row[1]]),
        },
        title="pass@k and pass^k",
        note="The chance that any of k attempts passes, and that all k do, with 95% intervals."
        + (_BY_SCORER if reduction.corrected_by else ""),
        folded=True,
        most=MOST_ROWS,
    )
    ranked = [ranking_table(reduction, each) for each in reduction.rankings if each.metric == w.PASS_RATE]
    title, lead = "Variants", "No cell is scored."
    if any(variant.n for variant in variants):
        title, lead = "Pass rates", "Repetitions are averaged within a task, then across tasks."
    return section("pass-rates", title, lead, variant_table(reduction), *ranked, by_k)


def _differences(reduction: Reduction) -> list[Section]:
    leads = Leads(reduction)

    def result(d: AxisDifference) -> str:
        both = None if d.held else leads.reversal(d.axis, d.baseline, d.candidate)
        return f"depends on {depends_on(both)}" if both else w.outcome(d)

    columns: dict[str, Callable[[AxisDifference], str]] = {
        **contrast_columns(),
        ">Points": lambda d: w.points(d.delta),
        ">95% interval": lambda d: w.points_span(d.ci),
        f">With {w.doubts_in(reduction.differences)}": lambda d: w.change_range(w.PASS_RATE, d),
        ">Scorer's points": lambda d: w.points(d.scorer_delta),
        ">n": lambda d: w.count(d.n, d.unit),
        ">p (Holm)": lambda d: w.p_value(d.p_adjusted),
        "Result": result,
        ">Needs about": lambda d: w.count(d.need.more, f"more {d.need.unit}") if d.need else "",
    }
    lead = "Differences in pass rate, paired by task, regardless of the tokens that each side spent."
    note = "Intervals are uncorrected, so one can exclude 0 while its comparison is undecided."
    if used := reduction.corrected_by:
        lead += f" They are corrected by {used.name}."
        note = (
            "A result allows for the number of comparisons, and for labelling until one is decided. "
            "An interval does not, so it can exclude 0 while its comparison is undecided."
        )
    is_long = len(reduction.differences) > UNFOLDED_ROWS
    if reduction.variant_differences:
        lead += " The first table averages over the other axes."
    if len(reduction.variants) > MOST_LEVELS:
        note += f" Among more than {MOST_LEVELS}, each is compared with the leader and its neighbours only."
    return section(
        "differences",
        "Differences",
        lead,
        table(
            reduction.differences,
            columns,
            title=f"Level by level ({len(reduction.differences):,})" if is_long else "",
            note=note,
            folded=is_long,
            most=MOST_ROWS,
        ),
        table(
            reduction.variant_differences,
            columns,
            title="Variant by variant",
            folded=len(reduction.variant_differences) > UNFOLDED_ROWS,
            most=MOST_ROWS,
        ),
    )


def _compute_matched(reduction: Reduction) -> list[Section]:
    reasons = table(
        ranked_races(reduction),
        {
            "Variant": lambda r: r.label,
            "Against Solo@k": lambda r: r.reason,
            "Against retrying": lambda r: r.reason_vs_retry,
        },
        title="Why",
    )
    capability = table(
        reduction.capabilities,
        {
            "Variant": lambda c: c.label,
            ">All tasks": lambda c: w.rate(c.pass_rate),
            ">Hard tasks": lambda c: w.rate(c.hard_pass_rate),
            ">Solo there": lambda c: w.rate(c.solo_hard_pass_rate),
            ">Lift, points": lambda c: (
                f"{w.points(c.lift)} ({w.points_span(c.lift_ci)})" if c.lift_ci else ""
            ),
        },
        title="Capability, regardless of tokens",
        note="A task is hard if Solo does not always pass it. Hard tasks are picked by Solo's own misses, "
        "which inflates the lift: a second run of Solo would show some too.",
    )
    gains = table(
        (each for each in reduction.capabilities if each.out_passes),
        {
            "Variant": lambda c: c.label,
            "Passes more often than Solo": lambda c: w.listed(c.out_passes, 20),
            "Solved only by the mode": lambda c: w.listed(c.solved_alone, 20),
        },
        title="Tasks on which a mode gains",
        folded=True,
    )
    lead = "A mode that spends k times Solo's tokens has to beat k Solo attempts."
    if reduction.corrected_by:
        lead += " The rates are the scorer's. A verdict stands only if the labels rule out that its errors explain it."
    return section(
        "modes", "Compute-matched verdict", lead, race_table(reduction), reasons, capability, gains
    )
