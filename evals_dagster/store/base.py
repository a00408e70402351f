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
    """No further call may start. Those in flight finish and are stored."""


class StoreUnavailable(CannotAfford):
    """The store cannot be reached. That is no model's fault, and makes no cell `invalid`."""


class StoreRefused(StoreUnavailable):
    """Only a person can mend it, as with a wrong key."""

    exit_code = 2


class ClaimLost(EvalsError):
    """Another process has taken a claim over, and what was written under it since is dropped."""


class CopyOf(NamedTuple):
    """Stands for the content of another key, which need not be read to be copied."""

    key: str


class Appender(Protocol):
    def append(self, data: bytes) -> None:
        """Does not wait for the store. After an error, the file may end in a part of `data`."""

    def close(self) -> None: ...


class Claim(Appender, Protocol):
    """A file that only this process writes until it closes the claim, or dies."""

    key: str

    @property
    def is_lost(self) -> bool:
        """Whether another process is known to have taken it over."""

    def read(self) -> bytes: ...

    def truncate(self, size: int) -> None:
        """A file that is empty when its claim is closed is removed."""

    def finish(self, files: Mapping[str, bytes], destination: str, make_room: Callable[[], None]) -> None:
        """Makes the claimed file and `files` the folder `destination`, all or nothing.

        `make_room` moves away a folder that is there already.
        """

    def sync(self) -> Future[None]:
        """Ends once all that was written under the claim would outlive this process. It may end in ClaimLost.

        Wait for it before paying for work, and before telling anyone that the work is stored.
        """


class Store(Protocol):
    """A folder is the start of a key, up to a slash. A reader sees a whole file, unless it is appended to."""

    address: str
    """A path or a URL, by which another process can open it."""
    run_id: str
    directory: Path
    """On this machine: the run itself, or where its downloads go."""
    cache: Path | None
    """On this machine and apart from the run, for its index. None for a run outside any project."""

    def where(self, key: str = "") -> str:
        """For messages."""

    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None: ...

    def list(self, folder: str) -> list[str]:
        """The names directly within, in no order. That of a folder ends in a slash."""

    def exists(self, key: str) -> bool:
        """As a file or as a folder."""

    def stamp(self, key: str) -> str | None:
        """Changes whenever the file does, and needs no read. None if it is absent, or too new to tell."""

    def prefetch(self, keys: Iterable[str]) -> Future[None]:
        """Ends once these files or folders can be read with no request, which would stall an event loop."""

    def download(self, key: str) -> Path:
        """The file or folder as it is now, under `directory`."""

    def put(self, key: str, data: bytes, *, durable: bool = True) -> None:
        """A file that can be made again need not be `durable`, which spares the wait."""

    def put_inputs(self, files: Mapping[str, File]) -> None:
        """Files whose key holds their digest, so that damage shows when they are read. Not durable."""

    def put_folder(self, folder: str, files: Mapping[str, bytes | CopyOf]) -> None:
        """A new one, all or nothing."""

    def move(self, folder: str, destination: str) -> None: ...

    def delete(self, key: str) -> None: ...

    def touch(self, key: str) -> None:
        """Writes the time there, in seconds since 1970. Ends a change to the records, and is not durable."""

    def append(self, key: str) -> Appender:
        """Opens a file whose key no other process writes."""

    def claim(self, key: str, *, within: str | None = None) -> Claim | None:
        """None while another holds it. `within` is the key of a claim that is held for at least as long."""

    def is_claimed(self, key: str) -> bool:
        """By a process that is alive. Asking may make a claim of that key fail for an instant."""

    def under_claim(self, key: str) -> AbstractContextManager[None]:
        """If this process has claimed `key`, this thread's writes count only while it still holds that."""

    def locked(self, folder: str) -> AbstractContextManager[None]:
        """Waits until no other process has locked the folder."""

    def refresh(self) -> None:
        """Until this is called, reads may miss what other processes have written since the store was opened."""

    def flush(self) -> None:
        """Waits until other processes can read all that this one wrote."""

    def close(self) -> None:
        """Flushes, and tidies up after much writing. The store stays usable."""

    def free_bytes(self) -> int:
        """Of the disk that writes need. Raises CannotAfford if no more can be stored at all."""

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
    """The keys at any depth."""
    for name in sorted(store.list(folder)):
        key = f"{folder}/{name}" if folder else name
        yield from files_under(store, key[:-1]) if name.endswith("/") else [key]
