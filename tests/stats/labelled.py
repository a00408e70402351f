"""Simulated suites with a faulty scorer, whose first tasks are labelled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from evals_dagster.stats.labels import Labels
from evals_dagster.stats.tallies import Tally


@dataclass(frozen=True)
class Scorer:
    """The shares of right and of wrong answers that it passes. Of long wrong ones, it passes `long_wrong`."""

    right: float
    wrong: float
    long_wrong: float | None = None


SCORERS = {
    "lenient": Scorer(0.98, 0.30),
    "harsh": Scorer(0.70, 0.02),
    "length-biased": Scorer(0.92, 0.05, 0.60),
}


def answers(random, rates, scorer, tasks=300, repetitions=1, alike=0.5):
    """For each variant, which answers are right and which pass, a row for each task.

    `alike` is the share of an answer's luck that comes with its task. Only the last variant is mostly long.
    """
    ease, found = random.normal(size=(tasks, 1)), []
    for place, rate in enumerate(rates, 1):
        luck = np.sqrt(alike) * ease + np.sqrt(1 - alike) * random.normal(size=(tasks, repetitions))
        right = luck < ndtri(rate)
        is_long = random.random(right.shape) < (0.8 if place == len(rates) else 0.2)
        wrong = np.where(is_long, scorer.long_wrong or scorer.wrong, scorer.wrong)
        found.append((right, random.random(right.shape) < np.where(right, scorer.right, wrong)))
    return found


# Numbers sort several times faster than names.
NAMES = np.arange(5000)


def labelled(right, passed, labels, tuned_on=0):
    """The first answer to each of the first tasks has a label. The scorer has learnt the first `tuned_on` by heart."""
    tasks, repetitions = right.shape
    passed, values = passed.astype(float), np.full(right.shape, np.nan)
    passed[:tuned_on], values[:labels, 0] = right[:tuned_on], right[:labels, 0]
    task = np.repeat(np.arange(tasks), repetitions)
    cells = Labels(NAMES[task], passed.ravel(), values.ravel(), task < 0, task >= tuned_on)
    passes, unknown = passed.sum(axis=1), np.full(tasks, np.nan)
    return Tally(
        NAMES[:tasks], np.full(tasks, float(repetitions)), passes, passes, *[unknown] * 3, labels=cells
    )
