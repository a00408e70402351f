"""Follows the events of a command's engine, and records each stage as a run of the asset that the UI would run."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from evals_dagster.assets.graph import Graph
from evals_dagster.engine.events import Event, Stage, StageEnded, StageStarted
from evals_dagster.errors import EvalsError
from evals_dagster.launch.feed import Feed, Setup
from evals_dagster.launch.instance import open_instance
from evals_dagster.launch.runs import InProcess
from evals_dagster.launch.stages import launch_stage
from evals_dagster.project import Project
from evals_dagster.resources import DockerResource, RunResource
from evals_dagster.resources.internals import INDEX_SHARD_NAME, SqliteEventLogStorage
from evals_dagster.resources.liveness import on_terminate
from evals_dagster.store.base import StoreUnavailable
from evals_dagster.store.locations import longest_outage_seconds
from evals_dagster.store.run_store import RunStore

_MANY_PARTITIONS = 2000


class StageFailed(EvalsError):
    """Fails the Dagster run of a stage that failed in the command."""


def record(project: Project, feed: Feed) -> Path | None:
    """Until the feed ends. Returns the file that holds the records, unless a database server does."""
    with open_instance(project, only_records=True) as instance:
        for message in iter(feed.take, None):
            if isinstance(message, Setup):
                graph, runs = Graph(message.outline), InProcess(instance, project, message.location)
                run = RunResource.of(message.run_id, message.options)
                docker = DockerResource(base_url=message.options.container_url)
                wait_for_store(run.store(message.outline.id))
            elif isinstance(message, StageStarted) and not feed.is_superseded(message):
                with suppress(StageFailed, KeyboardInterrupt):  # The command has told the user.
                    launch_stage(runs, graph, run, docker, message, _Follower(feed, message))
                if len(message.due) + len(message.finished) > _MANY_PARTITIONS:
                    gc.collect()  # A run's definitions refer to each other, and hold every partition.
        storage = instance.event_log_storage
        is_sqlite = isinstance(storage, SqliteEventLogStorage)
        return Path(storage.path_for_shard(INDEX_SHARD_NAME)) if is_sqlite else None  # type: ignore[attr-defined]


def wait_for_store(store: RunStore) -> None:
    """A first request soon gives up, as the address may be wrong. But the command has reached this one."""
    began = time.monotonic()
    while True:
        try:
            store.has("cells")
            return
        except StoreUnavailable:
            if time.monotonic() > began + longest_outage_seconds():
                raise


class _Follower:
    def __init__(self, feed: Feed, started: StageStarted) -> None:
        self._feed, self._started = feed, started

    @contextmanager
    def __call__(self, stage: Stage, context: dg.AssetExecutionContext) -> Iterator[Iterator[Event]]:
        with on_terminate(context.instance, context.run, self._feed.terminate):
            yield self._events()

    def _events(self) -> Iterator[Event]:
        yield self._started
        for event in iter(self._feed.take, None):
            assert not isinstance(event, Setup)
            yield event
            if isinstance(event, StageEnded):
                if event.interrupted:
                    raise KeyboardInterrupt
                if event.error:
                    raise StageFailed(event.error)
                return
        raise StageFailed("The process of this run ended before the run did.")
