"""Dagster's SQLite event storage, made fast enough for a record for each cell.

The stock class builds an engine for every event.
"""

import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import sqlalchemy
from alembic.runtime.migration import MigrationContext
from dagster import AssetKey, EventLogEntry

from evals_dagster.launch.databases import create_if_absent
from evals_dagster.launch.event_json import serialized
from evals_dagster.resources.internals import (
    ASSET_EVENTS,
    INDEX_SHARD_NAME,
    SQLITE_BUSY_TIMEOUT_SECONDS,
    SqlEventLogStorageTable,
    SqliteEventLogStorage,
)

_OPEN_DATABASES = 8
_LAID_OUT = "SELECT 1 FROM sqlite_master"
_SCHEMA = "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite_%' ORDER BY rowid"


class PooledSqliteEventLogStorage(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: OrderedDict[str, sqlalchemy.Engine] = OrderedDict()
        self._tables: set[str] = set()
        self._has_index_columns = False
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledSqliteEventLogStorage":
        """`base_dir` is the instance's directory, so that a project can move; the files are where stock's are."""
        return cls(str(create_if_absent(config_value["base_dir"], "index").parent), inst_data)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock, self._engine(shard).begin() as connection:
            yield connection

    def _engine(self, shard: str) -> sqlalchemy.Engine:
        if shard not in self._engines:
            engine = sqlalchemy.create_engine(
                self.conn_string_for_shard(shard),
                poolclass=sqlalchemy.StaticPool,
                connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False},
            )
            if shard != INDEX_SHARD_NAME:
                self._lay_out(engine)
            elif not _revisions(engine):  # Its maker was killed.
                self._initdb(engine)
            self._engines[shard] = engine
            if len(self._engines) > _OPEN_DATABASES:
                self._engines.popitem(last=False)[1].dispose()
        self._engines.move_to_end(shard)
        return self._engines[shard]

    def _lay_out(self, engine: sqlalchemy.Engine) -> None:
        """Gives a run's database the index's tables in one transaction, where the stock class takes forty."""
        with engine.connect() as connection:
            if connection.exec_driver_sql(_LAID_OUT).first():
                return
            with self._engine(INDEX_SHARD_NAME).connect() as index:
                schema = index.exec_driver_sql(_SCHEMA).scalars().all()
            revisions = _revisions(self._engine(INDEX_SHARD_NAME))
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            if not connection.exec_driver_sql(_LAID_OUT).first():  # Another process may have come first.
                for statement in schema:
                    connection.exec_driver_sql(statement)
                connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", revisions)
            connection.commit()

    def store_event(self, event: EventLogEntry) -> None:
        self.store_event_batch([event])

    def store_event_batch(self, events: Sequence[EventLogEntry]) -> None:
        for (run_id, key, *_), alike in groupby(events, _group):
            if key is None:
                for event in alike:
                    super().store_event(event)
            else:
                self._store_for_asset(run_id, list(alike))
            # The UI watches this file for a run's new events, which an open connection keeps in another.
            os.utime(self.path_for_shard(run_id))

    def _store_for_asset(self, run_id: str, events: list[EventLogEntry]) -> None:
        """Writes the rows that the stock class does, for events of one `_group`."""
        shared = self._event_to_row(events[0])
        rows = [
            {
                **shared,
                "event": text,
                "timestamp": self._event_insert_timestamp(event),  # type: ignore[no-untyped-call]
                "partition": event.get_dagster_event().partition or None,
            }
            for event, text in zip(events, serialized(events), strict=True)
        ]
        with self.run_connection(run_id) as connection:
            connection.execute(SqlEventLogStorageTable.insert(), rows)
        with self.index_transaction() as connection:
            connection.execute(SqlEventLogStorageTable.insert(), rows)
            # SQLite has one writer at a time, so these rows have consecutive ids.
            last = connection.exec_driver_sql("SELECT last_insert_rowid()").scalar_one()
            self._store_asset_event_tags(connection, events, range(last - len(rows) + 1, last + 1))
            # Each event would overwrite the same columns of the asset's row as the one before.
            self._store_asset_event(connection, events[-1], last)

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def _has_asset_key_index_cols_on_connection(self, conn: sqlalchemy.Connection) -> bool:
        self._has_index_columns = self._has_index_columns or super()._has_asset_key_index_cols_on_connection(
            conn
        )
        return self._has_index_columns

    def delete_events(self, run_id: str) -> None:
        super().delete_events(run_id)
        self._close_engines()

    def wipe(self) -> None:
        self._close_engines()
        super().wipe()
        self._close_engines()

    def dispose(self) -> None:
        self._close_engines()
        super().dispose()

    def _close_engines(self) -> None:
        with self._db_lock:
            while self._engines:
                self._engines.popitem()[1].dispose()


def _revisions(engine: sqlalchemy.Engine) -> list[tuple[str]]:
    with engine.connect() as connection:
        return [(revision,) for revision in MigrationContext.configure(connection).get_current_heads()]


def _group(entry: EventLogEntry) -> tuple[str, AssetKey | None, str, str | None]:
    """Its run, and for an event of an asset, that asset, the event's type and its step."""
    if entry.dagster_event_type not in ASSET_EVENTS:
        return entry.run_id, None, "", None
    event = entry.get_dagster_event()
    return entry.run_id, event.asset_key, event.event_type_value, event.step_key
