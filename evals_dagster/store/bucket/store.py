"""The store's protocol, on a log in a bucket."""

import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from evals_dagster import limits
from evals_dagster.spec.files import File
from evals_dagster.spec.names import directory_name
from evals_dagster.store.base import CannotAfford, ClaimLost, CopyOf, files_under
from evals_dagster.store.bucket.log import Log
from evals_dagster.store.bucket.objects import Objects, Settings, settings_here
from evals_dagster.store.bucket.replica import Hold, Replica, Transaction
from evals_dagster.store.bucket.state import BucketFile, Extent, Part, Write, length_of
from evals_dagster.store.bucket.unsent import Unsent
from evals_dagster.store.bucket.writer import Writer
from evals_dagster.store.directory import DirectoryStore

_MOST_UNSENT_BYTES = 2**24
_POLL_SECONDS = 0.1

# A process has one view of each run, however often it opens it. The last few are kept for the next time.
_writers: WeakValueDictionary[tuple[str, Settings], Writer] = WeakValueDictionary()
_recent: deque[Writer] = deque(maxlen=4)
_opening = threading.Lock()
# One thread, since cells that begin together mostly lie in the same block.
_prefetching = ThreadPoolExecutor(1, "evals-prefetch")


def _connect(url: str, unsent: Unsent) -> Writer:
    with _opening:
        writer = _writers.get(name := (url, settings_here()))
        if writer and (writer.open_holds or _is_usable(writer)):
            writer.follow()
        else:
            unsent.send(replica := Replica(Log(Objects(url))))
            writer = _writers[name] = Writer(replica, unsent)
        if writer not in _recent:
            _recent.append(writer)
        return writer


def _is_usable(writer: Writer) -> bool:
    replica = writer.replica
    if writer.failure:
        return False
    return bool(replica.pending) or not replica.state.number or replica.log.still_holds(replica.state)


class _Scope(threading.local):
    locks: tuple[Hold, ...] = ()
    transaction: Transaction | None = None


class BucketStore:
    def __init__(self, url: str, directory: Path) -> None:
        self.address, self.run_id, self.directory = url, url.rpartition("/")[2], directory
        self.cache: Path | None = directory / ".index"
        self._connected: Writer | None = None
        self._scope = _Scope()
        self._inner_claims: dict[str, Hold] = {}
        self._unawaited_bytes = 0

    @property
    def _writer(self) -> Writer:
        if self._connected is None:
            self._connected = _connect(self.address, Unsent(self.directory / ".unsent"))
        return self._connected

    def where(self, key: str = "") -> str:
        return f"{self.address}/{key}" if key else self.address

    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None:
        if (file := self._file(key)) is None:
            return None
        return self._writer.replica.log.read(_from(file, start) if start else file.parts)[:size]

    def list(self, folder: str) -> list[str]:
        with (replica := self._writer.replica).lock:
            if not isinstance(found := replica.state.tree.find(folder), dict):
                return []
            return [name + "/" if isinstance(node, dict) else name for name, node in found.items()]

    def exists(self, key: str) -> bool:
        with (replica := self._writer.replica).lock:
            return bool(replica.state.tree.find(key))

    def stamp(self, key: str) -> str | None:
        file = self._file(key)
        return f"{self._writer.replica.state.first_id} {file.version}" if file and file.version else None

    def prefetch(self, keys: Iterable[str]) -> Future[None]:
        log = self._writer.replica.log
        files = (file for key in keys for file in (self._file(key), *self._files_in(key).values()) if file)
        if lacking := [part for file in files for part in file.parts if not log.has(part)]:
            return _prefetching.submit(_fetch, log, lacking)
        (done := Future[None]()).set_result(None)
        return done

    def download(self, key: str) -> Path:
        local = DirectoryStore(self.directory)
        keys = {key} if self._file(key) else set(files_under(self, key))
        for stale in {key, *files_under(local, key)} - keys:
            with suppress(IsADirectoryError, PermissionError):  # Which of the two depends on the system.
                local.delete(stale)
        for each in keys:
            if (data := self.get(each)) is not None and local.get(each) != data:
                local.put(each, data, durable=False)
        return self.directory / key

    def put(self, key: str, data: bytes, *, durable: bool = True) -> None:
        self._unawaited_bytes += len(data)
        self._write([Write("put", key, (data,))], wait=durable or self._unawaited_bytes > _MOST_UNSENT_BYTES)

    def put_inputs(self, files: Mapping[str, File]) -> None:
        for key, file in files.items():
            if not self.exists(key):
                self.put(key, file.data, durable=False)

    def put_folder(self, folder: str, files: Mapping[str, bytes | CopyOf]) -> None:
        self._write([Write("put", f"{folder}/{name}", self._parts(each)) for name, each in files.items()])

    def move(self, folder: str, destination: str) -> None:
        files = self._files_in(folder)
        puts = (Write("put", f"{destination}/{name}", file.parts) for name, file in files.items())
        self._write([*puts, *(Write("delete", f"{folder}/{name}") for name in files)])

    def delete(self, key: str) -> None:
        if self._file(key):
            self._write([Write("delete", key)])

    def touch(self, key: str) -> None:
        self.put(key, f"{time.time():.6f}".encode())

    def append(self, key: str) -> "_Appender":
        return _Appender(key, self._writer)

    def claim(self, key: str, *, within: str | None = None) -> "_Claim | None":
        if key in self._inner_claims:
            return None
        if outer := self._hold(within or ""):
            # It shares the outer claim's fate, so a worker that takes that over need wait for no other.
            self._inner_claims[key] = outer
            return _Claim(key, self, self._writer, outer)
        return _Claim(key, self, self._writer, hold) if (hold := self._writer.claim(key)) else None

    def is_claimed(self, key: str) -> bool:
        return self._writer.is_claimed(key)

    @contextmanager
    def under_claim(self, key: str) -> Iterator[None]:
        """The writes within are one transaction, and reads within do not see them."""
        hold = self._hold(key)
        transaction = self._scope.transaction = Transaction([])
        try:
            yield
        finally:
            self._scope.transaction = None
        self._write(transaction.writes, hold, wait=hold is None)

    @contextmanager
    def locked(self, folder: str) -> Iterator[None]:
        outer, claim = self._scope.locks, self._await_claim(f"{folder}/.lock".lstrip("/"))
        with closing(claim):
            self._scope.locks = (*outer, claim.hold)
            try:
                yield
            finally:
                self._scope.locks = outer
        claim.sync().result()

    def _await_claim(self, key: str) -> "_Claim":
        while True:
            if claim := self.claim(key):
                try:
                    claim.sync().result()
                    return claim
                except BaseException as error:
                    claim.close()
                    if not isinstance(error, ClaimLost):
                        raise
            time.sleep(_POLL_SECONDS)

    def refresh(self) -> None:
        if self._connected and self._connected.failure and not self._connected.open_holds:
            self._connected = None  # The bucket may be back.
        elif self._connected:
            self._connected.follow()

    def flush(self) -> None:
        if self._connected:
            self._unawaited_bytes = 0
            self._connected.sync().result()

    def close(self) -> None:
        if self._connected:
            self._connected.close()

    def free_bytes(self) -> int:
        if failure := self._writer.failure:
            raise failure
        if (free := shutil.disk_usage(tempfile.gettempdir()).free) < limits.FREE_DISK_BYTES:
            raise CannotAfford(
                f"stopped: {tempfile.gettempdir()} is full; free some space or set TMPDIR, and run again to resume"
            )
        return free

    def siblings(self) -> Iterator["BucketStore"]:
        experiment = self.address.rpartition("/")[0]
        for name in sorted(Objects(experiment).folders()):
            if directory_name(name) == name:
                yield BucketStore(f"{experiment}/{name}", self.directory.with_name(name))

    def _hold(self, key: str) -> Hold | None:
        return self._inner_claims.get(key) or self._writer.open_holds.get(key)

    def _file(self, key: str) -> BucketFile | None:
        with (replica := self._writer.replica).lock:
            return replica.state.tree.file(key)

    def _files_in(self, folder: str) -> dict[str, BucketFile]:
        with (replica := self._writer.replica).lock:
            return dict(replica.state.tree.files(folder))

    def _parts(self, source: bytes | CopyOf) -> tuple[Part, ...]:
        if isinstance(source, bytes):
            return (source,)
        if (file := self._file(source.key)) is None:
            raise FileNotFoundError(f"{self.where(source.key)} is missing")
        return file.parts

    def _write(self, writes: Iterable[Write], hold: Hold | None = None, *, wait: bool = False) -> None:
        if transaction := self._scope.transaction:
            transaction.writes.extend(writes)
            return
        self._writer.add(Transaction([*writes], [*self._scope.locks, *filter(None, [hold])]))
        if wait:
            self.flush()


