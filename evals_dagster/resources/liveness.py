"""Lets other processes see that a run's worker lives, and stop it, wherever Dagster's launcher cannot."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from evals_dagster.project import Project

_POLL_SECONDS = 1


@contextmanager
def claiming(project: Project, dagster_run_id: str) -> Iterator[None]:
    """Holds a lock under runs/, which the system frees however the worker dies."""
    path = _claims(project) / dagster_run_id
    if path.exists():  # The command that made this run holds it already, from before its first event.
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    pending = path.with_suffix(".pending")
    with pending.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        pending.rename(path)
        yield
        # After an error it stays, for close_dead_runs to see whether the run was ended.
        path.unlink(missing_ok=True)


def close_dead_runs(project: Project, instance: dg.DagsterInstance) -> list[str]:
    """Fails each unfinished run whose worker has died, and returns their ids."""
    closed = []
    for path in _claims(project).glob("*-*[0-9a-f]"):
        with suppress(BlockingIOError, FileNotFoundError), path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that this instance does not know belongs to another one that shares the store.
            if path.exists() and (run := instance.get_run_by_id(path.name)):
                if not run.is_finished:
                    instance.report_run_failed(run, "The process of this run ended before the run did.")
                    closed.append(run.run_id)
                path.unlink()
    return closed


@contextmanager
def on_terminate(
    instance: dg.DagsterInstance, run: dg.DagsterRun, stop: Callable[[], None]
) -> Iterator[None]:
    """Makes the UI's Terminate work on a run that no launcher started, such as one of `evals run`."""
    if run.job_code_origin:
        yield
        return
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            now = instance.get_run_by_id(run.run_id)
            if now and now.status == dg.DagsterRunStatus.CANCELING and not ended.is_set():
                stop()
                return

    watcher = threading.Thread(target=watch, name="evals-cancel", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _claims(project: Project) -> Path:
    return project.runs / ".running"
