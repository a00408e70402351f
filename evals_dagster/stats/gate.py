"""The compute-matched gate: does a mode beat plain Solo at equal tokens?"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from evals_dagster.stats.contrasts import allowing_for_invalid, corrected
from evals_dagster.stats.differences import paired
from evals_dagster.stats.mode_records import Capability, ComputeMatched, Race
from evals_dagster.stats.races import race, solo_ladder, tokens_known
from evals_dagster.stats.records import CurvePoint, Variant
from evals_dagster.stats.tallies import SOLO, Tally, by_variant, invalid_on, on_shared_tasks, tally


def compute_matched(cells: pd.DataFrame) -> list[ComputeMatched]:
    """Race every mode but Solo. Each of the two races is a Holm family across the modes."""
    groups = dict(by_variant(cells))
    sides, refused = {}, {}
    for variant, own in groups.items():
        if variant.mode != SOLO:
            solo = groups.get(variant._replace(mode=SOLO)) or {
                name: column[:0] for name, column in own.items()
            }
            sides[variant] = tally(solo), tally(own)
            if any((side["status"] == "unscored").any() for side in (solo, own)):
                refused[variant] = Race(blocker="unscored")
    vs_solo, vs_retry = (
        _as_family({v: refused.get(v) or _race(*both, retrying=retrying) for v, both in sides.items()})
        for retrying in (False, True)
    )
    return [
        _entry(
            variant,
            *on_shared_tasks(*both),
            _checked_by_labels(vs_solo[variant], *both),
            _checked_by_labels(vs_retry[variant], *both),
        )
        for variant, both in sides.items()
    ]


def _race(solo: Tally, mode: Tally, *, retrying: bool) -> Race:
    seen = race(*on_shared_tasks(solo, mode), retrying=retrying)
    if seen.difference is None or not (solo.invalid or mode.invalid):
        return seen
    against, favouring = (
        on_shared_tasks(solo.scoring_invalid(passed=not passed), mode.scoring_invalid(passed=passed))
        for passed in (False, True)
    )
    if not (cells := invalid_on(against[0].tasks, solo, mode)):
        return seen
    worst, best = race(*against, retrying=retrying), race(*favouring, retrying=retrying)
    # A blocked race is against a cheaper Solo, which can show only that the mode trails.
    at_worst = None if worst.blocker else worst.difference
    return seen.but(difference=allowing_for_invalid(seen.difference, at_worst, best.difference, cells))


def _checked_by_labels(race: Race, solo: Tally, mode: Tally) -> Race:
    """Withholds a verdict that the scorer's errors could explain.

    Labels cannot correct Solo@k, which needs the truth of every trial. But they bound how far the scorer
    favours the winner over one attempt of the other side, and the winner's lead must be larger than that.
    """
    if race.difference is None or race.verdict == "inconclusive" or not (solo.labels and mode.labels):
        return race
    found = paired([(solo, mode) if race.verdict == "justified" else (mode, solo)])
    assert found and found.scorer_delta is not None
    most_bias = found.scorer_delta - min(found.floor, (found.worst or found).floor)
    if most_bias < abs(race.difference.delta):
        return race
    rates = (mode.corrected_mean, solo.corrected_mean) if mode.labels.count and solo.labels.count else None
    return race.but(rests_on_scorer=True, corrected_rates=rates)


def solo_curves(tallies: Mapping[Variant, Tally]) -> dict[Variant, list[CurvePoint]]:
    """The Solo@k curve of each Solo variant that has scores and known tokens, for plotting."""
    return {
        variant: _curve(counts)
        for variant, counts in tallies.items()
        if variant.mode == SOLO and counts.tokens.sum() > 0
    }


def _entry(variant: Variant, solo: Tally, mode: Tally, vs_solo: Race, vs_retry: Race) -> ComputeMatched:
    k = plugin = None
    if vs_solo.blocker != "unscored" and tokens_known(solo, mode):
        k = float(mode.tokens.sum() / solo.tokens.sum())
        plugin = float(np.mean(1 - (1 - solo.rates) ** k))
    rate, gap = mode.pass_rate(), None if vs_solo.blocker else vs_solo.difference
    return ComputeMatched(
        **variant._asdict(),
        pass_rate=rate.value,
        k=k,
        solo_at_k=vs_solo.solo_rate,
        solo_at_k_plugin=plugin,
        delta=gap.delta if gap else None,
        ci=gap.ci if gap else None,
        range_with_invalid=gap.range_with_invalid if gap else None,
        ci_with_invalid=gap.ci_with_invalid if gap else None,
        rests_on_invalid=bool(gap and gap.rests_on_invalid),
        rests_on_scorer=vs_solo.rests_on_scorer,
        n=rate.n,
        unit=rate.unit,
        verdict=vs_solo.verdict,
        reason=vs_solo.reason,
        verdict_vs_retry=vs_retry.verdict,
        reason_vs_retry=vs_retry.reason,
        early_stopping_may_explain=vs_solo.verdict == "justified" and vs_retry.verdict != "justified",
        vs_solo=vs_solo,
        vs_retry=vs_retry,
    )


def _as_family(races: dict[Variant, Race]) -> dict[Variant, Race]:
    family = iter(corrected([each.difference for each in races.values() if each.difference]))
    return {
        variant: each.but(difference=next(family)) if each.difference else each
        for variant, each in races.items()
    }


def _curve(solo: Tally) -> list[CurvePoint]:
    rates, tokens = (values.mean(axis=0) for values in solo_ladder(solo, retrying=False))
    retrying = solo_ladder(solo, retrying=True)[1].mean(axis=0)
    return [
        CurvePoint(attempts=j, pass_rate=rates[j], tokens=tokens[j], tokens_retrying=retrying[j])
        for j in range(1, len(rates))
    ]


def capabilities(counts: Mapping[Variant, Tally]) -> list[Capability]:
    """What each mode adds on the tasks that its Solo finds hard, whatever it spends."""
    return [
        _capability(variant, *on_shared_tasks(solo, mode))
        for variant, mode in counts.items()
        if variant.mode != SOLO and (solo := counts.get(variant._replace(mode=SOLO)))
    ]


def _capability(variant: Variant, solo: Tally, mode: Tally) -> Capability:
    is_hard = solo.passes < solo.trials
    solo_hard, hard = solo.select(is_hard), mode.select(is_hard)
    lift = paired([(solo_hard, hard)])
    return Capability(
        **variant._asdict(),
        pass_rate=mode.pass_rate(),
        hard_tasks=len(hard.tasks),
        hard_pass_rate=hard.pass_rate(),
        solo_hard_pass_rate=solo_hard.pass_rate(),
        lift=lift.delta if lift else None,
        lift_ci=lift.ci if lift else None,
        out_passes=hard.tasks[hard.rates > solo_hard.rates].tolist(),
        solved_alone=hard.tasks[(hard.passes > 0) & (solo_hard.passes == 0)].tolist(),
    )
