"""The events of an asset that Dagster launched, which runs the engine itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import dagster as dg

from evals_dagster.assets.graph import PLAN_TAG, RETRY_TAG
from evals_dagster.engine.context import StageRequest
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import Event, Stage
from evals_dagster.engine.versions import plan_version
from evals_dagster.errors import UsageError
from evals_dagster.resources import RunResource
from evals_dagster.resources.liveness import on_terminate
from evals_dagster.spec.plan import Plan


@dataclass(frozen=True)
class OwnEngine:
    plan_for: Callable[[str], Plan]
    """Given the run id."""

    @contextmanager
    def __call__(self, stage: Stage, context: dg.AssetExecutionContext) -> Iterator[Iterator[Event]]:
        run: RunResource = context.resources.run
        options = replace(run.options, retry=int(context.run.tags.get(RETRY_TAG, 0)))
        if stage in ("cell_outputs", "verdicts"):
            providers, docker = context.resources.providers, context.resources.docker
            options = replace(options, shards=providers.shards, container_url=docker.base_url)
        if not context.selected_asset_keys:  # Only its checks were asked for, and they change no file.
            options = replace(options, restore=True)
        keys = context.partition_keys if context.assets_def.partitions_def else None
        plan = self.plan_for(run.run_id)
        _check_is_as_submitted(plan, context.run)
        with (
            Engine(plan, run.store(plan.id), options) as engine,
            on_terminate(context.instance, context.run, engine.cancel),
        ):
            yield engine.stage(stage, StageRequest(keys, context.run.run_id))


def _check_is_as_submitted(plan: Plan, run: dg.DagsterRun) -> None:
    """A worker with its own copy of the project would otherwise pay for cells that the submitter finds stale."""
    is_re_executed = run.parent_run_id is not None
    if PLAN_TAG in run.tags and not is_re_executed and run.tags[PLAN_TAG] != plan_version(plan):
        raise UsageError(
            f'the files of "{plan.id}" on this worker are not those that were submitted, so no model was '
            "called; give the workers your files as they are now, and submit again"
        )
