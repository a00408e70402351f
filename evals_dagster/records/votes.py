"""Judges' verdicts and raters' preferences on pairs of cells."""

from operator import not_
from typing import Literal

from pydantic import Field

from evals_dagster.records.fields import optional
from evals_dagster.records.runs import Address, RunInfo
from evals_dagster.records.usage import Usage
from evals_dagster.spec.fields import Record, Text

Side = Literal["left", "right"]
Choice = Literal["left", "right", "tie"]
Pick = Literal["A", "B", "tie"]


class Comparison(Record):
    left: str
    right: str
    blinding_seed: int
    presented_order: tuple[Side, Side] = Field(description="Shown as A and B; a judge then sees the reverse.")
    material_digest: str = Field(
        description="Covers what was compared. If that changes, this stops counting."
    )
    masked: int = Field(0, description="How many identifying names were masked.")
    truncated: bool = False


class JudgeInfo(Record):
    id: str
    model: str
    rubric_version: str


class Presentation(Record):
    """A judge's reply to one order of a pair."""

    order: tuple[Side, Side]
    metrics: dict[str, Pick] = {}
    overall: Pick | None = None
    rationale: Text = ""
    replies: list[Text] = Field([], description="As received, the retry included.")


class Verdict(Record):
    """judgments/<judge>/<pair_id>.json"""

    schema_version: Literal[2] = 2
    pair_id: str
    spec_hash: str
    run: RunInfo
    judge: JudgeInfo
    comparison: Comparison
    metrics: dict[str, Choice] = {}
    overall_preference: Choice | None = None
    rationale: Text = ""
    invalid: bool = False
    infrastructure_error: Text | None = Field(None, description="If set, the next run asks again.")
    presentations: list[Presentation] = []
    usage: Usage = Usage()
    cost_usd: float | None = None
    seconds: float | None = optional("The judge's time, over all its calls.")
    max_characters: int | None = optional("The limit that it was given under.")
    characters: int | None = optional("Any limit from this up shows the judge the same.")
    answered_at: list[Address] = Field([], exclude_if=not_)
    fingerprints: dict[str, str] = Field({}, exclude_if=not_, description="As in a cell's result.")

    @property
    def is_from_a_model(self) -> bool:
        """False for a stub, and where the judge could not be reached."""
        return not (self.run.stub or self.infrastructure_error)


class RaterInfo(Record):
    id: str


class Preference(Record):
    """preferences/<rater>/<pair_id>.json"""

    schema_version: Literal[2] = 2
    pair_id: str
    rater: RaterInfo
    comparison: Comparison
    metrics: dict[str, Choice] = {}
    overall_preference: Choice
    note: Text = ""
    stub: bool = False
    recorded_at: str
