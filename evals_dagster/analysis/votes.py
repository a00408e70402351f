"""Verdicts and preferences as the rows that the statistics take, with those that invalid cells cost."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from evals_dagster.analysis.scorer_audit import FEWEST_LABELS
from evals_dagster.judging.rating.pairs import rating_order
from evals_dagster.records import Preference, Verdict
from evals_dagster.spec.experiment import AXES
from evals_dagster.spec.pairs import Pair
from evals_dagster.stats.votes import OVERALL
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import judged_inputs

_SIDES = ("left", "right")
_COLUMNS = [
    *("rater", "rater_kind", "rater_model", "pair_id", "task", "repetition", "axis", "held"),
    *(f"{side}_{part}" for side in _SIDES for part in ("level", "length", "model", "status")),
    *("metric", "winner", "invalid", "first_pick", "second_pick", "in_doubt", "lost"),
]
_Row = dict[str, Any]
_MOST_SKIPPED = 0.1


class _Rater(NamedTuple):
    rater: str
    rater_kind: str
    rater_model: str | None

    @classmethod
    def of(cls, vote: Verdict | Preference) -> "_Rater":
        if isinstance(vote, Verdict):
            return cls(vote.judge.id, "judge", vote.judge.model)
        return cls(vote.rater.id, "human", None)


def shown_lengths(evidence: Evidence) -> Callable[[Pair], dict[str, int]]:
    """Gives a pair's `left_length` and `right_length`: how many characters of each side raters saw."""

    @cache
    def length(cell_id: str, inputs: tuple[str, ...]) -> int:
        answer = evidence.store.answer(evidence.outputs[cell_id])
        if answer.patch is None or "diff" not in inputs:
            return len(answer.text)
        shows_text = "output" in inputs or "final_message" in inputs
        return len(answer.patch.decode(errors="replace")) + (len(answer.text) if shows_text else 0)

    def lengths(pair: Pair) -> dict[str, int]:
        inputs = tuple(judged_inputs(evidence.plan, pair))
        return {f"{side}_length": length(getattr(pair, side).id, inputs) for side in _SIDES}

    return lengths


def votes_frame(
    evidence: Evidence, cells: Set[str], statuses: Mapping[str, str], *, stub: bool
) -> pd.DataFrame:
    """A row for each metric of each vote on two of `cells`. A `lost` row stands for a vote that was never given."""
    every: list[Verdict | Preference] = [v for v in evidence.verdicts if v.run.stub == stub]
    every += [preference for preference in evidence.preferences if preference.stub == stub]
    if not every:
        return pd.DataFrame(columns=_COLUMNS)
    plan, lengths = evidence.plan, shown_lengths(evidence)
    varying = [axis for axis in AXES if len({each.levels[axis] for each in plan.variants}) > 1]

    def about(rater: _Rater, pair: Pair) -> _Row:
        held = {axis: pair.left.variant.levels[axis] for axis in varying if axis != pair.axis}
        row = rater._asdict() | {
            "pair_id": pair.id,
            "task": pair.left.task.id,
            "repetition": pair.left.repetition,
            "axis": pair.axis,
            "held": json.dumps(held, ensure_ascii=False, separators=(",", ":")),
        }
        for side, cell in zip(_SIDES, (pair.left, pair.right), strict=True):
            row[f"{side}_level"], row[f"{side}_model"] = (
                cell.variant.levels[pair.axis],
                cell.variant.levels["model"],
            )
            row[f"{side}_status"] = statuses.get(cell.id)
        return row

    def is_chosen(pair: Pair) -> bool:
        return pair.left.id in cells and pair.right.id in cells

    rows: list[_Row] = []
    metrics: dict[_Rater, set[str]] = defaultdict(set)
    must_survive = evidence.rules.invalid_cannot_decide
    for vote in every:
        rater, pair = _Rater.of(vote), plan.pairs[vote.pair_id]
        metrics[rater].update(vote.metrics)
        if is_chosen(pair) and not _is_unreachable(vote):
            row = about(rater, pair) | lengths(pair) | _picks(vote) | {"lost": False}
            row["in_doubt"] = must_survive and vote.overall_preference is None
            choices = [(OVERALL, vote.overall_preference), *vote.metrics.items()]
            rows += [row | {"metric": metric, "winner": winner} for metric, winner in choices]
    for rater, pair, has_overall in _lost(evidence, every, stub) if must_survive else ():
        if is_chosen(pair):
            row = about(rater, pair) | {"invalid": True, "in_doubt": True, "lost": True}
            names = metrics[rater] if has_overall else {OVERALL, *metrics[rater]}
            rows += [row | {"metric": metric} for metric in names]
    rows.sort(key=lambda row: (row["pair_id"], row["metric"], row["rater_kind"], row["rater"]))
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    return _with_random_sample(frame, evidence, every) if evidence.rules.people_correct_judges else frame


