"""95% intervals cover the truth at least 93% of the time. Run with -s to see the rates."""

import numpy as np
import pytest
from scipy.stats import binom

from evals_dagster.stats.contrasts import paired_t, unpaired
from evals_dagster.stats.intervals import clustered_rate, task_rate

SUITES = 1500
SIZES = [(5, 3), (10, 1), (10, 10), (42, 1), (42, 5), (164, 3)]
DIFFICULTIES = [(1, 1), (4, 1), (1, 6), (0.3, 0.3)]


def assert_covers(name, intervals, truth):
    low, high = np.array(intervals).T
    covered = np.mean((low <= truth) & (truth <= high))
    print(f"\ncoverage of {name}: {covered:.1%}")
    assert covered >= 0.93


def of_each(figure, suites):
    """Suites that differ only in the order of their tasks have the same figure, which is computed once."""
    ordered = np.sort(suites)
    distinct = {suite.tobytes(): suite for suite in ordered}
    found = {key: figure(suite) for key, suite in distinct.items()}
    return [found[suite.tobytes()] for suite in ordered]


@pytest.mark.parametrize("beta", DIFFICULTIES, ids=str)
@pytest.mark.parametrize(("tasks", "trials"), SIZES)
def test_pass_rate(tasks, trials, beta):
    random = np.random.default_rng(0)
    rates = random.binomial(trials, random.beta(*beta, (SUITES, tasks))) / trials
    intervals = of_each(lambda suite: task_rate(suite, np.full(tasks, trials)).ci, rates)
    assert_covers("a pass rate", intervals, beta[0] / sum(beta))


@pytest.mark.parametrize(("tasks", "trials"), [(10, 10), (42, 3), (42, 10), (164, 5)])
def test_pass_rate_with_a_few_impossible_tasks_among_flaky_ones(tasks, trials):
    random, impossible = np.random.default_rng(4), 2 / tasks
    rates = random.binomial(trials, 0.98 * (random.random((SUITES, tasks)) > impossible)) / trials
    intervals = of_each(lambda suite: task_rate(suite, np.full(tasks, trials)).ci, rates)
    assert_covers("a pass rate", intervals, 0.98 * (1 - impossible))


@pytest.mark.parametrize("fixed", [0, 0.3])
@pytest.mark.parametrize(("tasks", "trials"), SIZES)
def test_paired_difference(tasks, trials, fixed):
    random = np.random.default_rng(1)
    before = random.random((SUITES, tasks))
    after = np.where(random.random(before.shape) < fixed, 1, before)
    changes = (random.binomial(trials, after) - random.binomial(trials, before)) / trials
    assert_covers("a paired difference", of_each(lambda suite: paired_t(suite).ci, changes), fixed / 2)


@pytest.mark.parametrize("tasks", [10, 42, 164])
def test_paired_difference_where_a_few_tasks_are_lost_and_none_is_gained(tasks):
    lost = np.arange(tasks + 1)
    low, high = np.array([paired_t(-1.0 * (np.arange(tasks) < each)).ci for each in lost]).T
    shares = np.linspace(0.5, 4, 50) / tasks
    least = min(binom.pmf(lost, tasks, share)[(low <= -share) & (-share <= high)].sum() for share in shares)
    print(f"\nlowest exact coverage: {least:.1%}")
    assert least >= 0.95


@pytest.mark.parametrize("gained", [0, 0.1])
@pytest.mark.parametrize("loss", [0.02, 0.05, 0.2])
@pytest.mark.parametrize("tasks", [10, 42, 164])
def test_a_margin_seldom_lets_through_a_loss_of_its_size(tasks, loss, gained):
    shares = [gained + loss, 1 - 2 * gained - loss, gained]
    suites = np.random.default_rng(5).choice([-1.0, 0, 1], (SUITES, tasks), p=shares)
    through = np.mean(of_each(lambda suite: paired_t(suite).floor > -loss, suites))
    print(f"\nlet through by a margin: {through:.1%}")
    assert through <= 0.05


@pytest.mark.parametrize(("first", "second"), [(3, 12), (10, 10), (30, 30)])
def test_difference_on_a_single_task(first, second):
    random = np.random.default_rng(2)
    a, b = random.random((2, SUITES))
    seen = zip(random.binomial(first, a) / first, random.binomial(second, b) / second, strict=True)
    intervals = [unpaired(x, first, y, second, repetitions=first).ci for x, y in seen]
    assert_covers("a single task's difference", intervals, a - b)


@pytest.mark.parametrize("ties", [0, 0.6])
@pytest.mark.parametrize("beta", [(1, 1), (4, 1)], ids=str)
@pytest.mark.parametrize("tasks", [5, 20, 100])
def test_win_rate_with_uneven_votes_on_tasks(tasks, beta, ties):
    random = np.random.default_rng(3)
    votes = random.integers(1, 13, (SUITES, tasks))
    tied = random.binomial(votes, ties)
    scores = (random.binomial(votes - tied, random.beta(*beta, votes.shape)) + tied / 2) / votes
    intervals = [clustered_rate(s, n, n.sum(), "task").ci for s, n in zip(scores, votes, strict=True)]
    assert_covers("a win rate", intervals, ties / 2 + (1 - ties) * beta[0] / sum(beta))
