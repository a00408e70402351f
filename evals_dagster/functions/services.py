"""What a worker process serves: an application, a prompt, a scorer or a toolbox. Only JSON goes in and out."""

import inspect
import json
import os
import reprlib
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.functions.clock import awaited
from evals_dagster.functions.importing import import_function
from evals_dagster.functions.parameters import inputs_of
from evals_dagster.functions.reads import WATCH_VARIABLE, WORKING_SINCE, Reads

State = dict[str, Any]

_MOST_NESTING = 8


class Application:
    def __init__(self, use: str, directory: str, pickled: str | None) -> None:
        self._reads = Reads(Path(directory)) if pickled or WATCH_VARIABLE in os.environ else None
        imported = import_function(use, directory, pickled)
        self._function = imported.function
        self._positional, self._named = inputs_of(self._function, use)
        self.description = imported.description(takes=[*self._positional, *self._named])
        as_json("")  # So that what it imports is no part of the first answer's time.

    def answer(self, _: State, given: dict[str, Any]) -> str | None:
        positional = [given.get(name, given["prompt"]) for name in self._positional]
        returned = awaited(self._function(*positional, **{n: given[n] for n in self._named if n in given}))
        if inspect.isasyncgen(returned):
            returned = _joined(awaited(_gathered(returned)))
        elif inspect.isgenerator(returned):
            returned = _joined(returned)
        return as_json(returned)

    def files_read(self, _: State) -> list[str]:
        return self._reads.paths() if self._reads else []

    def new_files_read(self, _: State) -> list[str]:
        return self._reads.new_paths() if self._reads else []


async def _gathered(pieces: AsyncIterator[Any]) -> list[Any]:
    gathered, size = [], 0
    async for piece in pieces:
        gathered.append(piece)
        if (size := size + _size(piece)) > limits.REPLY_BYTES:
            break
    return gathered


def _joined(pieces: Iterable[Any]) -> Any:
    """A generator that never ends is left once it is over the limit."""
    gathered, size = [], 0
    for piece in pieces:
        gathered.append(piece)
        if (size := size + _size(piece)) > limits.REPLY_BYTES:
            break
    return "".join(gathered) if all(isinstance(piece, str) for piece in gathered) else gathered


def _size(piece: Any) -> int:
    return len(piece) if isinstance(piece, str) else 1


def as_json(returned: Any) -> str | None:
    """None if it is too long. What has no JSON form is written as text."""
    from pydantic_core import to_json

    content = to_json(_encodable(returned), fallback=str, inf_nan_mode="null", bytes_mode="base64")
    return content.decode() if len(content) <= limits.REPLY_BYTES else None


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


class _OfATask:
    """A task's function, whose results rest on the files that it reads."""

    def __init__(self, use: str, directory: str, pickled: str | None) -> None:
        self._reads = Reads(Path(directory))
        imported = import_function(use, directory, pickled)
        self._function = imported.function
        paths = self._reads.paths()
        self._modules = [path for path in paths if path.endswith(".py")]
        self._paths_seen, self._sessions_that_read = len(paths), 0
        self.description = imported.description(modules=self._modules, read_on_import=paths)

    def files_read(self, _: State) -> dict[str, Any]:
        paths = self._reads.paths()
        self._sessions_that_read += len(paths) > self._paths_seen
        self._paths_seen = len(paths)
        return {"paths": sorted(set(paths).difference(self._modules)), "sessions": self._sessions_that_read}


class Prompt(_OfATask):
    def word(self, state: State, row: Any) -> tuple[Any, Any]:
        """The text or the messages, and the files read."""
        WORKING_SINCE.set(time.time())
        return json.loads(json.dumps(awaited(self._function(row)))), self.files_read(state)


class Scorer(_OfATask):
    def __init__(self, use: str, directory: str, pickled: str | None) -> None:
        super().__init__(use, directory, pickled)
        try:
            signature = inspect.signature(self._function)
            extras = [name for name in ("data", "patch") if name in signature.parameters]
            self._takes_row = _takes_row(signature, extras)
        except (TypeError, ValueError):
            raise UsageError(
                f'use: "{use}" cannot be called as f(output, row); give it those two parameters'
            ) from None
        self.description["extras"] = extras

    def score(self, state: State, output: str, row: Any, extras: dict[str, Any]) -> tuple[Any, Any]:
        """The verdict, and the files read."""
        WORKING_SINCE.set(time.time())
        if extras.get("patch") is not None:
            extras["patch"] = extras["patch"].encode("latin-1")
        given = (output, row) if self._takes_row else (output,)
        return _verdict(awaited(self._function(*given, **extras))), self.files_read(state)


def _takes_row(signature: inspect.Signature, extras: list[str]) -> bool:
    """Raises TypeError if it can be called neither as f(output, row) nor as f(output)."""
    with suppress(TypeError):
        return bool(signature.bind("", {}, **dict.fromkeys(extras)))
    signature.bind("", **dict.fromkeys(extras))
    return False


def _verdict(value: Any, depth: int = 0) -> Any:
    """With NumPy's truths and numbers as Python's, and any other object as text, which is no verdict."""
    if value is None or type(value).__name__ in ("bool", "bool_"):
        return None if value is None else bool(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, Mapping) and depth < _MOST_NESTING:
        texts = () if depth else ("reason", "read", "expected")
        return {
            str(key): _verdict(("" if item is None else str(item)) if key in texts else item, depth + 1)
            for key, item in value.items()
        }
    return value[: limits.CHECK_OUTPUT_BYTES] if isinstance(value, str) else reprlib.repr(value)


class Toolbox(_OfATask):
    def __init__(self, use: str, directory: str, pickled: str | None) -> None:
        super().__init__(use, directory, pickled)
        self._class = self._function
        try:
            inspect.signature(self._class).bind({})
        except (TypeError, ValueError):
            raise UsageError(f'"{use}" cannot be made as Class(row); give it __init__(self, row)') from None
        if not inspect.isclass(self._class) or not hasattr(self._class, "call"):
            raise UsageError(f'"{use}" must be a class with the method call(name, arguments)')
        tools = getattr(self._class, "tools", None)
        self.description.update(
            tools=_tools(tools) if isinstance(tools, list | tuple) else [],
            scores=callable(getattr(self._class, "score", None)),
        )

    def make(self, state: State, row: Any) -> None:
        WORKING_SINCE.set(time.time())
        state["toolbox"] = self._class(row)

    def tools(self, state: State) -> Any:
        return _tools(_value(state["toolbox"].tools))

    def call(self, state: State, name: str, arguments: Any) -> str | None:
        """None if the result is too long."""
        result = awaited(state["toolbox"].call(name, arguments))
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
        return text if len(text) <= limits.REPLY_BYTES else None

    def done(self, state: State) -> bool:
        return bool(_value(getattr(state["toolbox"], "done", False)))

    def score(self, state: State, messages: Any) -> Any:
        return _verdict(awaited(state["toolbox"].score(messages)))


def _value(member: Any) -> Any:
    """An attribute, a property and a method all do."""
    return awaited(member() if callable(member) else member)


def _tools(given: Any) -> Any:
    try:
        return json.loads(json.dumps(given))
    except (ValueError, TypeError) as error:
        raise UsageError(f"its tools are not JSON: {error}") from None
