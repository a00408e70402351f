"""Shows the engine's events in the terminal: for progress, a live bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping

import click

from evals_dagster.engine.events import (
    DifferenceMoved,
    Event,
    Noted,
    StageEnded,
    StageStarted,
    Warned,
    WorkDone,
)
from evals_dagster.pace import seconds_left
from evals_dagster.printable import duration, printable, printable_lines

_SECONDS_BETWEEN_LINES = 5
_FAILURES = ("fail", "invalid", "unreadable")
_NAMED_OF_EACH = 3


def terminal_progress() -> "Progress":
    return _Bar() if sys.stderr.isatty() else _Lines()


def warn(message: str) -> None:
    click.echo(f"warning: {printable_lines(message)}", err=True)


class Progress:
    noun = ""
    difference = ""

    def show(self, event: Event) -> None:
        match event:
            case StageStarted() if event.lanes:
                self.start("cells" if event.stage == "cell_outputs" else event.stage, event.lanes)
            case WorkDone():
                self.advance(event)
            case DifferenceMoved():
                self.difference = f"; {printable(event.text)}"
            case Warned():
                warn(event.text)
            case Noted():
                self.stop()
                click.echo(event.text)
            case StageEnded():
                self.stop()

    def start(self, noun: str, lanes: Mapping[str, int]) -> None:
        self.remaining = Counter(lanes)
        self.total, self.tokens, self.reused = self.remaining.total(), 0, 0
        self.noun = noun if self.total else ""
        self.statuses: Counter[str] = Counter()
        self.finished_at: dict[str, list[float]] = defaultdict(list)
        self.started = time.monotonic()

    def advance(self, done: WorkDone) -> None:
        self.statuses[done.status] += 1
        self.tokens += done.tokens or 0
        self.reused += done.reused
        self.remaining[done.lane] -= 1
        if not done.reused:
            self.finished_at[done.lane].append(time.monotonic() - self.started)
        if done.status in _FAILURES and self.statuses[done.status] <= _NAMED_OF_EACH:
            why = " ".join(done.why.split())
            why = f"{why[:160]}..." if len(why) > 160 else why
            click.echo(printable(f"{done.status}: {done.key}: {why}"), err=True)

    def time_left(self) -> str:
        """The slowest lane's remaining time, once every lane has a rate. It is unknown under a stopping rule."""
        if self.difference:
            return self.difference
        elapsed = time.monotonic() - self.started
        lanes = [seconds_left(self.finished_at[lane], elapsed, n) for lane, n in self.remaining.items() if n]
        if not lanes or None in lanes:
            return ""
        return f", about {duration(max(seconds or 0 for seconds in lanes))} left"

    def stop(self) -> None:
        if self.noun:
            click.echo(
                f"{self.noun}: {self.counts()}, in {time.monotonic() - self.started:.1f} s{self.difference}"
            )
        self.noun = self.difference = ""

    def counts(self) -> str:
        statuses = ", ".join(f"{count:,} {status}" for status, count in sorted(self.statuses.items()))
        reused = f", {self.reused:,} reused" if self.reused else ""
        return f"{self.statuses.total():,}/{self.total:,} done ({statuses or 'none'}){reused}, {self.tokens:,} tokens"


class _Lines(Progress):
    _last_line = 0.0

    def advance(self, done: WorkDone) -> None:
        super().advance(done)
        now = time.monotonic()
        if now - max(self._last_line, self.started) >= _SECONDS_BETWEEN_LINES and self.remaining.total():
            self._last_line = now
            click.echo(f"{self.noun}: {self.counts()}{self.time_left()}", err=True)


class _Bar(Progress):
    def start(self, noun: str, lanes: Mapping[str, int]) -> None:
        from rich import progress
        from rich.console import Console

        super().start(noun, lanes)
        columns = (noun, progress.BarColumn(20), "{task.description}")
        self._bar = progress.Progress(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        )
        self._task = self._bar.add_task(self.counts(), total=self.total)
        if self.total:
            self._bar.start()

    def advance(self, done: WorkDone) -> None:
        super().advance(done)
        self._bar.update(self._task, advance=1, description=self.counts() + self.time_left())

    def stop(self) -> None:
        if self.noun:
            self._bar.stop()
        super().stop()
