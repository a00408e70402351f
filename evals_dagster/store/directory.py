"""A store in a directory. A key is a path, a claim is `flock`, and a rename makes a change all or nothing."""

import errno
import fcntl
import io
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from evals_dagster.errors import UsageError
from evals_dagster.spec.files import File, shown
from evals_dagster.spec.names import directory_name
from evals_dagster.store.atomic import (
    OPEN_AT_ONCE,
    PARTIAL_PREFIX,
    read_whole,
    write_atomically,
    write_durably,
    write_unsynced,
    written,
)
from evals_dagster.store.base import CopyOf

# Some file systems keep times in steps this long, so a second edit within one would leave the same stamp.
_TIME_STEP_NS = 2_000_000_000
_BYTES_WRITTEN_AHEAD = 2**18
_ABSENT = (FileNotFoundError, IsADirectoryError, NotADirectoryError)
_DONE: Future[None] = Future()
_DONE.set_result(None)


class DirectoryStore:
    """Paths are joined as text where that happens for every cell, since pathlib costs more than the system call."""

    def __init__(self, directory: Path, cache: Path | None = None) -> None:
        self.directory, self.address, self.run_id = directory, str(directory), directory.name
        self.cache = cache

    def where(self, key: str = "") -> str:
        return shown(self.directory / key)

    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None:
        try:
            if not start and size is None:
                return read_whole(f"{self.address}/{key}")
            with io.FileIO(f"{self.address}/{key}") as file:
                file.seek(start)
                return file.readall() if size is None else file.read(size)
        except _ABSENT:
            return None

    def list(self, folder: str) -> list[str]:
        try:
            with os.scandir(f"{self.address}/{folder}") as entries:
                return [entry.name + "/" if entry.is_dir() else entry.name for entry in entries]
        except _ABSENT:
            return []

    def exists(self, key: str) -> bool:
        return os.path.exists(f"{self.address}/{key}")  # noqa: PTH110

    def stamp(self, key: str) -> str | None:
        try:
            found = os.stat(f"{self.address}/{key}")  # noqa: PTH116
        except _ABSENT:
            return None
        # No program can set ctime, as `cp -p` and `touch` set mtime.
        if time.time_ns() - found.st_ctime_ns < _TIME_STEP_NS:
            return None
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"

    def prefetch(self, keys: Iterable[str]) -> Future[None]:
        return _DONE

    def download(self, key: str) -> Path:
        return self.directory / key

    def put(self, key: str, data: bytes, *, durable: bool = True) -> None:
        if durable:
            write_atomically(self.directory / key, data)
            return
        try:
            self._put_unsynced(key, data)
        except FileNotFoundError:
            for directory in (self.directory / "work", (self.directory / key).parent):
                directory.mkdir(parents=True, exist_ok=True)
            self._put_unsynced(key, data)

    def _put_unsynced(self, key: str, data: bytes) -> None:
        # Staged apart from its place, where a killed process would leave it to be published.
        partial = f"{self.address}/work/{PARTIAL_PREFIX}{secrets.token_hex(8)}"
        try:
            write_unsynced(partial, data)
            os.replace(partial, f"{self.address}/{key}")  # noqa: PTH105
        except BaseException:
            Path(partial).unlink(missing_ok=True)
            raise

    def put_inputs(self, files: Mapping[str, File]) -> None:
        lacking = {key: file for key, file in files.items() if not _has_size(self.directory / key, file)}
        if not lacking:
            return
        folders = {key.rpartition("/")[0] for key in lacking}
        # Runs of one experiment mostly have the same inputs, which then take no more room.
        others = [
            run for run in self.siblings() if run.run_id != self.run_id and any(map(run.exists, folders))
        ]
        for folder in folders:
            (self.directory / folder).mkdir(parents=True, exist_ok=True)
        for key, file in list(lacking.items()):
            (path := self.directory / key).unlink(missing_ok=True)
            with suppress(OSError):
                if others and _has_size(others[-1].directory / key, file):
                    path.hardlink_to(others[-1].directory / key)
                    del lacking[key]
        if 2 * sum(file.size for file in lacking.values()) > self.free_bytes():
            raise UsageError(f"its files would take over half of the room that is left in {self.where()}")
        for key, file in lacking.items():
            (self.directory / key).write_bytes(file.data)

    def put_folder(self, folder: str, files: Mapping[str, bytes | CopyOf]) -> None:
        partial = self.directory / folder.partition("/")[0] / f"{PARTIAL_PREFIX}{secrets.token_hex(8)}"
        partial.mkdir(parents=True)
        try:
            for name, source in files.items():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(source, bytes):
                    write_durably([(partial / name, source)])
                    continue
                # A link stays a copy, since `put` replaces a file and does not edit it.
                try:
                    (partial / name).hardlink_to(self.directory / source.key)
                except OSError:  # Not every file system has links.
                    write_durably([(partial / name, (self.directory / source.key).read_bytes())])
            _rename(partial, self.directory / folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def move(self, folder: str, destination: str) -> None:
        _rename(self.directory / folder, self.directory / destination)

    def delete(self, key: str) -> None:
        (self.directory / key).unlink(missing_ok=True)

    def touch(self, key: str) -> None:
        # Of one width and written in place, so that a reader never finds it empty.
        descriptor = os.open(f"{self.address}/{key}", os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, f"{time.time():.6f}".encode())
        finally:
            os.close(descriptor)

    def append(self, key: str) -> "_OpenFile":
        (self.directory / key).parent.mkdir(parents=True, exist_ok=True)
        return _OpenFile(io.FileIO(self.directory / key, "a"))

    def claim(self, key: str, *, within: str | None = None) -> "_LockedFile | None":
        path = f"{self.address}/{key}"
        try:
            is_new = _make_folder(path.rpartition("/")[0])
            file = io.FileIO(path, "a+")
        except (FileNotFoundError, FileExistsError):
            return None
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have finished, and moved the file, between the open and the claim.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):  # noqa: PTH116
                return _LockedFile(file, self.address, key, is_new)
        file.close()
        return None

    def is_claimed(self, key: str) -> bool:
        with suppress(*_ABSENT), io.FileIO(f"{self.address}/{key}") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def under_claim(self, key: str) -> AbstractContextManager[None]:
        return nullcontext()  # The system takes a lock only from a process that has died.

    @contextmanager
    def locked(self, folder: str) -> Iterator[None]:
        (self.directory / folder).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.directory / folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def refresh(self) -> None:
        """Every read is fresh."""

    def flush(self) -> None:
        """Every write is seen at once."""

    def close(self) -> None:
        """Nothing is kept open."""

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.address).free

    def siblings(self) -> Iterator["DirectoryStore"]:
        found = sorted(self.directory.parent.glob("*/"))
        for path in (path for path in found if directory_name(path.name) == path.name):
            yield DirectoryStore(path, self.cache and self.cache.with_name(path.name))


