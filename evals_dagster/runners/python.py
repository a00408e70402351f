"""Runner `python`: a function of the user's own, called in a worker process."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.functions.inputs import digest_of_path
from evals_dagster.functions.live import is_live, shown_use
from evals_dagster.functions.loading import start_worker
from evals_dagster.functions.reads import OF_APPLICATIONS, WATCH_VARIABLE
from evals_dagster.functions.session import CallFailed, Session, TimedOut
from evals_dagster.functions.worker import Worker
from evals_dagster.models.request import Request
from evals_dagster.records import ContainerInfo, Reply, Usage
from evals_dagster.runners.application import check_taken, offered, reply_from_json
from evals_dagster.runners.base import RunnerSetup
from evals_dagster.runners.python_settings import Settings
from evals_dagster.spec.fingerprints import APPLICATION, of_files
from evals_dagster.spec.media import is_one_recording

_SECONDS_TO_LIST_FILES = 60
_CLOCK_STEP_SECONDS = 0.01


def load_application(name: str, provider: Settings) -> Worker:
    """Imports the function and checks its parameters. The import is over before any call is timed."""
    directory, place = provider.origin
    try:
        worker = start_worker("Application", directory, str(provider.use))
        worker.describe()
    except UsageError as error:
        key = "" if is_live(str(provider.use)) else f"providers.{name}.use: "
        raise type(error)(f"{place}: {key}{error}") from error
    return worker


class PythonRunner:
    def __init__(self, setup: RunnerSetup) -> None:
        settings = setup.settings(Settings)
        self._use, self._output = str(settings.use), settings.output
        self._worker = load_application(setup.provider_name, settings)
        self._takes = {"prompt", *self._worker.describe()["takes"]}
        self._watched_files: list[str] = []

    def isolation(self, *, tools: bool, network: bool) -> ContainerInfo:
        return ContainerInfo()

    async def attempt(self, request: Request) -> Reply:
        check_taken(request, self._takes, f'give "{shown_use(self._use)}" a parameter called NAME')
        given = {"prompt": request.prompt, "row": dict(request.row), **offered(request)}
        files = request.attachments.files
        if not files:
            return await self._call(request, given | {"attachments": []})
        with TemporaryDirectory(prefix="evals-", ignore_cleanup_errors=True) as scratch:
            await asyncio.to_thread(request.attachments.write_to, directory := Path(scratch, "attachments"))
            paths = [str(directory / name) for name in files]
            audio = {"audio": paths[0]} if is_one_recording(files) else {}
            return await self._call(request, given | {"attachments": paths} | audio)

    async def _call(self, request: Request, given: dict[str, Any]) -> Reply:
        request.meter.admit()
        taken = {name: value for name, value in given.items() if name in self._takes}
        async with Session(self._worker) as session:
            try:
                content, seconds = await session.call("answer", taken, seconds=request.timeout_seconds)
            except TimedOut as late:
                error = f"no answer within {late.seconds:g} s"
                reply = Reply(status="timeout", error=error, seconds=late.seconds)
            except CallFailed as failure:
                reply = Reply.failed("crash", f"{shown_use(self._use)} {failure}", seconds=failure.seconds)
            else:
                reply = reply_from_json(content, self._output, seconds)
            if is_live(self._use) and reply.status != "timeout":
                reply = reply.model_copy(update={"fingerprints": await self._files_read(session)})
            elif WATCH_VARIABLE in os.environ and reply.status != "timeout":
                with suppress(CallFailed):
                    self._watched_files, _ = await session.call("files_read", seconds=_SECONDS_TO_LIST_FILES)
        for _ in range(session.repeats):
            request.meter.record(Usage(), kept=False)
        request.meter.record(reply.usage, kept=True)
        return reply.model_copy(update={"retries": session.repeats}) if session.repeats else reply

    async def _files_read(self, session: Session) -> dict[str, str]:
        """An interrupted evaluation resumes only while these are unchanged."""
        try:
            paths, _ = await session.call("new_files_read", seconds=_SECONDS_TO_LIST_FILES)
        except CallFailed:  # The call has ended its process.
            return {}
        return of_files(APPLICATION, {os.path.relpath(path): digest_of_path(Path(path)) for path in paths})

    async def close(self) -> None:
        closed_at = time.time()
        await asyncio.gather(*map(asyncio.wrap_future, self._worker.close()))
        # One that the application saves as it ends, such as a cache, would start run after run.
        for path in map(Path, self._watched_files):
            if not (path.exists() and path.stat().st_mtime >= closed_at - _CLOCK_STEP_SECONDS):
                OF_APPLICATIONS.add(str(path))
