import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from statsmodels.stats.weightstats import DescrStatsW

from benchmarks.gate_simulation import Setting, approvals, customary_approvals, simulate
from evals_dagster.stats.gate import capabilities, compute_matched, solo_curves
from evals_dagster.stats.races import race
from evals_dagster.stats.tallies import tallies
from tests.stats.frames import cells, stack


def gate(solo, mode):
    (only,) = compute_matched(stack(solo, mode.assign(mode="fusion")))
    return only


@pytest.mark.parametrize(("tokens", "expected"), [(50, 0.2), (200, 0.7), (250, 0.8), (300, 0.9), (500, 1)])
def test_solo_at_k_is_interpolated_without_bias(tokens, expected):
    result = gate(cells([2, 2], 5), cells([1, 1], 1, tokens=tokens))
    assert (result.k, result.solo_at_k, result.delta) == approx((tokens / 100, expected, 1 - expected))
    assert result.solo_at_k_plugin == approx(1 - 0.6 ** (tokens / 100))


def test_one_k_serves_the_suite_and_noise_in_tokens_reaches_the_interval():
    result = gate(cells([2] * 4, 5), cells([3, 2, 3, 1], 3, tokens=[100, 400, 200, 300]))
    d = np.array([3, 2, 3, 1]) / 3 - 0.8 - 0.2 / 100 * np.array([-150, 150, -50, 50])
    assert result.k == 2.5
    assert result.ci == approx(DescrStatsW([*d, 1, -1], weights=[1] * 4 + [0.5] * 2).tconfint_mean())


def test_the_three_verdicts():
    solo = cells([1] * 30, 6)
    won, lost, level = (gate(solo, cells([c] * 30, 4, tokens=300)) for c in (4, 0, 2))
    assert [r.verdict for r in (won, lost, level)] == ["justified", "not_justified", "inconclusive"]
    assert won.verdict_vs_retry == "justified" and not won.early_stopping_may_explain
    assert f"{level.vs_solo.difference.need.more} more tasks" in level.vs_solo.reason


def test_solo_can_select_only_on_the_visible_check():
    result = gate(cells([1, 1], 5, visible=[2, 2]), cells([1, 1], 1, tokens=300))
    assert result.solo_at_k == approx(0.9 / 2)


def test_a_retrying_solo_pays_only_until_the_visible_check_passes():
    solo = cells([1, 1], 5, visible=[2, 2])
    result = gate(solo, cells([1, 1], 3, tokens=160))
    assert (result.vs_retry.attempts, result.vs_retry.solo_rate) == approx((2, 0.7 / 2))
    (curve,) = solo_curves(tallies(solo)).values()
    assert [p.pass_rate for p in curve] == approx([0.2, 0.35, 0.45, 0.5, 0.5])
    assert [p.tokens for p in curve] == approx([100, 200, 300, 400, 500])
    assert [p.tokens_retrying for p in curve] == approx([100, 160, 190, 200, 200])


def test_a_retrying_solo_costs_what_its_trials_do_in_a_random_order():
    spent = [100, 300, 900, 700, 2000]
    (curve,) = solo_curves(tallies(cells([1], 5, visible=[2]).assign(tokens=spent))).values()

    def paid(order):
        visible = [trial < 2 for trial in order]
        return sum(spent[trial] for i, trial in enumerate(order) if not any(visible[:i]))

    expected = [np.mean([paid(order) for order in permutations(range(5), cap)]) for cap in range(1, 6)]
    assert [point.tokens_retrying for point in curve] == approx(expected)


def test_retrying_that_has_stopped_everywhere_needs_no_more_trials():
    result = gate(cells([2] * 20, 5), cells([3] * 20, 3, tokens=300))
    assert (result.vs_retry.blocker, result.vs_retry.solo_rate) == (None, 1)
    assert result.verdict_vs_retry == "inconclusive"


def test_the_race_against_retrying_needs_three_trials():
    result = gate(cells([1] * 30, 6), cells([2] * 30, 2, tokens=200))
    assert (result.verdict, result.verdict_vs_retry) == ("justified", "inconclusive")
    assert result.early_stopping_may_explain
    assert "repetitions: 3" in result.vs_retry.reason


def test_k_beyond_solos_trials_is_never_justified_and_names_the_setting():
    mode = cells([3] * 30, 3, tokens=450)
    result = gate(cells([0] * 30, 3), mode)
    assert (result.verdict, result.verdict_vs_retry) == ("inconclusive", "inconclusive")
    assert (result.k, result.solo_at_k, result.delta, result.ci) == (4.5, None, None, None)
    assert "baseline_repetitions: 5" in result.vs_solo.reason
    assert gate(cells([0] * 30, 5), mode).verdict == "justified"


def test_trials_lost_to_invalid_cells_ask_for_a_rerun_and_not_for_a_setting():
    solo, mode = cells([3] * 20, 12), cells([2] * 20, 3, tokens=300)
    solo.loc[:9, "status"] = mode.loc[5, "status"] = "invalid"
    result = gate(solo, mode)
    assert (result.verdict, result.verdict_vs_retry) == ("inconclusive", "inconclusive")
    for reason in (result.vs_solo.reason, result.vs_retry.reason):
        assert "`evals run`" in reason and "repetitions" not in reason


def test_every_mode_tested_against_a_cheaper_solo_counts_in_the_correction():
    solo, behind = cells([3] * 30, 3), cells(np.arange(30) >= 6, 1, tokens=900, mode="fusion")
    assert gate(solo, behind).verdict == "not_justified"
    others = [cells([1] * 30, 1, tokens=900, mode=mode) for mode in ("codeact", "deep", "escalate")]
    assert compute_matched(stack(solo, behind, *others))[-1].verdict == "inconclusive"


