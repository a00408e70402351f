"""The settings of the runner `recorded`, and how they read an attempt from a row."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from evals_dagster.errors import UsageError
from evals_dagster.runners.base import RunnerType
from evals_dagster.spec.fields import JsonText, Record, Unquoted
from evals_dagster.spec.providers import Model, Provider
from evals_dagster.spec.templates import BadValue, template_for

RUNNER = RunnerType(
    "evals_dagster.runners.recorded:RecordedRunner",
    takes_attachments=True,
    takes_messages=True,
    takes_media_in_messages=True,
    takes_tools=True,
    takes_schema=True,
    honours=(),
    calls_a_model=False,
)


class TranscriptFile(Record):
    """Holds a long transcript. The digest is in the row, so the cell's hash covers the content."""

    file: str
    digest: str


def _score(given: Any) -> Any:
    return given if isinstance(given, dict) else {"score": given}


class RecordedScore(Record):
    model_config = ConfigDict(extra="forbid")

    score: float
    reason: str = ""
    read: str | None = None
    expected: str | None = None


class RecordedAttempt(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    answer: str | None = None
    tool_calls: list[dict[str, Any]] = []
    messages: list[dict[str, Any]] | TranscriptFile = []
    usage: dict[str, Any] = {}
    seconds: float = Field(0, ge=0)
    error: str | None = None
    scores: dict[str, Annotated[RecordedScore, BeforeValidator(_score)]] = {}
    data: dict[str, Any] = {}
    calls: int = Field(1, ge=0)
    model: str | None = None
    stop_reason: str | None = None
    invalid: str | None = Field(None, description="Why the attempt says nothing about the contestant.")


class RecordedModel(Model):
    answer: str | None = Field(None, description='Runner recorded: the reply, as in "{{reply}}".')
    tool_calls: str | None = Field(None, description="The calls that came with it.")
    messages: str | None = Field(None, description="The turns that followed the prompt.")
    usage: str | None = Field(None, description="Token counts, as an API reports them.")
    seconds: str | None = Field(None, description="How long it took.")
    error: str | None = Field(None, description="Where it has a value, the attempt failed.")
    scores: str | None = Field(None, description="Numbers by name, for the scorer recorded.")
    data: str | None = Field(None, description="What came beside the reply, such as sources.")
    attempts: str | None = Field(
        None, description="In place of those keys, a list of them for each repetition."
    )
    repetitions: int | None = Field(None, ge=1, description="The most `attempts` to take.")

    @model_validator(mode="after")
    def _says_where_the_answers_are(self) -> Self:
        given = self.templates.keys()
        if self.attempts and len(given) > 1:
            raise ValueError(f"each of `attempts` holds its own {min(given - {'attempts'})}; remove this key")
        if not given & {"answer", "tool_calls", "messages", "attempts"}:
            raise ValueError('say where the rows hold its answers, as in answer: "{{reply}}"')
        if self.repetitions and not self.attempts:
            raise ValueError("repetitions needs a list of `attempts` to take them from")
        if key := next((key for key, text in self.templates.items() if "{{" not in text), None):
            raise ValueError(f'{key} names no column; write it as in "{{{{{self.templates[key]}}}}}"')
        return self

    @property
    def templates(self) -> dict[str, str]:
        keys = (*RecordedAttempt.model_fields, "attempts")
        return {key: text for key in keys if (text := vars(self).get(key))}

    @property
    def most_repetitions(self) -> int | None:
        return self.repetitions if self.attempts else 1

    def attempts_in(self, row: Mapping[str, Any]) -> list[RecordedAttempt | None]:
        """One for each repetition. Raises UsageError for a value of the wrong shape."""
        values = {key: _value(key, template, row) for key, template in self.templates.items()}
        listed = (values["attempts"] or []) if self.attempts else [values]
        if not isinstance(listed, list):
            raise UsageError("attempts: expected a list, with an item for each repetition")
        return [None if each is None else _attempt(each) for each in listed]


def _value(key: str, template: str, row: Mapping[str, Any]) -> Any:
    """None where the row has no value: a log leaves out what an attempt did not have."""
    try:
        text = template_for(template, row).fill(row)
    except BadValue:
        return None
    if key == "answer" or (key == "error" and not isinstance(text, JsonText | Unquoted)):
        return str(text)
    if key == "error":
        return str(text) if json.loads(text) else None
    try:
        # A table's cell holds a list or a mapping as JSON.
        return json.loads(text) if text.strip() else None
    except (ValueError, RecursionError):
        raise UsageError(
            f"{key}: {text[:60]!r} is not {'a number' if key == 'seconds' else 'JSON'}"
        ) from None


def _attempt(given: Any) -> RecordedAttempt:
    keys = given if isinstance(given, dict) else {"answer": given}
    if isinstance(keys.get("tool_calls"), dict):
        keys = keys | {"tool_calls": [keys["tool_calls"]]}
    try:
        return RecordedAttempt.model_validate({key: each for key, each in keys.items() if each is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{fault['loc'][0]}: {fault['msg']}") from None


class Settings(Provider):
    used_keys = frozenset()
    is_an_application = True
    is_recorded = True

    concurrency: int = Field(32, ge=1, le=2000, description="Answers read at once.")
    models: list[RecordedModel] = Field(min_length=1, description="Each says which columns hold its answers.")  # type: ignore[assignment]

    def uses(self, key: str) -> bool:
        return super().uses(key) or key in RecordedModel.model_fields.keys() - Model.model_fields.keys()
