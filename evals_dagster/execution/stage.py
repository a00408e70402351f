"""The state that one stage's cells or verdicts share, and the record of who made them, where and from what."""

import asyncio
import os
import platform
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, ParamSpec

from evals_dagster import __version__, limits
from evals_dagster.environments.base import Connect
from evals_dagster.errors import Overtaken, UsageError
from evals_dagster.execution.kept_plan import keep_plan
from evals_dagster.execution.options import Options
from evals_dagster.execution.versions import enter_version
from evals_dagster.records import Invocation, Reuse, RunInfo
from evals_dagster.redaction import redacted
from evals_dagster.runners.pool import RunnerPool
from evals_dagster.spec.files import shown
from evals_dagster.spec.plan import Plan
from evals_dagster.store.ledger import Ledger
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import ImageDigests
from evals_dagster.store.versions import Versions

P = ParamSpec("P")

_POLL_SECONDS = 0.02
# They wait for the disk, so the number of cores is no guide.
_WRITERS = 16


def now(seconds: float | None = None) -> str:
    return (
        datetime.fromtimestamp(seconds or time.time(), UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


@dataclass
class StageContext:
    plan: Plan
    store: RunStore
    options: Options
    runners: RunnerPool
    engine: Connect
    dagster_run_id: str
    lock_digest: str | None = None
    opened_at: str = field(default_factory=now)
    warn: Callable[[str], None] = lambda message: None
    stopped: dict[str, UsageError] = field(default_factory=dict)
    """By provider, why it is to get no further call."""
    images: ImageDigests = field(default_factory=dict)
    asked_afresh: Set[str] = frozenset()
    """The ids of the cells that an application is asked for again, though no file says that it has changed."""
    _name: Literal["cells", "verdicts"] = "cells"
    _version: int | None = None
    _keeping: threading.Lock = field(default_factory=threading.Lock)
    _writers: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(_WRITERS, "evals-writer"))
    _in_flight: int = 0
    _largest_reply: int | None = None

    @cached_property
    def ledger(self) -> Ledger:
        return self.store.ledger(self.plan)

    @cached_property
    def reused_runs(self) -> list[RunStore]:
        return [run for run in map(self.store.other, self.options.reuse) if not run.is_same(self.store)]

    @cached_property
    def _plan_name(self) -> str | None:
        """Stores the plan and returns its name. Called only to store a record, so an idle command writes nothing."""
        if self.options.stub and self.store.has_paid():
            return None
        try:
            return keep_plan(self.plan, self.store, self.options.stub)
        except UsageError as error:
            self.warn(f"the run cannot keep its plan, for --as-run: {error}")
            return None

    def _kept_plan(self) -> str | None:
        self._entered_version()  # A version that ends notes the plan that was kept until now.
        with self._keeping:
            return self._plan_name

    def _entered_version(self) -> int:
        with self._keeping:
            if self._version is None:
                is_judging = self._name == "verdicts"
                self._version = (
                    Versions(self.store.files).current()
                    if self.options.stub
                    else enter_version(
                        self.plan, self.store, self.images, self.asked_afresh, is_judging=is_judging
                    )
                )
            return self._version

    async def version(self) -> int:
        """The version number for this stage's records. Call it only to store one: it may end the last version."""
        return self._version or await asyncio.to_thread(self._entered_version)

    async def save(self, write: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        """Stores a record on a thread. A cancellation waits for the write, so that it ends under the claim."""

        def keep_and_write() -> None:
            self._kept_plan()
            write(*args, **kwargs)

        writing = asyncio.get_running_loop().run_in_executor(self._writers, keep_and_write)
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            await writing
            raise

    def yield_to_later_plan(self, name: str) -> None:
        """Call before replacing a record that another plan made meanwhile. Raises if that plan is newer."""
        if (later := self.store.plans.later_than(self.plan)) and later.name != self._kept_plan():
            raise Overtaken(name)

    def is_since_plan(self, run: RunInfo) -> bool:
        return run.finished_at > now(self.plan.read_at)

    @asynccontextmanager
    async def room_for_reply(self) -> AsyncIterator[None]:
        """On a nearly full disk, lets only as many calls be in flight as there is room to store."""
        while self._in_flight and self.ledger.spare_bytes() < (self._in_flight + 1) * self._reply_bytes:
            await asyncio.sleep(_POLL_SECONDS)
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    def note_reply(self, size: int) -> None:
        self._largest_reply = max(size, self._largest_reply or 0)

    @property
    def _reply_bytes(self) -> int:
        # A cell's files hold its reply once more than its journal does.
        return limits.REPLY_BYTES if self._largest_reply is None else max(limits.MIB, 2 * self._largest_reply)

    def begin(self, stage: Literal["cells", "verdicts"]) -> None:
        self._name = stage
        self.store.save_invocation(
            Invocation(
                dagster_run_id=self.dagster_run_id,
                stage=stage,
                command=_command(self.plan),
                overridden=bool(self.plan.overrides),
                started_at=self.opened_at,
                harness_version=__version__,
                git_commit=_git_commit(self.plan.path.parent if self.plan.path else Path()),
                machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
                f"Python {platform.python_version()}",
            )
        )

    def run_info(self, started_at: str, reused: Sequence[Reuse] = ()) -> RunInfo:
        """A record's RunInfo. One that reuses work is as old as that work, and preregistered only if it was."""
        preregistered = all(reuse.lock_digest == self.lock_digest for reuse in reused)
        return RunInfo(
            id=self.store.run_id,
            origin=self._origin,
            stub=self.options.stub,
            dagster_run_id=self.dagster_run_id,
            harness_version=__version__,
            started_at=min([started_at, *(reuse.made_at for reuse in reused if reuse.made_at)]),
            finished_at=now(),
            lock_digest=self.lock_digest if preregistered else None,
            reused=reused[0] if reused else None,
        )

    async def close(self) -> None:
        await self.runners.close()
        self.ledger.close()
        self._writers.shutdown(wait=False)

    @cached_property
    def _origin(self) -> Literal["local", "github", "forgejo"]:
        # Forgejo sets GitHub's variables as well as its own.
        if os.environ.get("FORGEJO_ACTIONS") or os.environ.get("GITEA_ACTIONS"):
            return "forgejo"
        return "github" if os.environ.get("GITHUB_ACTIONS") else "local"


def _command(plan: Plan) -> str:
    program = Path(sys.argv[0])
    # Dagster's run workers get their instance's settings, database password included, as an argument.
    if program.name != "evals" and program.parent.name != "evals_dagster":
        return "called from Python" if plan.is_from_python else "launched from Dagster"
    words = (shown(Path(word)) if word.startswith("/") else word for word in sys.argv[1:])
    return redacted(shlex.join(["evals", *words]))


def _git_commit(directory: Path) -> str | None:
    if shutil.which("git") is None:
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return (
        subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False).stdout.strip()
        or None
    )
