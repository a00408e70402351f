"""Scorer `similarity`: the cosine between the embeddings of a reply and of a reference text."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.models.embeddings import EmbeddingRequest, Vector, vectors_in
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, Question, ScorerType
from evals_dagster.scorers.comparison import References, compared
from evals_dagster.scorers.feedback import WRONG, measured, unfinished
from evals_dagster.spec.fields import Name
from evals_dagster.spec.providers import Endpoint, Model
from evals_dagster.spec.task import Answer


@dataclass(frozen=True)
class _Embed(Question):
    def request(self, model: Model) -> EmbeddingRequest:
        return EmbeddingRequest(model, self.prompt)


class Similarity(ScorerType):
    """The cosine between the embeddings of the reply and of the closest reference."""

    model: Name = Field(description="provider/model: an embedding model of the runner api or local.")
    expected: References = Field(description="The reference text, or a list of them.")
    threshold: float = Field(0.75, ge=0, le=1, description="The least cosine that passes.")
    max_characters: int = Field(24_000, ge=1, description="A longer answer fails, and is not sent.")

    def models(self) -> set[str]:
        return {self.model}

    def check_models(self, endpoints: Mapping[str, Endpoint]) -> None:
        provider = endpoints[self.model].provider
        if provider.runner not in ("api", "local") or provider.api == "anthropic-messages":
            raise UsageError(
                f"{self.model} cannot give embeddings; use a provider with the runner local, "
                "or with the runner api and one of OpenAI's APIs"
            )

    def describe(self) -> str:
        return "\nor\n".join(self.expected)

    def method(self) -> str:
        return (
            f"The cosine between embeddings by {self.model}, to the closest reference. Below 0 counts as 0."
        )

    async def score(self, answer: Answer, grading: Grading) -> Check:
        reply = answer.text.strip()
        if not reply:
            check = WRONG
        elif len(reply) > self.max_characters:
            check = unfinished(f"The answer is over the limit of {self.max_characters:,} characters.")
        else:
            own, *references = await self._embedded([reply, *self.expected], grading)
            check = measured(max(_cosine(own, each) for each in references), self.threshold)
        return compared(check, reply, self.expected)

    async def _embedded(self, texts: list[str], grading: Grading) -> list[Vector]:
        def is_whole(reply: str) -> bool:
            return len(vectors_in(reply)) == len(texts)

        prompt = json.dumps(texts, ensure_ascii=False)
        reply = await grading.ask(_Embed(self.model, prompt, is_answered_by=is_whole))
        if not is_whole(reply):
            raise InfrastructureError(
                f"{self.model} did not give one embedding for each of {len(texts)} texts",
                cause="grader_unreadable",
            )
        return vectors_in(reply)


def _cosine(left: Vector, right: Vector) -> float:
    product = math.fsum(a * b for a, b in zip(left, right, strict=True))
    return product / math.hypot(*left) / math.hypot(*right)
