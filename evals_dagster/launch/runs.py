"""The two ways in which a stage becomes a Dagster run: in this process, or through the daemon's queue."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import LAUNCHED_BY_TAG, PROGRESS_TAG, RETRY_TAG
from evals_dagster.engine.unfinished import PartitionsFailed
from evals_dagster.errors import EvalsError, ProviderDown, ProviderUnreachable
from evals_dagster.project import Project
from evals_dagster.resources.internals import EngineEventData, giving_origin
from evals_dagster.resources.liveness import claiming, close_dead_runs
from evals_dagster.store.base import CannotAfford, StoreRefused, StoreUnavailable

CHAIN_TAG = "evals/chain"

_POLL_SECONDS = 0.25
_PATIENCE_SECONDS = 20
_STOPPING_SECONDS = 120
_ERRORS = {
    kind.__name__: kind
    for kind in (
        PartitionsFailed,
        CannotAfford,
        StoreUnavailable,
        StoreRefused,
        ProviderUnreachable,
        ProviderDown,
    )
}
_CELERY_TAG = "dagster-celery/task_id"
# By these the launchers for Docker and Celery find a run's worker, as run monitoring asks them to.
_WORKER_TAGS = ("docker/container_id", _CELERY_TAG)
_Status = dg.DagsterRunStatus
_Config = Mapping[str, Any]
_Tags = Mapping[str, str]


@dataclass
class InProcess:
    instance: dg.DagsterInstance
    project: Project
    location: str
    """The code location in which the UI looks for the job, to re-execute it."""

    def run(self, job: dg.JobDefinition, config: _Config, tags: _Tags, run_id: str) -> None:
        """Raises what the stage raised, or KeyboardInterrupt if it was cancelled."""
        instance = giving_origin(self.instance, self.location, job.name)
        try:
            with claiming(self.project, run_id):
                job.execute_in_process(config, instance, run_id=run_id, tags=tags)
        except BaseException as error:
            close_dead_runs(self.project, self.instance)
            if isinstance(error, dg.DagsterExecutionInterruptedError):
                raise KeyboardInterrupt from None
            raise


@dataclass
class Chained(InProcess):
    """The stages of a job that chains them. Its own run shows their progress, and ends as they do."""

    parent: dg.DagsterRun
    step: str
    progress_details: Callable[[_Tags], Mapping[str, Any]]
    """From a stage's tags, what to show below its count."""
    launched: list[str] = field(default_factory=list)
    _has_no_free_worker: bool = False

    def run(self, job: dg.JobDefinition, config: _Config, tags: _Tags, run_id: str) -> None:
        has_queue = self.instance.get_concurrency_config().run_queue_config is not None
        tags = {**tags, LAUNCHED_BY_TAG: self.parent.run_id, **self._inherited(RETRY_TAG)}
        if has_queue and self.parent.remote_job_origin and not self._has_no_free_worker:
            self._queue(job, config, tags)
            if not self._has_no_free_worker:
                return
        self._announce(job, run_id)
        super().run(job, config, {**tags, **self._inherited(*_WORKER_TAGS)}, run_id)

    def tell(self, message: str, **metadata: Any) -> None:
        self.instance.report_engine_event(message, self.parent, EngineEventData(metadata), step_key=self.step)

    def _announce(self, job: dg.JobDefinition, run_id: str) -> None:
        self.launched.append(run_id)
        self.tell(f"Stage {job.name.rpartition('__')[2]}", run=dg.MetadataValue.dagster_run(run_id))

    def _inherited(self, *names: str) -> dict[str, str]:
        return {name: value for name, value in self.parent.tags.items() if name in names}

    def _queue(self, job: dg.JobDefinition, config: _Config, tags: _Tags) -> None:
        origin, code = self.parent.remote_job_origin, self.parent.job_code_origin
        assert origin and code
        run = self.instance.create_run_for_job(
            job,
            run_config=config,
            tags={**job.run_tags, **tags, "dagster/priority": "1"},
            remote_job_origin=origin.repository_origin.get_job_origin(job.name),
            job_code_origin=code.repository_origin.get_job_origin(job.name),
        )
        try:
            self.instance.submit_run(run.run_id, workspace=None)  # type: ignore[arg-type]  # A queue needs none.
            self._announce(job, run.run_id)
            run = self._wait_for(run)
        except BaseException:
            self._cancel(run)
            raise
        if run.status == _Status.CANCELED and not self._has_no_free_worker:
            raise KeyboardInterrupt
        if run.status == _Status.FAILURE:
            raise self._error_of(run)

    def _wait_for(self, run: dg.DagsterRun) -> dg.DagsterRun:
        progress, deadline = None, time.monotonic() + _PATIENCE_SECONDS
        while not run.is_finished:
            time.sleep(_POLL_SECONDS)
            run = self._reloaded(run)
            if run.tags.get(PROGRESS_TAG) != progress:
                progress = run.tags.get(PROGRESS_TAG)
                self.tell(str(progress), **self.progress_details(run.tags))
            if time.monotonic() > deadline:
                deadline = time.monotonic() + _PATIENCE_SECONDS
                if self._will_never_start(run):
                    self._has_no_free_worker = True
                    self.tell("No worker is free, so the stages run in this one.")
                    self.instance.run_coordinator.cancel_run(run.run_id)
                    if not self._reloaded(run).is_finished:
                        self.instance.report_run_canceled(run)
        return run

    def _will_never_start(self, run: dg.DagsterRun) -> bool:
        """Whether jobs like this one, each waiting for a stage, hold every place in the queue or every worker."""
        started = self.instance.get_runs(dg.RunsFilter(statuses=[_Status.STARTED]))
        chains = sum(CHAIN_TAG in other.tags for other in started)
        if run.status == _Status.QUEUED and (
            queue := self.instance.get_concurrency_config().run_queue_config
        ):
            return 0 <= queue.max_concurrent_runs <= chains
        return run.status == _Status.STARTING and _CELERY_TAG in run.tags and chains == len(started)

    def _cancel(self, run: dg.DagsterRun) -> None:
        """Waits until the stage has stopped its calls. A run that is starting cannot yet be cancelled."""
        deadline, asked = time.monotonic() + _STOPPING_SECONDS, False
        while not (run := self._reloaded(run)).is_finished and time.monotonic() < deadline:
            if run.status == _Status.NOT_STARTED:
                self.instance.report_run_canceled(run)
            elif run.status in (_Status.QUEUED, _Status.STARTED) and not asked:
                asked = True
                self.instance.run_coordinator.cancel_run(run.run_id)
            with suppress(dg.DagsterExecutionInterruptedError):
                time.sleep(_POLL_SECONDS)

    def _reloaded(self, run: dg.DagsterRun) -> dg.DagsterRun:
        """A run that someone deleted counts as cancelled."""
        return self.instance.get_run_by_id(run.run_id) or run.with_status(_Status.CANCELED)

    def _error_of(self, run: dg.DagsterRun) -> EvalsError:
        for entry in self.instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
            if error := entry.get_dagster_event().step_failure_data.error:
                name, message = (error.cause or error).cls_name, (error.cause or error).message
                return _ERRORS.get(name or "", EvalsError)(message.partition(": ")[2].strip())
        return EvalsError(f"the run {run.run_id} of {run.job_name} failed; its log says why")
