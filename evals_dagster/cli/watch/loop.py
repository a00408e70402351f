"""Starts a run, waits for a save, stops that run if it is still going, and starts the next."""

import asyncio
import multiprocessing
import os
from contextlib import AsyncExitStack, aclosing, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import click
from watchfiles import awatch

from evals_dagster.analysis.wording import listed
from evals_dagster.cli import collector
from evals_dagster.cli.watch.inputs import Inputs
from evals_dagster.errors import UsageError
from evals_dagster.planning.discovery import find_experiment
from evals_dagster.printable import printable
from evals_dagster.project import Project
from evals_dagster.spec.addresses import run_path
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.files import shown
from evals_dagster.spec.names import checked_run_id
from evals_dagster.viewer.app import serving
from evals_dagster.web.view_address import running_view

_POLL_MS = 50
_PROCESSES = multiprocessing.get_context("forkserver")


def watch_experiment(parameters: dict[str, Any]) -> None:
    """`parameters` are those of `evals all`."""
    project = Project.here()
    path = find_experiment(parameters["experiment"], project)
    checked_run_id(parameters["run_id"])
    environment = dict(os.environ)
    # Otherwise the server would import a project's random.py in place of Python's.
    os.environ["PYTHONSAFEPATH"] = "1"
    _PROCESSES.set_forkserver_preload([f"{__package__}.one_run"])
    collector.release()
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_watch(project, path, parameters | {"experiment": path}, environment))
    finally:
        for process in multiprocessing.active_children():
            process.join()


async def _watch(
    project: Project, path: Path, parameters: dict[str, Any], environment: dict[str, str]
) -> None:
    inputs = Inputs([path, project.directory / "models.yaml"])
    async with AsyncExitStack() as stack:
        address = running_view(project) or await stack.enter_async_context(serving(project))
        click.echo(f"view: {address.sign_in_url(_page_of(path, parameters['run_id']))}")
        while True:
            inputs.mark()
            run = _Run(parameters, environment, inputs)
            try:
                changed = await _next_save(inputs, run)
            finally:
                run.stop()
            click.echo(printable(f"--- saved: {listed(map(shown, changed))}"))


def _page_of(path: Path, run_id: str) -> str:
    with suppress(UsageError):  # The run will say what is wrong.
        return run_path(Document.read(path).parse(Experiment).id, run_id)
    return "/"


async def _next_save(inputs: Inputs, run: "_Run") -> list[Path]:
    while True:
        directories, has_looked = inputs.directories(), False
        events = awatch(
            *directories,
            watch_filter=None,
            recursive=False,
            step=_POLL_MS,
            debounce=_POLL_MS,
            rust_timeout=_POLL_MS,
            yield_on_timeout=True,
        )
        with suppress(FileNotFoundError):  # A directory has just been removed.
            async with aclosing(events):
                async for event in events:
                    # The first look finds what was saved before the directories were watched.
                    if not (run.has_news() or event or inputs.is_saving or not has_looked):
                        continue
                    has_looked = True
                    if saved := inputs.saved():
                        return saved
                    if inputs.directories() != directories:
                        break


class _Run:
    def __init__(self, parameters: dict[str, Any], environment: dict[str, str], inputs: Inputs) -> None:
        self._inputs, self._is_done = inputs, False
        self._messages, theirs = _PROCESSES.Pipe(duplex=False)
        self._process = _PROCESSES.Process(target=_run_once, args=(parameters, environment, theirs))
        with theirs:
            self._process.start()

    def has_news(self) -> bool:
        """Receives the run's report of the files that it has read, if there is one."""
        if self._is_done or not self._messages.poll():
            return False
        self._receive()
        if self._is_done:
            click.echo("watching for a save; Ctrl-C stops")
        return True

    def stop(self) -> None:
        """Stops the run, and waits until it can store nothing more. Finished work is kept, as after Ctrl-C."""
        if not self._is_done:
            self._process.terminate()
        while not self._is_done:
            self._receive()
        self._messages.close()

    def _receive(self) -> None:
        try:
            names, has_loaded, self._is_done = self._messages.recv()
        except EOFError:
            self._is_done = True
            return
        self._inputs.add(paths := list(map(Path, names)))
        # An experiment that did not load may be mended in a file that it did not get to.
        if self._is_done and has_loaded:
            self._inputs.keep_only(paths)


def _run_once(parameters: dict[str, Any], environment: dict[str, str], watcher: Connection) -> None:
    from evals_dagster.cli.watch.one_run import run_once  # Only the server need import it.

    run_once(parameters, environment, watcher)
