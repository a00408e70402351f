"""Remembers what was found in a run's files, so that a later command need not open each again.

Every answer is checked against the file's stamp or digest, so whoever changes a file need not know of the index. It
is kept on this machine, apart from the run, and may be deleted at any time.
"""

import zlib
from collections.abc import Callable, Iterable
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

    def summaries(
        self, table: str, keys: Iterable[str], summarize: Callable[[str, bytes], Any]
    ) -> dict[str, Any]:
        """By key, what `summarize` makes of each file, as JSON. Absent files, and any that give None, are left out."""
        return {key: summary for key, (_, _, summary) in self._rows(table, keys, summarize).items()}

    def digests(self, table: str, keys: Iterable[str]) -> dict[str, str]:
        return {key: digest for key, (_, digest, _) in self._rows(table, keys, lambda *_: "").items()}

    def _rows(
        self, table: str, keys: Iterable[str], summarize: Callable[[str, bytes], Any]
    ) -> dict[str, list[Any]]:
        """By key, each file's stamp, digest and summary."""
        rows: dict[str, list[Any]] = self.recall(table, "") or {}
        found, has_news = {}, False
        for key in keys:
            # The stamp is taken first, so that a change during the read makes the row miss.
            stamp, row = self._files.stamp(key), rows.get(key)
            if stamp and row and row[0] == stamp:
                found[key] = row
            elif (data := self._files.get(key)) is not None:
                # A file that was too new to have a stamp is read again, but need not be parsed again.
                digest = digest_bytes(data)
                summary = row[2] if row and row[1] == digest else summarize(key, data)
                if summary is not None:
                    found[key] = rows[key] = [stamp, digest, summary]
                    has_news = has_news or rows[key] != row
        if has_news:
            self.remember(table, "", rows)
        return found

    def recall(self, name: str, inputs: str) -> Any:
        """What was last remembered under the name, if that was for these inputs and by this code. Else None."""
        if self._files.cache:
            with suppress(OSError, ValueError):
                heading, _, body = (self._files.cache / name).read_bytes().partition(b"\n")
                if heading == _heading(inputs, body):
                    return from_json(body)
        return None

    def remember(self, name: str, inputs: str, value: object) -> None:
        """`inputs` is a digest of all that the value was made from."""
        if self._files.cache:
            body = to_json(value)
            with suppress(OSError):  # A project that cannot be written to is only slower to read.
                replace_unsynced(self._files.cache / name, _heading(inputs, body) + b"\n" + body)


def _heading(inputs: str, body: bytes) -> bytes:
    return f"{source_digest()} {inputs} {zlib.crc32(body)}".encode()
