"""Starts the worker for a function that a spec names with `use`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from evals_dagster.errors import UsageError
from evals_dagster.functions.live import pickled_as
from evals_dagster.functions.worker import Worker
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.task import Task

Service = Literal["Application", "Prompt", "Scorer", "Toolbox"]


def start_worker(service: Service, directory: Path, use: str) -> Worker:
    path = f"{__package__}.services:{service}"
    closes = service != "Application"  # Loading it again could count as an answer's time.
    return Worker(use, path, use, str(directory), pickled_as(use), closes_when_idle=closes)


@dataclass(frozen=True)
class SharedWorker:
    """That of a task's scorer or toolbox. Plans that are read while none of its files changes share it."""

    worker: Worker
    states: dict[str, object] = field(default_factory=dict)
    """Of each file that its process has read, as it was then."""

    def note(self, paths: list[str]) -> None:
        self.states.update({path: _state(path) for path in paths if path not in self.states})

    def is_current(self) -> bool:
        states = list(self.states.items())
        return not self.worker.is_broken and all(_state(path) == state for path, state in states)


_loaded: dict[object, SharedWorker] = {}


def refuse_untrusted(task: Task, remedy: str) -> None:
    if task.untrusted:
        raise UsageError(f"this task is untrusted, and its Python code would run on this machine; {remedy}")


def shared_worker(service: Service, directory: Path, use: str) -> SharedWorker:
    file, _, name = use.rpartition(":")
    place: object = directory.resolve(), use
    if file.endswith(".py"):
        read_text(
            path := directory / file
        )  # Says so if it is missing, or if a row names one outside the task.
        place = path.parent.resolve(), path.name, name
    key = service, place, Path.cwd(), frozenset(os.environ.items())
    if (shared := _loaded.get(key)) is None or not shared.is_current():
        shared = SharedWorker(start_worker(service, directory.absolute(), use))
        description = shared.worker.describe()
        shared.note([*description["files"].values(), *description["read_on_import"]])
        _loaded[key] = shared
    return shared


def _state(path: str) -> object:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
