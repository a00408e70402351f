"""What results.json says of suspect tasks."""

from typing import Literal, NamedTuple

from pydantic import Field

from evals_dagster.stats.records import Entry, Figure, Labelled

SignName = Literal["models_agree", "conflicting_duplicate", "broken_check", "tiny_pass", "weak_beat_strong"]


class Sign(NamedTuple):
    """One reason to doubt a task."""

    name: SignName
    task: str
    weight: float
    """Roughly the logarithm of how much likelier it makes a fault."""
    why: str
    cell_id: str | None = None
    expected: str | None = None
    agreed: str | None = None


class Suspect(Entry):
    task: str
    why: str
    signs: list[SignName] = Field(description="The strongest first.")
    expected: str | None
    agreed: str | None = Field(description="The other answer that most models gave, if there is one.")
    cell_id: str | None = Field(description="A cell that shows the strongest sign.")
    remedy: str


class RateWithout(Labelled):
    pass_rate: Figure | None


class WithoutSuspects(Entry):
    """The ranking by pass rate, if every suspect were skipped."""

    ranking: list[RateWithout] = Field(description="Best first.")
    order_changes: bool
    lead_is_significant: bool = Field(description="That of the first over the second.")
    lead_was_significant: bool = Field(description="The same, with the suspects.")
