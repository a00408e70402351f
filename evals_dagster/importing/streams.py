"""Reads a log of any size, one JSON value at a time."""

import gzip
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.files import shown
from evals_dagster.spec.json_cursor import JsonCursor

_CHUNK = limits.MIB
_DECODER = json.JSONDecoder()


class JsonStream(JsonCursor):
    """Python's own decoder, since logs that Python wrote hold NaN, which streaming parsers refuse."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file = file
        super().__init__("", name)

    def keys(self) -> Iterator[str]:
        """Of the object that comes next. The caller reads each one's value."""
        if not self.skip("{"):
            raise self.invalid("expected an object")
        yield from self.members()

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 20
                if not (is_cut and self._read_more()):
                    raise self.invalid(error.msg.removesuffix(" at")) from None
            except (RecursionError, ValueError):
                raise self.invalid("nested too deeply, or a number too long") from None
            else:
                # A number may go on in the next chunk.
                if end < len(self._text) - 20 or not self._read_more():
                    self._move(end)
                    return value

    def _read_more(self) -> bool:
        waiting = len(self._text) - self._at
        if waiting > limits.LOG_RECORD_BYTES:
            raise too_large(self.place)
        if more := self._file.read(max(_CHUNK, waiting)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def invalid(self, fault: str) -> UsageError:
        return UsageError(f"{self.place}: not valid JSON ({fault}); mend the log, or export it again")


def too_large(place: str) -> UsageError:
    return UsageError(f"{place}: one record is over the limit of {limits.LOG_RECORD_BYTES // limits.MIB} MiB")


@contextmanager
def open_json(path: Path) -> Iterator[JsonStream]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            yield JsonStream(file, shown(path))
    except UnicodeDecodeError:
        raise UsageError(f"{shown(path)} is not UTF-8 text; save it as UTF-8") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"cannot unpack {shown(path)} ({error}); copy it again") from None


def records_in(path: Path) -> Iterator[tuple[str, Any]]:
    """Each with its place: the values that follow one another, and for an array its items."""
    with open_json(path) as stream:
        while not stream.at_end:
            for _ in stream.until("]") if stream.skip("[") else [None]:
                yield stream.place, stream.value()


def files_in(paths: Sequence[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """A directory stands for the files under it that have one of the suffixes."""
    files: list[Path] = []
    for path in paths:
        under = (each for each in path.rglob("*") if each.name.lower().removesuffix(".gz").endswith(suffixes))
        found = sorted(each for each in under if each.is_file()) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{shown(path)} holds no {' or '.join(suffixes)} file; check the path")
        files += found
    return list({file.resolve(): file for file in files}.values())


@contextmanager
def read_as(place: str, what: str) -> Iterator[None]:
    """For code that takes a record's shape on trust."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError) as error:
        if isinstance(error, ValidationError):
            fault = "{loc}: {msg}".format_map(error.errors()[0])
        elif isinstance(error, RecursionError):
            fault = f"nested deeper than the limit of {limits.NESTING} levels"
        else:
            fault = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"{place}: this is not {what} ({fault}); check the format, or mend the log"
        ) from None
