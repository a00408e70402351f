"""Scorer `rubric`: a model grades one answer against written criteria."""

import json
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, model_validator

from evals_dagster.records import Check
from evals_dagster.scorers.asking import Fence, ask_until_readable, data_blocks
from evals_dagster.scorers.base import Grading, Question, ScorerType
from evals_dagster.scorers.feedback import WRONG, text_of, unfinished
from evals_dagster.scorers.grader_replies import GraderVerdict, read_any_grade, read_grade, read_named_grade
from evals_dagster.spec.fields import Name, Thinking
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.media import input_needed
from evals_dagster.spec.messages import from_openai
from evals_dagster.spec.names import RECORDED_SCORES
from evals_dagster.spec.task import Answer, Task
from evals_dagster.views.blocks import Conversation
from evals_dagster.views.text import text_of as readable

_SCHEMA = {
    "type": "object",
    "properties": {
        "rationale": {"type": "string"},
        "pass": {"type": "boolean", "enum": [True, False]},
        "score": {"type": "number", "minimum": 0, "maximum": 1},
    },
    "required": ["rationale", "pass", "score"],
}
_PLACE = re.compile(r"\{\{?(input|output|criteria)\}\}?")
_FIRST_LIMIT = 60_000
"""Version 1 cut each text to this length, unless `max_characters` gave another."""


