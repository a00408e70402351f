"""A view is a list of blocks. A block holds plain values, and never markup."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.media import PDF, is_recording, media_type
from evals_dagster.spec.messages import Message

__all__ = ["Audio", "Code", "Conversation", "Diff", "Events", "Images", "Table", "Text", "Timeline", "Words"]
__all__ += ["Event", "Media", "Span", "Turn", "Word"]

_NOT_WORDS = {"kind", "language", "file"}


@dataclass(frozen=True, kw_only=True)
class Block:
    title: str = ""
    graded: bool = False
    """Whether it tells how the answer scored. Only the report shows such a block."""
    of_task: bool = False
    """Whether it is the same for every answer to the task. A pair then shows it once."""


View = Sequence[Block]


@dataclass(frozen=True)
class Text(Block):
    text: str


@dataclass(frozen=True)
class Code(Block):
    text: str
    language: str = ""


@dataclass(frozen=True)
class Diff(Block):
    text: str
    """A git patch."""


@dataclass(frozen=True)
class Listing(Block):
    """A block of items, whose last ones are left out where there is no room."""

    items: Sequence[Any]


class Turn(NamedTuple):
    kind: Literal["system", "user", "assistant", "reasoning", "call", "tool"]
    text: str
    tool: str = ""

    @property
    def heading(self) -> str:
        name = {"system": "Instructions", "call": "Tool call", "tool": "Tool result"}.get(self.kind)
        return f"{name or self.kind.capitalize()}: {self.tool}".removesuffix(": ")


@dataclass(frozen=True)
class Conversation(Listing):
    items: Sequence[Turn]

    @classmethod
    def of(cls, messages: Iterable[Message], **common: Any) -> "Conversation":
        """Call ids and the spelling of arguments differ by provider, so neither is kept."""
        turns, names = [], {"": ""}
        for message in messages:
            if message.reasoning:
                turns.append(Turn("reasoning", message.reasoning))
            if message.text or not message.tool_calls:
                turns.append(Turn(message.role, message.plain_text, names.get(message.tool_call_id, "")))
            turns += [Turn("call", _arguments(call.arguments), call.name) for call in message.tool_calls]
            names |= {call.id: call.name for call in message.tool_calls if call.id}
        return cls(turns, **common)


class Media(NamedTuple):
    file: str
    """Only its extension is used, to tell the format."""
    data: bytes | File
    """A file of a `Tree` is read only if there is room to show it."""
    caption: str = ""

    @property
    def content(self) -> File:
        return self.data if isinstance(self.data, File) else File(self.data)

    @property
    def type(self) -> str:
        """Empty for what is not a picture, a recording or a PDF."""
        found = media_type(self.file)
        if is_recording(self.file):  # Of a video, a page plays the sound.
            return found.replace("video/", "audio/")
        return found if found.startswith("image/") or found == PDF else ""


@dataclass(frozen=True)
class Images(Listing):
    """Side by side."""

    items: Sequence[Media]


@dataclass(frozen=True)
class Audio(Listing):
    items: Sequence[Media]


@dataclass(frozen=True)
class Table(Listing):
    items: Sequence[Sequence[str]]
    columns: Sequence[str] = ()


class Word(NamedTuple):
    kind: Literal["right", "substituted", "inserted", "deleted"]
    given: str = ""
    expected: str = ""


@dataclass(frozen=True)
class Words(Listing):
    """An answer's words, aligned with those of a reference. Always graded: they count its errors."""

    items: Sequence[Word]

    def __post_init__(self) -> None:
        object.__setattr__(self, "graded", True)


class Span(NamedTuple):
    lane: str
    label: str
    start: float
    end: float
    text: str = ""


@dataclass(frozen=True)
class Timeline(Listing):
    """Times are in seconds. Spans with one label have one colour."""

    items: Sequence[Span]
    seconds: float = 0
    """The length of the axis, such as the recording's. Default: up to the end of the last span."""


class Event(NamedTuple):
    actor: str
    action: str
    text: str = ""
    kind: Literal["plain", "good", "bad"] = "plain"
    graded: bool = False
    """As a block's."""


@dataclass(frozen=True)
class Events(Listing):
    items: Sequence[Event]


def attached(files: Tree) -> View:
    """A task's attachments."""
    media = [Media(name, file, name) for name, file in files.files.items()]
    sounds = [each for each in media if each.type.startswith("audio/")]
    return [block for block in (Images([m for m in media if m not in sounds]), Audio(sounds)) if block.items]


def media_in(view: View) -> Iterator[Media]:
    return (media for block in view if isinstance(block, Images | Audio) for media in block.items)


def blind(view: View) -> View:
    """Without what tells a score or a variant: what is graded, and an agent's instructions and reasoning."""

    def tells(item: Turn | Event) -> bool:
        return item.graded if isinstance(item, Event) else item.kind in ("system", "reasoning")

    def sifted(block: Listing) -> Listing:
        return replace(block, items=[item for item in block.items if not tells(item)])

    kept = (block for block in view if not block.graded)
    return [sifted(block) if isinstance(block, Conversation | Events) else block for block in kept]


def reworded(view: View, change: Callable[[str], str]) -> View:
    """With `change` applied to every text that a reader can see."""

    def each(value: Any, name: str = "") -> Any:
        if isinstance(value, str):
            return value if name in _NOT_WORDS else change(value)
        if hasattr(value, "_fields"):
            return type(value)(*map(each, value, value._fields))
        return list(map(each, value)) if isinstance(value, list | tuple) else value

    return [replace(b, **{f.name: each(getattr(b, f.name), f.name) for f in fields(b)}) for b in view]


def _arguments(text: str) -> str:
    try:
        return "\n".join(
            f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for key, value in json.loads(text).items()
        )
    except (ValueError, AttributeError, RecursionError):
        return text
