"""A parsed spec, from a file or from a Python call, which can say where each of its values stands."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.spec.fields import field_name
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import shown
from evals_dagster.spec.yaml_reader import KeyPath, read_yaml

M = TypeVar("M", bound=BaseModel)

PLACE = r"[^\n:]+:\d+|argument [^\n:]+"
"""Matches what `Document.place` returns."""

_MOST_ERRORS = 10
_REMEDIES = {
    "missing": "missing; add this key",
    "model_type": "expected keys and values under it, as in `key: value`",
    "dict_type": "expected keys and values under it, as in `key: value`",
    "list_type": "expected a list, as in `[a, b]`",
    "string_type": "expected text; put quotes around it",
    "too_short": "empty; give at least one",
    "string_too_short": "empty; give it a value",
}


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    lines: Mapping[KeyPath, int]

    @classmethod
    def read(cls, path: Path) -> "Document":
        text = read_text(path, limits.SPEC_BYTES)
        data, lines = read_yaml(text, shown(path))
        if data is None:
            raise UsageError(f"{shown(path)}:1: the file is empty; write its keys")
        return cls(path, data, lines)

    def part(self, data: Any, *at: str | int) -> Self:
        """`data`, which stands at `at`, as a document of its own."""
        steps = tuple(map(_normal, at))
        below = {path: line for path, line in self._lines.items() if path[: len(steps)] == steps}
        lines: dict[KeyPath, int] = {path[len(steps) :]: line for path, line in below.items()}
        lines.setdefault((), self.line(*at))
        return replace(self, data=data, lines=lines)

    def parse(self, model: type[M]) -> M:
        return self.parse_part(model, self.data, ())

    def parse_part(self, model: type[M], data: Any, at: KeyPath) -> M:
        try:
            return model.model_validate(data)
        except ValidationError as invalid:
            # Input values are left out of the traceback too, since one of them may be a key.
            raise UsageError(
                "\n".join(self._explain(e, at) for e in invalid.errors()[:_MOST_ERRORS])
            ) from None

    def error(self, at: KeyPath, message: str) -> UsageError:
        key = ".".join(step for step in at if isinstance(step, str))
        return UsageError(f"{self.place(*at)}: {key + ': ' if key else ''}{message}")

    @contextmanager
    def blame(self, *at: str | int) -> Iterator[None]:
        """Puts this file's line and key in front of errors that name no line of their own."""
        try:
            yield
        except UsageError as error:
            if (blamed := self.blamed(error, *at)) is error:
                raise
            raise blamed from error

    def blamed(self, error: UsageError, *at: str | int) -> UsageError:
        message = str(error)
        if re.match(f"({PLACE}): ", message):
            return error
        if not at and (named := re.match(r"([a-z_.]+): ", message)):
            at, message = tuple(named[1].split(".")), message[named.end() :]
        return self.error(at, message)

    def place(self, *at: str | int) -> str:
        return f"{shown(self.path)}:{self.line(*at)}"

    def line(self, *at: str | int) -> int:
        """Of the value at `at`, or else of the nearest one around it."""
        steps = tuple(map(_normal, at))
        around = (steps[:length] for length in range(len(steps), -1, -1))
        return next((self._lines[path] for path in around if path in self._lines), 1)

    @cached_property
    def _lines(self) -> dict[tuple[str, ...], int]:
        return {tuple(map(_normal, path)): line for path, line in self.lines.items()}

    def _explain(self, error: ErrorDetails, at: KeyPath) -> str:
        context, value = error.get("ctx", {}), error["input"]
        at = (*at, *(step for step in error["loc"] if step != "[key]"))
        if error["type"] == "key":
            return str(self.error((*at, context["key"]), error["msg"]))
        if error["type"] == "literal_error":
            choices = re.findall(r"[\w-]+", context["expected"].replace(" or ", " "))
            message = f'"{value}" is not allowed; {suggest(str(value), choices)}'
        elif error["type"] == "value_error":
            message = str(context["error"])
        elif not (message := _REMEDIES.get(error["type"], "")):
            message = error["msg"].replace("Input should", "should").replace("String should", "should")
            message = message.partition(", unable")[0]
            if isinstance(value, str) and "api_key" not in at:
                message = f'"{value[:80]}" {message}'
        if at and at[-1] == "api_key" and error["type"] == "model_type":
            message = "write either {env: NAME} or {literal: KEY}, or {command: COMMAND} to fetch it"
        return str(self.error(at, message))


@dataclass(frozen=True)
class Arguments(Document):
    """The arguments of a Python call. Paths in them start from the directory of `path`."""

    names: Mapping[KeyPath, str]
    """The argument that gives each of these keys. Any other key is an argument by its own name."""

    def error(self, at: KeyPath, message: str) -> UsageError:
        return UsageError(f"{self.place(*at)}: {message}" if at else message)

    def place(self, *at: str | int) -> str:
        for keys, name in self.names.items():
            if at[: len(keys)] == keys:
                at = (name, *at[len(keys) :])
                break
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at)
        return f"argument {path.lstrip('.') or 'rows'}"


def _normal(step: str | int) -> str:
    return field_name(str(step))
