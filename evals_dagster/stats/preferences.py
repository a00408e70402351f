"""Win rates, and whether one level is preferred to another."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from evals_dagster.stats.contrasts import holm
from evals_dagster.stats.correction import corrected_rate, lead_over_half
from evals_dagster.stats.intervals import with_invalid
from evals_dagster.stats.records import ALPHA
from evals_dagster.stats.tallies import Tally, tally_of_votes
from evals_dagster.stats.vote_records import CorrectedWins, HeadToHead, Meeting, WinRate
from evals_dagster.stats.votes import (
    OVERALL,
    as_votes,
    by_rater,
    for_the_right,
    labels_of,
    p_of_lead,
    vote_rate,
)

_COUNTED = [
    *("rater", "rater_kind", "axis", "metric", "task_code", "repetition_code", "score"),
    *("task", "pair_code", "label", "sampled", "held_out"),
]


def win_rates(comparisons: pd.DataFrame) -> list[WinRate]:
    """(wins + ties / 2) / comparisons, with intervals clustered by task; invalid ones left out."""
    if comparisons.empty:
        return []
    votes = _counted_votes(comparisons)
    shared = votes.filter(_COUNTED)
    sides = pd.concat(
        [shared.assign(level=votes["left_level"]), for_the_right(shared).assign(level=votes["right_level"])]
    )
    return [
        WinRate(rater=rater, axis=axis, level=level, metric=metric, **_figures(group))
        for rater, own in by_rater(sides)
        for (axis, level, metric), group in own.groupby(["axis", "level", "metric"])
        if group["score"].notna().any()
    ]


def head_to_head(comparisons: pd.DataFrame, *, pooled: bool = True) -> list[HeadToHead]:
    """Each two levels that met, by a two-sided binomial test at the win rate's effective sample size.

    Each rater's comparisons are a Holm family. Unless `pooled`, each setting of the other axes has its own.
    """
    if comparisons.empty:
        return []
    votes = _counted_votes(comparisons[comparisons["metric"].isin([OVERALL])])
    if pooled:
        votes["held"] = "{}"
    found = []
    for rater, own in by_rater(votes):
        family = list(_meetings(own))
        adjusted, least = (holm([each[name] for each in family]) for name in ("p_value", "p_least"))
        for each, p, p_least in zip(family, adjusted, least, strict=True):
            has_doubts = each["invalid"] or (each["corrected"] and each["corrected"].skipped)
            rests = bool(has_doubts) and p_least < ALPHA <= p
            found.append(
                HeadToHead(rater=rater, **each, p_adjusted=p, significant=p < ALPHA, rests_on_invalid=rests)
            )
    return found


def vote_tallies(comparisons: pd.DataFrame) -> dict[Meeting, Tally]:
    """Each level's overall votes against each other level, by task."""
    if comparisons.empty:
        return {}
    votes = _counted_votes(comparisons[comparisons["metric"].isin([OVERALL])])
    found = {}
    for rater, own in by_rater(votes):
        for names, group in own.groupby(["axis", "left_level", "right_level"]):
            axis, left, right = map(str, names)
            for levels, side in (((left, right), group), ((right, left), for_the_right(group))):
                tasks, scores = side["task"].to_numpy(dtype=str), side["score"].to_numpy(dtype=float)
                found[Meeting(rater, axis, *levels)] = tally_of_votes(tasks, scores, labels_of(side))
    return found


def _counted_votes(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The valid votes, and with the score NaN those that a result must survive."""
    votes = as_votes(comparisons)
    votes["score"] = votes["score"].where(votes["valid"])
    return votes[votes["valid"] | votes["in_doubt"]].copy()


def _meetings(votes: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for names, group in votes.groupby(["axis", "left_level", "right_level", "held"]):
        axis, level, opponent, held = map(str, names)
        if group["score"].isna().all():
            continue
        corrected = _corrected(group)
        if (corrected.win_rate if corrected else group["score"].mean()) < 0.5:
            level, opponent, group = opponent, level, for_the_right(group)
        if corrected and (labels := labels_of(group)):
            (seen, plain), (worst, plain_worst), (best, plain_best) = (
                lead_over_half(labels, doubts_as) for doubts_as in (None, 0, 1)
            )
            p_loss = (1 - max(plain, plain_worst), min(plain, plain_best))
        else:
            seen = worst = best = _p_of_lead(group.dropna(subset="score"))
            if group["score"].isna().any():
                worst, best = (_p_of_lead(group.fillna({"score": score})) for score in (0, 1))
            p_loss = (1 - max(seen, worst), min(seen, best))
        # Each is one-sided, so under a half where the level leads.
        yield _figures(group) | {
            "axis": axis,
            "level": level,
            "opponent": opponent,
            "held": json.loads(held),
            "p_value": min(2 * max(seen, worst), 1),
            "p_least": 2 * min(seen, best, worst, 1 - worst),
            "p_loss": p_loss,
        }


def _p_of_lead(votes: pd.DataFrame) -> float:
    """One-sided, that the score is above one half."""
    is_ahead = votes["score"].mean() >= 0.5
    scores = votes["score"] if is_ahead else 1 - votes["score"]
    half = p_of_lead(votes, scores, vote_rate(votes, scores)) / 2
    return half if is_ahead else 1 - half


def _figures(votes: pd.DataFrame) -> dict[str, Any]:
    valid = votes.dropna(subset="score")
    rate = vote_rate(valid, valid["score"])
    found: dict[str, Any] = {
        name: int((valid["score"] == score).sum())
        for name, score in (("wins", 1), ("ties", 0.5), ("losses", 0))
    }
    found |= {"win_rate": rate.value, "ci": rate.ci, "n": rate.n, "unit": rate.unit}
    if invalid := len(votes) - len(valid):
        least, most = (vote_rate(votes, votes["score"].fillna(score)) for score in (0, 1))
        found |= vars(with_invalid(rate, least, most))
    return found | {"invalid": invalid, "corrected": _corrected(votes)}


def _corrected(votes: pd.DataFrame) -> CorrectedWins | None:
    labels = labels_of(votes)
    if not (labels and labels.count and (found := corrected_rate(labels))):
        return None
    return CorrectedWins(
        win_rate=found.pass_rate,
        ci=found.ci,
        range_with_invalid=found.range_with_invalid,
        ci_with_invalid=found.ci_with_invalid,
        preferences=found.labels,
        skipped=found.unclear,
    )
