"""`extract`: the part of an answer that a scorer is given."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evals_dagster.scorers.extraction import boxed, code_blocks, json_in
from evals_dagster.scorers.patterns import find, pattern_problem
from evals_dagster.spec.fields import Spec
from evals_dagster.spec.task import Answer

_PARTS = ("first_line", "last_line", "boxed", "code")


class Extract(Spec):
    """Given as text, it is a `part` if it names one, and otherwise a `regex`."""

    part: Literal["first_line", "last_line", "boxed", "code"] | None = Field(
        None, description="That line, or the last box or code block."
    )
    regex: str | None = Field(None, description="Its last match, or that match's first group.")
    json_path: str | None = Field(None, description="In the reply's JSON, as in items.0.name. Also `json`.")
    data: str | None = Field(None, description="In what came beside the text, as in sources.0.")

    @model_validator(mode="wrap")
    @classmethod
    def _reads_short_forms(cls, given: Any, handler: Any) -> Any:
        if isinstance(given, str):
            given = {"part" if given in _PARTS else "regex": str(given)}
        if isinstance(given, dict):
            given = {"json_path" if key == "json" else key: value for key, value in given.items()}
        return handler(given)

    @model_validator(mode="after")
    def _names_one_part(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of part, regex, json and data")
        if self.regex is not None and (problem := pattern_problem(self.regex)):
            raise ValueError(problem)
        return self


def excerpt(extract: Mapping[str, str], answer: Answer) -> str | None:
    """None if the answer has no such part. Raises TimeoutError."""
    ((how, which),), text = extract.items(), answer.text.strip()
    if how == "regex":
        found = find(which, text, last=True)
        return next((group for group in found.groups() if group is not None), found[0]) if found else None
    if how != "part":
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            value = _follow(answer.data if how == "data" else json.loads(json_in(text)), which)
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return None
    if which == "boxed":
        return boxed(text)
    parts = [block.code for block in code_blocks(text)] if which == "code" else text.splitlines()
    return parts[0 if which == "first_line" else -1] if parts else None


def value_at(value: Any, path: str) -> Any:
    """None if there is nothing at that path."""
    with suppress(ValueError, LookupError, TypeError):
        return _follow(value, path)
    return None


def _follow(value: Any, path: str) -> Any:
    for step in filter(None, path.removeprefix("$").replace("[", ".").replace("]", "").split(".")):
        value = value[int(step)] if isinstance(value, list) else value[step]
    return value
