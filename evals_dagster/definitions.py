"""The code location: every experiment of the project, as Dagster definitions."""

import logging
from pathlib import Path

import dagster as dg

from evals_dagster.assets.own_engine import OwnEngine
from evals_dagster.assets.sources import source_specs
from evals_dagster.assets.stages import build_asset, stage_job
from evals_dagster.assets.staleness import build_cells_current
from evals_dagster.automation.follow_ups import build_finish_shards, build_refresh_reports
from evals_dagster.automation.housekeeping import build_close_dead_runs, build_observe_sources
from evals_dagster.automation.jobs import build_chain
from evals_dagster.automation.reruns import build_rerun_stale, build_retry_invalid
from evals_dagster.automation.schedule import build_schedule
from evals_dagster.automation.watch import Watch
from evals_dagster.engine.events import STAGES
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.planning.discovery import experiment_files, experiment_name
from evals_dagster.planning.loading import load_readings
from evals_dagster.project import Project
from evals_dagster.redaction import redact_output
from evals_dagster.resources import build_resources
from evals_dagster.spec.addresses import key_prefix
from evals_dagster.spec.files import shown


@dg.definitions
def defs() -> dg.Definitions:
    redact_output()
    project = Project.here()
    watches: dict[str, Watch] = {}
    parts = []
    for path in experiment_files(project):
        try:
            watch = Watch(project, load_readings(path, project.directory))
            if other := watches.get(watch.graph.group):
                raise UsageError(
                    f'{shown(path)}: id: Dagster cannot tell "{watch.plan.id}" from the id in '
                    f"{other.plan.origin}; rename one"
                )
            parts.append(_of_experiment(watch))
            watches[watch.graph.group] = watch
        except (EvalsError, OSError, dg.DagsterInvalidDefinitionError) as error:
            logging.getLogger("evals").warning("skipped an experiment: %s", error)
            parts.append(_of_broken_experiment(path, str(error)))
    loaded = list(watches.values())
    shared = dg.Definitions(
        sensors=[build_observe_sources(loaded), build_close_dead_runs(project, loaded)],
        resources=build_resources(),
        executor=dg.in_process_executor,
    )
    return dg.Definitions.merge(shared, *parts) if parts else shared


def _of_experiment(watch: Watch) -> dg.Definitions:
    graph = watch.graph
    assets = [build_asset(graph, stage, OwnEngine(watch.readings.plan_for)) for stage in STAGES]
    every_stage, report = build_chain(watch, "all"), build_chain(watch, "report")
    cron = watch.plan.experiment.automation.schedule
    return dg.Definitions(
        assets=[*source_specs(graph), *assets],
        asset_checks=[build_cells_current(graph)],
        jobs=[every_stage, report, *(stage_job(graph, asset) for asset in assets)],
        sensors=[
            build_retry_invalid(watch, every_stage),
            build_rerun_stale(watch, every_stage),
            build_refresh_reports(watch, report),
            build_finish_shards(watch, every_stage, report),
        ],
        schedules=[build_schedule(watch, every_stage, cron)] if cron else [],
    )


def _of_broken_experiment(path: Path, error: str) -> dg.Definitions:
    """One asset, in place of an experiment that does not load."""
    quoted = "\n".join(f"    {line}" for line in error.splitlines())
    spec = dg.AssetSpec(
        ["broken_experiments", key_prefix(experiment_name(path))],
        group_name="broken_experiments",
        description=f"Does not load. Mend it, then reload the definitions.\n\n{quoted}",
        metadata={"file": shown(path), "error": error},
    )
    return dg.Definitions(assets=[spec])