class Rubric(ScorerType):
    """A model grades the answer."""

    version = 2
    oldest_version = 1

    model: Name = Field(description="provider/model, from models.yaml.")
    criteria: str = Field("", description="What a right answer is like.")
    prompt: str = Field("", description="Your own, in which {output}, {input} and {criteria} are filled.")
    grades: dict[Name, Annotated[float, Field(ge=0, le=1)]] = Field(
        {},
        description="The grades to pick from, each with its score. Only the best passes, unless `threshold` is set.",
    )
    thinking: Thinking = Field("off", description="How much it may reason.")
    threshold: float = Field(0, ge=0, le=1, description="A pass also needs at least this score.")
    max_characters: int | None = Field(None, ge=200, description="A longer answer fails, and is not sent.")
    pictures: bool = Field(
        True, description="Whether the grader is sent the task's pictures and other files."
    )

    @model_validator(mode="after")
    def _can_grade(self) -> Self:
        places = _PLACE.findall(self.prompt)
        if not (self.criteria or self.prompt):
            raise ValueError("give criteria, or a prompt of your own")
        if self.prompt and "output" not in places:
            raise ValueError("the prompt must show the grader the answer; put {output} in it")
        if self.prompt and bool(self.criteria) != ("criteria" in places):
            raise ValueError("give both criteria and {criteria} in the prompt, or neither")
        if self.grades and len(set(self.grades.values())) < 2:
            raise ValueError("give grades of at least two scores, as in {good: 1, bad: 0}")
        if len({name.casefold() for name in self.grades}) < len(self.grades):
            raise ValueError("two grades differ only in letter case; rename one")
        return self

    def settings(self) -> dict[str, JsonValue]:
        # That limit was the default, and so has never been hashed.
        return {k: v for k, v in super().settings().items() if (k, v) != ("max_characters", _FIRST_LIMIT)}

    def models(self) -> set[str]:
        return {self.model}

    def attachments_for(self, task: Task) -> Tree:
        return self._files(task, "image", "pdf")

    def _files(self, task: Task, *inputs: str) -> Tree:
        return task.media_files.without(lambda name: not self.pictures or input_needed(name) not in inputs)

    def describe(self) -> str:
        return self.criteria or self.prompt

    async def score(self, answer: Answer, grading: Grading) -> Check:
        if answer.is_empty:
            return WRONG
        parts = _parts(grading.task, answer)
        graded = [text for title, text in parts.items() if title != "Task"]
        if grading.scorer.version == 1:
            return await self._ask(
                grading, self._prompt(parts, self.max_characters or _FIRST_LIMIT), read_any_grade
            )
        if self.max_characters and max(len(text.strip()) for text in graded) > self.max_characters:
            return unfinished(f"The answer is over the limit of {self.max_characters:,} characters.")
        files, prompt = self.attachments_for(grading.task), self._prompt(parts)
        if files.files:
            are_pictures = all(input_needed(name) == "image" for name in files.files)
            prompt += f"\n\nThe attached {'pictures' if are_pictures else 'files'} came with the task."
        read = partial(read_grade, answer="\n".join(graded))
        if self.grades:
            least = self.threshold or max(self.grades.values())
            read = partial(read_named_grade, answer="\n".join(graded), grades=self.grades, threshold=least)
        return await self._ask(grading, prompt, read, files, self._files(grading.task, "audio"))

    async def _ask(
        self,
        grading: Grading,
        prompt: str,
        read: Callable[[str], GraderVerdict],
        files: Tree = NO_FILES,
        recordings: Tree = NO_FILES,
    ) -> Check:
        question = Question(
            self.model, prompt, self.thinking, self._schema(), attachments=files, recordings=recordings
        )
        passed, score, rationale = await ask_until_readable(grading.ask, question, read)
        passed = passed and score >= self.threshold
        # The rationale can quote the criteria, and so the right answer. No mode is told it.
        return Check(passed=passed, score=score, output="Passed." if passed else "Failed.", reason=rationale)

    def _schema(self) -> dict[str, Any]:
        if not self.grades:
            return _SCHEMA
        properties = {"rationale": {"type": "string"}, "grade": {"type": "string", "enum": list(self.grades)}}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def _prompt(self, parts: dict[str, str], cut_to: int = sys.maxsize) -> str:
        if self.prompt:
            return "\n\n".join([*self._own_prompt(parts), self._form()])
        warning, *blocks = data_blocks(parts, cut_to)
        opening = [f"Grade an answer by the criteria. {warning}", f"Criteria:\n{self.criteria.strip()}"]
        return "\n\n".join([*opening, *blocks, self._form()])

    def _own_prompt(self, parts: dict[str, str]) -> list[str]:
        fence = Fence(parts)
        output = "\n\n".join(
            text if title == "Answer" else f"{title}:\n{text}"
            for title, text in parts.items()
            if title != "Task" and text.strip()
        )
        values = {
            "input": fence.around(parts["Task"]),
            "output": fence.around(output),
            "criteria": self.criteria,
        }
        return [fence.warning, _PLACE.sub(lambda place: values[place[1]], self.prompt).strip()]

    def _form(self) -> str:
        if self.grades:
            # Sorted, since a bundle does not keep the order of a mapping.
            names = sorted(self.grades, key=lambda name: (-self.grades[name], name))
            return (
                f"Pick one of the grades {json.dumps(names, ensure_ascii=False)}, and say why in a sentence or two. "
                'Reply with one JSON object of this form:\n{"rationale": "...", "grade": "..."}'
            )
        return (
            "Say whether the answer meets the criteria, how well from 0 to 1, and why in a sentence or two. "
            'Reply with one JSON object of this form:\n{"pass": <true or false>, "score": <0 to 1>, '
            '"rationale": "..."}'
        )


def _parts(task: Task, answer: Answer) -> dict[str, str]:
    """What the grader is shown, by title."""
    earlier = [f"{message.role}: {message.plain_text}" for message in task.messages]
    data = {key: value for key, value in answer.data.items() if key != RECORDED_SCORES}
    parts = {
        "Task": "\n\n".join([*earlier, task.prompt]),
        "Answer": answer.text,
        "The answer's changes to the repository": text_of(answer.patch or b""),
        "What came with the answer": json.dumps(data, ensure_ascii=False) if data else "",
    }
    turns: Any = answer.data.get("messages")
    if task.dialogue and turns:
        # A kind may have scored the attempt already, under the name of a scorer.
        left_out = {"messages", "tool_calls", "tools", "ended", *(scorer.name for scorer in task.scorers)}
        rest = {key: value for key, value in data.items() if key not in left_out}
        parts |= {
            "Task": "",
            "What came with the answer": json.dumps(rest, ensure_ascii=False) if rest else "",
        }
        title = "The whole conversation, in which the assistant is to be graded"
        parts = {title: readable([Conversation.of(from_openai(turns))]), **parts}
    return parts
