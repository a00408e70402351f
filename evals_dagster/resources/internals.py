"""All that we take from Dagster's private modules, each with its reason. This is why Dagster's version is bounded."""

import copy
import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import dagster as dg

# The only way to make a backfill policy that is single-run, yet unequal to another. See assets/stages.py.
from dagster._core.definitions.backfill_policy import BackfillPolicyType
from dagster._core.events import (
    ASSET_EVENTS,
    AssetMaterializationPlannedData,
    AssetObservationData,
    EngineEventData,
    StepMaterializationData,
)

# The public `get_backfills` takes and returns these.
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus, PartitionBackfill
from dagster._core.instance.ref import InstanceRef

# launch/run_launcher.py extends it, so that Terminate reaches a command's run.
from dagster._core.launcher import DefaultRunLauncher
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

# launch/event_storage.py extends the SQLite storage. A record then takes 5 ms, not 15 (benchmarks/records.py).
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage

# launch/run_storage.py extends these two. A command's first record then comes half a second sooner.
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS

# Without it, Dagster plans every partition of a run's range, and shows all that get no record as failed.
from dagster._core.storage.tags import EXTERNALLY_MANAGED_ASSETS_TAG as UNPLANNED_TAG

__all__ = [
    "ASSET_EVENTS",
    "INDEX_SHARD_NAME",
    "SQLITE_BUSY_TIMEOUT_SECONDS",
    "UNPLANNED_TAG",
    "BackfillPolicyType",
    "BulkActionStatus",
    "BulkActionsFilter",
    "DefaultRunLauncher",
    "EngineEventData",
    "EventBatch",
    "PartitionBackfill",
    "SqlEventLogStorageTable",
    "SqliteEventLogStorage",
    "SqliteRunStorage",
    "SqliteScheduleStorage",
    "code_servers",
    "configure_ui_logging",
    "giving_origin",
    "instance_for_recording",
    "omit_on_reexecution",
    "plan_late",
    "ui_workspace",
]

_Kind = dg.DagsterEventType


def giving_origin(instance: dg.DagsterInstance, location: str, job: str) -> dg.DagsterInstance:
    """A view of the instance whose runs name their job, as the UI needs to re-execute one.

    `execute_in_process` has no parameter for that.
    """
    origin = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__")
    view = copy.copy(instance)
    create = partial(instance.create_run_for_job, remote_job_origin=origin.get_job_origin(job))
    view.create_run_for_job = create  # type: ignore[method-assign]
    return view


def plan_late(context: dg.AssetExecutionContext, key: dg.AssetKey) -> None:
    """Plans the asset of a run with UNPLANNED_TAG, which from here on is an ordinary run.

    Dagster records no output under that tag. It reads it from the step's copy of the run, so it is taken off there.
    """
    if cast(dict[str, str], context.run.tags).pop(UNPLANNED_TAG, None):
        batch = EventBatch(context)
        batch.planned(key, None)
        batch.flush()


def omit_on_reexecution(instance: dg.DagsterInstance, tags: Collection[str]) -> None:
    """Dagster gives a re-executed run all the tags of its parent, and has no setting to leave some out."""
    add_run = instance.run_storage.add_run

    def add_without_tags(run: dg.DagsterRun) -> dg.DagsterRun:
        if run.parent_run_id:
            run = run.with_tags({name: value for name, value in run.tags.items() if name not in tags})
        return add_run(run)

    instance.run_storage.add_run = add_without_tags  # type: ignore[method-assign, assignment]


class _WithoutComponentState(InstanceRef):
    @property
    def defs_state_storage(self) -> None:
        return None


def instance_for_recording(home: Path, overrides: Mapping[str, Any]) -> dg.DagsterInstance:
    """It launches nothing and loads no component, so it is spared their storage: 0.1 s of imports."""
    ref = InstanceRef.from_dir(str(home), overrides=overrides)
    return dg.DagsterInstance.from_ref(_WithoutComponentState._make(ref))


# `evals ui` serves Dagster's application itself, which has no public parts. They are slow to import.


def configure_ui_logging(level: str) -> None:
    from dagster._utils.log import configure_loggers

    configure_loggers(log_level=level.upper())


def ui_workspace(instance: dg.DagsterInstance, workspace: Path, level: str) -> AbstractContextManager[Any]:
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._core.workspace.load_target import WorkspaceFileTarget

    target = WorkspaceFileTarget([str(workspace)])
    return WorkspaceProcessContext(instance, target, dg.__version__, code_server_log_level=level)


@contextmanager
def code_servers(instance: dg.DagsterInstance, workspace: Path, level: str) -> Iterator[object]:
    """Starts those of a workspace, and yields the `load_from` of one that connects to them."""
    from dagster._cli.proxy_server_manager import ProxyServerManager
    from dagster._core.workspace.load_target import WorkspaceFileTarget

    with ProxyServerManager(instance, WorkspaceFileTarget([str(workspace)]), level) as servers:
        yield servers.get_code_server_specs()


class EventBatch:
    """Stores many events of a step in one transaction, where yielding them takes one each, and keeps all in memory.

    That is 0.5 ms a record, not 5 (benchmarks/records.py). Nor has Dagster a public way to plan a single partition.
    """

    def __init__(self, context: dg.AssetExecutionContext) -> None:
        self._instance, self._run, self._step = context.instance, context.run, context.op_def.name
        self._waiting: dict[dg.DagsterEventType, list[dg.EventLogEntry]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def materialized(self, made: dg.AssetMaterialization) -> None:
        self._add(_Kind.ASSET_MATERIALIZATION, StepMaterializationData(made), f"Recorded {made.partition}.")

    def observed(self, seen: dg.AssetObservation, message: str) -> None:
        self._add(_Kind.ASSET_OBSERVATION, AssetObservationData(seen), message)

    def planned(self, key: dg.AssetKey, partition: str | None) -> None:
        data = AssetMaterializationPlannedData(key, partition)
        self._add(_Kind.ASSET_MATERIALIZATION_PLANNED, data, f"Began {partition or key.to_user_string()}.")

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for entries in waiting.values():
            self._instance.event_log_storage.store_event_batch(entries)

    def _add(self, kind: dg.DagsterEventType, data: object, message: str) -> None:
        job, step = self._run.job_name, self._step
        event = dg.DagsterEvent(kind.value, job, event_specific_data=data, message=message, step_key=step)  # type: ignore[arg-type]
        entry = dg.EventLogEntry(None, logging.DEBUG, "", self._run.run_id, time.time(), step, job, event)  # type: ignore[no-untyped-call]
        self._waiting.setdefault(kind, []).append(entry)
