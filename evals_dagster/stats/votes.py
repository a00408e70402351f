"""From the comparisons frame to votes: plain columns, a fixed order, and the unit of each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from evals_dagster.stats.intervals import clustered_rate, p_above_half
from evals_dagster.stats.labels import Labels
from evals_dagster.stats.records import Rate, Unit
from evals_dagster.stats.sequential import anytime_p
from evals_dagster.stats.stopped import is_cut_short, scaled
from evals_dagster.stats.tallies import in_doubt

OVERALL = "overall"
ALL_JUDGES = "judges"
ALL_HUMANS = "human"

_TEXT = [
    "rater",
    "rater_kind",
    "rater_model",
    "pair_id",
    "task",
    "axis",
    "held",
    "left_level",
    "right_level",
    "left_model",
    "right_model",
    "left_status",
    "right_status",
    "metric",
    "winner",
    "first_pick",
    "second_pick",
]


def as_votes(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Add `score` (1 left, 0.5 tie, 0 right), `valid`, and whole-number codes for the units."""
    given = comparisons.reset_index(drop=True)
    votes = given.reindex(columns=_TEXT).astype("string").fillna("").astype(str)
    for column in ("left_length", "right_length"):
        votes[column] = given[column].astype("Float64").to_numpy(dtype=float, na_value=np.nan)
    votes["score"] = votes["winner"].map({"left": 1.0, "tie": 0.5, "right": 0.0}).astype(float)
    invalid = given["invalid"].astype("boolean").fillna(False).astype(bool)
    votes["valid"] = votes["score"].notna() & ~invalid
    votes["in_doubt"] = in_doubt(given)
    if "sampled" in given:
        votes[["sampled", "held_out"]] = given[["sampled", "held_out"]].astype(bool)
        people = votes["score"].where((votes["rater_kind"] == "human") & votes["sampled"] & votes["valid"])
        votes["label"] = people.groupby([votes["pair_id"], votes["metric"]]).transform("mean")
    votes["task_code"] = pd.factorize(votes["task"], sort=True)[0]
    votes["pair_code"] = pd.factorize(votes["pair_id"], sort=True)[0]
    repetitions = given.get("repetition", votes["pair_id"])
    votes["repetition_code"] = pd.factorize(repetitions, sort=True)[0]
    return votes.sort_values(["pair_code", "metric", "rater_kind", "rater"], ignore_index=True)


def by_rater(votes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The votes of each judge, then of all judges, then of all humans."""
    judges = votes[votes["rater_kind"] == "judge"]
    for judge, group in judges.groupby("rater"):
        yield str(judge), group
    for name, pool in ((ALL_JUDGES, judges), (ALL_HUMANS, votes[votes["rater_kind"] == "human"])):
        if not pool.empty:
            yield name, pool


def labels_of(votes: pd.DataFrame) -> Labels | None:
    """Judges' scores beside people's, one for each pair. None unless people have rated some of these pairs."""
    if "label" not in votes or votes["label"].isna().all() or (votes["rater_kind"] == "human").any():
        return None
    pairs = votes.groupby("pair_code")
    first = pairs[["task", "label", "sampled"]].first()
    # A pair that lacks one judge's vote is in doubt as a whole.
    scores = pairs["score"].mean().where(pairs["score"].count() == pairs.size())
    return Labels(
        tasks=first["task"].to_numpy(dtype=str),
        verdicts=scores.to_numpy(dtype=float),
        values=first["label"].where(scores.notna()).to_numpy(dtype=float),
        unclear=(first["sampled"] & first["label"].isna() & scores.notna()).to_numpy(dtype=bool),
        held_out=pairs["held_out"].all().to_numpy(dtype=bool),
    )


def for_the_right(votes: pd.DataFrame) -> pd.DataFrame:
    """With the scores of the right side, in place of the left's."""
    return votes.assign(**{name: 1 - votes[name] for name in ("score", "label") if name in votes})


def units_of(votes: pd.DataFrame) -> tuple[NDArray[np.intp], Unit]:
    """Number each vote's unit from 0: its task, or its repetition if there is only one task."""
    tasks, index = np.unique(votes["task_code"].to_numpy(), return_inverse=True)
    if len(tasks) != 1:
        return index, "task"
    return np.unique(votes["repetition_code"].to_numpy(), return_inverse=True)[1], "repetition"


def vote_rate(votes: pd.DataFrame, values: ArrayLike) -> Rate:
    """The mean of a value in [0, 1] for each vote, with an interval clustered by unit."""
    index, unit = units_of(votes)
    sizes = np.bincount(index).astype(float)
    means = np.bincount(index, weights=np.asarray(values, dtype=float)) / sizes
    return clustered_rate(means, sizes, len(votes), unit)


def p_of_lead(votes: pd.DataFrame, scores: ArrayLike, rate: Rate) -> float:
    """The two-sided test against one half, of scores whose `rate` is not below it."""
    if not is_cut_short(rate.n, rate.unit):
        return scaled(min(2 * (p_above_half(rate) or 0), 1), early=False)
    index = units_of(votes)[0]
    means = np.bincount(index, weights=np.asarray(scores, dtype=float)) / np.bincount(index)
    return scaled(2 * anytime_p(2 * means - 1), early=True)
