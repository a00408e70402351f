"""What a mode is handed, and what it hands back."""

import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from pydantic import JsonValue

from evals_dagster.records import AgentStatus, Check
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer


@dataclass(frozen=True)
class Attempt:
    """One attempt at the task, as `ModeContext.attempt` returns it. A mode returns the one to be graded."""

    number: int
    """Its number among the cell's attempts."""
    text: str
    """The final message, without reasoning."""
    artifact: str
    """What gets checked: the diff, the extracted code, or else the text."""
    patch: bytes | None = None
    """On a worktree, the agent's whole change, for `git apply`."""
    status: AgentStatus = "completed"
    """How it ended: completed, empty, timeout, budget_exhausted or error."""
    files: Tree = NO_FILES
    """Files that came with the answer."""
    data: Mapping[str, JsonValue] = field(default_factory=dict)
    """JSON values that came with the answer."""

    @property
    def answer(self) -> Answer:
        """The text, patch, files and data together, as scorers get them."""
        return Answer(self.text, self.patch, self.files, self.data)


class ModeContext(Protocol):
    """One cell, as its mode sees it. The harness counts the tokens and grades what the mode returns."""

    @property
    def random(self) -> random.Random:
        """Seeded by the cell, so that a resumed cell makes the same choices."""

    @property
    def language(self) -> str:
        """The file extension of the code that `run` takes: py or ts."""

    async def attempt(
        self, followup: str = "", *, model: str | None = None, start: Attempt | None = None, reviews: int = 0
    ) -> Attempt:
        """Sends the task's prompt and `followup`. On a worktree, the agent starts from `start`'s files.

        On a forge, its pull request is reviewed up to `reviews` times, and merged only once it is approved.
        """

    async def check(self, attempt: Attempt) -> Check:
        """Runs the task's visible check on an attempt, and returns its result."""

    async def run(self, code: str, *, beside: Attempt | None = None) -> str:
        """Runs code in the sandbox, and returns what it printed. On a worktree, it sees the files of `beside`."""

    def note(self, **facts: Any) -> None:
        """Records JSON values in the cell's transcript."""


Mode = Callable[..., Awaitable[Attempt | str]]
"""An async function of a ModeContext. Its other parameters are its options, under `modes` in the experiment."""

M = TypeVar("M", bound=Mode)


@dataclass(frozen=True)
class Traits:
    consults_check: bool = True
    runs_code: bool = False
    trims_answer: bool = False
    """Its answer may be only the end of an attempt's text."""
    has_reviewer: bool = False
    """Its options `reviewer` and `reviewer_agent` name a model and an agent. Default: the cell's own."""


def makes(attempts: Callable[..., tuple[int, int]]) -> Callable[[M], M]:
    """Declares the fewest and the most attempts of a mode, as a function of its options."""

    def declare(function: M) -> M:
        function.__dict__["attempts"] = attempts
        return function

    return declare


def mode(
    *,
    consults_check: bool = True,
    runs_code: bool = False,
    trims_answer: bool = False,
    has_reviewer: bool = False,
) -> Callable[[M], M]:
    """A decorator that declares what a mode needs. An undecorated mode has these defaults.

    - `consults_check`: it calls `ModeContext.check`, so every task must have a check.
    - `runs_code`: it calls `ModeContext.run`, so it needs a sandbox.
    - `trims_answer`: it may return only the end of an attempt's text.
    - `has_reviewer`: it asks for `reviews`. Its options `reviewer` and `reviewer_agent` name the reviewing model
      and agent, which default to the cell's own.
    """

    def declare(function: M) -> M:
        function.__dict__["traits"] = Traits(consults_check, runs_code, trims_answer, has_reviewer)
        return function

    return declare
