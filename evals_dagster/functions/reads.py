"""Notes which of the user's files this process reads: a function's worker, or a run that is watched."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import source_from_cache
from itertools import islice
from pathlib import Path
from typing import Any

from evals_dagster.functions.paths import is_library

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/", "/usr/local/lib", "/System/")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.mkdir", "sqlite3.connect"}
WORKING_SINCE = ContextVar("working_since", default=float("inf"))
"""When the present session began. A file that is newer was made for it, as by a program that it ran."""
WATCH_VARIABLE = "EVALS_IS_WATCHED"
"""Set under `evals all --watch`, which has to know every file that a run reads."""
OF_APPLICATIONS: set[str] = set()
"""In the process of a watched run, the files that its applications have read in theirs."""
_IS_NOTING = ContextVar("is_noting", default=True)


@contextmanager
def unnoted() -> Iterator[None]:
    """For reading on which no result depends."""
    token = _IS_NOTING.set(False)
    try:
        yield
    finally:
        _IS_NOTING.reset(token)


class Reads:
    """Of the whole process, since what one call has read may be kept for the next."""

    def __init__(self, home: Path, ignored: Iterable[Path] = ()) -> None:
        # The caches and credentials under the home directory are no input, unless the function lies there too.
        hidden = f"{Path('~').expanduser()}/."
        self._ignored = (*_SYSTEM, *([] if str(home).startswith(hidden) else [hidden]))
        self._ignored += tuple(f"{directory}/" for directory in ignored)
        self._existed: dict[str, bool] = {}
        self._written: set[str] = set()
        self._made_directories: set[str] = set()
        self._databases: dict[str, object] = {}
        self._told, self._telling = 0, threading.Lock()
        sys.addaudithook(self._hear)

    def paths(self) -> list[str]:
        """Without what the function wrote itself. A file that it looked for in vain counts, as it may appear."""
        self._written.update(path for path, state in list(self._databases.items()) if _state(path) != state)
        return sorted(
            path
            for path, existed in list(self._existed.items())
            if path not in self._written and (Path(path).exists() or not existed)
        )

    def new_paths(self) -> list[str]:
        """Those that it has first read since the last call of this."""
        with self._telling:
            new = list(islice(self._existed, self._told, None))
            self._told += len(new)
        return [path for path in new if path not in self._written]

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and _IS_NOTING.get():
            with suppress(Exception):  # An error here would fail the function's own operation.
                self._note(event, arguments)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        name = arguments[event == "os.rename"]
        if isinstance(name, int) or name == ":memory:":
            return
        name = os.fsdecode(name or ".")
        if event == "sqlite3.connect" and name.startswith("file:"):
            name = name.removeprefix("file:").partition("?")[0]
        path = os.path.abspath(name)  # noqa: PTH100
        if (
            is_library(f"{path}/")
            or f"{path}/".startswith(self._ignored)
            or "/.env" in path
            or "/.git/" in path
        ):
            return
        file = Path(source_from_cache(path) if "/__pycache__/" in path else path)
        if self._made_directories.intersection([path, *map(str, file.parents)]):
            return
        exists = file.exists()
        if event == "os.mkdir":
            if not exists:
                self._made_directories.add(path)
                self._written.update((path, str(file.parent)))
        elif event == "os.rename" or (event == "open" and _is_for_writing(arguments[2])):
            self._written.update([path] if exists else [path, str(file.parent)])
        elif exists and WORKING_SINCE.get() < file.stat().st_mtime <= time.time():
            self._written.add(str(file))
        elif event == "open" and file.is_dir():
            return
        elif event in ("open", "sqlite3.connect") or "importlib" not in sys._getframe(2).f_code.co_filename:
            self._existed.setdefault(str(file), exists)
            if event == "sqlite3.connect" and path not in self._databases:
                self._databases[path] = _state(path)


def _is_for_writing(flags: int) -> bool:
    return bool(flags & (os.O_WRONLY | os.O_RDWR))


def _state(database: str) -> object:
    """SQLite writes without Python's knowledge, to the file or to its log."""
    file, log = Path(database), Path(f"{database}-wal")
    return file.exists() and file.stat().st_mtime_ns, log.exists() and log.stat().st_size
