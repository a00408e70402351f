"""The protocol of a store: the files of one run, each under a key such as `cells/<cell_id>/result.json`."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Protocol

from evals_dagster.errors import EvalsError
from evals_dagster.spec.files import File


class CannotAfford(EvalsError):
    """No further call may start, as when the budget or the disk is spent. Calls in flight finish and are stored."""


class StoreUnavailable(CannotAfford):
    """The store cannot be reached. That is no model's fault, and makes no cell `invalid`."""


class StoreRefused(StoreUnavailable):
    """The store refused the request, as for a wrong key, so retrying cannot help."""

    exit_code = 2


class ClaimLost(EvalsError):
    """Another process has taken a claim over, and what was written under it since is dropped."""


class CopyOf(NamedTuple):
    """Stands for the content of another key, which need not be read to be copied."""

    key: str


class Appender(Protocol):
    def append(self, data: bytes) -> None:
        """Appends without waiting for the store. After an error, the file may end with part of `data`."""

    def close(self) -> None: ...


class Claim(Appender, Protocol):
    """A file that only this process writes until it closes the claim, or dies."""

    key: str

    @property
    def is_lost(self) -> bool:
        """Whether another process is known to have taken it over."""

    def read(self) -> bytes: ...

    def truncate(self, size: int) -> None:
        """Cuts the file to `size` bytes. A file that is empty when its claim is closed is removed."""

    def write_ahead(self, files: Mapping[str, bytes]) -> None:
        """May do the part of `finish` that needs no waiting. That must then be given the same files."""

    def finish(self, files: Mapping[str, bytes], destination: str, make_room: Callable[[], None]) -> None:
        """Atomically moves the claimed file into the folder `destination`, together with `files`.

        `make_room` is called to move away a folder that is there already.
        """

    def sync(self) -> Future[None]:
        """Resolves once everything written under the claim is durable, or fails with ClaimLost.

        Wait for it before paying for work, and before telling anyone that the work is stored.
        """


class Store(Protocol):
    """One run's files, by key. A folder is a prefix of keys. Writes are atomic, except for appends."""

    address: str
    """A path or a URL, by which another process can open it."""
    run_id: str
    directory: Path
    """A local directory: the run itself, or where a bucket's files are downloaded."""
    cache: Path | None
    """A local directory outside the run, for its index. None for a run outside any project."""

    def where(self, key: str = "") -> str:
        """The path or URL of `key`, for messages."""

    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None: ...

    def list(self, folder: str) -> list[str]:
        """The names directly in `folder`, in any order. A folder's name ends in a slash."""

    def exists(self, key: str) -> bool:
        """Whether `key` is a file or a folder."""

    def stamp(self, key: str) -> str | None:
        """A value that changes whenever the file does, without reading it. None if it is absent or too new."""

    def prefetch(self, keys: Iterable[str]) -> Future[None]:
        """Resolves once these files or folders are cached, so that reading them does not block the event loop."""

    def download(self, key: str) -> Path:
        """A local path, under `directory`, with the current content of the file or folder."""

    def put(self, key: str, data: bytes, *, durable: bool = True) -> None:
        """Writes a file. For one that can be made again, `durable=False` skips the wait for the disk."""

    def put_inputs(self, files: Mapping[str, File]) -> None:
        """Writes files whose keys hold their digests. They need not be durable, since damage shows on reading."""

    def put_folder(self, folder: str, files: Mapping[str, bytes | CopyOf]) -> None:
        """Writes a new folder atomically."""

    def move(self, folder: str, destination: str) -> None: ...

    def delete(self, key: str) -> None: ...

    def touch(self, key: str) -> None:
        """Writes the Unix time to `key`, to mark that the records have changed. Not durable."""

    def append(self, key: str) -> Appender:
        """Opens a file for appending. No other process may write to that key."""

    def claim(self, key: str, *, within: str | None = None) -> Claim | None:
        """Takes exclusive hold of a file, or returns None if another process has it.

        `within` is the key of a claim that is held for at least as long.
        """

    def is_claimed(self, key: str) -> bool:
        """Whether a live process holds the claim. Asking may make a claim of that key fail for an instant."""

    def under_claim(self, key: str) -> AbstractContextManager[None]:
        """Within it, this thread's writes are dropped if this process has claimed `key` and then lost it."""

    def locked(self, folder: str) -> AbstractContextManager[None]:
        """Locks the folder, waiting until no other process has it locked."""

    def refresh(self) -> None:
        """Catches up with other processes. Until then, reads may miss what they wrote since the store was opened."""

    def flush(self) -> None:
        """Waits until other processes can read all that this one wrote."""

    def close(self) -> None:
        """Flushes, and tidies up after much writing. The store stays usable."""

    def free_bytes(self) -> int:
        """The free space on the disk that writes go to. Raises CannotAfford if nothing more can be stored."""

    def siblings(self) -> "Iterator[Store]":
        """Every run of the same experiment, by run id."""


async def awaited(future: Future[None]) -> None:
    if not future.done():
        await asyncio.wrap_future(future)
    future.result()


def find(store: Store, pattern: str) -> list[str]:
    """The keys that match, in order. A `*` stays within one name, and a pattern for folders ends in a slash."""
    *folders, last = pattern.split("/")
    found = [""]
    for part in folders:
        if "*" in part:
            found = [key for folder in found for key in _matches(store, folder, part + "/")]
        else:
            found = [f"{folder}{part}/" for folder in found]
    if last:
        found = [key for folder in found for key in _matches(store, folder, last)]
    return sorted(found, key=lambda key: key.split("/"))


def _matches(store: Store, folder: str, pattern: str) -> Iterator[str]:
    for name in store.list(folder.rstrip("/")):
        if name.endswith("/") == pattern.endswith("/") and fnmatchcase(name, pattern):
            yield folder + name


def files_under(store: Store, folder: str = "") -> Iterator[str]:
    """The keys of all files in `folder`, at any depth."""
    for name in sorted(store.list(folder)):
        key = f"{folder}/{name}" if folder else name
        yield from files_under(store, key[:-1]) if name.endswith("/") else [key]
