"""The turns of a conversation, in one shape whichever API carries them."""

import json
from collections.abc import Callable, Iterable, Mapping
from operator import not_
from typing import Any, Literal

from pydantic import Field, JsonValue

from evals_dagster.spec.fields import Record, Text
from evals_dagster.spec.parts import Media, ReadMedia, from_data_url, read_part

ROLES = {"developer": "system", "function": "tool"}
"""OpenAI's other names for our roles."""


class ToolCall(Record):
    name: Text
    arguments: Text = ""
    id: Text = Field("", exclude_if=not_)


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    text: Text = ""
    reasoning: Text = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: Text = Field("", exclude_if=not_, description="The call whose result this is.")
    carry: dict[str, JsonValue] = Field(
        default_factory=dict,
        exclude_if=not_,
        description="By API: what it wants back with this turn, such as signed thinking.",
    )
    media: list[Media] = Field(
        default_factory=list, exclude_if=not_, description="Each says where in the text it stands."
    )

    @classmethod
    def of(cls, role: Any, parts: Iterable[str | Media], **more: Any) -> "Message":
        """Its text is the parts of text, one a line."""
        texts: list[str] = []
        media, length = [], 0
        for part in parts:
            if isinstance(part, Media):
                media.append(part.model_copy(update={"at": length}))
            else:
                length += bool(texts) + len(part)
                texts.append(part)
        return cls(role=role, text="\n".join(texts), media=media, **more)

    @property
    def parts(self) -> list[str | Media]:
        """Its text and media in their order, without blank text."""
        parts: list[str | Media] = []
        start = 0
        for media in self.media:
            parts += [self.text[start : media.at], media]
            # The line break that joins two parts of text belongs to neither.
            start = media.at + (media.at > 0 and self.text.startswith("\n", media.at))
        parts.append(self.text[start:])
        return [part for part in parts if not isinstance(part, str) or part.strip()]

    @property
    def plain_text(self) -> str:
        """With a placeholder for each picture, recording or file."""
        if not self.media:
            return self.text
        return "\n".join(part if isinstance(part, str) else part.placeholder for part in self.parts)

    def content(self, write: Callable[[Media], Any], text_type: str = "text") -> list[Any]:
        """Its parts as an API writes them."""
        return [{"type": text_type, "text": p} if isinstance(p, str) else write(p) for p in self.parts]

    def as_openai(self, write: Callable[[Media], Any] = Media.by_digest) -> dict[str, Any]:
        """As Chat Completions writes a message, without reasoning. Hashes and records hold media by digest."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
        ]
        more = {"tool_calls": calls, "tool_call_id": self.tool_call_id}
        content = self.content(write) if self.media else self.text
        return {"role": self.role, "content": content} | {key: item for key, item in more.items() if item}


def from_openai(turns: Iterable[Mapping[str, Any]], read: ReadMedia = from_data_url) -> tuple[Message, ...]:
    """A call with no id gets one, and a result with none answers the oldest open call. Raises ValueError."""
    messages: list[Message] = []
    waiting: list[str] = []
    for number, turn in enumerate(turns, 1):
        try:
            role = turn["role"].strip().lower()
            role, answered = ROLES.get(role, role), ""
            if role == "tool":
                waiting.remove(answered := turn.get("tool_call_id") or waiting[0])
            # Mistral takes only ids of nine letters and digits.
            given = enumerate(turn.get("tool_calls") or [])
            calls = [tool_call(call, f"c{number:05}{index:03}") for index, call in given]
            content = turn.get("content") or ""
            parts = [_part(each, read) for each in content] if isinstance(content, list) else [content]
            messages.append(Message.of(role, parts, tool_calls=calls, tool_call_id=answered))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ValueError(
                f"message {number} needs a `role` (system, user, assistant or tool) and text or parts as `content`; "
                "a tool call needs a name, and a tool's message an earlier call that it answers"
            ) from None
        waiting += [call.id for call in calls]
    return tuple(messages)


def _part(given: Any, read: ReadMedia) -> str | Media:
    if isinstance(given, str):
        return given
    # A row of Parquet has every key of its column, and null for those that it does not use.
    if isinstance(given.get("text"), str) and given.get("type") in (
        None,
        "text",
        "input_text",
        "output_text",
    ):
        return str(given["text"])
    return Media.model_validate(given) if given.get("digest") else read_part(given, read)


def tool_call(call: Mapping[str, Any], spare_id: str) -> ToolCall:
    """One entry of `tool_calls`, whose arguments may be JSON text or an object."""
    function = call.get("function") or call.get("custom") or call
    given = function.get("arguments") or function.get("input") or {}
    arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    return ToolCall(name=function["name"], arguments=arguments, id=call.get("id") or spare_id)
