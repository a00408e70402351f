"""How often judges agree with humans, and humans with each other."""

import numpy as np
import pandas as pd

from evals_dagster.stats.vote_records import Agreement
from evals_dagster.stats.votes import ALL_HUMANS, as_votes, by_rater, vote_rate


def agreements(comparisons: pd.DataFrame) -> list[Agreement]:
    """Agreement with and without ties (Zheng et al. 2023) and kappa (Cohen 1960), over each two votes on a pair."""
    if comparisons.empty or not (comparisons["rater_kind"] == "human").any():
        return []
    votes = as_votes(comparisons)
    votes = votes[votes["valid"]]
    found = []
    for rater, own in by_rater(votes):
        met = beside_humans(own, votes)
        met = met[(met["rater_kind"] == "judge") | (met["rater"] < met[ALL_HUMANS])]
        found += [_agreement(rater, str(metric), group) for metric, group in met.groupby("metric")]
    return found


def beside_humans(own: pd.DataFrame, votes: pd.DataFrame) -> pd.DataFrame:
    """A row for each vote in `own` and each `human` in `votes` who gave a `human_score` there."""
    humans = votes.loc[votes["rater_kind"] == "human", ["pair_code", "metric", "rater", "score"]]
    humans = humans.rename(columns={"rater": ALL_HUMANS, "score": "human_score"})
    return own.merge(humans, on=["pair_code", "metric"])


def _agreement(rater: str, metric: str, met: pd.DataFrame) -> Agreement:
    first, second = met["score"].to_numpy(), met["human_score"].to_numpy()
    same = first == second
    decisive = (first != 0.5) & (second != 0.5)
    chance = float(sum(np.mean(first == s) * np.mean(second == s) for s in (0, 0.5, 1)))
    return Agreement(
        rater=rater,
        metric=metric,
        comparisons=len(met),
        with_ties=vote_rate(met, same),
        without_ties=vote_rate(met[decisive], same[decisive]),
        kappa=(float(same.mean()) - chance) / (1 - chance) if chance < 1 else None,
    )
