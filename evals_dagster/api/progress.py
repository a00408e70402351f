"""Shows progress in a notebook's cell, or else in the terminal as the commands do."""

import sys
import time
from collections.abc import Mapping
from html import escape
from typing import Any

from evals_dagster.cli.progress import Progress, terminal_progress
from evals_dagster.engine.events import WorkDone

_SECONDS_BETWEEN_UPDATES = 0.25


def callers_progress() -> Progress:
    ipython = sys.modules.get("IPython")
    is_in_a_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return _NotebookBar() if is_in_a_notebook else terminal_progress()


class _NotebookBar(Progress):
    """Plain HTML that is updated in place, so it needs no widgets."""

    _handle: Any = None
    _shown_at = 0.0

    def start(self, noun: str, lanes: Mapping[str, int]) -> None:
        super().start(noun, lanes)
        if self.total:
            self._handle = sys.modules["IPython"].display.display(self._bar(), raw=True, display_id=True)

    def advance(self, done: WorkDone) -> None:
        super().advance(done)
        if self._handle and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_UPDATES:
            self._shown_at = time.monotonic()
            self._handle.update(self._bar(), raw=True)

    def stop(self) -> None:
        if self._handle:
            self._handle.update(self._bar(), raw=True)
        self._handle, self.noun, self.difference = None, "", ""

    def _bar(self) -> dict[str, str]:
        text = f"{self.noun}: {self.counts()}{self.time_left()}"
        bar = f'<progress value="{self.statuses.total()}" max="{self.total}"></progress>'
        return {"text/plain": text, "text/html": f"{bar} {escape(text)}"}