class _OpenFile:
    def __init__(self, file: io.FileIO) -> None:
        self._file = file

    def append(self, data: bytes) -> None:
        while data:
            if not (written := self._file.write(data)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            data = data[written:]

    def close(self) -> None:
        self._file.close()


class _LockedFile(_OpenFile):
    is_lost = False

    def __init__(self, file: io.FileIO, root: str, key: str, is_folder_new: bool) -> None:
        super().__init__(file)
        self.key, self._root = key, root
        self._folder, _, self._name = f"{root}/{key}".rpartition("/")
        self._is_folder_new, self._is_moved = is_folder_new, False
        self._open = ExitStack()
        self._unsynced: list[int] = []

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.readall()

    def truncate(self, size: int) -> None:
        self._file.truncate(size)

    def write_ahead(self, files: Mapping[str, bytes]) -> None:
        if len(files) <= OPEN_AT_ONCE and sum(map(len, files.values())) <= _BYTES_WRITTEN_AHEAD:
            self._unsynced = [self._open.enter_context(written(*each)) for each in self._placed(files)]

    def _placed(self, files: Mapping[str, bytes]) -> list[tuple[str, bytes]]:
        """Readies the folder for these files, and gives each its path."""
        folder = self._folder
        held = [] if self._is_folder_new else os.listdir(folder)  # noqa: PTH208
        for leftover in (Path(folder, name) for name in held if name != self._name):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        for name in (name for name in files if "/" in name):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        return [(f"{folder}/{name}", data) for name, data in files.items()]

    def finish(self, files: Mapping[str, bytes], destination: str, make_room: Callable[[], None]) -> None:
        folder, target = self._folder, f"{self._root}/{destination}"
        if not self._unsynced:
            write_durably(self._placed(files))
        for descriptor in (*self._unsynced, self._file.fileno()):
            os.fsync(descriptor)
        try:
            os.rename(folder, target)  # noqa: PTH104
        except OSError:  # It is the first there, or replaces another. Any other fault comes again.
            if Path(target).exists():
                make_room()
            _rename(Path(folder), Path(target))
        self._is_moved = True

    def sync(self) -> Future[None]:
        return _DONE

    def close(self) -> None:
        self._open.close()
        if not self._is_moved:
            with suppress(OSError):
                if not os.fstat(self._file.fileno()).st_size:
                    Path(self._folder, self._name).unlink()
                    Path(self._folder).rmdir()
        self._file.close()


def _make_folder(path: str) -> bool:
    """Returns True only if it was not there before."""
    try:
        os.mkdir(path)  # noqa: PTH102
    except (FileNotFoundError, FileExistsError):
        Path(path).mkdir(parents=True, exist_ok=True)
        return False
    return True


def _rename(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.rename(destination)


def _has_size(path: Path, file: File) -> bool:
    return path.is_file() and path.stat().st_size == file.size
