"""Pass rates, pass@k, pass^k and flaky tasks."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from evals_dagster.stats.correction import corrected_rate
from evals_dagster.stats.intervals import Floats, task_rate
from evals_dagster.stats.records import FlakyTask, Rate, Variant, VariantEntry
from evals_dagster.stats.tallies import Columns, Tally, by_variant, tally


def all_of_k(trials: Floats, hits: Floats) -> Floats:
    """C(hits, k) / C(trials, k): a row for each task, a column for k = 0 to the fewest trials."""
    drawn = np.arange(int(trials.min()))
    chances = np.ones((len(trials), len(drawn) + 1))
    steps = np.maximum(hits[:, None] - drawn, 0) / (trials[:, None] - drawn)
    np.cumprod(steps, axis=1, out=chances[:, 1:])
    return chances


def variant_summaries(cells: pd.DataFrame) -> list[VariantEntry]:
    """Summarise each variant, averaging within a task and then across tasks.

    pass@k is the unbiased estimator of Chen et al. 2021, and pass^k that of Yao et al. 2024.
    """
    return [_summary(variant, group) for variant, group in by_variant(cells)]


def flaky_tasks(tallies: Mapping[Variant, Tally]) -> list[FlakyTask]:
    """The tasks whose repetitions disagree, for each variant."""
    found = []
    for variant, counts in tallies.items():
        flaky = counts.select((counts.passes > 0) & (counts.passes < counts.trials))
        for task, passes, trials in zip(flaky.tasks, flaky.passes, flaky.trials, strict=True):
            found.append(FlakyTask(**variant._asdict(), task=task, passes=passes, trials=trials))
    return found


def _summary(variant: Variant, cells: Columns) -> VariantEntry:
    counts = tally(cells)
    rate = counts.pass_rate()
    statuses = Counter(cells["status"].tolist())
    any_of: dict[str, Rate] = {}
    all_of: dict[str, Rate] = {}
    if len(counts.tasks):
        all_fail = all_of_k(counts.trials, counts.trials - counts.passes)
        all_pass = all_of_k(counts.trials, counts.passes)
        for k in range(1, all_pass.shape[1]):
            any_of[str(k)] = task_rate(1 - all_fail[:, k], counts.trials, k)
            all_of[str(k)] = task_rate(all_pass[:, k], counts.trials, k)
    return VariantEntry(
        **variant._asdict(),
        **vars(counts.with_invalid()),
        tasks=len(set(cells["task"])),
        cells=statuses.total(),
        passed=statuses["pass"],
        failed=statuses["fail"],
        unscored=statuses["unscored"],
        invalid=statuses["invalid"],
        pass_rate=rate.value,
        ci=rate.ci,
        n=rate.n,
        unit=rate.unit,
        corrected=counts.labels and corrected_rate(counts.labels),
        pass_at_k={k: each.value for k, each in any_of.items()},
        pass_at_k_ci={k: each.ci for k, each in any_of.items()},
        pass_hat_k={k: each.value for k, each in all_of.items()},
        pass_hat_k_ci={k: each.ci for k, each in all_of.items()},
        mean_tokens=_known_mean(cells, "tokens"),
        mean_cost_usd=_known_mean(cells, "cost"),
        mean_seconds=_known_mean(cells, "seconds"),
    )


def _known_mean(cells: Columns, column: str) -> float | None:
    valid = cells["status"] != "invalid"
    if not valid.any() or np.isnan(cells[column][valid]).any():
        return None
    index = np.unique(cells["task"][valid], return_inverse=True)[1]
    return float(np.mean(np.bincount(index, cells[column][valid]) / np.bincount(index)))
