"""What the statistics of verdicts and preferences return, under the conventions of `records`."""

from typing import NamedTuple, Self, TypeVar

from pydantic import Field

from evals_dagster.stats.records import Difference, Entry, Figure, Interval, Rate, Unit, WithInvalid, is_none


class Meeting(NamedTuple):
    """One level against another, before one rater."""

    rater: str
    axis: str
    level: str
    opponent: str


class CorrectedWins(WithInvalid):
    """The win rate that people would give, estimated from their preferences and a judge's verdicts."""

    win_rate: Figure
    ci: Interval
    preferences: int = Field(description="Pairs of the random order that people have rated.")
    skipped: int = Field(description="Pairs among those that nobody rated. They count as invalid votes do.")


R = TypeVar("R", "CorrectedWins", "HeadToHead")


def _from_other_side(found: R) -> R:
    ends = {name: getattr(found, name) for name in ("ci", *WithInvalid.model_fields)}
    ranges = {name: both and (1 - both[1], 1 - both[0]) for name, both in ends.items()}
    return found.but(win_rate=1 - found.win_rate, **ranges)


class Votes(WithInvalid):
    rater: str = Field(description="A judge's id, `judges` or `human`.")
    axis: str
    level: str
    wins: int
    ties: int
    losses: int
    invalid: int = Field(0, description="Votes that an invalid cell or verdict cost.")
    win_rate: Figure
    ci: Interval
    n: int
    unit: Unit
    corrected: CorrectedWins | None = Field(None, exclude_if=is_none)

    @property
    def decisive(self) -> Self:
        """With the figures that conclusions go by: the corrected ones, if there are any."""
        if self.corrected is None:
            return self
        figures = {
            name: getattr(self.corrected, name) for name in ("win_rate", "ci", *WithInvalid.model_fields)
        }
        return self.but(**figures, invalid=self.invalid + self.corrected.skipped, corrected=None)


class WinRate(Votes):
    metric: str


class HeadToHead(Votes):
    """One level against one other, on the overall preference. `level` is the one that is not behind.

    If it is `corrected`, that and the test go by the corrected win rate.
    """

    opponent: str
    held: dict[str, str] = {}
    p_adjusted: Figure
    significant: bool
    rests_on_invalid: bool = Field(False, description="Undecided, but the invalid votes could decide it.")
    p_value: float = Field(1, exclude=True)
    p_loss: tuple[float, float] = Field((1, 1), exclude=True)
    """One-sided, that `level` is behind and that `opponent` is, each with the invalid votes against it."""

    def seen_from(self, level: str) -> "HeadToHead":
        if level == self.level:
            return self
        return _from_other_side(self).but(
            level=level,
            opponent=self.level,
            wins=self.losses,
            losses=self.wins,
            p_loss=self.p_loss[::-1],
            corrected=self.corrected and _from_other_side(self.corrected),
        )


class Strength(Entry):
    """A level's log-odds against the average level; no `ci` from only one unit."""

    rater: str
    axis: str
    metric: str
    level: str
    strength: Figure
    ci: Interval | None
    n: int
    unit: Unit


class Flag(Entry):
    kind: str
    message: str = Field(description="Completes a sentence that starts with the judge's name.")


class JudgeRates(Entry):
    """`first_position` and `longer_wins` leave ties out, so 0.5 is even-handed."""

    invalid_rate: Rate = Rate()
    position_consistency: Rate = Rate()
    first_position: Rate = Rate()
    longer_wins: Rate = Rate()
    prefers_failing: Rate = Rate()
    human_agreement: Rate = Rate()


class JudgeAudit(Entry):
    id: str
    verdicts: int = Field(0, description="The invalid ones included.")
    invalid: int = 0
    position_consistency: Figure | None = None
    position_bias: Figure | None = Field(None, description="0 is even-handed; 1 always picks one position.")
    human_agreement: Figure | None = None
    self_preference: Difference | None = None
    rates: JudgeRates = JudgeRates()
    flags: list[Flag] = []


class Agreement(Entry):
    rater: str = Field(description="Set against humans; `human` is people against each other.")
    metric: str
    comparisons: int
    with_ties: Rate
    without_ties: Rate
    kappa: Figure | None
