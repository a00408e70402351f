"""The files that a scorer or a toolbox has read, which no hash covers. A result stands only while they do."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.functions.loading import Service, SharedWorker, shared_worker
from evals_dagster.functions.session import Session
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.shared_files import once

_MODULES = "(imported modules)"
_ABSENT = "absent"
_MOST_SESSIONS_THAT_READ = 50


class TaskFunction:
    """A scorer or toolbox as one plan has it. It reads each file once, so a whole command sees one state of them."""

    def __init__(self, shared: SharedWorker, directory: Path) -> None:
        self.worker = shared.worker
        self.description: dict[str, Any] = shared.worker.describe()
        self._shared, self._directory = shared, directory.resolve()
        self._digests: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def record(self, session: Session, read: Mapping[str, Any]) -> dict[str, str]:
        """Digests by path from the task's directory, so that they hold in another checkout."""
        # Each result lists all that its process has read. A new process keeps that list short.
        if read["sessions"] >= _MOST_SESSIONS_THAT_READ:
            session.retire_process()
        self._shared.note(read["paths"])
        names = [*map(self._name, read["paths"]), *([_MODULES] if self._modules else [])]
        return {name: self._digest(name) for name in names}

    def has_changed(self, recorded: Mapping[str, str]) -> bool:
        return any(self._digest(name) != digest for name, digest in recorded.items())

    @cached_property
    def _modules(self) -> list[str]:
        hashed = set(map(self._name, self.description["files"].values()))
        return sorted(set(map(self._name, self.description["modules"])) - hashed)

    def _name(self, path: str) -> str:
        if path not in self._names:
            # A link's own name is kept, since it may come to point elsewhere.
            self._names[path] = os.path.relpath(
                Path(path).parent.resolve() / Path(path).name, self._directory
            )
        return self._names[path]

    def _digest(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = (
                short(digest_of(sorted(map(self._digest, self._modules))), 16)
                if name == _MODULES
                else digest_of_path(self._directory / name)
            )
        return self._digests[name]


@once
def load_task_function(directory: Path, service: Service, use: str) -> tuple[TaskFunction, bytes]:
    """With its source as hashes cover it: its file, and the modules that it imports from beside that."""
    function = TaskFunction(shared_worker(service, directory, use), directory)
    files = function.description["files"].items()
    sources = (
        f"\n# {name}\n{read_text(Path(path))}" if name else read_text(Path(path)) for name, path in files
    )
    return function, "".join(sources).encode()


def digest_of_path(path: Path) -> str:
    try:
        if path.is_dir():
            names = sorted(each.name for each in path.iterdir() if each.name != "__pycache__")
            return short(digest_of(names), 16)
        if not path.is_file():
            return _ABSENT
        if (status := path.stat()).st_size > limits.TREE_BYTES:  # Too slow to read for every command.
            return short(digest_of(status.st_size, status.st_mtime_ns), 16)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError):
        return _ABSENT
