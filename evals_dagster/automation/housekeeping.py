"""The two sensors of the whole code location. They launch nothing, and keep Dagster's picture true."""

import json
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import Graph
from evals_dagster.assets.sources import CELL_SOURCES, SOURCES, new_materializations, new_observations
from evals_dagster.assets.staleness import CHECK, cells_current
from evals_dagster.automation.watch import TICK_SECONDS, Watch
from evals_dagster.errors import EvalsError
from evals_dagster.execution.needs import observe_images
from evals_dagster.execution.options import Options
from evals_dagster.project import Project
from evals_dagster.resources import DockerResource, heartbeat, liveness

_LAUNCH_SECONDS = 300
_LONGEST_START_SECONDS = 600


def build_observe_sources(watches: Sequence[Watch]) -> dg.SensorDefinition:
    this_load = uuid.uuid4().hex

    @dg.sensor(
        minimum_interval_seconds=TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Records the digests of experiments, tasks and rubrics after each reload, and of images "
        "as they change, which is how Dagster comes to show cells as stale. Counts those cells.",
    )
    def observe_sources(context: dg.SensorEvaluationContext, docker: DockerResource) -> dg.SensorResult:
        events: list[Any] = []

        def observe(graph: Graph, names: Collection[str], images: Mapping[str, str]) -> None:
            # Stored at once, since the count of stale cells rests on them.
            for observation in new_observations(context.instance, graph, names, images):
                context.instance.report_runless_asset_event(observation)
            events.extend(new_materializations(context.instance, graph, names, images))

        for watch in watches:
            # A file in the midst of an edit, or an absent engine, only puts the observation off.
            with suppress(EvalsError):
                if context.cursor != this_load:
                    observe(Graph.of(watch.current_plan()), SOURCES, {})
                unpinned = (image for image in watch.plan.images if not image.pinned)
                engine = partial(docker.engine, watch.plan.experiment.container)
                if images := observe_images(unpinned, engine, Options()):
                    observe(watch.graph, ["images"], {image.name: digest for image, digest in images.items()})
            events.extend(_recount(context.instance, watch))
        return dg.SensorResult(asset_events=events, cursor=this_load)

    return observe_sources


def _recount(instance: dg.DagsterInstance, watch: Watch) -> Iterator[dg.AssetCheckEvaluation]:
    """Evaluates `cells_current`, if the cells or their sources have records that are newer than its result."""
    graph = watch.graph
    check = dg.AssetCheckKey(graph.key("cell_outputs"), CHECK)
    records = list(instance.fetch_materializations(check.asset_key, limit=1).records)
    if not records or watch.busy(instance):
        return
    records += [
        r for name in CELL_SOURCES for r in instance.fetch_observations(graph.key(name), limit=1).records
    ]
    last = instance.get_latest_asset_check_evaluation_record(check)
    is_evaluated = last and last.status.name != "PLANNED" and last.event
    if not is_evaluated or is_evaluated.timestamp < max(record.timestamp for record in records):
        yield dg.AssetCheckEvaluation(check.asset_key, CHECK, **cells_current(instance, graph))


def build_close_dead_runs(project: Project, watches: Sequence[Watch]) -> dg.SensorDefinition:
    @dg.sensor(
        minimum_interval_seconds=TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Fails each run whose process was killed, which Dagster would show as started for ever.",
    )
    def close_dead_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        instance = context.instance
        before = json.loads(context.cursor or "{}")
        closed, silences = heartbeat.close_silent_runs(instance, before, TICK_SECONDS)
        context.update_cursor(json.dumps(silences))
        closed += liveness.close_dead_runs(project, instance)
        for record in instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING])):
            run = record.dagster_run
            if any(watch.owns(run) for watch in watches) and _never_started(instance, record):
                instance.report_run_failed(run, "The worker of this run ended before it began the run.")
                closed.append(run.run_id)
        return dg.SkipReason(f"Closed {', '.join(closed)}." if closed else "No run has lost its process.")

    return close_dead_runs


def _never_started(instance: dg.DagsterInstance, record: dg.RunRecord) -> bool:
    """For an instance whose run monitoring is off, or sets no limit on starting."""
    waited, launcher = time.time() - record.update_timestamp.timestamp(), instance.run_launcher
    if not launcher.supports_check_run_worker_health:
        return waited > _LONGEST_START_SECONDS
    # A run may wait for a Celery worker for any time, so only the launcher's word counts.
    return waited > _LAUNCH_SECONDS and launcher.check_run_worker_health(record.dagster_run).status.name in (
        "FAILED",
        "NOT_FOUND",
    )