def _with_random_sample(
    frame: pd.DataFrame, evidence: Evidence, votes: Sequence[Verdict | Preference]
) -> pd.DataFrame:
    """Adds the columns by which people's preferences correct judges, if there are enough of both."""
    rated_at: dict[str, datetime] = {}
    for vote in (each for each in votes if isinstance(each, Preference)):
        at = datetime.fromisoformat(vote.recorded_at)
        rated_at[vote.pair_id] = min(rated_at.get(vote.pair_id, at), at)
    verdicts = [each for each in votes if isinstance(each, Verdict)]
    if not (rated_at and verdicts and (sample := _random_start(evidence, rated_at.keys()))):
        return frame
    # A judge that ran after people had rated may have been tuned on what they said.
    held_out = {
        (each.judge.id, each.pair_id)
        for each in verdicts
        if each.pair_id not in rated_at
        or datetime.fromisoformat(each.run.finished_at) < rated_at[each.pair_id]
    }
    keys = zip(frame["rater"].tolist(), frame["pair_id"].tolist(), strict=True)
    return frame.assign(sampled=frame["pair_id"].isin(sample), held_out=[key in held_out for key in keys])


def _random_start(evidence: Evidence, rated: Set[str]) -> list[str]:
    """The longest start of the order in which people are shown pairs, of which they skipped at most a tenth."""
    pairs = evidence.comparable_pairs
    order = rating_order(pairs, evidence.plan.experiment.judging.seed)
    ids = [pair.id for pair in islice(order, math.ceil(len(rated) / (1 - _MOST_SKIPPED)))]
    length = skipped = 0
    for place, pair_id in enumerate(ids, 1):
        skipped += pair_id not in rated
        if pair_id in rated and skipped <= _MOST_SKIPPED * place:
            length = place
    return ids[:length] if length >= min(FEWEST_LABELS, len(pairs)) else []


def _is_unreachable(vote: Verdict | Preference) -> bool:
    return isinstance(vote, Verdict) and vote.infrastructure_error is not None


def _picks(vote: Verdict | Preference) -> _Row:
    if isinstance(vote, Preference):
        return {"invalid": False}
    picks = (shown.overall for shown in vote.presentations)
    return {"invalid": vote.invalid, **dict(zip(("first_pick", "second_pick"), picks, strict=False))}


def _lost(
    evidence: Evidence, votes: Sequence[Verdict | Preference], stub: bool
) -> Iterator[tuple[_Rater, Pair, bool]]:
    """Each vote that a failure cost, and whether it already has its row for the overall choice."""
    pairs, outputs = evidence.plan.pairs, evidence.outputs
    given = Counter((_Rater.of(vote), _variants(pairs[vote.pair_id])) for vote in votes)
    for vote in (each for each in votes if each.overall_preference is None):
        yield _Rater.of(vote), pairs[vote.pair_id], not _is_unreachable(vote)
    comparable, spoilt = Counter[object](), defaultdict(list)
    for pair in pairs.values():
        if pair.left.id in outputs and pair.right.id in outputs and evidence.is_stub(pair) == stub:
            if pair.id in evidence.materials:
                comparable[_variants(pair)] += 1
            else:
                spoilt[_variants(pair)].append(pair)
    for rater in dict.fromkeys(rater for rater, _ in given):
        for variants, own in spoilt.items():
            # One who has voted on a share of the comparable pairs would have met that share of these.
            share = given[rater, variants] / comparable[variants] if comparable[variants] else 1
            yield from ((rater, pair, False) for pair in own[: math.ceil(share * len(own))])


def _variants(pair: Pair) -> object:
    return pair.left.variant, pair.right.variant
