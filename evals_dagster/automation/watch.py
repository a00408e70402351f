"""What the sensors of one experiment share."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import EXPERIMENT_TAG, RUN_ID_TAG, Graph
from evals_dagster.planning.loading import load_plan
from evals_dagster.planning.stored_readings import Readings
from evals_dagster.project import Project
from evals_dagster.resources import RunResource, run_config
from evals_dagster.resources.internals import BulkActionsFilter, BulkActionStatus, PartitionBackfill
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore

TICK_SECONDS = int(os.environ.get("EVALS_TICK_SECONDS", "10"))
_STOPPED_RUNS_READ = 200
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@dataclass(frozen=True)
class Watch:
    project: Project
    readings: Readings

    @cached_property
    def plan(self) -> Plan:
        """For what all run ids share, such as partitions and settings."""
        return self.readings.plan_for(None)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.plan)

    def sensor(self, name: str, *, on: bool = True, seconds: int = TICK_SECONDS) -> dict[str, Any]:
        """As arguments of `dg.sensor`."""
        return {
            "name": self.graph.name(name),
            "minimum_interval_seconds": seconds,
            "default_status": dg.DefaultSensorStatus.RUNNING if on else dg.DefaultSensorStatus.STOPPED,
        }

    def current_plan(self, run_id: str | None = None) -> Plan:
        """As a run would load it now. The code location's own is from its last reload."""
        return load_plan(self.plan.file, self.project.directory, run_id=run_id)

    def unfinished_work(self, instance: dg.DagsterInstance) -> list[dg.DagsterRun | PartitionBackfill]:
        """The experiment's Dagster runs that are at work or queued, and its backfills that have runs to come."""
        runs = instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        backfills = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
        unfinished: list[dg.DagsterRun | PartitionBackfill] = [*runs, *backfills]
        return [work for work in unfinished if self.owns(work)]

    def busy(self, instance: dg.DagsterInstance) -> set[str]:
        """The run ids that have unfinished work."""
        return set(map(run_id_of, self.unfinished_work(instance)))

    def idle_runs(self, instance: dg.DagsterInstance) -> list[RunStore]:
        busy = self.busy(instance)
        return [
            store for store in RunStore.all_of(self.project.runs, self.plan.id) if store.run_id not in busy
        ]

    def was_terminated(self, instance: dg.DagsterInstance, run_id: str, since: float) -> bool:
        """Whether somebody has stopped a Dagster run of this run id since that time."""
        stopped = dg.RunsFilter(statuses=[dg.DagsterRunStatus.CANCELED])
        return any(
            (record.end_time or 0) > since
            and self.owns(run := record.dagster_run)
            and run_id_of(run) == run_id
            for record in instance.get_run_records(stopped, limit=_STOPPED_RUNS_READ)
        )

    def owns(self, run: dg.DagsterRun | PartitionBackfill) -> bool:
        prefixes = {key.path[0] for key in run.asset_selection or ()}
        return self.graph.prefix in {run.tags.get(EXPERIMENT_TAG), *prefixes}


def run_id_of(run: dg.DagsterRun | PartitionBackfill) -> str:
    config: Any = run.run_config
    for key in ("resources", "run", "config", "run_id"):
        config = (config or {}).get(key)
    return config if isinstance(config, str) else "default"


def request(
    run: RunResource, key: str | None, tags: dict[str, str] | None = None, job: str | None = None
) -> dg.RunRequest:
    """Dagster launches at most one run for each key of a sensor."""
    return dg.RunRequest(
        run_key=key and f"{run.run_id}/{key}",
        run_config=run_config(run),
        tags={RUN_ID_TAG: run.run_id, **(tags or {})},
        job_name=job,
    )
