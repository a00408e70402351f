"""Reads the engine's events, and writes them as the records of a Dagster run."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from evals_dagster.assets import metadata
from evals_dagster.assets.graph import Graph
from evals_dagster.assets.inputs import (
    CODE_VERSION,
    DATA_VERSION,
    INPUT_POINTER,
    Upstream,
    known,
    recorded_versions,
    unrecorded,
    versions_of,
)
from evals_dagster.assets.progress import Progress
from evals_dagster.assets.sources import new_observations, observations_before
from evals_dagster.engine.events import (
    NOTHING,
    CaughtUp,
    Checked,
    Event,
    Failed,
    ImageFound,
    Made,
    Stage,
    StageEnded,
    StageStarted,
    WorkDone,
)
from evals_dagster.engine.versions import version_of
from evals_dagster.resources import RunResource
from evals_dagster.resources.internals import UNPLANNED_TAG, EventBatch, plan_late
from evals_dagster.store.run_store import RunStore

_INPUT_VERSION = "dagster/input_data_version/"
_LARGEST_BATCH = 250
_ERROR_CHECKS = ("cells_complete", "bundles_valid")


def record_partitions(
    context: dg.AssetExecutionContext, graph: Graph, run: RunResource, events: Iterator[Event]
) -> Iterator[Any]:
    """Yields no Output, which would mark the failed partitions as materialized too."""
    started = next(event for event in events if isinstance(event, StageStarted))
    yield from observations_before(context.instance, graph, started, restore=run.restore)
    recorder = _Recorder(context, graph, run.store(graph.outline.id), started)
    progress = Progress(context, graph.outline, run.run_id, started)
    try:
        recorder.record_finished()
        for event in events:
            match event:
                case Made():
                    recorder.catch_up()
                    recorder.made(event.key, event.version)
                case Failed():
                    recorder.failed(event.key, event.error)
                case ImageFound():
                    yield from new_observations(
                        context.instance, graph, ["images"], {event.name: event.digest}
                    )
                    recorder.read_upstreams()
                case WorkDone():
                    progress.advance(event)
                case CaughtUp():
                    recorder.pause()
                case StageEnded(error=str(error)):
                    recorder.stopped(error)
    finally:
        recorder.batch.flush()
        progress.write()


def record_whole(
    context: dg.AssetExecutionContext, graph: Graph, run: RunResource, stage: Stage, events: Iterator[Event]
) -> Iterator[Any]:
    """For an asset with no partitions. A run may select the asset, its checks or both."""
    key, store = graph.key(stage), run.store(graph.outline.id)
    checks = {check.name for check in context.selected_asset_check_keys}
    for event in events:
        if isinstance(event, StageStarted):
            # Only now may a failure turn the asset red: a mistyped run id is refused before this.
            if key in context.selected_asset_keys:
                plan_late(context, key)
        elif isinstance(event, Made) and key in context.selected_asset_keys:
            shown = metadata.of_whole(graph.outline, store, stage, event.facts or {})
            yield dg.MaterializeResult(
                asset_key=key,
                metadata=known({"run_id": run.run_id, **shown}),
                data_version=dg.DataVersion(event.version),
            )
        elif isinstance(event, Checked) and event.name in checks:
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=event.name,
                passed=event.passed,
                severity=dg.AssetCheckSeverity["ERROR" if event.name in _ERROR_CHECKS else "WARN"],
                metadata=known({"run_id": run.run_id, **metadata.of_check(event)}),
            )


class _Recorder:
    """Records each partition as materialized or failed. It queries Dagster per run, never per partition."""

    def __init__(
        self, context: dg.AssetExecutionContext, graph: Graph, store: RunStore, started: StageStarted
    ) -> None:
        self.batch = EventBatch(context)
        self._instance, self._outline = context.instance, graph.outline
        self._store, self._started = store, started
        self._inputs = graph.inputs(started.stage)
        self._is_planned = UNPLANNED_TAG not in context.run.tags
        self._awaited = set(started.due)
        self._is_behind = True
        self.read_upstreams()

    def pause(self) -> None:
        self.batch.flush()
        self._is_behind = True

    def catch_up(self) -> None:
        """Refreshes the store, to see what the engine (perhaps in another process) wrote since the last pause."""
        if self._is_behind:
            self._store.files.refresh()
            self._is_behind = False

    def read_upstreams(self) -> None:
        # The pointers are read first, so that a change meanwhile can only make a record look stale.
        self._upstreams = [
            (
                upstream.key.to_user_string(),
                upstream.partitions_for,
                self._newest_event(upstream),
                versions_of(self._instance, upstream.key, self._inputs.partitions)
                if upstream.has_same_partitions
                else recorded_versions(self._instance, upstream.key, observed=upstream.observed),
            )
            for upstream in self._inputs.upstreams
        ]

    def record_finished(self) -> None:
        """Records the finished partitions that lack a record. In a backfill, all that it planned need a new one."""
        finished = self._started.finished
        for partition in finished if self._is_planned else unrecorded(self._instance, self._inputs, finished):
            self.made(partition, finished[partition])
        self.batch.flush()

    def made(self, partition: str, version: str) -> None:
        """Records the partition as materialized, with the tags by which Dagster tells whether it is stale."""
        self._awaited.discard(partition)
        shown = metadata.of_partition(self._outline, self._store, self._started, partition, version)
        if shown is None:
            return
        tags = {DATA_VERSION: version, CODE_VERSION: self._inputs.code_version}
        for name, partitions_for, pointer, versions in self._upstreams:
            if parts := [versions.get(part, NOTHING) for part in partitions_for(partition)]:
                tags[_INPUT_VERSION + name] = parts[0] if len(parts) == 1 else version_of(parts)
                tags[INPUT_POINTER + name] = pointer
        shown = known({**shown, "run_id": self._store.run_id})
        self.batch.materialized(
            dg.AssetMaterialization(self._inputs.key, partition=partition, metadata=shown, tags=tags)
        )
        if len(self.batch) >= _LARGEST_BATCH:
            self.batch.flush()

    def failed(self, partition: str, error: str) -> None:
        """Marks the partition as planned but not materialized, which Dagster shows as red once the run fails."""
        self._awaited.discard(partition)
        if not self._is_planned:
            self.batch.planned(self._inputs.key, partition)
        self._explain(partition, error)
        # A stopping rule may yet skip it, and that record must be the newer one.
        self.batch.flush()

    def stopped(self, cause: str) -> None:
        """Says why a backfill's remaining partitions were not made. Outside a backfill, they keep their status."""
        for partition in sorted(self._awaited) if self._is_planned else ():
            self._explain(partition, f"The run stopped first: {cause}")

    def _explain(self, partition: str, error: str) -> None:
        error = error.replace("\0", "")
        shown = {"error": error, "run_id": self._store.run_id}
        seen = dg.AssetObservation(self._inputs.key, partition=partition, metadata=shown)
        self.batch.observed(seen, f"{partition} failed: {error}")

    def _newest_event(self, upstream: Upstream) -> str:
        instance = self._instance
        fetch = instance.fetch_observations if upstream.observed else instance.fetch_materializations
        records = fetch(upstream.key, limit=1).records
        return str(records[0].storage_id) if records else "NULL"
