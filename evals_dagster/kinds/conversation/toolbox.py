"""The user's own class whose tools run. It is trusted, as a mode is; the model's arguments are not."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from evals_dagster import limits
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.functions.inputs import TaskFunction, load_task_function
from evals_dagster.functions.session import CallFailed, Crashed, Raised, Session, TimedOut
from evals_dagster.kinds.conversation.scorer import VERDICT
from evals_dagster.records import Check
from evals_dagster.scorers.json_schema import validator_for
from evals_dagster.scorers.python import check_from, task_error
from evals_dagster.scorers.tool_call import fault_in_call
from evals_dagster.spec.messages import Message, ToolCall
from evals_dagster.spec.shared_files import once
from evals_dagster.spec.task import Task
from evals_dagster.spec.tools import Tool, arguments_of, names_of, schema_of, tools_from

_ERROR_CHARACTERS = 2000


def checked_tools(given: object) -> tuple[Tool, ...]:
    try:
        tools = tools_from(json.loads(json.dumps(given)))
    except (ValueError, TypeError) as error:
        raise UsageError(str(error)) from None
    for name in names_of(tools):
        try:
            validator_for(json.dumps(schema_of(name, tools)))
        except UsageError as error:
            raise UsageError(f'the parameters of "{name}": {error}') from None
    return tools


@once
def load_toolbox(directory: Path, use: str) -> tuple[TaskFunction, bytes, tuple[Tool, ...]]:
    """With its source, and its tools if the class itself lists them. None is made yet."""
    toolbox, source = load_task_function(directory, "Toolbox", use)
    return toolbox, source, checked_tools(toolbox.description["tools"])


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False


class ToolTimeout(Exception):
    """A call did not return. The model's arguments may be why, so its conversation fails."""


class Toolbox:
    """One attempt's. All its code runs in one thread of a worker process, as a connection to SQLite demands."""

    def __init__(self, loaded: TaskFunction, task: Task) -> None:
        self._loaded, self._task = loaded, task
        self._session = Session(loaded.worker)
        self.tools: tuple[Tool, ...] = ()

    async def __aenter__(self) -> Self:
        try:
            await self._run("__init__", "make", dict(self._task.row))
            self.tools = checked_tools(await self._run("tools", "tools"))
            if not self.tools:
                raise UsageError("there are none; list at least one")
        except BaseException as error:
            self._session.close()
            if isinstance(error, UsageError):
                problem = f"the tools of the toolbox {self._loaded.worker.name}: {error}"
                raise InfrastructureError(problem, cause="task_error") from error
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._session.close()

    async def call(self, call: ToolCall) -> ToolResult:
        """The model is told what went wrong, unless the toolbox names an outside cause with InfrastructureError."""
        if fault := fault_in_call(call.name, call.arguments, self.tools):
            return _error(fault)
        arguments, seconds = arguments_of(call.arguments) or {}, self._task.check_timeout_seconds
        try:
            text, _ = await self._session.call("call", call.name, arguments, seconds=seconds)
        except TimedOut as late:
            raise ToolTimeout(f"its call of {call.name} {late}") from None
        except Raised as error:
            # No traceback, which would show the model the toolbox's source.
            return _error(f"{error.type_name}: {error.message}"[:_ERROR_CHARACTERS])
        except Crashed:
            return _error(f"{call.name} crashed")
        if text is None:
            return _error(f"the result is over {limits.REPLY_BYTES:,} characters long")
        return ToolResult(text)

    async def is_done(self) -> bool:
        return bool(await self._run("done", "done"))

    async def score(self, messages: Sequence[Message]) -> Check | None:
        if not self._loaded.description["scores"]:
            return None
        said = [turn.as_openai() for turn in messages]
        return check_from(await self._run("score", "score", said), VERDICT)

    async def files_read(self) -> dict[str, str]:
        return self._loaded.record(self._session, await self._run("list of files", "files_read"))

    async def _run(self, what: str, method: str, *arguments: object) -> Any:
        try:
            returned = await self._session.call(method, *arguments, seconds=self._task.check_timeout_seconds)
        except CallFailed as failure:
            raise task_error(f"the toolbox's {what}", failure) from failure
        return returned.value


def _error(text: str) -> ToolResult:
    return ToolResult(f"Error: {text}", is_error=True)
