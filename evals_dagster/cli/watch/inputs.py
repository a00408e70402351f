"""The files and directories that a run has read, and which of them have changed since."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from watchfiles import Change, DefaultFilter

_IS_NO_EDITORS_FILE = DefaultFilter()
_UNKNOWN = object()
_STILL_SECONDS = 0.3
"""A save has ended once no file has changed for this long. Half a file may parse, and would be paid for."""
_STILL_SECONDS_IF_EMPTY = 2
"""Editors empty a file, or move it away, before they write it."""


class Inputs:
    """Compares the files' states, and uses file events only as a cue to look, so any way of saving is seen."""

    def __init__(self, always: Iterable[Path]) -> None:
        self._always = set(always)
        self._states: dict[Path, object] = dict.fromkeys(self._always)
        self.mark()

    def mark(self) -> None:
        """Notes the state of the files. Call it just before a run starts."""
        self._marked_at = time.time()
        self._changes: dict[Path, object] = {}
        self._still_since = 0.0
        self._states = {path: _state(path) for path in self._states}

    def add(self, paths: Iterable[Path]) -> None:
        for path in set(paths) - self._states.keys():
            self._states[path] = _UNKNOWN if self._was_saved_since_mark(path) else _state(path)

    def keep_only(self, paths: Iterable[Path]) -> None:
        kept = self._always.union(paths)
        self._states = {path: state for path, state in self._states.items() if path in kept}

    def changed(self) -> list[Path]:
        return sorted(path for path, state in self._states.items() if _state(path) != state)

    def saved(self) -> list[Path]:
        """The changed files, once all are still. While `is_saving`, ask again."""
        changes, now = {path: _state(path) for path in self.changed()}, time.monotonic()
        if changes != self._changes:
            self._changes, self._still_since = changes, now
        wait = _STILL_SECONDS_IF_EMPTY if any(map(_is_empty, changes)) else _STILL_SECONDS
        return list(changes) if now >= self._still_since + wait else []

    @property
    def is_saving(self) -> bool:
        return bool(self._changes)

    def directories(self) -> set[Path]:
        """The directories to watch. Files cannot be watched, since editors replace them by renaming."""
        paths = {*self._states, *(path.resolve() for path in self._states if path.is_symlink())}
        folders = {path if path.is_dir() else path.parent for path in paths}
        return {next(each for each in (folder, *folder.parents) if each.is_dir()) for folder in folders}

    def _was_saved_since_mark(self, path: Path) -> bool:
        with suppress(OSError):
            return path.is_file() and self._marked_at <= path.stat().st_ctime <= time.time()
        return False


def _is_empty(path: Path) -> bool:
    try:
        return path.stat().st_size == 0
    except OSError:
        return True


def _state(path: Path) -> object:
    try:
        if path.is_dir():
            names = (each.name for each in path.iterdir())
            return {name for name in names if name[0] != "." and _IS_NO_EDITORS_FILE(Change.added, name)}
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
