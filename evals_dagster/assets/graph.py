"""The keys, names and partitions of one experiment's assets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from evals_dagster.assets.inputs import Inputs, Upstream
from evals_dagster.assets.outline import Outline
from evals_dagster.engine.events import Stage
from evals_dagster.spec.addresses import key_prefix
from evals_dagster.spec.plan import Plan

EXPERIMENT_TAG = "evals/experiment"
RUN_ID_TAG = "evals/run_id"
PLAN_TAG = "evals/plan"
RETRY_TAG = "evals/retry"
PROGRESS_TAG = "evals/progress"
PASS_RATES_TAG = "evals/passed_so_far"
LAUNCHED_BY_TAG = "evals/launched_by"


@dataclass(frozen=True)
class Graph:
    outline: Outline

    @classmethod
    def of(cls, plan: Plan) -> "Graph":
        return cls(Outline.of(plan))

    @cached_property
    def prefix(self) -> str:
        return key_prefix(self.outline.id)

    @property
    def group(self) -> str:
        return self.prefix.replace("-", "_")

    def key(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, name])

    def name(self, name: str) -> str:
        """Of a job, sensor or schedule."""
        return f"{self.group}__{name}"

    @cached_property
    def cells(self) -> dg.StaticPartitionsDefinition:
        return dg.StaticPartitionsDefinition(list(self.outline.cells))

    @cached_property
    def pairs(self) -> dg.StaticPartitionsDefinition:
        return dg.StaticPartitionsDefinition(list(self.outline.pairs))

    def placed(self, name: str) -> dict[str, Any]:
        """As arguments of `dg.AssetSpec`."""
        return {"key": self.key(name), "group_name": self.group}

    def inputs(self, stage: Stage) -> Inputs:
        """What each partition of the stage's asset is made from."""
        outline, key, cells = self.outline, self.key(stage), self.key("cell_outputs")
        if stage == "cell_outputs":
            return Inputs(key, outline.cells, self._sources_of_cells())
        if stage in ("labels", "explanations", "cell_bundles"):
            return Inputs(
                key, outline.cells, [Upstream(cells, lambda cell: [cell], has_same_partitions=True)]
            )
        upstreams = [Upstream(cells, outline.pairs.__getitem__)]
        if stage == "preferences":
            return Inputs(key, outline.pairs, upstreams)
        if judges := list(outline.sources["rubrics"]):
            upstreams.append(Upstream(self.key("rubrics"), lambda pair: judges, observed=True))
        return Inputs(key, outline.pairs, upstreams, outline.judging_version)

    def _sources_of_cells(self) -> list[Upstream]:
        def source(name: str) -> Upstream:
            def parts_of(cell_id: str) -> list[str]:
                part = getattr(self.outline.cells[cell_id], name)
                return [part] if part else []

            return Upstream(self.key(name), parts_of, observed=True)

        return [source(name) for name in ("experiment", "tasks", "images") if self.outline.sources[name]]


def range_tags(keys: Sequence[str]) -> dict[str, str]:
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
