"""Walks through JSON text one value at a time, and knows its line."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from evals_dagster.errors import UsageError

_SPACE = re.compile(r"[\s\ufeff]*")


class JsonCursor(ABC):
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name, self._at, self.line = text, name, 0, 1
        self._move(0)

    @abstractmethod
    def value(self) -> Any:
        """Reads the one that comes next."""

    @abstractmethod
    def invalid(self, fault: str) -> UsageError: ...

    @property
    def place(self) -> str:
        return f"{self._name}:{self.line}"

    @property
    def at_end(self) -> bool:
        return self._at == len(self._text)

    def skip(self, symbol: str) -> bool:
        if found := self._text.startswith(symbol, self._at):
            self._move(self._at + 1)
        return found

    def until(self, end: str) -> Iterator[None]:
        """Stops before each item of an array or an object that has been opened."""
        while not self.skip(end):
            yield
            if not (self._text.startswith(end, self._at) or self.skip(",")):
                raise self.invalid(f"expected a comma or {end}")

    def members(self) -> Iterator[str]:
        """The keys of an object that has been opened. The caller reads each one's value."""
        for _ in self.until("}"):
            key = self.value()
            if not (type(key) is str and self.skip(":")):
                raise self.invalid("expected a key and a colon")
            yield key

    def _read_more(self) -> bool:
        """For a cursor that holds only a part of its text: whether it got a further one."""
        return False

    def _move(self, to: int) -> None:
        while True:
            space = _SPACE.match(self._text, to)
            assert space
            self.line += self._text.count("\n", self._at, space.end())
            self._at = space.end()
            if not (self.at_end and self._read_more()):
                return
            to = self._at
