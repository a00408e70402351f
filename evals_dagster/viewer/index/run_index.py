"""Keeps a run's index in step with its store. It only reads the run, and only when a page asks."""

import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

from evals_dagster import __version__
from evals_dagster.analysis.measures import leading_metric
from evals_dagster.errors import EvalsError
from evals_dagster.project import Project
from evals_dagster.spec.digest import digest_bytes, digest_of, short
from evals_dagster.store.run_store import RESULT, RunStore
from evals_dagster.store.stopping import StoppingState
from evals_dagster.viewer.index.activity import Activity, activity_of, read_spending
from evals_dagster.viewer.index.database import SCHEMA, Database
from evals_dagster.viewer.index.plans import RunPlan
from evals_dagster.viewer.index.rows import read_cell

T = TypeVar("T")

READING_SECONDS = 0.4
"""A request reads new cells for so long. A larger run is read over several, and its pages say how far that is."""
_SWEEP_SECONDS = 0.04
_SECONDS_BETWEEN_SWEEPS = 20
_BATCH = 1000
_CELL = "SELECT position, id, stamp, digest FROM cells"
_PENDING = "status IN ('missing', 'ungraded', 'invalid')"
_ABSENT = "absent"


class RunIndex:
    def __init__(self, project: Project, experiment: str, store: RunStore) -> None:
        self._project, self._experiment, self.store = project, experiment, store
        self._lock = threading.RLock()
        self._database: Database | None = None
        self._remembered: dict[str, tuple[Hashable, Any]] = {}
        self._seen: bytes | None = None
        self.activity = Activity()
        self.revision: tuple[bytes | None, ...] = ()
        self.generation = ""
        """Changes whenever a cell's row does."""

    @property
    def database(self) -> Database:
        assert self._database
        return self._database

    @contextmanager
    def current(self, deadline: float | None = None) -> Iterator["RunIndex"]:
        """Takes in what has changed. Meanwhile no other thread uses the index."""
        with self._lock:
            try:
                self._refresh(time.monotonic() + READING_SECONDS if deadline is None else deadline)
                yield self
            except sqlite3.DatabaseError as error:
                if self._database:
                    self._database.discard()
                self._database = None
                raise EvalsError(
                    f"the index of {self.store} failed ({error}); reload to make it again"
                ) from None

    def remembered(self, name: str, inputs: Hashable, compute: Callable[[], T]) -> T:
        """Until a cell or the inputs change."""
        if self._remembered.get(name, (None,))[0] != (self.generation, inputs):
            self._remembered[name] = (self.generation, inputs), compute()
        return cast(T, self._remembered[name][1])

    def load_plan_soon(self) -> None:
        """Only a cell's page needs the plan, so other pages need not wait for it."""

        def load() -> None:
            with suppress(EvalsError):  # The page that needs it shows the error.
                self.plan.load()

        if not self.plan.is_loaded:
            threading.Thread(target=load, daemon=True).start()

    def check_cell(self, cell_id: str) -> None:
        """Reads it again, since damage to its other files leaves its result as it was."""
        for position in self.database.column("SELECT position FROM cells WHERE id = ?", [cell_id]):
            cell = self.plan.load().cells[cell_id]
            reading = read_cell(self.store, cell, self.store.files.get(_result_key(cell_id)))
            (status,) = self.database.column("SELECT status FROM cells WHERE position = ?", [position])
            if status != reading.row.status and status != "skipped":
                self._check([(position, cell_id, None, None)], float("inf"))
                self.database.commit()

    def _refresh(self, deadline: float) -> None:
        revision = self.store.revision()
        self._open(RunPlan(self._project, self._experiment, self.store))
        before, generation = self.activity, self.generation
        self.activity = activity_of(self.store)
        if revision[0] != self._seen or before.cells != self.activity.cells:
            self._seen, self._is_sweep_due = revision[0], True
            self._check(self._likely_changed(before.cells), deadline)
        self._check(self._unread(), deadline)
        self._sweep(deadline)
        if self.generation != generation or revision != self.revision:
            self._mark_skipped()
        self.revision = revision
        self.is_spending_read = read_spending(self.database, self.store, self.plan, deadline)
        self.database.commit()

    def _open(self, plan: RunPlan) -> None:
        self.plan, key = plan, digest_of(__version__, SCHEMA, plan.name)
        if self._database is None or self._database.key != key or self._database.is_deleted:
            if self._database:
                self._database.close()
            assert self.store.files.cache
            self._database = Database(self.store.files.cache / "view.sqlite", key)
            self._seen = None
            self._sweep_from: int | None = None
            self._swept_at, self._is_sweep_due = 0.0, True
            self._stopping: StoppingState | None = None
            self._changed()
        if not self.database.is_filled:
            self.database.fill(plan.load())

    def _changed(self) -> None:
        self.generation = secrets.token_hex(8)

    def _unread(self) -> Iterator[Any]:
        while rows := self.database.rows(f"{_CELL} WHERE status = 'unread' LIMIT {_BATCH}"):
            yield from rows

    def _likely_changed(self, were_running: Iterable[str]) -> Iterator[Any]:
        """So that a cell which has just ended need not wait for the sweep."""
        for cell_id in were_running:
            yield from self.database.rows(f"{_CELL} WHERE id = ?", [cell_id])
        pending = self.database.rows(f"{_CELL} WHERE {_PENDING} LIMIT {_BATCH}")
        yield from pending
        if len(pending) == _BATCH:
            stored = set(self.store.files.list("cells"))
            absent = self.database.rows(f"{_CELL} WHERE status = 'missing' AND stamp = '{_ABSENT}'")
            yield from (row for row in absent if f"{row[1]}/" in stored)

    def _sweep(self, deadline: float) -> None:
        """Looks at every cell in turn, a few at each request. A file that was changed by hand shows only so."""
        if self._sweep_from is None:
            if not self._is_sweep_due and time.monotonic() - self._swept_at < _SECONDS_BETWEEN_SWEEPS:
                return
            self._sweep_from, self._is_sweep_due = 0, False
        pause_at = time.monotonic() + _SWEEP_SECONDS
        query = f"{_CELL} WHERE position >= ? AND status != 'unread' LIMIT {_BATCH}"
        while rows := self.database.rows(query, [self._sweep_from]):
            self._sweep_from = self._check(rows, deadline) + 1
            if time.monotonic() > pause_at:
                return
        self._sweep_from, self._swept_at = None, time.monotonic()

    def _check(self, rows: Iterable[Any], deadline: float) -> int:
        """Reads the cells that differ from their rows: at least one, and more until the deadline.

        Returns the position of the last that it looked at.
        """
        files, database, position = self.store.files, self.database, 0
        for position, cell_id, old_stamp, old_digest in rows:
            # The stamp is taken first, so that a change during the read makes it miss.
            stamp = files.stamp(key := _result_key(cell_id))
            if stamp and stamp == old_stamp:
                continue
            data = files.get(key)
            stamp, digest = (_ABSENT, _ABSENT) if data is None else (stamp, short(digest_bytes(data), 16))
            if digest != old_digest:
                self._read(position, cell_id, data)
            if (stamp, digest) != (old_stamp, old_digest):
                database.write(
                    "UPDATE cells SET stamp = ?, digest = ? WHERE position = ?", [(stamp, digest, position)]
                )
            if digest != old_digest and time.monotonic() > deadline:
                break
        return position

    def _read(self, position: int, cell_id: str, data: bytes | None) -> None:
        plan, database = self.plan.load(), self.database
        reading = read_cell(self.store, plan.cells[cell_id], data)
        if (
            self._stopping
            and self._stopping.position[plan.cells[cell_id].task.id] < self._stopping.contest.tasks
        ):
            self._stopping = None  # It has counted what this replaces.
        database.save_cell(position, reading)
        if reading.metrics and not reading.metrics.keys() <= (known := database.fact("metrics")).keys():
            known |= {name: measure.better for name, measure in reading.metrics.items()}
            database.note(metrics=known, leading_metric=leading_metric(plan.tasks, known))
        self._changed()

    def _mark_skipped(self) -> None:
        if not self.database.fact("has_stopping_rule"):
            return
        plan = self.plan.load()
        self._stopping = stopping = (self._stopping or StoppingState(plan, self.store)).advance()
        skipped = {position for position, cell in enumerate(plan.cells.values()) if stopping.skips(cell)}
        marked = set(self.database.column("SELECT position FROM cells WHERE status = 'skipped'"))
        self.database.write("UPDATE cells SET status = 'skipped' WHERE position = ?", zip(skipped - marked))
        unread = "UPDATE cells SET status = 'unread', stamp = NULL, digest = NULL WHERE position = ?"
        self.database.write(unread, zip(marked - skipped))
        if skipped != marked:
            self._changed()


def _result_key(cell_id: str) -> str:
    return f"cells/{cell_id}/{RESULT}"
