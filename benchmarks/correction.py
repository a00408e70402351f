"""Sets the corrected pass rate against that of `ppi-python`, on the same simulated suites.

pip install ppi-python && python benchmarks/correction.py
"""

import numpy as np
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

from evals_dagster.stats.correction import corrected_rate
from evals_dagster.stats.labels import Labels

RATE = 0.7
SUITES = 500
TASKS = np.arange(300)
# The shares of right and of wrong answers that each passes.
SCORERS = {"lenient": (0.98, 0.30), "harsh": (0.70, 0.02)}


def compare(random, scorer, labels):
    right = (random.random(len(TASKS)) < RATE).astype(float)
    passed = (random.random(len(TASKS)) < np.where(right, *scorer)).astype(float)
    values = np.where(labels > TASKS, right, np.nan)
    ours = corrected_rate(Labels(TASKS, passed, values, unclear=TASKS < 0, held_out=TASKS >= 0))
    given = right[:labels], passed[:labels], passed[labels:]
    (low, high), (their_low, their_high) = ours.ci, np.ravel(ppi_mean_ci(*given, alpha=0.05))
    apart = abs(ours.pass_rate - np.ravel(ppi_mean_pointestimate(*given))[0])
    return low <= RATE <= high, high - low, their_low <= RATE <= their_high, their_high - their_low, apart


def main():
    random = np.random.default_rng(0)
    for name, scorer in SCORERS.items():
        for labels in (30, 100):
            found = 100 * np.mean([compare(random, scorer, labels) for _ in range(SUITES)], axis=0)
            line = "holds {:.1f}% at {:.1f} points wide; ppi-python {:.1f}% at {:.1f}; estimates {:.1f} apart"
            print(f"{name}, {labels} labels: {line.format(*found)}")


if __name__ == "__main__":
    main()
