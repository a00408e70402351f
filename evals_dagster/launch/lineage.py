"""Follows Dagster's records upstream. The plan only says which partitions to look up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import dagster as dg

from evals_dagster.assets.graph import Graph
from evals_dagster.assets.inputs import INPUT_POINTER, Upstream
from evals_dagster.engine.events import Stage

_PAGE = 1000
_TRACED: tuple[Stage, ...] = ("cell_outputs", "verdicts", "preferences", "labels", "explanations")


@dataclass(frozen=True)
class Origin:
    """One record, and those that it was made from."""

    asset: str
    partition: str | None
    recorded_at: datetime
    dagster_run_id: str
    metadata: Mapping[str, object]
    inputs: Sequence["Origin"]


class Lineage:
    def __init__(self, instance: dg.DagsterInstance, graph: Graph, run_id: str) -> None:
        self._instance = instance
        self._graph = graph
        self._run_id = run_id
        inputs = map(graph.inputs, _TRACED)
        self._upstreams = {each.key: each.upstreams for each in inputs}

    def of(self, asset: str, partition: str) -> list[Origin]:
        key = self._graph.key(asset)
        return [self._traced(key, record) for record in self._newest(key, [partition])]

    def of_report(self) -> list[Origin]:
        """Its inputs are not traced further, since there may be thousands."""
        key = self._graph.key("reduction")
        made_from = {stage: self._graph.inputs(stage).partitions for stage in _TRACED}
        for record in self._newest(key, None):
            inputs = [
                _origin(found, ())
                for name, partitions in made_from.items()
                for found in self._newest(self._graph.key(name), list(partitions), up_to=record.storage_id)
            ]
            return [_origin(record, inputs)]
        return []

    def _traced(self, key: dg.AssetKey, record: dg.EventLogRecord) -> Origin:
        inputs = [
            found for upstream in self._upstreams.get(key, ()) for found in self._inputs(record, upstream)
        ]
        return _origin(record, inputs)

    def _inputs(self, record: dg.EventLogRecord, upstream: Upstream) -> Iterator[Origin]:
        pointer = (_event(record).tags or {}).get(INPUT_POINTER + upstream.key.to_user_string(), "NULL")
        if pointer != "NULL" and record.partition_key:
            for partition in upstream.partitions_for(record.partition_key):
                for found in self._newest(
                    upstream.key, [partition], up_to=int(pointer), observed=upstream.observed
                ):
                    yield self._traced(upstream.key, found)

    def _newest(
        self,
        key: dg.AssetKey,
        partitions: list[str] | None,
        *,
        up_to: int | None = None,
        observed: bool = False,
    ) -> list[dg.EventLogRecord]:
        """For each partition, its newest record of this run id. Observations belong to no run id."""
        fetch = self._instance.fetch_observations if observed else self._instance.fetch_materializations
        wanted: Sequence[str | None] = [None] if partitions is None else partitions
        only = partitions if len(wanted) == 1 else None
        matching = dg.AssetRecordsFilter(key, asset_partitions=only, before_storage_id=up_to and up_to + 1)
        lacking, newest, cursor = set(wanted), {}, None
        while lacking:
            page = fetch(matching, limit=_PAGE, cursor=cursor)
            for record in page.records:
                if record.partition_key in lacking and (observed or self._is_ours(record)):
                    lacking.remove(record.partition_key)
                    newest[record.partition_key] = record
            if not page.has_more:
                break
            cursor = page.cursor
        return [newest[partition] for partition in wanted if partition in newest]

    def _is_ours(self, record: dg.EventLogRecord) -> bool:
        run_id = _event(record).metadata.get("run_id")
        return run_id is not None and run_id.value == self._run_id


def _event(record: dg.EventLogRecord) -> dg.AssetMaterialization | dg.AssetObservation:
    event = record.asset_materialization or record.asset_observation
    assert event
    return event


def _origin(record: dg.EventLogRecord, inputs: Sequence[Origin]) -> Origin:
    event = _event(record)
    return Origin(
        asset=event.asset_key.path[-1],
        partition=record.partition_key,
        recorded_at=datetime.fromtimestamp(record.timestamp, UTC),
        dagster_run_id=record.run_id,
        metadata={name: value.value for name, value in event.metadata.items()},
        inputs=inputs,
    )
