"""Brings messages to the shape of Chat Completions, from those of other APIs, Inspect and OpenTelemetry."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.scorers.json_schema import validator_for
from evals_dagster.spec.messages import ROLES
from evals_dagster.spec.parts import read_part
from evals_dagster.spec.tools import tools_from

Turn = dict[str, Any]
LeftOut = Callable[[str], None]

_ROLES = ROLES | {"human": "user", "ai": "assistant", "model": "assistant", "agent": "assistant"}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "server_tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def read_turns(given: Iterable[Any], left_out: LeftOut) -> list[Turn]:
    """Every call gets an id, and every result a call. One that answers no call becomes a turn of the user's."""
    turns: list[Turn] = []
    waiting: list[str] = []
    for turn in (turn for message in given for turn in _turns_in(message, left_out)):
        for index, call in enumerate(turn.get("tool_calls", ())):
            call["id"] = str(call["id"] or f"c{len(turns):05}{index:03}")
            waiting.append(call["id"])
        if turn["role"] == "tool":
            if (answered := turn.get("tool_call_id") or next(iter(waiting), None)) in waiting:
                waiting.remove(answered)
                turn["tool_call_id"] = answered
            else:
                turn = {"role": "user", "content": turn["content"]}
        turns.append(turn)
    return turns


def _turns_in(message: Any, left_out: LeftOut) -> Iterator[Turn]:
    if "role" not in message and message.get("type") in (*_CALLS, *_RESULTS, "reasoning"):
        message = {"role": "assistant", "content": [message]}  # An item of OpenAI's Responses API.
    role = message["role"].strip().lower()
    if (role := _ROLES.get(role, role)) not in ("system", "user", "assistant", "tool"):
        left_out(f'the role "{role[:40]}", whose message is imported as the user\'s')
        role = "user"
    if role == "user" and message.get("tool_call_id"):  # As some instrumentations label a tool's result.
        role = "tool"
    content = message.get("content") or message.get("parts") or message.get("refusal") or []
    calls = [*(message.get("tool_calls") or []), *filter(None, [message.get("function_call")])]
    thoughts = [as_text(message.get("reasoning_content") or message.get("reasoning"))]
    parts: list[Any] = []
    results: list[Turn] = []
    for part in map(_typed, content if isinstance(content, list) else [content]):
        kind = part.get("type", "text" if "text" in part else None) if isinstance(part, dict) else None
        if kind is None:
            parts.append(as_text(part))
        elif kind in _TEXTS:
            parts.append(as_text(_first(part, "text", "content", "refusal")))
        elif kind in ("reasoning", "thinking", "redacted_thinking"):
            said = _first(part, "reasoning", "thinking", "content", "text", "summary")
            thoughts.append(as_text(part.get("summary") if part.get("redacted") else said))
        elif kind in _CALLS or kind in _RESULTS:
            calls += [part] if kind in _CALLS else []
            results += _result_in(part, left_out)
        else:
            parts.append(_media(part, left_out) if role == "user" else _placeholder(part, left_out))
    turn = {"role": role, "content": _joined(parts)}
    if role == "tool" and message.get("error"):
        turn["content"] = turn["content"] or as_text(message["error"])
    more = {
        "tool_calls": list(map(_call, calls)),
        "tool_call_id": role == "tool" and as_text(message.get("tool_call_id")),
        "reasoning_content": "\n\n".join(filter(None, thoughts)),
    }
    turn |= {key: value for key, value in more.items() if value}
    own = [turn] if parts or calls or not results else []
    # A result follows the call that is beside it, and precedes what the user adds to it.
    yield from [*own, *results] if calls else [*results, *own]


def _typed(part: Any) -> Any:
    """Gemini's parts have no type: the key that is set says what they are."""
    if not isinstance(part, dict) or "type" in part:
        return part
    if call := _first(part, "function_call", "functionCall"):
        return {"type": "tool_call"} | call
    if result := _first(part, "function_response", "functionResponse"):
        return {"type": "tool_call_response"} | result
    return part | {"type": "thinking"} if part.get("thought") is True else part


