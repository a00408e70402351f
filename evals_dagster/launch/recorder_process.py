"""Runs the recorder in a process of its own, so that no model call waits for Dagster, even to be imported."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_dagster.errors import EvalsError
from evals_dagster.project import PROJECT_VARIABLE, Project

if TYPE_CHECKING:
    from evals_dagster.launch.feed import Message


class Standby:
    """The recorder's process. It imports Dagster at once, and touches no file before it is started."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.messages, self.log = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> "subprocess.Popen[bytes]":
        file = self.messages.fileno()
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(file)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            pass_fds=[file],
            env=os.environ | {PROJECT_VARIABLE: str(self._project.directory)},
            start_new_session=True,  # Out of reach of Ctrl-C, so that it records what had finished.
        )
        return self._process

    def hand_over(self) -> "subprocess.Popen[bytes]":
        """The caller must then wait for it."""
        process, self._process = self.spawn(), None
        return process

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()
        self.messages.close()
        self.log.close()


class RecorderProcess:
    """The command's end of it. Messages may be sent before it is started."""

    def __init__(
        self, project: Project, terminate: Callable[[], None], standby: Standby | None = None
    ) -> None:
        """`terminate` is called, on another thread, when someone presses Terminate in the UI."""
        self._standby, self._terminate = standby or Standby(project), terminate
        self._process: subprocess.Popen[bytes] | None = None
        self._listener = threading.Thread(target=self._listen, name="evals-recorder", daemon=True)
        self._outcome: dict[str, Any] = {}

    def start(self) -> None:
        self._process = self._standby.hand_over()
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)
        self._listener.start()
        self._wake()

    def send(self, messages: Sequence["Message"]) -> None:
        from evals_dagster.launch.feed import write_messages

        write_messages(self._standby.messages, messages)
        self._wake()

    def _wake(self) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):  # `finish` says why it ended.
                self._process.stdin.write(b".")

    def finish(self) -> Path | None:
        """Waits until all is recorded. Returns the file that holds the records, if one does."""
        with closing(self._standby):
            if self._process is None:
                return None
            with self._process as process:
                assert process.stdin
                process.stdin.close()
                self._listener.join()
            if "database" in self._outcome:
                return Path(database) if (database := self._outcome["database"]) else None
            self._standby.log.seek(0)
            last_line = self._standby.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise EvalsError(self._outcome.get("error") or last_line or f"exit status {process.returncode}")

    def _listen(self) -> None:
        assert self._process and self._process.stdout
        for line in self._process.stdout:
            if (said := json.loads(line)).get("terminate"):
                self._terminate()
            else:
                self._outcome = said


@contextmanager
def _unimportable(*packages: str) -> Iterator[None]:
    modules: dict[str, Any] = sys.modules
    absent = [name for name in packages if name not in modules]
    modules.update(dict.fromkeys(absent))
    yield
    for name in absent:
        del modules[name]


def _main(file: int) -> None:
    # At the default threshold, collecting takes a fifth of the time that importing Dagster does.
    gc.disable()
    replies = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.

    def reply(**said: object) -> None:
        with suppress(BrokenPipeError):  # The command was killed.
            os.write(replies, json.dumps(said).encode() + b"\n")

    # Dagster's libraries would spend 0.1 s on these, to colour tracebacks. They also work without.
    with _unimportable("rich", "pygments"):
        from evals_dagster.launch.feed import FileFeed
        from evals_dagster.launch.recorder import record

    if not os.read(0, 1):
        return
    gc.freeze()
    gc.set_threshold(10_000, 5, 20)
    gc.enable()
    try:
        database = record(Project.here(), FileFeed(file, 0, lambda: reply(terminate=True)))
        reply(database=database and str(database))
    except (EvalsError, OSError) as error:
        reply(error=str(error))
    os._exit(0)  # The command waits, and all is closed: unloading Dagster would only take time.


if __name__ == "__main__":
    _main(int(sys.argv[1]))
