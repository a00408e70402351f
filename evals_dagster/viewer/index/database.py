"""The tables of a run's index. It lies apart from the run, and may be deleted at any time."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from evals_dagster.analysis import wording
from evals_dagster.report.cell_blocks import task_blocks
from evals_dagster.spec.copies import originals_of_copies
from evals_dagster.spec.plan import Plan
from evals_dagster.stats.records import Variant
from evals_dagster.viewer.index.rows import CellReading, CellRow, excerpt, searchable

# Tasks, variants and cells go by their position in the plan. A cell's `unit` is its task, or the one that this copies.
SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE tasks (position INTEGER PRIMARY KEY, id TEXT, prompt TEXT);
CREATE TABLE task_texts (position INTEGER PRIMARY KEY, text BLOB);
CREATE TABLE groups (task INTEGER, name TEXT, PRIMARY KEY (task, name)) WITHOUT ROWID;
CREATE TABLE cells (
    position INTEGER PRIMARY KEY, id TEXT UNIQUE, task INTEGER, unit INTEGER, variant INTEGER, repetition INTEGER,
    status TEXT DEFAULT 'unread', cause TEXT, finished_at REAL, tokens INTEGER, seconds REAL, cost REAL,
    retries INTEGER DEFAULT 0, refused INTEGER DEFAULT 0, generation TEXT, grading TEXT, stamp TEXT, digest TEXT
);
CREATE INDEX by_task ON cells (task, variant, status);
CREATE INDEX by_variant ON cells (variant, unit, status);
CREATE INDEX by_status ON cells (status, cause);
CREATE INDEX by_time ON cells (finished_at, variant);
CREATE TABLE excerpts (position INTEGER PRIMARY KEY, answer TEXT, why TEXT);
CREATE TABLE texts (position INTEGER PRIMARY KEY, text BLOB);
CREATE TABLE metrics (
    position INTEGER, name TEXT, value REAL, weight REAL, better TEXT, PRIMARY KEY (position, name)
) WITHOUT ROWID;
CREATE TABLE spending (file TEXT PRIMARY KEY, bytes INTEGER, tokens INTEGER, usd REAL, unpriced INTEGER);
"""
_UPDATE_CELL = f"UPDATE cells SET {', '.join(f'{name} = ?' for name in CellRow._fields)} WHERE position = ?"


class Database:
    """One thread at a time may use it."""

    def __init__(self, path: Path, key: str) -> None:
        """What the file holds is kept only if it was filled under the same key."""
        self._path = path
        self._connection = _connect(path)
        self._is_on_disk = path.exists()
        self.is_filled = False
        with suppress(sqlite3.DatabaseError):
            self.is_filled = self.fact("key") == key
        if not self.is_filled:
            self.discard()
            self._connection = _connect(path)
            self._connection.executescript(SCHEMA)
        self.key = key

    @property
    def is_deleted(self) -> bool:
        return self._is_on_disk and not self._path.exists()

    def close(self) -> None:
        self._connection.close()

    def discard(self) -> None:
        self.close()
        with suppress(OSError):
            self._path.unlink()

    def rows(self, query: str, values: Sequence[object] | dict[str, Any] = ()) -> list[Any]:
        return self._connection.execute(query, values).fetchall()

    def column(self, query: str, values: Sequence[object] | dict[str, Any] = ()) -> list[Any]:
        return [row[0] for row in self._connection.execute(query, values)]

    def write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """It lasts once it is committed."""
        self._connection.executemany(statement, rows)

    def commit(self) -> None:
        self._connection.commit()

    def fact(self, name: str) -> Any:
        found = self.column("SELECT value FROM facts WHERE name = ?", [name])
        return json.loads(found[0]) if found else None

    def note(self, **facts: object) -> None:
        self.write("REPLACE INTO facts VALUES (?, ?)", ((name, json.dumps(v)) for name, v in facts.items()))

    def fill(self, plan: Plan) -> None:
        """With all that the plan says. Its cells are then unread."""
        tasks = {task.id: position for position, task in enumerate(plan.tasks)}
        variants = {variant: position for position, variant in enumerate(plan.variants)}
        originals = originals_of_copies(plan)
        for position, task in enumerate(plan.tasks):
            groups = [f"{name}: {level}" for name, level in task.categories]
            texts = [task.id, *groups, *(text for _, _, text in task_blocks(task))]
            self.write("INSERT INTO tasks VALUES (?, ?, ?)", [(position, task.id, excerpt(task.prompt))])
            self.write("INSERT INTO task_texts VALUES (?, ?)", [(position, searchable(texts))])
            self.write("REPLACE INTO groups VALUES (?, ?)", ((position, name) for name in groups))
        self.write(
            "INSERT INTO cells (position, id, task, unit, variant, repetition) VALUES (?, ?, ?, ?, ?, ?)",
            (
                (
                    n,
                    c.id,
                    tasks[c.task.id],
                    tasks[originals.get(c.task.id, c.task.id)],
                    variants[c.variant],
                    c.repetition,
                )
                for n, c in enumerate(plan.cells.values())
            ),
        )
        labels = wording.labels([Variant(*variant.levels.values()) for variant in plan.variants])
        self.note(
            key=self.key,
            experiment=plan.id,
            question=plan.experiment.question,
            has_stopping_rule=bool(plan.experiment.stop),
            variants=[{**variant._asdict(), "label": label} for variant, label in labels.items()],
            providers=[variant.endpoint.provider_name for variant in plan.variants],
            metrics={},
        )
        self.commit()
        self.is_filled = True

    def save_cell(self, position: int, reading: CellReading) -> None:
        self.write(_UPDATE_CELL, [(*reading.row, position)])
        self.write("REPLACE INTO excerpts VALUES (?, ?, ?)", [(position, reading.answer, reading.why)])
        self.write("REPLACE INTO texts VALUES (?, ?)", [(position, reading.text)])
        self.write("DELETE FROM metrics WHERE position = ?", [(position,)])
        self.write(
            "INSERT INTO metrics VALUES (?, ?, ?, ?, ?)",
            ((position, name, m.value, m.weight, m.better) for name, m in reading.metrics.items()),
        )


def _connect(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
        place = str(path)
    except OSError:  # A project that cannot be written to gets a temporary index.
        place = ""
    connection = sqlite3.connect(place, check_same_thread=False)
    with suppress(sqlite3.DatabaseError):  # A damaged file is found out, and replaced, when it is read.
        connection.execute("PRAGMA synchronous = OFF")
    return connection
