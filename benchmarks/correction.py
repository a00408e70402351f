"""Sets the corrected pass rate against that of `ppi-python`, on the same simulated suites.

pip install ppi-python && python -m benchmarks.correction
"""

import numpy as np
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

from evals_dagster.stats.correction import corrected_rate
from tests.stats.labelled import SCORERS, answers, labelled

RATE = 0.7
SUITES = 500


def compare(random, scorer, labels):
    [(right, passed)] = answers(random, [RATE], scorer)
    ours = corrected_rate(labelled(right, passed, labels).labels)
    given = [each.ravel().astype(float) for each in (right[:labels], passed[:labels], passed[labels:])]
    theirs = np.ravel(ppi_mean_ci(*given, alpha=0.05))
    apart = abs(ours.pass_rate - np.ravel(ppi_mean_pointestimate(*given))[0])
    return [
        *(figure for low, high in (ours.ci, theirs) for figure in (low <= RATE <= high, high - low)),
        apart,
    ]


def main():
    random = np.random.default_rng(0)
    for name, scorer in SCORERS.items():
        for labels in (30, 100):
            found = 100 * np.mean([compare(random, scorer, labels) for _ in range(SUITES)], axis=0)
            line = "holds {:.1f}% at {:.1f} points wide; ppi-python {:.1f}% at {:.1f}; estimates {:.1f} apart"
            print(f"{name}, {labels} labels: {line.format(*found)}")


if __name__ == "__main__":
    main()
