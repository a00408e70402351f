"""Scorers of an application that answers from retrieved sources: what it found, and whether it kept to that."""

import json
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from evals_dagster.records import Check
from evals_dagster.scorers.asking import ask_until_readable, data_blocks
from evals_dagster.scorers.base import Grading, Question, ScorerType
from evals_dagster.scorers.comparison import References, compared
from evals_dagster.scorers.excerpts import value_at
from evals_dagster.scorers.feedback import WRONG, measured, shortened, unfinished
from evals_dagster.scorers.grader_replies import read_claims
from evals_dagster.spec.fields import Keyword, Name, Thinking
from evals_dagster.spec.task import Answer

_SOURCES = "The path of the sources in what came beside the text."
_CLAIM = {
    "type": "object",
    "properties": {"claim": {"type": "string"}, "supported": {"type": "boolean", "enum": [True, False]}},
    "required": ["claim", "supported"],
}
_CLAIMS = {
    "type": "object",
    "properties": {"claims": {"type": "array", "items": _CLAIM}},
    "required": ["claims"],
}


class Retrieval(ScorerType):
    """The share of the retrieved sources that are relevant, or of the relevant ones that were retrieved."""

    type: Annotated[Literal["retrieval_precision", "retrieval_recall"], Keyword] = "retrieval_recall"
    expected: References = Field(description="The ids of the relevant sources.")
    sources: Name = Field("sources", description=_SOURCES)
    id: Name = Field("id", description="Where a source is a mapping, the path of its id.")
    k: int | None = Field(None, ge=1, description="Only the first k sources count.")
    threshold: float = Field(1, ge=0, le=1, description="The least share that passes.")

    def describe(self) -> str:
        return ", ".join(self.expected)

    def method(self) -> str:
        found = f"first {self.k} sources" if self.k else "retrieved sources"
        if self.type == "retrieval_recall":
            return f"The share of the relevant sources that are among the {found}."
        return f"The share of the {found} that are relevant."

    async def score(self, answer: Answer, grading: Grading) -> Check:
        expected = [", ".join(self.expected)]
        if (sources := _sources_of(answer, self.sources)) is None:
            return compared(_without_sources(self.sources), "", expected)
        ids = [value_at(each, self.id) if isinstance(each, dict) else each for each in sources[: self.k]]
        if not all(type(each) in (str, int) for each in ids):
            problem = f'A source has no id at "{self.id}", which the scorer\'s `id` names.'
            return compared(unfinished(problem), _as_text(sources), expected)
        # Several passages of one document are one source.
        found, relevant = dict.fromkeys(str(each).strip() for each in ids), set(self.expected)
        whole = relevant if self.type == "retrieval_recall" else found
        share = len(relevant.intersection(found)) / len(whole) if whole else 0
        return compared(measured(share, self.threshold), ", ".join(found), expected)


class Faithfulness(ScorerType):
    """The share of an answer's claims that its sources support, as in Es et al. 2023 (RAGAS)."""

    model: Name = Field(description="provider/model, from models.yaml.")
    sources: Name = Field("sources", description=_SOURCES)
    context: References | None = Field(None, description="The sources' text, if the row has it.")
    thinking: Thinking = Field("off", description="How much it may reason.")
    threshold: float = Field(1, ge=0, le=1, description="The least share that passes.")

    def models(self) -> set[str]:
        return {self.model}

    def describe(self) -> str:
        return "It claims only what its sources support."

    def method(self) -> str:
        return f"The share of an answer's claims that its sources support, as {self.model} reads them."

    async def score(self, answer: Answer, grading: Grading) -> Check:
        if not (reply := answer.text.strip()):
            return WRONG
        sources: list[Any] | None = self.context or _sources_of(answer, self.sources)
        if sources is None:
            return compared(_without_sources(self.sources), reply, [])
        context = "\n\n".join(map(_as_text, sources)) or "(none)"
        warning, *blocks = data_blocks({"Question": grading.task.prompt, "Sources": context, "Answer": reply})
        prompt = "\n\n".join(
            [
                f"Check an answer against its sources. {warning}",
                *blocks,
                "Split the answer into its separate claims of fact, and leave none out. A claim is supported "
                "only if the sources state it or it follows from them: what you know yourself does not count. "
                "If the answer claims nothing, as when it declines to answer, give all of it as one supported "
                "claim. Reply with one JSON object of this form:\n"
                '{"claims": [{"claim": "...", "supported": <true or false>}]}',
            ]
        )
        claims = await ask_until_readable(
            grading.ask,
            Question(self.model, prompt, self.thinking, _CLAIMS),
            partial(read_claims, graded=f"{context}\n{reply}"),
        )
        unsupported = [claim for claim, is_supported in claims if not is_supported]
        lines = [f"{len(claims) - len(unsupported)} of {len(claims)} claims are supported."]
        lines += (f"Unsupported: {claim}" for claim in unsupported)
        check = measured(1 - len(unsupported) / len(claims), self.threshold)
        return compared(check.model_copy(update={"reason": shortened("\n".join(lines))}), reply, [context])


def _sources_of(answer: Answer, path: str) -> list[Any] | None:
    found = value_at(answer.data, path)
    return found if found is None or isinstance(found, list) else [found]


def _without_sources(path: str) -> Check:
    return unfinished(f'Nothing came beside the answer at "{path}", which the scorer\'s `sources` names.')


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
