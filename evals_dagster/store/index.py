"""Remembers what was found in a run's files, so that a later command need not open each again.

Every answer is checked against the file's stamp or digest, so whoever changes a file need not know of the index. It
is kept on this machine, apart from the run, and may be deleted at any time.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from evals_dagster.build import source_digest
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.atomic import replace_unsynced
from evals_dagster.store.base import Store


class _Table:
    """A line for each file, of which the last counts. They stay in one buffer, and are never parsed together."""

    def __init__(self, lines: bytearray) -> None:
        self._lines, self.has_changed = lines, False
        self._starts: dict[bytes, int] = {}
        self._new_stamps: dict[bytes, bytes] = {}
        start = 0
        while (tab := lines.find(b"\t", start)) >= 0:
            self._starts[bytes(lines[start:tab])] = start
            start = lines.index(b"\n", tab) + 1

    @staticmethod
    def line(key: str, stamp: str | None, digest: str, summary: object) -> bytes:
        return b"%b\t%b\t%b\n" % (to_json(key), to_json(stamp), to_json([digest, summary]))

    def get(self, key: str) -> tuple[str | None, str, Any]:
        """The stamp that it was added with, its digest and its summary."""
        if (start := self._starts.get(to_json(key))) is None:
            return None, "", None
        _, stamp, rest = self._fields(start)
        digest, summary = from_json(rest)
        return from_json(stamp), digest, summary

    def add(self, key: str, stamp: str | None, digest: str, summary: object) -> None:
        self._new_stamps.pop(name := to_json(key), None)
        self._starts[name], self.has_changed = len(self._lines), True
        self._lines += self.line(key, stamp, digest, summary)

    def restamp(self, key: str, stamp: str | None) -> None:
        self._new_stamps[to_json(key)], self.has_changed = to_json(stamp), True

    def lines(self) -> Iterator[bytes]:
        for name, start in self._starts.items():
            _, stamp, rest = self._fields(start)
            yield b"%b\t%b\t%b\n" % (name, self._new_stamps.get(name, stamp), rest)

    def _fields(self, start: int) -> list[bytes]:
        return bytes(self._lines[start : self._lines.index(b"\n", start)]).split(b"\t")


class Index:
    def __init__(self, files: Store) -> None:
        self._files = files
        self._expected: dict[str, bytearray] = defaultdict(bytearray)

    def expect(self, table: str, key: str, data: bytes, summary: object) -> None:
        """Takes the summary of a file from its writer, which spares parsing it. It is checked like any other."""
        self._expected[table] += _Table.line(key, None, digest_bytes(data), summary)

    def summaries(
        self, table: str, keys: Iterable[str], summarize: Callable[[str, bytes], Any]
    ) -> Iterator[tuple[str, Any]]:
        """Each key, with the JSON that `summarize` makes of its file. Leaves out any that is absent or gives None."""
        return ((key, summary) for key, _, summary in self._rows(table, keys, summarize))

    def digests(self, table: str, keys: Iterable[str]) -> dict[str, str]:
        return {key: digest for key, digest, _ in self._rows(table, keys, lambda *_: "")}

    def _rows(
        self, table: str, keys: Iterable[str], summarize: Callable[[str, bytes], Any]
    ) -> Iterator[tuple[str, str, Any]]:
        """Each file's key, digest and summary."""
        has_expected = table in self._expected
        known = _Table(bytearray().join([self._read(table, ""), self._expected.pop(table, b"")]))
        for key in keys:
            old_stamp, old_digest, summary = known.get(key)
            # The stamp is taken first, so that a change during the read makes the row miss.
            if (stamp := self._files.stamp(key)) and stamp == old_stamp:
                yield key, old_digest, summary
            elif (data := self._files.get(key)) is not None:
                # A file that was too new to have a stamp is read again, but need not be parsed again.
                if (digest := digest_bytes(data)) != old_digest:
                    if (summary := summarize(key, data)) is None:
                        continue
                    known.add(key, stamp, digest, summary)
                elif stamp != old_stamp:
                    known.restamp(key, stamp)
                yield key, digest, summary
        if known.has_changed or has_expected:
            self._write(table, "", known.lines())

    def recall(self, name: str, inputs: str) -> Any:
        """What was last remembered under the name, if that was for these inputs and by this code. Else None."""
        return from_json(self._read(name, inputs) or b"null")

    def remember(self, name: str, inputs: str, value: object) -> None:
        """`inputs` is a digest of all that the value was made from."""
        self._write(name, inputs, [to_json(value)])

    def _read(self, name: str, inputs: str) -> bytes:
        if self._files.cache:
            with suppress(OSError):
                body, _, check = (self._files.cache / name).read_bytes().rpartition(b"\0")
                if check == _check(inputs, zlib.crc32(body)):
                    return body
        return b""

    def _write(self, name: str, inputs: str, body: Iterable[bytes]) -> None:
        if self._files.cache:
            with suppress(OSError):  # A project that cannot be written to is only slower to read.
                replace_unsynced(self._files.cache / name, _with_check(inputs, body))


def _with_check(inputs: str, body: Iterable[bytes]) -> Iterator[bytes]:
    checksum = 0
    for piece in body:
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield b"\0" + _check(inputs, checksum)


def _check(inputs: str, checksum: int) -> bytes:
    return f"{source_digest()} {inputs} {checksum}".encode()