def _first(mapping: dict[str, Any], *keys: str) -> Any:
    return next((mapping[key] for key in keys if mapping.get(key) not in (None, "", [])), None)


def _call(given: dict[str, Any]) -> dict[str, Any]:
    function = given.get("function") or given.get("custom") or given
    if isinstance(function, str):  # As Inspect writes it.
        function = given | {"name": function}
    if not function.get("name"):
        raise ValueError("a tool call has no name")
    arguments = _first(function, "arguments", "input", "args")
    called = {"name": str(function["name"]), "arguments": as_text(arguments) or "{}"}
    return {"id": _first(given, "call_id", "id"), "type": "function", "function": called}


def _result_in(part: dict[str, Any], left_out: LeftOut) -> Iterator[Turn]:
    if part["type"] in _RESULTS or "result" in part:
        result = _first(part, "content", "response", "result", "output", "error")
        is_parts = isinstance(result, list) and all(isinstance(p, dict) and "type" in p for p in result)
        content = result if is_parts else as_text(result)
        answered = _first(part, "tool_use_id", "call_id", "id")
        yield from _turns_in({"role": "tool", "content": content, "tool_call_id": answered}, left_out)


def _media(part: dict[str, Any], left_out: LeftOut) -> Any:
    try:
        media = read_part(part)
    except ValueError:
        return _placeholder(part, left_out)
    if media.type == "image":
        return {"type": "image_url", "image_url": {"url": media.data_url}}
    return {"type": "file", "file": {"filename": media.name, "file_data": media.data_url}}


def _placeholder(part: dict[str, Any], left_out: LeftOut) -> str:
    kind = str(part["type"])[:40]
    left_out(f'a part of a message of the type "{kind}", which is replaced by a placeholder')
    return f"[{kind}]"


def _joined(parts: list[Any]) -> Any:
    if all(isinstance(part, str) for part in parts):
        return "\n".join(parts)
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def as_prompt(turns: list[Turn], left_out: LeftOut) -> list[Turn]:
    """The turns as a task can hold them: each call is answered, and the user has the last word."""
    answered = {turn.get("tool_call_id") for turn in turns}
    prompt = []
    for turn in turns:
        prompt.append({key: value for key, value in turn.items() if key != "reasoning_content"})
        for call in (call for call in turn.get("tool_calls", ()) if call["id"] not in answered):
            left_out("the result of a tool call before the prompt, which the log lacks")
            prompt.append({"role": "tool", "tool_call_id": call["id"], "content": "[not in the log]"})
    if prompt and prompt[-1]["role"] == "user" and not as_text(prompt[-1]["content"]).strip():
        prompt.pop()
    if not prompt or prompt[-1]["role"] not in ("user", "tool"):
        left_out("the user's prompt, which the log lacks")
        prompt.append({"role": "user", "content": "[not in the log]"})
    return prompt


def after(prompt: list[Turn], turns: list[Turn], left_out: LeftOut) -> list[Turn]:
    """The turns without those of the prompt. What a solver or an agent added to it stays."""
    waiting, kept = list(prompt), []
    for turn in turns:
        if waiting and all(turn.get(key) == waiting[0].get(key) for key in ("role", "content")):
            waiting.pop(0)
        else:
            kept.append(turn)
    return read_turns(kept, left_out)


def read_tools(given: Iterable[Any], left_out: LeftOut) -> list[Any]:
    tools = {}
    for each in given:
        try:
            (tool,) = tools_from([each])
            validator_for(json.dumps(tool["function"]["parameters"]))
        except (ValueError, UsageError):
            left_out("the definition of a tool that is not a function with a JSON Schema")
        else:
            tools[tool["function"]["name"]] = tool
    return list(tools.values())
