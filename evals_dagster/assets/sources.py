"""The upstream assets: what cells and verdicts are made from, each part with its digest.

They are partitioned, since that is the one way to have Dagster mark only some cells as stale.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import Graph
from evals_dagster.assets.inputs import DATA_VERSION, recorded_versions
from evals_dagster.assets.outline import Parts, partition_key
from evals_dagster.engine.events import StageStarted
from evals_dagster.spec.files import shown

_DIGESTS_SHOWN = 200
_FILES_SHOWN = 10

SOURCES = {
    "experiment": "One partition is one variant of the matrix: its model's settings, agent, mode and limits.",
    "tasks": "One partition is one task, or one dataset of them: prompt, files and checks.",
    "images": "One partition is one container image that agents run in.",
    "rubrics": "One partition is one judge: its model and its rubric.",
}
CELL_SOURCES = ("experiment", "tasks", "images")
_Images = Mapping[str, str]
"""Digests by name."""


def source_specs(graph: Graph) -> Iterator[dg.AssetSpec]:
    for name, description in SOURCES.items():
        if parts := graph.outline.sources[name]:
            digests = {key: part["digest"] for key, part in list(parts.items())[:_DIGESTS_SHOWN]}
            metadata: dict[str, Any] = {"digests": dg.MetadataValue.json(digests)}
            if name == "experiment":
                metadata |= {"question": graph.outline.question, "file": graph.outline.file}
            yield dg.AssetSpec(
                **graph.placed(name),
                description=description,
                partitions_def=dg.StaticPartitionsDefinition(list(parts)),
                metadata=metadata,
            )


def observations_before(
    instance: dg.DagsterInstance, graph: Graph, started: StageStarted, *, restore: bool
) -> list[dg.AssetObservation]:
    """Of the sources that the stage builds on."""
    names = {"cell_outputs": CELL_SOURCES, "verdicts": ["rubrics"]}.get(started.stage, ())
    # A restore only knows which images the cells ran in, which may be older than those that Dagster has seen.
    is_guess = restore and recorded_versions(instance, graph.key("images"), observed=True)
    return new_observations(instance, graph, names, {} if is_guess else started.images)


def new_observations(
    instance: dg.DagsterInstance, graph: Graph, names: Iterable[str], images: _Images
) -> list[dg.AssetObservation]:
    """One for each part whose digest is not the last that Dagster saw. Staleness goes by these."""
    return [dg.AssetObservation(**event) for event in _changes(instance, graph, names, images, observed=True)]


def new_materializations(
    instance: dg.DagsterInstance, graph: Graph, names: Iterable[str], images: _Images
) -> list[dg.AssetMaterialization]:
    """For the UI alone, which shows a partition that was only observed as missing."""
    return [
        dg.AssetMaterialization(**event) for event in _changes(instance, graph, names, images, observed=False)
    ]


def _known_parts(graph: Graph, name: str, images: _Images) -> Parts:
    parts = {key: part for key, part in graph.outline.sources[name].items() if part["digest"]}
    if name != "images":
        return parts
    return {partition_key(image): {"digest": digest} for image, digest in images.items()} | parts


def _changes(
    instance: dg.DagsterInstance, graph: Graph, names: Iterable[str], images: _Images, *, observed: bool
) -> Iterator[dict[str, Any]]:
    for name in names:
        parts = _known_parts(graph, name, images)
        seen = recorded_versions(instance, graph.key(name), observed=observed) if parts else {}
        new = {key: part for key, part in parts.items() if seen.get(key) != part["digest"]}
        changed = (
            seen and new and name != "images" and _changed_files(instance, graph, name, observed=observed)
        )
        for key, part in new.items():
            metadata = {"changed": changed, **part} if changed and key in seen else part
            tags = {DATA_VERSION: part["digest"]}
            yield {"asset_key": graph.key(name), "partition": key, "metadata": metadata, "tags": tags}


def _changed_files(instance: dg.DagsterInstance, graph: Graph, name: str, *, observed: bool) -> str:
    """Those edited since Dagster last saw a change of any source or, if none was, of this one."""
    fetch = instance.fetch_observations if observed else instance.fetch_materializations
    seen_at = {each: r.timestamp for each in SOURCES for r in fetch(graph.key(each), limit=1).records}
    edited_at = {shown(path): path.stat().st_ctime for path in graph.outline.files if path.exists()}
    for since in (max(seen_at.values()), seen_at[name]):
        if edited := sorted(path for path, at in edited_at.items() if at > since):
            return ", ".join([*edited[:_FILES_SHOWN], "others"] if len(edited) > _FILES_SHOWN else edited)
    return ""