@dataclass
class _Appender:
    key: str
    writer: Writer

    def append(self, data: bytes) -> None:
        self.writer.add(Transaction([Write("append", self.key, (data,))]))

    def close(self) -> None:
        """Nothing is kept open."""


@dataclass
class _Claim:
    key: str
    store: BucketStore
    writer: Writer
    hold: Hold

    @property
    def is_lost(self) -> bool:
        return self.hold.is_lost

    def read(self) -> bytes:
        return self.store.get(self.key) or b""

    def append(self, data: bytes) -> None:
        self.store._write([Write("append", self.key, (data,))], self.hold)

    def truncate(self, size: int) -> None:
        write = Write("put", self.key, (self.read()[:size],)) if size else Write("delete", self.key)
        self.store._write([write], self.hold)

    def write_ahead(self, files: Mapping[str, bytes]) -> None:
        """All of a cell goes into one entry of the log."""

    def finish(self, files: Mapping[str, bytes], destination: str, make_room: Callable[[], None]) -> None:
        folder, _, own_name = self.key.rpartition("/")
        held = self.store._files_in(folder)
        if self.store.exists(destination):
            make_room()
        parts = {own_name: held[own_name].parts if own_name in held else ()}
        parts |= {name: (data,) for name, data in files.items()}
        deletes = (Write("delete", f"{folder}/{name}") for name in held)
        puts = (Write("put", f"{destination}/{name}", each) for name, each in parts.items())
        self.store._write([*deletes, *puts], self.hold)

    def sync(self) -> Future[None]:
        return self.writer.sync(self.hold)

    def close(self) -> None:
        if self.store._inner_claims.pop(self.key, None) is None:
            self.writer.release(self.hold)


def _fetch(log: Log, parts: Iterable[Part]) -> None:
    for part in parts:
        log.read([part])


def _from(file: BucketFile, start: int) -> Sequence[Part]:
    """Its parts from that byte on. Found from the end, since a ledger is long and only its last lines are new."""
    parts, lacking = deque[Part](), file.size - start
    for part in reversed(file.parts):
        if lacking <= 0:
            break
        skipped = max(length_of(part) - lacking, 0)
        lacking -= length_of(part)
        if isinstance(part, Extent):
            parts.appendleft(Extent(part.name, part.offset + skipped, part.length - skipped))
        else:
            parts.appendleft(part[skipped:])
    return parts
