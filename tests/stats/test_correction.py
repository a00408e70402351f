"""Rates and differences corrected by labels. Run with -s -m long to see the simulated figures."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.special import ndtr

from evals_dagster.stats.contrasts import corrected, paired_t
from evals_dagster.stats.correction import corrected_difference, corrected_rate, lead_over_half
from evals_dagster.stats.differences import paired
from evals_dagster.stats.intervals import wilson
from evals_dagster.stats.votes import as_votes, labels_of
from tests.stats.frames import comparisons, stack
from tests.stats.labelled import SCORERS, Scorer, answers, labelled


def suite(seed=0, rates=(0.7, 0.6), scorer="lenient", **options):
    return answers(np.random.default_rng(seed), rates, SCORERS[scorer], **options)


def test_labels_that_agree_with_the_scorer_keep_its_rate_and_widen_its_interval():
    [(right, _)] = suite(rates=[0.6])
    tally = labelled(right, right, 30)
    found, own = corrected_rate(tally.labels), tally.pass_rate()
    assert found.pass_rate == approx(own.value)
    assert found.ci[0] < own.ci[0] and own.ci[1] < found.ci[1]


def test_with_every_answer_labelled_the_scorer_has_no_say():
    (right, passed), (other, other_passed) = suite(tasks=50)
    sides = labelled(right, passed, 50), labelled(other, other_passed, 50)
    found = corrected_rate(sides[0].labels)
    assert (found.pass_rate, found.ci) == (approx(right.mean()), approx(wilson(right.mean(), 50)))
    assert paired([sides]).delta == approx(other.mean() - right.mean())


def test_a_scorer_that_was_tuned_on_every_label_gives_the_interval_of_the_labels_alone():
    [(right, passed)] = suite(rates=[0.6])
    found = corrected_rate(labelled(right, passed, 40, tuned_on=40).labels)
    assert (found.pass_rate, found.ci) == (approx(right[:40].mean()), approx(wilson(right[:40].mean(), 40)))


def test_repetitions_of_a_task_are_no_further_tasks():
    [(right, passed)] = suite(rates=[0.6], tasks=60)
    once = corrected_rate(labelled(right, passed, 60).labels)
    often = corrected_rate(labelled(right.repeat(5, axis=1), passed.repeat(5, axis=1), 60).labels)
    assert (often.pass_rate, often.n) == (approx(once.pass_rate), 60)
    assert np.ptp(often.ci) == approx(np.ptp(once.ci))


def test_unclear_labels_are_bounded_and_can_leave_a_lead_undecided():
    right = np.arange(100)[:, None] % 10 < 9
    worse = right & (np.arange(100)[:, None] % 2 == 0)
    first, second = labelled(worse, worse, 60), labelled(right, right, 60)
    assert paired([(first, second)]).significant
    unclear = np.arange(100) < 24
    doubted = replace(second.labels, values=np.where(unclear, np.nan, second.labels.values), unclear=unclear)
    rate, gap = corrected_rate(doubted), paired([(first, replace(second, labels=doubted))])
    assert (rate.labels, rate.unclear) == (36, 24)
    assert rate.range_with_invalid == approx((0.53, 0.93), abs=0.03)
    assert (gap.significant, gap.rests_on_invalid, gap.unclear) == (False, True, 24)


def test_a_side_with_no_label_is_never_shown_to_differ():
    (right, passed), (other, other_passed) = suite(rates=(0.9, 0.1))
    [gap] = corrected([paired([(labelled(right, passed, 50), labelled(other, other_passed, 0))])])
    assert (gap.significant, gap.ci, gap.need) == (False, (-1, 1), None)


def test_fewer_than_ten_labelled_tasks_decide_nothing():
    right = np.ones((100, 1), dtype=bool)
    gaps = [
        paired([(labelled(~right, ~right, labels), labelled(right, right, labels))]) for labels in (9, 10)
    ]
    assert [each.significant for each in gaps] == [False, True]


def simulate(scorer, labels, suites, rates=(0.7, 0.6), tuned_on=0, **options):
    """For rates and then the difference: the share held, the mean width, and that of the labels alone."""
    random, of_rates, of_gaps, plain = np.random.default_rng(labels), [], [], None
    for _ in range(suites):
        both = answers(random, rates, SCORERS[scorer], **options)
        sides = [labelled(*each, labels, tuned_on) for each in both]
        truths = [right[:labels, 0].astype(float) for right, _ in both]
        for side, truth, rate in zip(sides, truths, rates, strict=True):
            low, high = corrected_rate(side.labels).ci
            of_rates.append((low <= rate <= high, high - low, np.ptp(wilson(truth.mean(), labels))))
        plain = plain or paired([sides])  # It gives only the sizes.
        low, high = corrected_difference([[side.labels for side in sides]], plain).ci
        alone = np.ptp(paired_t(truths[1] - truths[0]).ci)
        of_gaps.append((low <= rates[1] - rates[0] <= high, high - low, alone))
    found = np.mean(of_rates, axis=0), np.mean(of_gaps, axis=0)
    print(
        f"\n{scorer}, {labels} labels, {rates}, {tuned_on} tuned, {options}:",
        *(100 * np.array(found)).round(1),
    )
    return found


@pytest.mark.long
@pytest.mark.parametrize(
    ("scorer", "labels", "options"),
    [
        *((name, labels, {}) for name in ("lenient", "harsh", "length-biased") for labels in (30, 100)),
        ("lenient", 30, {"rates": (0.95, 0.9)}),
        ("lenient", 30, {"tasks": 60, "repetitions": 3, "alike": 0.95}),
        ("lenient", 60, {"tuned_on": 30}),
    ],
)
def test_corrected_intervals_hold_the_truth_and_are_no_wider_than_the_labels_alone(scorer, labels, options):
    for held, width, alone in simulate(scorer, labels, 1000, **options):
        assert held >= 0.94
        assert width <= alone


@pytest.mark.long
def test_people_who_label_until_equal_variants_differ_seldom_get_there():
    random, suites, found, by_interval, by_scorer = np.random.default_rng(0), 300, 0, 0, 0
    for _ in range(suites):
        both = answers(random, (0.6, 0.6), Scorer(0.95, 0.05, 0.8), tasks=60)
        plain = paired([[replace(labelled(*each, 0), labels=None) for each in both]])
        looks = [
            corrected_difference([[labelled(*each, labels).labels for each in both]], plain)
            for labels in range(10, 61)
        ]
        found += any(each.significant for each in looks)
        by_interval += any(each.ci[0] > 0 or each.ci[1] < 0 for each in looks)
        by_scorer += plain.significant
    print(f"\nfalse differences: {found / suites:.1%}; by the interval {by_interval / suites:.1%}")
    print(f"by the scorer alone {by_scorer / suites:.1%}")
    assert found / suites <= 0.05 < min(by_interval, by_scorer) / suites


@pytest.mark.long
def test_the_advised_number_of_labels_usually_settles_the_question():
    random, settled = np.random.default_rng(0), []
    for _ in range(150):
        both = answers(random, (0.7, 0.5), SCORERS["lenient"], tasks=600)
        [first] = corrected([paired([[labelled(*each, 30) for each in both]])])
        if first.need and first.need.unit == "labelled task":
            settled.append(paired([[labelled(*each, 30 + first.need.more) for each in both]]).significant)
    print(f"\nsettled {np.mean(settled):.0%} of {len(settled)}")
    assert np.mean(settled) > 0.6


TIE = 0.25
"""A rater calls a tie where neither answer seems better by this much."""


def rated_suites(suites, rated, lead, bias, noise=0.7, tasks=100, repetitions=1, skipped=0):
    """For each suite, a judge's scores beside those of people, who were shown a pair of the first `rated` tasks.

    The left answer is better by `lead`, and the judge adds `bias`. People skip the pairs that are worst for it.
    """
    random, shape = np.random.default_rng(rated), (suites, tasks, repetitions)
    better = lead + (random.normal(size=(suites, tasks, 1)) + random.normal(size=shape)) / np.sqrt(2)
    suite, task, repetition = np.indices(shape)
    sampled = (task < rated) & (repetition == 0)
    is_rated = sampled & (np.where(sampled, better, np.inf).argsort(axis=1).argsort(axis=1) >= skipped)

    def votes(seen, given, **rater):
        winners = np.select([seen > TIE, seen < -TIE], ["left", "right"], "tie")[given]
        pairs = {"pair_id": np.flatnonzero(given), "task": task[given], "held": suite[given]}
        return comparisons(winners, **pairs, **rater, sampled=sampled[given], held_out=True)

    judge = votes(better + bias + noise * random.normal(size=shape), task >= 0)
    every = as_votes(stack(judge, votes(better, is_rated, rater="one", rater_kind="human")))
    return [labels_of(own) for _, own in every[every["rater_kind"] == "judge"].groupby("held")]


@pytest.mark.long
@pytest.mark.parametrize(
    ("rated", "lead", "bias", "options"),
    [
        (30, 0.3, -1, {}),
        (30, 0.3, 0, {"noise": 0.2}),
        (30, 1.2, -1, {"tasks": 40, "repetitions": 3}),
        (30, 0.3, -1, {"skipped": 3}),
    ],
)
def test_corrected_win_rates_hold_what_people_would_say(rated, lead, bias, options):
    truth, found = (ndtr(lead - TIE) + ndtr(lead + TIE)) / 2, []
    for labels in rated_suites(500, rated, lead, bias, **options):
        rate, alone = corrected_rate(labels), wilson(np.nanmean(labels.values), labels.count)
        low, high = rate.ci_with_invalid or rate.ci
        found.append((low <= truth <= high, np.ptp(rate.ci), np.ptp(alone)))
    held, width, alone = np.mean(found, axis=0)
    print(f"\n{rated} rated, {truth:.0%}, bias {bias}, {options}: {held:.1%} ({width:.1%}, {alone:.1%})")
    assert held >= 0.94
    assert width <= alone


@pytest.mark.long
def test_people_who_rate_until_a_biased_judges_favourite_leads_seldom_get_there():
    found, by_judge = [], []
    for labels in rated_suites(200, 60, lead=0, bias=0.6, tasks=60):
        looks = (
            replace(labels, values=np.where(labels.tasks.astype(int) < rated, labels.values, np.nan))
            for rated in range(10, 61)
        )
        found.append(any(abs(lead_over_half(each, None)[0] - 0.5) > 0.475 for each in looks))
        by_judge.append(wilson(labels.verdicts.mean(), 60)[0] > 0.5)
    print(f"\nfalse preferences: {np.mean(found):.1%}; by the judge alone {np.mean(by_judge):.1%}")
    assert np.mean(found) <= 0.05 < np.mean(by_judge)
    truly_ahead = rated_suites(30, 60, lead=0.8, bias=0.6, tasks=60)
    assert np.mean([lead_over_half(each, None)[0] < 0.025 for each in truly_ahead]) > 0.9
