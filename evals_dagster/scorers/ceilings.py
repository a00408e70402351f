"""Scorers `seconds`, `tokens` and `cost`: the cell used no more than so much."""

from typing import Annotated, Literal

from pydantic import Field

from evals_dagster.errors import InfrastructureError
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.spec.fields import Keyword
from evals_dagster.spec.task import Answer


class Ceiling(ScorerType):
    """The cell used at most `max`. No mode can consult these."""

    scores_the_cell = True

    type: Annotated[Literal["seconds", "tokens", "cost"], Keyword]
    max: float = Field(gt=0, description="For cost, in US dollars.")

    def describe(self) -> str:
        return f"at most {self.max:g}"

    async def score(self, answer: Answer, grading: Grading) -> Check:
        session = grading.session
        if session is None:  # A reference answer, which used nothing.
            return Check(passed=True, score=1)
        used = {
            "seconds": session.wall_clock_seconds,
            "tokens": session.usage.total_tokens,
            "cost": session.cost_usd,
        }[self.type]
        if used is None:
            raise InfrastructureError(
                f"the cell's {self.type} is unknown, since nothing counted it or its model has no price",
                cause="task_error",
            )
        within = used <= self.max
        return Check(passed=within, score=within, output=f"{self.type}: {used:g}, of at most {self.max:g}.")
