"""Has Dagster record the events of an engine that runs outside it. This side imports no Dagster."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Protocol, Self

from evals_dagster.assets.outline import Outline
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import CaughtUp, Event, Made, StageEnded, StageStarted
from evals_dagster.errors import EvalsError
from evals_dagster.launch.feed import Message, Setup
from evals_dagster.launch.note import read_note, write_note
from evals_dagster.launch.recorder_process import RecorderProcess
from evals_dagster.project import CODE_LOCATION, Project
from evals_dagster.spec.digest import digest_of

_LARGEST_MESSAGE = 500
# The recorder writes what it is sent in one transaction, which costs as much as many records.
_SECONDS_BETWEEN_MESSAGES = 0.5


class Recorder(Protocol):
    def start(self) -> None: ...
    def send(self, messages: Sequence[Message]) -> None: ...
    def finish(self) -> Path | None: ...


RecorderType = Callable[[Project, Callable[[], None]], Recorder]


class Recording:
    """On the way out, waits until all is recorded.

    It leaves a note of what that was. While the note holds, stages with nothing to do need not start Dagster.
    """

    def __init__(self, project: Project, recorder: RecorderType = RecorderProcess) -> None:
        self._project, self._recorder = project, recorder(project, self._terminate)
        self._engine: Engine | None = None
        self._setup: Setup | None = None
        self._unsent: list[Message] = []
        self._sent_at = 0.0
        self._stage: StageStarted | None = None
        self._versions: dict[str, str] = {}
        self._recorded: dict[str, str] = {}
        """For each stage, a digest of all that Dagster is told of it."""
        self._noted, self._has_started = read_note(project), False
        self._lost: OSError | None = None
        if not self._noted:
            self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._stage:
            self._read(StageEnded.by(self._stage.stage, error or KeyboardInterrupt()))
        try:
            database = self._recorder.finish()
            if self._lost:
                raise self._lost
        except (EvalsError, OSError) as problem:
            if error is None:
                raise EvalsError(
                    f"the results are stored, but Dagster did not record them: {problem}"
                ) from problem
        else:
            if database:
                write_note(self._project, database, self._recorded)

    def of(self, engine: Engine, events: Iterable[Event], *, is_in_ui: bool) -> Iterator[Event]:
        """Passes the events on. The UI must not offer to re-execute a run whose cells its own definitions lack."""
        if engine is not self._engine:
            self._engine, self._setup = engine, None
            self._location = CODE_LOCATION if is_in_ui else "command-line"
        for event in events:
            self._read(event)
            yield event

    def _read(self, event: Event) -> None:
        is_early = time.monotonic() < self._sent_at + _SECONDS_BETWEEN_MESSAGES
        if isinstance(event, CaughtUp) and (is_early or not self._unsent):
            return
        self._unsent.append(event)
        if isinstance(event, StageStarted):
            self._stage, self._versions = event, dict(event.finished)
            if event.due:
                self._start()
        elif isinstance(event, Made):
            self._versions[event.key] = event.version
        # The first calls go out before anything is sent, since outlining a large plan takes seconds.
        is_waiting = isinstance(event, StageStarted) and self._setup is not None
        if is_waiting or isinstance(event, CaughtUp | StageEnded) or len(self._unsent) >= _LARGEST_MESSAGE:
            self._send()
        if isinstance(event, StageEnded):
            self._end_stage(event)

    def _send(self) -> None:
        messages, self._unsent, self._sent_at = self._unsent, [], time.monotonic()
        if self._setup is None:
            assert self._engine
            engine = self._engine
            self._setup = Setup(Outline.of(engine.plan), engine.store.run_id, engine.options, self._location)
            messages.insert(0, self._setup)
        try:
            if not self._lost:
                self._recorder.send(messages)
        except OSError as error:  # A full disk here must not stop calls that are paid for.
            self._lost = error

    def _end_stage(self, ended: StageEnded) -> None:
        assert self._setup and self._stage
        outline, versions, images = self._setup.outline, self._versions, self._stage.images
        sources = outline.id, outline.version, outline.judging_version, outline.sources
        digest = digest_of(sources, self._setup.run_id, sorted(images.items()), sorted(versions.items()))
        self._recorded[ended.stage] = digest if ended.succeeded else ""
        self._stage, self._versions = None, {}
        if self._noted.get(ended.stage) != digest:
            self._start()

    def _start(self) -> None:
        if not self._has_started:
            self._has_started = True
            self._recorder.start()

    def _terminate(self) -> None:
        if self._engine:
            self._engine.cancel()
