"""Serializes a batch of events to the same text as Dagster does, and faster.

The records of a run's partitions differ in only a few values, so Dagster serializes one, and the rest fill in its tree.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, cast

import dagster as dg

_VALUE_KEYS: dict[type, str] = {
    dg.TextMetadataValue: "text",
    dg.IntMetadataValue: "value",
    dg.FloatMetadataValue: "value",
    dg.BoolMetadataValue: "value",
    dg.UrlMetadataValue: "url",
    dg.DagsterRunMetadataValue: "run_id",
}


def serialized(entries: Iterable[dg.EventLogEntry]) -> Iterator[str]:
    last_shape, tree = None, {}
    for entry in entries:
        shape = _shape(entry)
        if shape and shape == last_shape:
            _fill(tree, entry)
            yield json.dumps(tree)
        else:
            yield (text := dg.serialize_value(entry))
            last_shape, tree = shape, json.loads(text)


def _shape(entry: dg.EventLogEntry) -> tuple[object, ...] | None:
    """All of a materialization that `_fill` leaves alone. None for any other event."""
    event = entry.get_dagster_event()
    if not event.is_step_materialization:
        return None
    made, lineage = event.step_materialization_data
    kinds = [type(value) for value in made.metadata.values()]
    if made.tags is None:
        return None
    return (
        entry._replace(timestamp=0, dagster_event=None),
        event._replace(message=None, event_specific_data=None),
        (made.asset_key, made.description, lineage, list(made.metadata), kinds),
    )


def _fill(tree: dict[str, Any], entry: dg.EventLogEntry) -> None:
    event = entry.get_dagster_event()
    made = event.step_materialization_data.materialization
    tree["timestamp"], tree["dagster_event"]["message"] = entry.timestamp, event.message
    record = tree["dagster_event"]["event_specific_data"]["materialization"]
    record["partition"], record["tags"] = made.partition, dict(sorted((made.tags or {}).items()))
    for item, value in zip(record["metadata_entries"], made.metadata.values(), strict=True):
        if key := _VALUE_KEYS.get(type(value)):
            item["entry_data"][key] = value.value
        else:
            item["entry_data"] = json.loads(dg.serialize_value(cast(Any, value)))
