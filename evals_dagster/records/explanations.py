"""What a model made of stored cells in `evals explain`. All of it is model-labelled, and no score rests on it."""

from typing import Literal

from pydantic import Field

from evals_dagster.records.usage import Usage
from evals_dagster.spec.fields import Record, Text


class NamedCause(Record):
    name: Text
    description: Text


class Proposal(Record):
    """explanations/<model>/causes.json: the causes that a model proposed from a sample of the failures."""

    schema_version: Literal[1] = 1
    model: str
    causes: list[NamedCause]
    sample: dict[str, str] = Field(description="By cell id, the digest of what the model read.")
    usage: Usage
    recorded_at: str


class Explanation(Record):
    """explanations/<model>/cells/<cell_id>.json"""

    schema_version: Literal[1] = 1
    cell_id: str
    model: str
    digest: str = Field(description="Covers the question, the answer and, for a failure, what graded it.")
    about: Literal["failure", "cheating"] = Field(description="A pass is read for cheating.")
    finding: NamedCause | None = Field(description="None if it found nothing, or its finding was dropped.")
    quote: Text = Field("", description="The words of the cell that the finding rests on.")
    dropped: str | None = Field(None, description="Why the model's reply does not count.")
    truncated: bool = Field(False, description="The model was shown only part of the cell.")
    usage: Usage
    recorded_at: str
