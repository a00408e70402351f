"""The keys of a conversation's task file, and its turns as people write them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from evals_dagster.errors import UsageError, suggest
from evals_dagster.spec.attachments import BYTES_IN_A_ROW, AttachingSpec, read_media
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import JsonText, Name, OneOrMore, Spec, Thinking, Unquoted, as_json, field_name
from evals_dagster.spec.messages import Message, from_openai
from evals_dagster.spec.parts import Media, ReadMedia, from_data_url
from evals_dagster.spec.shared_files import once
from evals_dagster.spec.templates import column_name
from evals_dagster.spec.tools import call_from

_ROLES = ("system", "user", "assistant", "tool")
_FILES = (".json", ".yaml", ".yml")


class User(Spec):
    model: Name | None = Field(None, description="provider/model, from models.yaml.")
    instructions: str = Field("", description="Its system prompt.")
    stop: Name = Field("###STOP###", description="What it says to end the conversation.")
    max_turns: int = Field(10, ge=1, le=1000, description="How often it may speak.")
    thinking: Thinking = Field("off", description="How much it may reason.")
    says: OneOrMore[str] = Field([], description="Fixed messages, one a turn, in place of a model.")

    @model_validator(mode="after")
    def _is_a_model_or_a_script(self) -> Self:
        if "says" in self.model_fields_set:
            if others := sorted(self.model_fields_set - {"says"}):
                raise ValueError(
                    f"{others[0]} is for a simulated user, and `says` for fixed messages; keep one"
                )
            if not all(text.strip() for text in self.says):
                raise ValueError("`says` has an empty message; remove it")
        elif not (self.model and self.instructions.strip()):
            raise ValueError("give the user a model and instructions, or fixed messages under `says`")
        return self


class ConversationSpec(AttachingSpec):
    prompt: str = Field("", description="The user's turn after `messages`.")
    system_file: Name | None = Field(None, description="A text file that is the first system message.")
    messages: Any = Field(
        None, description="The turns so far, in OpenAI's shape; or a column or file of them."
    )
    tools: Any = Field(None, description="Function definitions, or a column or file of them. None is run.")
    toolbox: Name | None = Field(None, description="file.py:Class, whose tools run.")
    toolbox_files: OneOrMore[Name] = Field([], description="Files that it reads, for the hashes to cover.")
    user: User | None = Field(None, description="Who answers the agent.")
    reference: Any = Field(None, description="A right reply, or the turns of a right conversation.")
    wrong: OneOrMore[Any] = Field([], description="Plausible wrong ones, each written as the reference is.")

    @classmethod
    def columns_read(cls, keys: Mapping[str, Any]) -> set[str] | None:
        """None if only its templates read the row."""
        given = (keys.get("messages"), keys.get("tools"))
        names = {
            column_name(each) for each in given if isinstance(each, str) and not each.lower().endswith(_FILES)
        }
        return names if names or "toolbox" in keys else None


def structure(given: Any, row: Mapping[str, Any], directory: Path) -> Any:
    """Text stands for JSON, for a column that holds it, or for a file."""
    if not isinstance(given, str):
        return given
    columns = {column_name(name): value for name, value in row.items()}
    if not isinstance(given := columns.get(column_name(given[:1000]), given), str):
        return given
    if not (text := given.strip()):
        return None
    if text.startswith(("[", "{")):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"this is not JSON ({error}); mend it") from None
    if text.lower().endswith(_FILES):
        return _in_file(directory / text)
    remedy = suggest(text, row) if row else "write a list"
    raise UsageError(f'"{text[:60]}" is not a list, a column, or a .json or .yaml file; {remedy}')


@once
def _in_file(path: Path) -> Any:
    return Document.read(path).data


def messages_from(given: Any, row: Mapping[str, Any], directory: Path) -> tuple[Message, ...]:
    """An item of the list may itself stand for several turns, as a column of earlier ones does."""

    def turns(value: Any, depth: int = 0) -> Iterator[Any]:
        value = structure(value, row, directory) if depth < 2 else value
        if isinstance(value, dict) and "messages" in value:
            value = value["messages"]
        if isinstance(value, list):
            yield from (turn for item in value for turn in turns(item, depth + 1))
        elif value is not None:
            yield value

    messages = _read(list(turns(given)), partial(_media, directory=directory))
    for number, turn in enumerate(messages, 1):
        if turn.media and turn.role not in ("user", "tool"):
            raise UsageError(
                f"message {number}: the APIs take no files from the role {turn.role}; move them to a user's turn"
            )
        if BYTES_IN_A_ROW in turn.text:
            raise UsageError(
                f'message {number}: a column of bytes is not text; make it a part, as in {{image: "{{{{image}}}}"}}'
            )
        if not all(media.has_content for media in turn.media):
            raise UsageError(f"message {number}: a part gives only a file's digest; give its path")
    return messages


def _media(source: Any, directory: Path) -> Media:
    """A placeholder that stands for Hugging Face's {bytes, path} has been filled with JSON text."""
    return read_media(source.value if isinstance(source, JsonText) else source, directory)


def script_from(given: Any) -> tuple[Message, ...]:
    """A proof's turns, in which plain text is the agent's. The toolbox gives the results, so none is kept."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        # Any other JSON is the text of a reply.
        with suppress(ValueError, RecursionError, UsageError):
            if isinstance(value := json.loads(given), dict) or any(isinstance(v, dict) for v in value):
                return script_from(value)
    listed = given if isinstance(given, list) else [given]
    turns = _read([{"assistant": turn} if isinstance(turn, str) else turn for turn in listed])
    return tuple(turn for turn in turns if turn.role in ("user", "assistant"))


def _read(turns: list[Any], read: ReadMedia = from_data_url) -> tuple[Message, ...]:
    try:
        return from_openai([_as_openai(turn) for turn in turns], read)
    except ValueError as error:
        raise UsageError(str(error)) from None


def _as_openai(turn: Any) -> Any:
    """Also takes {user: text} and its like, and {call: tool, arguments: ...}."""
    if not isinstance(turn, dict):
        return turn
    keys = {field_name(key): _null(value) for key, value in turn.items()}
    if "role" not in keys and keys.keys() & {"call", "function"}:
        keys = {"role": "assistant", "tool_calls": [keys]}
    elif "role" not in keys and len(keys) == 1 and (role := next(iter(keys))) in _ROLES:
        keys = {"role": role, "content": turn[next(iter(turn))]}
    if isinstance(calls := keys.get("tool_calls"), list):
        keys["tool_calls"] = [_as_call(call) for call in as_json(calls)]
    if isinstance(content := keys.get("content"), str | int | float):
        keys["content"] = str(content)
    return keys


def _as_call(call: Any) -> dict[str, Any]:
    name, arguments = call_from(call)
    given = call.get("id") if isinstance(call, dict) else None
    return {"name": name, "arguments": arguments, "id": given and str(given)}


def _null(value: Any) -> Any:
    return None if isinstance(value, Unquoted) and value in ("null", "~", "") else value