def test_trailing_a_cheaper_solo_is_not_justified():
    assert gate(cells([2] * 30, 3), cells([0] * 30, 3, tokens=900)).verdict == "not_justified"


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("column", "value", "blocker"),
    [("tokens", math.nan, "unknown_tokens"), ("status", "unscored", "unscored")],
)
def test_one_unknown_count_or_unscored_cell_blocks_the_verdict(side, column, value, blocker):
    sides = [cells([0] * 30, 4), cells([3] * 30, 3, tokens=200)]
    assert gate(*sides).verdict == "justified"
    sides[side].loc[0, column] = value
    result = gate(*sides)
    assert (result.verdict, result.verdict_vs_retry, result.k) == ("inconclusive", "inconclusive", None)
    assert result.vs_solo.blocker == blocker


def test_a_mode_races_only_the_solo_of_its_own_model():
    result = gate(cells([0] * 30, 4, model="p/b"), cells([3] * 30, 3))
    assert (result.vs_solo.blocker, result.verdict) == ("no_shared_tasks", "inconclusive")


def test_verdicts_are_decided_after_correction():
    solo, narrow = cells([0] * 30, 3), cells(np.arange(30) < 6, 1, mode="fusion")
    assert gate(solo, narrow).verdict == "justified"
    others = [cells([0] * 30, 1, mode=mode) for mode in ("codeact", "deep", "escalate")]
    result = compute_matched(stack(solo, narrow, *others))[-1]
    assert result.ci[0] > 0 and result.verdict == "inconclusive"


def test_a_single_task_is_decided_on_repetitions():
    many, few = (gate(cells([n // 10], n), cells([n], n, tokens=200)) for n in (30, 2))
    assert (many.verdict, many.vs_solo.difference.unit) == ("justified", "repetition")
    assert few.verdict == "inconclusive" and "more repetitions" in few.vs_solo.reason


def test_capability_view():
    frame = stack(cells([4, 2, 0, 0, 3], 4), cells([2, 2, 1, 0, 1], 2, mode="deep", tokens=math.nan))
    (view,) = capabilities(tallies(frame))
    assert (view.pass_rate.value, view.hard_tasks, view.hard_pass_rate.value) == (0.6, 4, 0.5)
    assert view.lift == approx(0.5 - 5 / 16)
    assert (view.out_passes, view.solved_alone) == (["t01", "t02"], ["t02"])
    (easy,) = capabilities(tallies(stack(cells([1, 1], 1), cells([1, 1], 1, mode="deep"))))
    assert (easy.hard_tasks, easy.lift, easy.hard_pass_rate.value) == (0, None, None)


def frame_of(counts):
    frame = cells(counts.passes, int(counts.trials[0]))
    passed, task = frame["status"] == "pass", pd.factorize(frame["task"])[0]
    share = np.where(passed, (counts.tokens - counts.failing_tokens)[task], counts.failing_tokens[task])
    return frame.assign(tokens=share / np.where(passed, counts.rates[task], 1 - counts.rates[task]))


def test_the_simulation_runs_the_code_that_frames_run():
    for suite in simulate(Setting(20, 3, 12), "retry", 3):
        result = gate(*map(frame_of, suite))
        assert result.ci == approx(race(*suite, retrying=False).difference.ci)
        assert result.vs_retry.difference.ci == approx(race(*suite, retrying=True).difference.ci)


SETTINGS = [
    Setting(1, 10, 30, "uniform", 1),
    Setting(5, 3, 12, "hard", 1),
    Setting(10, 10, 30, "split", 0),
    Setting(42, 3, 3, "uniform", 0),
    Setting(42, 3, 12, "hard", 1),
    Setting(164, 3, 12, "easy", 1),
    Setting(164, 10, 30, "uniform", 1),
    Setting(164, 3, 3, "easy", 0, failure_cost=4),
]


@pytest.mark.parametrize("setting", [*SETTINGS, Setting(164, 1, 12, "easy", 1)], ids=str)
@pytest.mark.system
def test_best_of_three_is_rarely_justified(setting):
    assert approvals(setting, "best-of-3", 600) <= 0.05


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
@pytest.mark.system
def test_plain_retrying_rarely_beats_a_retrying_solo(setting):
    assert approvals(setting, "retry", 600, retrying=True) <= 0.05


def test_the_simulated_impostors_do_fool_weaker_rules():
    assert customary_approvals(Setting(42, 3, 3), 200) > 0.85
    assert approvals(Setting(42, 5, 12), "retry", 200) > 0.5


def test_a_better_mode_is_justified_four_times_in_five():
    assert approvals(Setting(42, 5, 12), "better", 1000) >= 0.8


@pytest.mark.parametrize(("labels_of_mode", "gives_rates"), [(5, True), (0, False)])
def test_a_withheld_verdict_asks_for_labels_and_calls_no_rate_corrected_without_them(
    labels_of_mode, gives_rates
):
    def labelled(frame, tasks, name):
        is_labelled = frame["task"].isin(frame["task"].unique()[:tasks])
        labels = (frame["status"] == "pass").astype(float).where(is_labelled)
        return frame.assign(
            label=labels, unclear=False, held_out=True, cell_id=name + frame.index.astype(str)
        )

    solo, mode = cells([0, 1] * 30, 2), cells([2] * 60, 2, tokens=200)
    assert gate(solo, mode).verdict == "justified"
    result = gate(labelled(solo, 5, "solo"), labelled(mode, labels_of_mode, "mode"))
    assert result.verdict == "inconclusive" and "`evals label`" in result.reason
    assert ("Corrected, it passes" in result.reason) == gives_rates
