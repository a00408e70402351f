"""Scorer `todo`: holds the place of a check that is not written yet."""

from pydantic import Field

from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.feedback import shortened, unfinished
from evals_dagster.spec.task import Answer


class Todo(ScorerType):
    """Never passes: it stands for a check that is not written yet."""

    note: str = Field("", description="What the check should be.")

    def describe(self) -> str:
        return self.note

    async def score(self, answer: Answer, grading: Grading) -> Check:
        check = unfinished("This check is not written yet, so nothing passes it.")
        return check.model_copy(update={"reason": shortened(self.note)})
