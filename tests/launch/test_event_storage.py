"""The pooled storage writes what Dagster's own does."""

import sqlite3
from contextlib import closing
from queue import SimpleQueue

import dagster as dg
import psutil
import pytest
from dagster._core.storage.event_log import SqliteEventLogStorage

from evals_dagster.launch.event_storage import PooledSqliteEventLogStorage

RUN = dg.MetadataValue.dagster_run
# Neighbours that differ in their values alone, and then in each other way.
RECORDS = [
    ("a", {"text": "one", "int": 1, "float": 1.0, "bool": True, "run": RUN("r1")}, None),
    ("b", {"text": 'é\n"😀', "int": -(2**70), "float": 1e-9, "bool": False, "run": RUN("r2")}, None),
    ("c", {"text": "", "int": 0, "float": float("nan"), "bool": True, "run": RUN("")}, None),
    ("a", {"x": 1}, None),
    ("a", {"x": 1.0}, None),
    ("a", {"y": 1.0}, None),
    ("a", {"y": 1.0}, "described"),
    ("b", {"x": dg.MetadataValue.md("*one*")}, None),
    ("b", {"x": dg.MetadataValue.md("*two*")}, None),
    ("b", {"x": dg.MetadataValue.url("/one"), "y": {"b": 1, "a": [None]}}, None),
    ("c", {"x": dg.MetadataValue.url("/two"), "y": {"d": 1, "c": 2}}, None),
    ("c", {}, None),
    ("a", {}, None),
]


@pytest.fixture(scope="module")
def events():
    @dg.asset(
        partitions_def=dg.StaticPartitionsDefinition(list("abcd")),
        backfill_policy=dg.BackfillPolicy.single_run(),
        output_required=False,
    )
    def letters():
        yield dg.AssetObservation("source", tags={"dagster/data_version": "0"})
        for number, (letter, shown, description) in enumerate(RECORDS):
            tags = {"z": "", "dagster/data_version": letter, f"n{number}": ""}
            yield dg.AssetMaterialization("letters", description, shown, letter, tags)
        raise dg.Failure("d")

    tags = {"dagster/asset_partition_range_start": "a", "dagster/asset_partition_range_end": "d"}
    with dg.DagsterInstance.ephemeral() as instance:
        result = dg.materialize([letters], instance=instance, tags=tags, raise_on_error=False)
        return instance.all_logs(result.run_id)


def rows(directory, run_id):
    queries = [
        (run_id, "select * from event_logs"),
        (run_id, "select * from alembic_version"),
        (run_id, "select name, sql from sqlite_master order by name"),
        (run_id, "pragma journal_mode"),
        ("index", "select * from event_logs"),
        ("index", "select * from asset_event_tags"),
        (
            "index",
            "select asset_key, last_materialization, last_run_id, last_materialization_timestamp from asset_keys",
        ),
    ]
    found = []
    for shard, query in queries:
        with closing(sqlite3.connect(directory / f"{shard}.db")) as database:
            found.append(database.execute(query).fetchall())
    return found


@pytest.mark.system
def test_grouped_events_give_the_rows_of_the_stock_storage(events, tmp_path):
    stock, pooled = (
        SqliteEventLogStorage(str(tmp_path / "stock")),
        PooledSqliteEventLogStorage(str(tmp_path / "pooled")),
    )
    for event in events:
        stock.store_event(event)
    pooled.store_event_batch(events)
    expected = rows(tmp_path / "stock", events[0].run_id)
    assert all(expected)
    assert rows(tmp_path / "pooled", events[0].run_id) == expected


def test_many_runs_leave_few_databases_open(events, tmp_path):
    storage = PooledSqliteEventLogStorage(str(tmp_path))
    for number in range(10):
        storage.store_event(events[0]._replace(run_id=f"run-{number}"))
    databases = [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]
    assert 0 < len({file.path for file in databases if file.path.endswith(".db")}) <= 8


def test_a_watcher_such_as_the_ui_hears_of_an_event_while_the_run_goes_on(events, tmp_path):
    writer, reader, heard = *(PooledSqliteEventLogStorage(str(tmp_path)) for _ in range(2)), SimpleQueue()
    run_id = events[0].run_id
    writer.store_event(events[0])
    reader.watch(run_id, reader.get_records_for_run(run_id).cursor, lambda event, cursor: heard.put(event))
    try:
        writer.store_event(events[1])
        assert heard.get(timeout=20) == events[1]
    finally:
        reader.dispose()
