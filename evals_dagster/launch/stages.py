"""Makes a Dagster run of one stage, over the smallest range of partitions that holds its work."""

import logging
from functools import cache
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import RUN_ID_TAG, Graph, range_tags
from evals_dagster.assets.inputs import is_up_to_date, unrecorded
from evals_dagster.assets.sources import observations_before
from evals_dagster.assets.stages import EventSource, build_asset, stage_job
from evals_dagster.engine.events import WHOLE, StageStarted
from evals_dagster.launch.runs import InProcess
from evals_dagster.resources import DockerResource, RunResource, build_resources, run_config


@dg.logger
def _quiet(_: dg.InitLoggerContext) -> logging.Logger:
    """Events still reach the instance."""
    logger = logging.Logger("evals")
    logger.disabled = True
    return logger


@cache
def _resources() -> dict[str, object]:
    """No asset passes a value to another, and Dagster's default manager of values is slow to import."""
    # Not `mem_io_manager`, with which Dagster would mark the run as one that cannot be resumed.
    return build_resources() | {"io_manager": dg.InMemoryIOManager()}  # type: ignore[no-untyped-call]


def launch_stage(
    runs: InProcess,
    graph: Graph,
    run: RunResource,
    docker: DockerResource,
    started: StageStarted,
    source: EventSource,
) -> None:
    """Makes no run if nothing is due, and Dagster's records are of the files as they are."""
    instance, stage = runs.instance, started.stage
    tags = {RUN_ID_TAG: run.run_id}
    if started.finished:
        for observation in observations_before(instance, graph, started, restore=run.restore):
            instance.report_runless_asset_event(observation)
    if stage not in ("reduction", "run_manifest"):
        inputs = graph.inputs(stage)
        wanted = {*started.due, *unrecorded(instance, inputs, started.finished)}
        if not wanted:
            return
        tags |= range_tags([key for key in inputs.partitions if key in wanted])
    asset = build_asset(graph, stage, source, alone=True)
    if WHOLE in started.finished and is_up_to_date(instance, asset, run.run_id, started.finished[WHOLE]):
        return
    job = stage_job(graph, asset)
    definitions = dg.Definitions(
        assets=[asset],
        jobs=[job],
        executor=dg.in_process_executor,
        resources=_resources(),
        loggers={"console": _quiet},
    )
    config: dict[str, Any] = {"loggers": {"console": {}}, **run_config(run, docker)}
    runs.run(definitions.resolve_job_def(job.name), config, tags, started.id)
