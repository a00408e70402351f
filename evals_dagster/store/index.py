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


class Index:
    def __init__(self, files: Store) -> None:
        self._files = files
        self._expected: dict[str, bytearray] = defaultdict(bytearray)

    def expect(self, table: str, key: str, data: bytes, summary: object) -> None:
        """Takes the summary of a file from its writer, which spares parsing it. It is checked like any other."""
        self._expected[table] += b"%b\t%b\n" % (to_json(key), to_json([None, digest_bytes(data), summary]))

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
        """Each file's key, digest and summary. A table has a line for each, and is never parsed whole."""
        has_expected = table in self._expected
        lines = self._read(table, "") + self._expected.pop(table, b"")
        known = dict(line.split(b"\t") for line in lines.splitlines())
        del lines
        new_lines = bytearray()
        for key in keys:
            row = known.get(name := to_json(key))
            old_stamp, old_digest, summary = from_json(row) if row else (None, "", None)
            # The stamp is taken first, so that a change during the read makes the row miss.
            if (stamp := self._files.stamp(key)) and stamp == old_stamp:
                yield key, old_digest, summary
            elif (data := self._files.get(key)) is not None:
                # A file that was too new to have a stamp is read again, but need not be parsed again.
                digest = digest_bytes(data)
                if digest != old_digest and (summary := summarize(key, data)) is None:
                    continue
                if (stamp, digest) != (old_stamp, old_digest):
                    known.pop(name, None)
                    new_lines += b"%b\t%b\n" % (name, to_json([stamp, digest, summary]))
                yield key, digest, summary
        if new_lines or has_expected:
            for name, row in known.items():
                new_lines += b"%b\t%b\n" % (name, row)
            self._write(table, "", new_lines)

    def recall(self, name: str, inputs: str) -> Any:
        """What was last remembered under the name, if that was for these inputs and by this code. Else None."""
        return from_json(self._read(name, inputs) or b"null")

    def remember(self, name: str, inputs: str, value: object) -> None:
        """`inputs` is a digest of all that the value was made from."""
        self._write(name, inputs, bytearray(to_json(value)))

    def _read(self, name: str, inputs: str) -> bytes:
        if self._files.cache:
            with suppress(OSError):
                body, _, check = (self._files.cache / name).read_bytes().rpartition(b"\0")
                if check == _check(inputs, body):
                    return body
        return b""

    def _write(self, name: str, inputs: str, body: bytearray) -> None:
        if self._files.cache:
            body += b"\0" + _check(inputs, body)
            with suppress(OSError):  # A project that cannot be written to is only slower to read.
                replace_unsynced(self._files.cache / name, body)


def _check(inputs: str, body: bytes | bytearray) -> bytes:
    return f"{source_digest()} {inputs} {zlib.crc32(body)}".encode()
