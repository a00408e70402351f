"""Scorer `recorded`: the score that an answer was given where it was made."""

from typing import Any

from pydantic import Field

from evals_dagster.errors import InfrastructureError
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.python import Better, check_from
from evals_dagster.spec.fields import Name
from evals_dagster.spec.names import RECORDED_SCORES
from evals_dagster.spec.task import Answer


class Recorded(ScorerType):
    """The score that came with a recorded answer."""

    key: Name = Field(description="Its name among the attempt's `scores`.")
    threshold: float = Field(1, description="The least score that passes, or the most if lower is better.")
    better: Better | None = Field(None, description="Default: higher, for 0 to 1.")

    def describe(self) -> str:
        bound = "at most" if self.better == "lower" else "at least"
        return f"the recorded score {self.key} is {bound} {self.threshold:g}"

    async def score(self, answer: Answer, grading: Grading) -> Check:
        scores: Any = answer.data.get(RECORDED_SCORES) or {}
        given = scores.get(self.key)
        if given is None and grading.scorer.required:
            raise InfrastructureError(f'the attempt has no score "{self.key}"', cause="not_recorded")
        missing = {"score": 0, "weight": 0, "reason": "No score was recorded."}
        return check_from(given or missing, grading.scorer.name, self.threshold, self.better)
