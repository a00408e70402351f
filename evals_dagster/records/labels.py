"""Labels: a person's or a model's word on whether one answer is right."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from evals_dagster.records.fields import optional
from evals_dagster.records.usage import Usage
from evals_dagster.spec.fields import Record, Text
from evals_dagster.spec.names import rater_identity

LabelValue = Literal["right", "wrong", "cannot_tell"]
RaterKind = Literal["person", "model"]
LabelSource = Literal["queue", "chosen"]


class LabelRater(Record):
    id: str = Field(description="A person's name, or provider/model.")
    kind: RaterKind = "person"

    @property
    def key(self) -> tuple[RaterKind, str]:
        return self.kind, rater_identity(self.id)


class Label(Record):
    """labels/<rater>/<cell_id>/<digest>.json, which is never changed. A rater's later label supersedes it."""

    schema_version: Literal[1] = 1
    cell_id: str
    answer_digest: str = Field(description="Covers the question and the answer, and not the grade.")
    rater: LabelRater
    value: LabelValue | None = Field(description="None takes back the rater's earlier label.")
    note: Text = Field("", description="From a model, its reason.")
    source: LabelSource = Field(description="Only a label from the random queue enters an estimate.")
    revision: int = Field(1, ge=1, description="Counts the rater's labels on this answer.")
    scorers_digest: str | None = Field(
        None,
        description="Of the scorers that had graded the answer when the rater first labelled it, if any.",
    )
    stub: bool = False
    recorded_at: str
    usage: Usage | None = optional("Of a model's calls.")

    @property
    def passed(self) -> bool | None:
        return {"right": True, "wrong": False}.get(self.value or "")


def latest_labels(labels: Iterable[Label]) -> list[Label]:
    """Each rater's last word on each answer, which may be a withdrawal. Sorted by cell and rater."""
    # By revision first, since the clocks of two machines may disagree.
    in_turn = sorted(labels, key=lambda label: (label.revision, label.recorded_at, label.value or ""))
    last = {(label.cell_id, label.rater.key, label.answer_digest): label for label in in_turn}
    return [last[key] for key in sorted(last)]
