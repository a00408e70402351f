"""The sensors that bring the reports up to date: when records arrive, and when the shards of a run end."""

import json
import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import EXPERIMENT_TAG
from evals_dagster.automation.watch import TICK_SECONDS, Watch, request, run_id_of
from evals_dagster.launch.shards import SHARD_TAG, SHARDS_TAG, SUBMISSION_TAG
from evals_dagster.resources import RunResource
from evals_dagster.spec.digest import short
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

# Ratings that come in a burst make one refresh, and `evals all` is not overtaken between two stages.
_QUIET_SECONDS = TICK_SECONDS / 2
_SUBMISSIONS_WATCHED = 100


def build_refresh_reports(watch: Watch, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        **watch.sensor("refresh_reports", on=watch.plan.experiment.automation.refresh_reports),
        job=job,
        description="Reduces and bundles a run id again when its cells, verdicts, preferences or labels change. "
        "Calls no model.",
    )
    def refresh_reports(context: dg.SensorEvaluationContext) -> Iterator[Any]:
        seen: dict[str, float] = json.loads(context.cursor or "{}")
        for store in watch.idle_runs(context.instance):
            changed = store.last_change()
            if seen.get(store.run_id) == changed or 0 <= time.time() - changed < _QUIET_SECONDS:
                continue
            seen[store.run_id] = changed
            if not _wants_reports(store) or (digest := store.records_digest()) == store.published.noted(
                "records"
            ):
                continue
            # A run of an experiment that has since changed throughout keeps the reports that it has.
            if Evidence(watch.current_plan(store.run_id), store).outputs:
                yield request(RunResource(run_id=store.run_id), f"{short(digest, 16)}-{changed}")
        context.update_cursor(json.dumps(seen))

    return refresh_reports


def _wants_reports(store: RunStore) -> bool:
    """The code location knows nothing of --modes and --trials, and would report on other cells."""
    begun = (
        store.has("judgments") or store.has("preferences") or store.has("labels") or store.has("report.html")
    )
    return begun and not any(made.overridden for made in store.invocations())


def build_finish_shards(
    watch: Watch, every_stage: dg.JobDefinition, report: dg.JobDefinition
) -> dg.SensorDefinition:
    @dg.sensor(
        **watch.sensor("finish_shards"),
        jobs=[every_stage, report],
        description="Judges, reduces and bundles when all shards of an `evals submit` have ended. "
        "If one was cancelled, no judge is called.",
    )
    def finish_shards(context: dg.SensorEvaluationContext) -> Iterator[Any]:
        instance, finished = context.instance, json.loads(context.cursor or "[]")
        firsts = dg.RunsFilter(tags={EXPERIMENT_TAG: watch.graph.prefix, SHARD_TAG: "1"})
        submissions = {
            run.tags[SUBMISSION_TAG]: run for run in instance.get_runs(firsts, limit=_SUBMISSIONS_WATCHED)
        }
        for submission, first in submissions.items():
            if submission in finished:
                continue
            shards = instance.get_runs(dg.RunsFilter(tags={SUBMISSION_TAG: submission}))
            are_queued = len({run.tags[SHARD_TAG] for run in shards}) == int(first.tags[SHARDS_TAG])
            if are_queued and all(run.is_finished for run in shards):
                finished.append(submission)
                cancelled = any(run.status == dg.DagsterRunStatus.CANCELED for run in shards)
                config: Any = first.run_config
                stub = config.get("resources", {}).get("run", {}).get("config", {}).get("stub", False)
                run = RunResource(run_id=run_id_of(first), stub=stub, generate=False, grade=False)
                yield request(run, submission, job=(report if cancelled else every_stage).name)
        context.update_cursor(
            json.dumps([submission for submission in finished if submission in submissions])
        )

    return finish_shards
