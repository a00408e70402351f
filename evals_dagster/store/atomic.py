"""Writes that survive a crash: a reader sees the old file or the new one, never a part."""

import io
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

PARTIAL_PREFIX = ".partial-"
_SMALL_FILE_BYTES = 2**15
OPEN_AT_ONCE = 8


def record_bytes(record: BaseModel, only: set[str] | None = None) -> bytes:
    # As model_dump_json, which would decode the bytes: two more copies of a large report.
    return record.__pydantic_serializer__.to_json(record, indent=2, include=only) + b"\n"


def write_durably(files: Iterable[tuple[Path | str, bytes]]) -> None:
    """Writes several files before it syncs them, since the first sync then does most of the others' work."""
    waiting = iter(files)
    while batch := list(islice(waiting, OPEN_AT_ONCE)):
        with ExitStack() as stack:
            for descriptor in [stack.enter_context(written(path, data)) for path, data in batch]:
                os.fsync(descriptor)


def write_unsynced(path: Path | str, data: bytes) -> None:
    """For a file that can be made again, should a power cut spoil it."""
    with written(path, data):
        pass


@contextmanager
def written(path: Path | str, data: bytes) -> Iterator[int]:
    """Gives the file's descriptor, by which to sync it."""
    # Unbuffered, since a file object makes three more system calls, and each gives up the interpreter's lock.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
        yield descriptor
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
    with _replacing(path) as partial, written(partial, data) as descriptor:
        os.fsync(descriptor)


def replace_unsynced(path: Path, pieces: Iterable[bytes]) -> None:
    with _replacing(path) as partial, partial.open("wb") as file:
        file.writelines(pieces)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PREFIX + secrets.token_hex(8))
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_whole(path: Path | str) -> bytes:
    # Done many times for every cell, where a file object's three further system calls would cost as much again.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = os.read(descriptor, _SMALL_FILE_BYTES)
        if len(data) == _SMALL_FILE_BYTES or os.read(descriptor, 1):
            os.lseek(descriptor, 0, os.SEEK_SET)
            data = io.FileIO(descriptor, closefd=False).readall()
        return data
    finally:
        os.close(descriptor)
