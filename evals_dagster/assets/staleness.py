"""The check that lists stale cells. Dagster marks each one, but shows neither a list of them nor the cause."""

from collections import defaultdict
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import Graph

CHECK = "cells_current"
_MOST_LISTED = 1000


def build_cells_current(graph: Graph) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        name=CHECK,
        asset=graph.key("cell_outputs"),
        description="No cell was made from a variant, task or image that has changed since.",
    )
    def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(**cells_current(context.instance, graph))

    return check


def cells_current(instance: dg.DagsterInstance, graph: Graph) -> dict[str, Any]:
    """As arguments of a check's result."""
    inputs = graph.inputs("cell_outputs")
    stale: dict[str, set[str]] = defaultdict(set)  # By cell, what changed.
    recorded_at = instance.get_latest_storage_id_by_partition(
        inputs.key, dg.DagsterEventType.ASSET_MATERIALIZATION
    )
    for upstream in inputs.upstreams:
        history = _history(instance, upstream.key)
        for cell_id in recorded_at.keys() & inputs.partitions.keys():
            for part in filter(history.__contains__, upstream.partitions_for(cell_id)):
                then = next((seen for at, seen in history[part] if at < recorded_at[cell_id]), {})
                if (now := history[part][0][1])["digest"] != then.get("digest"):
                    stale[cell_id].update(now.get("changed", f"{upstream.key.path[-1]} {part}").split(", "))
    count, causes = len(stale), set[str]().union(*stale.values())
    summary = f"{count:,} of {len(graph.outline.cells):,} cells are stale"
    summary += f", since these changed: {', '.join(sorted(causes))}" if causes else ""
    metadata: dict[str, Any] = {"summary": summary, "stale_cells": count}
    if listed := [cell_id for cell_id in graph.outline.cells if cell_id in stale][:_MOST_LISTED]:
        rows = [dg.TableRecord({"cell": cell, "changed": ", ".join(sorted(stale[cell]))}) for cell in listed]
        metadata["cells" if count == len(listed) else f"first_{len(listed)}_cells"] = dg.MetadataValue.table(
            rows
        )
    return {
        "passed": not count,
        "description": summary,
        "metadata": metadata,
        "severity": dg.AssetCheckSeverity.WARN,
    }


def _history(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, list[tuple[int, dict[str, Any]]]]:
    """For each partition, the id and the metadata of each observation, newest first."""
    history, cursor, has_more = defaultdict(list), None, True
    while has_more:
        records, cursor, has_more = instance.fetch_observations(key, limit=1000, cursor=cursor)
        for record in records:
            if (seen := record.asset_observation) and seen.partition:
                metadata = {name: entry.value for name, entry in seen.metadata.items()}
                history[seen.partition].append((record.storage_id, metadata))
    return history
