"""A task's trajectory.json, in Harbor's format ATIF: the conversation that its agent takes up."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from evals_dagster.errors import UsageError
from evals_dagster.kinds.terminal.sources import Unsupported
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import shown
from evals_dagster.spec.messages import Message, ToolCall


class _Part(BaseModel):
    type: str
    text: str | None = None


class _Call(BaseModel):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any] = {}


class _Result(BaseModel):
    source_call_id: str | None = None
    content: str | list[_Part] | None = None


class _Observation(BaseModel):
    results: list[_Result] = []


class _Step(BaseModel):
    source: Literal["system", "user", "agent"]
    message: str | list[_Part] = ""
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None


class _Trajectory(BaseModel):
    steps: list[_Step]


def read_history(path: Path) -> tuple[Message, ...]:
    """As in Harbor, system steps are left out: they set up the agent that was recorded. Raises Unsupported."""
    if not path.is_file():
        return ()
    try:
        steps = _Trajectory.model_validate_json(read_text(path)).steps
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UsageError(
            f"{shown(path)} is not an ATIF trajectory ({place}: {first['msg']}); mend it"
        ) from None
    return tuple(turn for step in steps if step.source != "system" for turn in _turns(step))


def _turns(step: _Step) -> Iterator[Message]:
    calls = [
        ToolCall(id=call.tool_call_id, name=call.function_name, arguments=json.dumps(call.arguments))
        for call in step.tool_calls or []
    ]
    if (text := _text(step.message)) or calls:
        yield Message(role="user" if step.source == "user" else "assistant", text=text, tool_calls=calls)
    results = step.observation.results if step.observation else []
    for call in calls:
        outputs = [_text(result.content) for result in results if result.source_call_id == call.id]
        yield Message(role="tool", tool_call_id=call.id, text="\n".join(outputs) or "[no output]")
    # An agent that writes its commands as text has results that answer no call.
    answered = {call.id for call in calls}
    for result in results:
        if result.source_call_id not in answered and (text := _text(result.content)):
            yield Message(role="user", text=text)


def _text(content: str | list[_Part] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    if any(part.type != "text" for part in content):
        raise Unsupported("pictures or sound in its trajectory.json")
    return "\n".join(part.text or "" for part in content)
