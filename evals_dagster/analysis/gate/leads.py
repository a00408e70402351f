"""Whether one side is better than another, or no worse, in pass rate, in a metric or by votes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.gate.claims import Claims, Ruling
from evals_dagster.stats.metrics import gap, limits_of
from evals_dagster.stats.readings import Readings
from evals_dagster.stats.records import ALPHA, Difference, Paired
from evals_dagster.stats.vote_records import HeadToHead

UNKNOWN = "There is no figure for {}: a cell's value is unknown, or no task has one."
_GROSS_SHARE = 0.5


@dataclass(frozen=True)
class Lead:
    """`difference` is turned so that more is better."""

    metric: str
    difference: Difference
    floor: float
    """The least that it can be, with every invalid cell scored against it."""
    gross_loss: float
    """Even with no margin, a suite must be large enough to rule out this much."""
    said: str
    within_share: bool = False
    """Whether a loss of the relative margin is ruled out."""
    by: str = ""

    @classmethod
    def of_rates(cls, found: Paired) -> "Lead":
        rates = f"{w.percent(found.candidate_rate)} against {w.percent(found.baseline_rate)}"
        parts = [
            f"{rates}, {w.gap(w.PASS_RATE, found)}.",
            w.uncorrected(found),
            w.could_be(w.PASS_RATE, found),
        ]
        return cls(w.PASS_RATE, found, _floor_of_rates(found), _GROSS_SHARE, " ".join(filter(None, parts)))

    @classmethod
    def of_metric(cls, pairs: Sequence[tuple[Readings, Readings]], share: float | None) -> "Lead | None":
        """Each pair is a baseline and a candidate."""
        if (found := gap(pairs)) is None:
            return None
        name, sign = pairs[0][1].name, -1 if pairs[0][1].better == "lower" else 1
        turned = found if sign > 0 else gap([(new, old) for old, new in pairs]) or found
        # The baseline is made worse by the share, so that its own noise counts too.
        factor = 1 - sign * (share or 0) * (1 if found.baseline_value >= 0 else -1)
        eased = gap([(old.scaled(factor), new) for old, new in pairs]) if share else found
        low, high = limits_of(pairs)
        # With no bounds, a gross loss is a factor of two.
        gross = _GROSS_SHARE * (high - low)
        if math.isinf(gross):
            gross = abs(found.baseline_value) * (_GROSS_SHARE if sign > 0 else 1)
        values = f"{w.figure(name, found.candidate_value)} against {w.figure(name, found.baseline_value)}"
        is_rate = all(side.is_yes_or_no for pair in pairs for side in pair)
        return cls(
            name,
            turned,
            _floor_of_rates(turned) if is_rate else _lowest(turned),
            gross,
            f"{values}, {w.gap(name, found)}. {w.could_be(name, found)}".strip(),
            within_share=eased is not None and _lowest(eased if sign > 0 else eased.turned()) >= 0,
        )

    @classmethod
    def of_votes(cls, met: HeadToHead) -> "Lead":
        """The lead is the win rate of `met.level`, less one half."""
        own, met = met, met.decisive
        low, high = met.ci
        difference = Difference(
            delta=met.win_rate - 0.5,
            ci=(low - 0.5, high - 0.5),
            ci_with_invalid=met.ci_with_invalid and ((met.ci_with_invalid[0] or 0) - 0.5, None),
            **met.model_dump(include={"n", "unit", "p_adjusted", "significant", "invalid"}),
            need=None,
            p_value=met.p_value,
            p_worse_least=met.p_loss[0],
        )
        said = f"A win rate of {w.percent(met.win_rate)} (95% interval {w.span(met.ci)}) on {w.count(met.n, met.unit)}."
        if own.corrected:
            people = w.count(own.corrected.preferences, "preference")
            said += (
                f" That is corrected by people's {people}; the judging alone gives {w.percent(own.win_rate)}."
            )
        if met.invalid:
            said += f" With the {w.count(met.invalid, 'invalid vote')}, it could be {w.figure_range(w.PASS_RATE, met)}."
        return cls(w.PASS_RATE, difference, _lowest(difference), _GROSS_SHARE / 2, said, by=met.rater)


def _lowest(difference: Difference) -> float:
    low = (difference.ci_with_invalid or difference.ci)[0]
    return -math.inf if low is None else low


def _floor_of_rates(difference: Difference) -> float:
    return min(_lowest(difference), difference.floor, (difference.worst or difference).floor)


class Standard:
    """What "better" and "no worse" demand.

    All claims must hold at once, so one that demands proof needs no correction. One that passes unless a loss is
    shown does, or enough categories would fail any change.
    """

    def __init__(self, claims: Claims) -> None:
        self._margin, self._share = claims.margin, claims.relative_margin
        self._alpha = ALPHA / max(len(claims.categories), 1) / len(claims.metrics)

    def claim(self, subject: str, other: str, metric: str, *, better: bool, by: str = "") -> str:
        of = f" by the votes of {by}" if by else "" if metric == w.PASS_RATE else f" in {metric}"
        if better:
            return f"{subject} is better than {other}{of}"
        if self._share is not None:
            return f"{subject} is shown to be less than {100 * self._share:g}% worse than {other}{of}"
        if self._margin is None:
            return f"{subject} is not significantly worse than {other}{of}"
        loss = f"{100 * self._margin:g} points" if metric == w.PASS_RATE else f"{self._margin:g}"
        return f"{subject} is shown to lose less than {loss} to {other}{of}"

    def ruling(self, subject: str, other: str, lead: Lead, *, better: bool, more: str = "") -> Ruling:
        holds, meaning = _is_better(lead) if better else self._is_no_worse(lead)
        claim = self.claim(subject, other, lead.metric, better=better, by=lead.by)
        return Ruling(claim, holds, " ".join(filter(None, [lead.said, meaning, more])))

    def _is_no_worse(self, lead: Lead) -> tuple[bool, str]:
        difference = lead.difference
        if math.isinf(lead.floor):
            return False, f"{lead.metric} has no worst value, so an invalid cell could hide any loss."
        loss = (
            f"{-100 * lead.floor:.1f} points"
            if lead.metric == w.PASS_RATE
            else w.figure(lead.metric, -lead.floor)
        )
        possible = f"A loss of up to {loss}, from tasks like these, is not ruled out"
        if self._share is not None or self._margin is not None:
            holds = lead.within_share if self._margin is None else lead.floor > -self._margin
            return holds, "" if holds else f"{possible}."
        if difference.p_loss < self._alpha:
            if difference.invalid:
                return False, f"It is significantly worse if {_doubtful(difference)} counts against it."
            is_hidden = difference.ci[1] >= 0
            return (
                False,
                "The test is one-sided, so it finds a loss that the interval does not." if is_hidden else "",
            )
        if lead.floor < -lead.gross_loss:
            more = "tasks" if difference.labels is None else "labels"
            return False, f"Too few results to tell. {possible}. Add {more}, or accept that with --margin."
        return True, f"{possible}; --margin sets a limit on that." if lead.floor < 0 else ""


def _doubtful(difference: Difference) -> str:
    return "what is invalid or unclear" if difference.unclear else "what is invalid"


def _is_better(lead: Lead) -> tuple[bool, str]:
    difference = lead.difference
    if _lowest(difference) <= 0:
        is_spoilt = difference.ci[0] > 0
        return (
            False,
            f"The lead is not shown if {_doubtful(difference)} counts against it." if is_spoilt else "",
        )
    # On a few votes, or under a stopping rule, the interval can clear 0 where the test does not.
    return (
        (True, "")
        if difference.p_value < ALPHA
        else (False, "With so few results, the lead could be chance.")
    )
