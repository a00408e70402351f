"""Carries an engine's events to the recorder.

They go through a file, so the sender never waits or buffers, and what it sent outlives its being killed.
A byte on a pipe says that there is more, and the pipe's end that there will be none.
"""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from evals_dagster.assets.outline import Outline
from evals_dagster.engine.events import CaughtUp, Event, StageEnded, StageStarted
from evals_dagster.execution.options import Options

_LENGTH_BYTES = 8
_READ_AHEAD = 5000


@dataclass(frozen=True)
class Setup:
    """Comes before the events of each engine."""

    outline: Outline
    run_id: str
    options: Options
    location: str
    """The code location in which the UI looks for the job, to re-execute it."""


Message = Setup | Event


def write_messages(file: BinaryIO, messages: Sequence[Message]) -> None:
    data = pickle.dumps(messages)
    file.write(len(data).to_bytes(_LENGTH_BYTES) + data)
    file.flush()


class Feed:
    """Messages that are all at hand."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._waiting = deque(messages)

    def take(self) -> Message | None:
        """None at the end. A recorder that has fallen behind is not told to pause and write."""
        while self._waiting or self._wait():
            message = self._waiting.popleft()
            if not (isinstance(message, CaughtUp) and self._waiting):
                return message
        return None

    def is_superseded(self, started: StageStarted) -> bool:
        """Ratings or labels that come in a burst need only one run."""
        if started.stage not in ("preferences", "labels"):
            return False
        later = next((each for each in self._waiting if isinstance(each, Setup | StageStarted)), None)
        return isinstance(later, StageStarted) and later.stage == started.stage

    def terminate(self) -> None:
        """Asks the sender to stop."""

    def _wait(self) -> bool:
        return False


class FileFeed(Feed):
    """Messages that another process is still writing."""

    def __init__(self, file: int, pipe: int, terminate: Callable[[], None]) -> None:
        super().__init__()
        self._file, self._pipe, self._terminate = file, pipe, terminate
        self._offset = 0

    def terminate(self) -> None:
        self._terminate()

    def _wait(self) -> bool:
        is_open = True
        while not self._read() and is_open:
            is_open = bool(os.read(self._pipe, 2**16))
        return bool(self._waiting)

    def _read(self) -> bool:
        end = os.fstat(self._file).st_size
        while len(self._waiting) < _READ_AHEAD and (start := self._offset + _LENGTH_BYTES) <= end:
            length = int.from_bytes(os.pread(self._file, _LENGTH_BYTES, self._offset))
            if start + length > end:
                break
            self._waiting.extend(pickle.loads(os.pread(self._file, length, start)))
            self._offset = start + length
        # The recorder looks for the run's new records only after a pause, so every read ends in one.
        if self._waiting and not isinstance(self._waiting[-1], Setup | StageStarted | StageEnded | CaughtUp):
            self._waiting.append(CaughtUp())
        return bool(self._waiting)
