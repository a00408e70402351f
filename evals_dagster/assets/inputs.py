"""What each partition is made from, and whether Dagster's record of it still holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import dagster as dg

from evals_dagster.engine.events import NOTHING

DATA_VERSION = "dagster/data_version"
CODE_VERSION = "dagster/code_version"
INPUT_POINTER = "dagster/input_event_pointer/"
_PARTITIONS_AT_ONCE = 2000


@dataclass(frozen=True)
class Upstream:
    key: dg.AssetKey
    partitions_for: Callable[[str], Sequence[str]]
    """From a downstream partition to those of this asset that it is made from."""
    observed: bool = False
    has_same_partitions: bool = False


@dataclass(frozen=True)
class Inputs:
    """What the partitions of one asset are made from."""

    key: dg.AssetKey
    partitions: Mapping[str, object]
    upstreams: Sequence[Upstream]
    code_version: str = "1"

    def dependencies(self) -> list[dg.AssetDep]:
        return [
            dg.AssetDep(up.key, partition_mapping=None if up.has_same_partitions else self._mapping(up))
            for up in self.upstreams
        ]

    def _mapping(self, upstream: Upstream) -> dg.StaticPartitionMapping:
        downstream = defaultdict(list)
        for partition in self.partitions:
            for source in upstream.partitions_for(partition):
                downstream[source].append(partition)
        return dg.StaticPartitionMapping(downstream)


def known(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if value is not None}


def unrecorded(instance: dg.DagsterInstance, inputs: Inputs, versions: Mapping[str, str]) -> list[str]:
    """The partitions whose newest record is of other files, or may show as failed or stale though they stand."""
    if not versions:
        return []
    recorded = recorded_versions(instance, inputs.key, observed=False)
    newest = instance.get_latest_storage_id_by_partition
    recorded_at = newest(inputs.key, _kind(observed=False))
    planned_at = newest(inputs.key, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    changes = [(up.partitions_for, newest(up.key, _kind(observed=up.observed))) for up in inputs.upstreams]

    def lacks_record(partition: str, version: str) -> bool:
        at = recorded_at.get(partition, 0)
        if planned_at.get(partition, 0) > at:
            return True
        if recorded.get(partition) != version:
            return version != NOTHING
        return any(when.get(part, 0) > at for parts_for, when in changes for part in parts_for(partition))

    return [partition for partition, version in versions.items() if lacks_record(partition, version)]


def recorded_versions(instance: dg.DagsterInstance, key: dg.AssetKey, *, observed: bool) -> dict[str, str]:
    tags = instance.event_log_storage.get_latest_tags_by_partition(
        key, _kind(observed=observed), [DATA_VERSION]
    )
    return {partition: found[DATA_VERSION] for partition, found in tags.items()}


def versions_of(instance: dg.DagsterInstance, key: dg.AssetKey, partitions: Iterable[str]) -> dict[str, str]:
    """As `recorded_versions`, for materializations. In batches, since the rows take three times the memory."""
    waiting = iter(partitions)
    versions: dict[str, str] = {}
    while batch := list(islice(waiting, _PARTITIONS_AT_ONCE)):
        tags = instance.event_log_storage.get_latest_tags_by_partition(
            key, _kind(observed=False), [DATA_VERSION], batch
        )
        versions |= {partition: tags[partition][DATA_VERSION] for partition in batch if partition in tags}
    return versions


def _kind(*, observed: bool) -> dg.DagsterEventType:
    return dg.DagsterEventType.ASSET_OBSERVATION if observed else dg.DagsterEventType.ASSET_MATERIALIZATION


def is_up_to_date(
    instance: dg.DagsterInstance, asset: dg.AssetsDefinition, run_id: str, version: str
) -> bool:
    """Whether an asset with no partitions has a record of this version that shows as neither failed nor stale."""

    def newest(key: dg.AssetKey) -> Sequence[dg.EventLogRecord]:
        return instance.fetch_materializations(key, limit=1).records

    for record in newest(asset.key):
        made, run = record.asset_materialization, instance.get_run_by_id(record.run_id)
        planned = instance.get_latest_planned_materialization_info(asset.key)
        tags = {DATA_VERSION: version, CODE_VERSION: asset.code_versions_by_key[asset.key]}
        return bool(
            (made and tags.items() <= (made.tags or {}).items())
            and made.metadata.get("run_id") == dg.MetadataValue.text(run_id)
            and (run and run.is_success and planned and planned.run_id == run.run_id)
            and all(up.storage_id < record.storage_id for key in asset.dependency_keys for up in newest(key))
        )
    return False
