"""Reads JSON objects with their line numbers, keeping numbers as typed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.spec.fields import Unquoted, field_name, repeated
from evals_dagster.spec.json_cursor import JsonCursor

_JSON_RULES = "it takes double quotes, and no comments, trailing commas or code fences"
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


class NotANumber(Unquoted):
    """What a program wrote where it had no value: NaN, or a spreadsheet's #N/A."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError(f'the key "{repeated(key for key, _ in pairs)}" is given twice')
    return values


_DECODER = json.JSONDecoder(
    parse_int=Unquoted, parse_float=Unquoted, parse_constant=NotANumber, object_pairs_hook=_object
)


class _Cursor(JsonCursor):
    def item(self) -> tuple[int, Any]:
        """The next value, after its line."""
        return self.line, self.value()

    def value(self) -> Any:
        try:
            value, end = _DECODER.raw_decode(self._text, self._at)
            typed = self._text[self._at : end]
            if "\\u" in typed or typed.count("[") + typed.count("{") > limits.NESTING:
                json_text(value).encode()
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{self._name}:{error.lineno}: not valid JSON ({error.msg}); {_JSON_RULES}"
            ) from error
        except RecursionError:
            raise self.error(f"nested deeper than the limit of {limits.NESTING} levels") from None
        except UnicodeError:
            raise self.error("holds half of a \\u surrogate pair; remove it") from None
        except ValueError as error:
            raise self.error(f"{error}; keep one") from error
        self._move(end)
        return value

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.place}: {message}")

    def invalid(self, fault: str) -> UsageError:
        return self.error(f"not valid JSON ({fault}); {_JSON_RULES}")


def json_items(text: str, name: str, under: str = "") -> Iterator[tuple[int, Any]]:
    """(line, value) for each item of an array, or else for each of the values that follow one another.

    With `under`, a path of keys such as data.test, they are the items there.
    """
    if text.count(",") > limits.JSON_VALUES and _STRING.sub("", text).count(",") > limits.JSON_VALUES:
        raise UsageError(f"{name} is over the limit of {limits.JSON_VALUES:,} values; remove unused columns")
    cursor = _Cursor(text, name)
    if under:
        while not cursor.at_end:
            yield from _items_under(cursor, field_name(under))
    elif not cursor.skip("["):
        while not cursor.at_end:
            yield cursor.item()
    else:
        yield from (cursor.item() for _ in cursor.until("]"))
        if not cursor.at_end:
            raise cursor.error("not valid JSON (text after the closing ]); remove it")


def _items_under(cursor: _Cursor, path: str) -> Iterator[tuple[int, Any]]:
    """Rows that are kept by name, in an object, have their name as `id`."""
    if not path and cursor.skip("["):
        yield from (cursor.item() for _ in cursor.until("]"))
        return
    if not cursor.skip("{"):
        raise cursor.error(
            f'there is no key "{path}" here; mend or remove `rows`'
            if path
            else "`rows` names no list; mend it"
        )
    start, keys, found = cursor.error(""), [], not path
    for key in cursor.members():
        keys.append(key)
        if path and f"{path}.".startswith(f"{field_name(key)}."):
            found = True
            yield from _items_under(cursor, path[len(field_name(key)) + 1 :])
            continue
        line, value = cursor.item()
        if not path:
            yield (
                line,
                {"id": key} | value
                if isinstance(value, dict) and "id" not in map(field_name, value)
                else value,
            )
    if not found:
        raise UsageError(f'{start}no key "{path}" for `rows`; {suggest(path, keys)}')


def json_text(value: Any, depth: int = 0) -> str:
    if depth > limits.NESTING:
        raise RecursionError
    if isinstance(value, dict):
        items = (f"{json_text(key)}: {json_text(item, depth + 1)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(json_text(item, depth + 1) for item in value)}]"
    return str(value) if isinstance(value, Unquoted) else json.dumps(value, ensure_ascii=False)
