"""The assets, one for each stage of the engine, and the job that materializes each."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import EXPERIMENT_TAG, Graph
from evals_dagster.assets.recorder import record_partitions, record_whole
from evals_dagster.engine.events import NOTHING, Event, Stage
from evals_dagster.resources import RunResource
from evals_dagster.resources.internals import UNPLANNED_TAG, BackfillPolicyType

EventSource = Callable[[Stage, dg.AssetExecutionContext], AbstractContextManager[Iterator[Event]]]
"""An engine that the asset runs itself, or the engine of a command that it follows."""

_DESCRIPTIONS = {
    "cell_outputs": "One partition is one cell: an agent's answer to a task, and its score. A wrong answer is "
    "materialized; only an infrastructure failure shows as failed. Finished cells are not paid for again.",
    "verdicts": "One partition is one pair of cells, compared blind and in both orders by every judge.",
    "preferences": "One partition is one pair of cells, as people rated it blind with `evals prefer`. "
    "Materializing records the ratings that are stored, and collects no new ones.",
    "labels": "One partition is one cell, as people or a model marked its answer right or wrong with `evals label`. "
    "Materializing records the labels that are stored, and collects no new ones.",
    "explanations": "One partition is one cell, as a model explained it with `evals explain`: why it failed, or "
    "whether it cheated. Materializing records what is stored, and calls no model.",
    "reduction": "The findings so far, from every up-to-date cell, verdict, preference and label: "
    "report.md, report.html and results.json.",
    "cell_bundles": "One partition is one cell's files, in an archive that always has the same bytes.",
    "run_manifest": "run.tar.gz, and the manifest of every bundle's digest, which `evals verify` checks.",
}
JOBS = {
    "cell_outputs": ("run_cells", "Runs the cells that are missing, stale or invalid."),
    "verdicts": ("judge_pairs", "Has the judges compare the pairs that lack a verdict."),
    "preferences": ("record_preferences", "Records the ratings that people gave."),
    "labels": ("record_labels", "Records the labels that people or a model gave."),
    "explanations": ("record_explanations", "Records what a model found with `evals explain`."),
    "reduction": ("reduce", "Writes the reports from what is stored."),
    "cell_bundles": ("bundle_cells", "Writes a bundle for each cell."),
    "run_manifest": ("bundle_run", "Writes the run's bundle and the manifest."),
}
_PAID = ("cell_outputs", "verdicts")
_AFTER_CELLS = ("cell_bundles", "labels", "explanations")
"""They have the cells' partitions, and each needs a run of its own."""
_WHOLE = ("reduction", "run_manifest")


class BackfillPolicy(dg.BackfillPolicy):
    """One run for any range, as Dagster's CLI demands, yet unequal to the cells' policy.

    Under an equal one a backfill would put the bundles in the cells' run, and skip them. Dagster stores a policy by
    the name of its class, so the daemon sees its own kind, with room for every partition.
    """

    @property
    def policy_type(self) -> BackfillPolicyType:
        return BackfillPolicyType.SINGLE_RUN


def build_asset(
    graph: Graph, stage: Stage, source: EventSource, *, alone: bool = False
) -> dg.AssetsDefinition:
    """An asset that is defined `alone`, without its upstreams, has no use for mappings to their partitions."""
    if stage in _WHOLE:
        return _whole(graph, stage, source)
    if not graph.inputs(stage).partitions:
        return _no_pairs(graph, stage)
    return _partitioned(graph, stage, source, alone=alone)


def _partitioned(graph: Graph, stage: Stage, source: EventSource, *, alone: bool) -> dg.AssetsDefinition:
    """One run serves a whole range, and records each partition as it ends."""
    inputs, description = graph.inputs(stage), _DESCRIPTIONS[stage]
    deps = [dg.AssetDep(upstream.key) for upstream in inputs.upstreams] if alone else inputs.dependencies()
    policy = dg.BackfillPolicy.single_run()
    if stage in _AFTER_CELLS:
        policy = BackfillPolicy(len(inputs.partitions) + 1 + _AFTER_CELLS.index(stage))
    if stage == "verdicts" and not graph.outline.judges:
        description += " This experiment lists no judges, so there is nothing to record."

    @dg.asset(
        key=graph.key(stage),
        group_name=graph.group,
        description=description,
        partitions_def=graph.pairs if stage in ("verdicts", "preferences") else graph.cells,
        deps=deps,
        code_version=inputs.code_version,
        backfill_policy=policy,
        output_required=False,
        required_resource_keys={"run", "providers", "docker"} if stage in _PAID else {"run"},
    )
    def partitioned(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with _cancelling(context), source(stage, context) as events:
            yield from record_partitions(context, graph, context.resources.run, events)

    return partitioned


def _whole(graph: Graph, stage: Stage, source: EventSource) -> dg.AssetsDefinition:
    if stage == "reduction":
        deps, checks = (
            ["cell_outputs", "verdicts", "preferences", "labels", "explanations"],
            graph.outline.checks,
        )
    else:
        deps, checks = ["cell_bundles", "reduction"], {"bundles_valid": "The bundles pass `evals verify`."}
    spec = dg.AssetSpec(
        **graph.placed(stage),
        description=_DESCRIPTIONS[stage],
        deps=map(graph.key, deps),
        code_version=graph.outline.version,
        skippable=True,
    )
    check_specs = [dg.AssetCheckSpec(name, asset=spec.key, description=text) for name, text in checks.items()]

    @dg.multi_asset(name=graph.name(stage), specs=[spec], check_specs=check_specs, can_subset=True)
    def whole(context: dg.AssetExecutionContext, run: RunResource) -> Iterator[Any]:
        with _cancelling(context), source(stage, context) as events:
            yield from record_whole(context, graph, run, stage, events)

    return whole


def _no_pairs(graph: Graph, stage: Stage) -> dg.AssetsDefinition:
    """Dagster cannot launch an asset that has no partition to choose, so this one is not partitioned."""

    @dg.asset(
        key=graph.key(stage),
        group_name=graph.group,
        deps=[graph.key("cell_outputs")],
        description="Empty: no two cells differ in exactly one independent variable, so there are no pairs.",
    )
    def no_pairs(run: RunResource) -> dg.MaterializeResult[None]:
        return dg.MaterializeResult(
            metadata={"run_id": run.run_id, "pairs": 0}, data_version=dg.DataVersion(NOTHING)
        )

    return no_pairs


@contextmanager
def _cancelling(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Dagster would call an interrupt a failure, unless the run is marked as being cancelled."""
    try:
        yield
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError) as interrupt:
        # A launched run that gets a signal from anyone but its launcher has indeed failed.
        if isinstance(interrupt, KeyboardInterrupt) or not context.run.job_code_origin:
            context.instance.report_run_canceling(context.run)
        raise dg.DagsterExecutionInterruptedError from None


def stage_job(graph: Graph, asset: dg.AssetsDefinition) -> Any:
    name, description = JOBS[asset.key.path[-1]]
    plans_for_itself = asset.partitions_def or asset.key.path[-1] in _WHOLE
    return dg.define_asset_job(
        graph.name(name),
        selection=dg.AssetSelection.assets(asset.key).without_checks()
        if asset.partitions_def
        else [asset.key],
        description=description,
        tags={EXPERIMENT_TAG: graph.prefix} | ({UNPLANNED_TAG: "true"} if plans_for_itself else {}),
    )
