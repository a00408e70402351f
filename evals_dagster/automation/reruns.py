"""The sensors that call models: for what an outage left undone, and for what an edit made stale."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import RETRY_TAG
from evals_dagster.automation.watch import TICK_SECONDS, Watch, request, run_id_of
from evals_dagster.execution.needs import need_of, observe_images
from evals_dagster.execution.options import Options
from evals_dagster.judging.questions import open_questions
from evals_dagster.records import UnfinishedWork
from evals_dagster.resources import DockerResource, RunResource
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.experiment import Automation
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import ImageDigests, is_generated, is_graded

_LONGEST_DELAY_SECONDS = 24 * 3600
# Other run ids are records of their day, and an edit must not pay for all of them again.
_RUN_ID = "default"


def build_retry_invalid(watch: Watch, job: dg.JobDefinition) -> dg.SensorDefinition:
    settings = watch.plan.experiment.automation

    @dg.sensor(
        **watch.sensor("retry_invalid", on=settings.retry_invalid),
        job=job,
        description="Retries cells and verdicts that met an infrastructure failure or an unreachable provider, "
        "with a delay that doubles, up to automation.max_retries times.",
    )
    def retry_invalid(context: dg.SensorEvaluationContext) -> Iterator[Any]:
        if not settings.retry_invalid:
            yield _not_opted_in("retry_invalid")
            return
        handled = set(json.loads((context.cursor or "[]").rpartition("\n")[2]))
        notes, requests = list(_retries_at_work(watch, context.instance)), []
        for store in watch.idle_runs(context.instance):
            unfinished = store.unfinished()
            due = [
                name for name in unfinished if name not in handled and _has_waited(unfinished[name], settings)
            ]
            handled.update(due)
            if due and (retry := _retry(Evidence(watch.current_plan(store.run_id), store), unfinished, due)):
                requests.append(retry)
                notes.append(f"Launched retry {retry.tags[RETRY_TAG]} of the run id {store.run_id}.")
            else:
                notes += _why_not(Evidence(watch.readings.plan_for(store.run_id), store), unfinished, handled)
        state = " ".join(notes) or "Nothing is left to retry."
        # The sensor's page shows its cursor, but the reason for "0 runs requested" only as a tooltip.
        context.update_cursor(f"{state}\n{json.dumps(sorted(handled))}")
        yield from requests
        if not requests:
            yield dg.SkipReason(state)

    return retry_invalid


def _retries_at_work(watch: Watch, instance: dg.DagsterInstance) -> Iterator[str]:
    most = watch.plan.experiment.automation.max_retries
    retries = {run_id_of(work): work.tags.get(RETRY_TAG) for work in watch.unfinished_work(instance)}
    for run_id, number in sorted(retries.items()):
        if number:
            yield f"Retry {number} of {most} is at work on the run id {run_id}."
        else:
            yield f"Waiting for the run that is at work on the run id {run_id}."


def _has_waited(note: UnfinishedWork, settings: Automation) -> bool:
    delay = min(settings.retry_delay_seconds * 2**note.retry, _LONGEST_DELAY_SECONDS)
    return bool((datetime.now(UTC) - note.at).total_seconds() >= delay)


def _still_due(evidence: Evidence, unfinished: Mapping[str, UnfinishedWork]) -> dict[tuple[str, str], str]:
    """Only the newest note of each partition counts, so a refused key ends the retries of an outage."""
    newest: dict[tuple[str, str], str] = {
        (note.stage, partition): name
        for name, note in sorted(unfinished.items(), key=lambda item: item[1].at)
        for partition in note.partitions
    }
    return {work: name for work, name in newest.items() if _is_still_due(evidence, *work)}


def _retry(
    evidence: Evidence, unfinished: Mapping[str, UnfinishedWork], due: list[str]
) -> dg.RunRequest | None:
    settings = evidence.plan.experiment.automation
    allowed = {
        name for name in due if unfinished[name].may_pass and unfinished[name].retry < settings.max_retries
    }
    still_due = {work: name for work, name in _still_due(evidence, unfinished).items() if name in allowed}
    if not still_due or not settings.retry_invalid:
        return None
    names = sorted(set(still_due.values()))
    number = 1 + max(unfinished[name].retry for name in names)
    run = _only_cells(
        evidence.store.run_id, [partition for stage, partition in still_due if stage == "cells"]
    )
    return request(run, f"retry-{number}-{short(digest_of(names), 16)}", {RETRY_TAG: str(number)})


def _why_not(
    evidence: Evidence, unfinished: Mapping[str, UnfinishedWork], handled: set[str]
) -> Iterator[str]:
    most = evidence.plan.experiment.automation.max_retries
    for name, count in Counter(_still_due(evidence, unfinished).values()).items():
        note = unfinished[name]
        work = f"{count:,} of the {note.stage} of the run id {evidence.store.run_id}"
        if not note.may_pass:
            yield f"Will not retry {work}: a key, the budget or a person stopped the run. Launch `all` to go on."
        elif note.retry >= most:
            yield f"Gave up on {work}, since max_retries is {most}. Launch `all` to try again."
        elif name not in handled:
            yield f"Waiting to retry {work}."


def _is_still_due(evidence: Evidence, stage: str, partition: str) -> bool:
    plan = evidence.plan
    if stage == "verdicts":
        return partition in plan.pairs and bool(open_questions(evidence, [plan.pairs[partition]], Options()))
    cell, result = plan.cells.get(partition), evidence.store.result(partition)
    if cell is None or (result and not result.execution.rerun_can_help):
        return False
    return need_of(cell, result, Options(), {}) is not None


def build_rerun_stale(watch: Watch, job: dg.JobDefinition) -> dg.SensorDefinition:
    @dg.sensor(
        **watch.sensor(
            "rerun_stale", on=watch.plan.experiment.automation.rerun_stale, seconds=3 * TICK_SECONDS
        ),
        job=job,
        description=f"Reruns the cells and verdicts of the run id `{_RUN_ID}` that a changed file or image made "
        "stale. It starts no cell that never ran.",
    )
    def rerun_stale(
        context: dg.SensorEvaluationContext, docker: DockerResource
    ) -> dg.RunRequest | dg.SkipReason:
        plan = watch.current_plan(_RUN_ID)
        if not plan.experiment.automation.rerun_stale:
            return _not_opted_in("rerun_stale")
        store = next((store for store in watch.idle_runs(context.instance) if store.run_id == _RUN_ID), None)
        if store is None:
            return dg.SkipReason(f"The run id {_RUN_ID} has not run yet, or is running.")
        evidence = Evidence(plan, store)
        images = observe_images(plan.images, lambda: docker.engine(plan.experiment.container), Options())
        edited_at = _last_edit(context, plan, images)
        cells = dict(_stale_cells(evidence, images))
        verdicts = list(_stale_verdicts(evidence))
        if not cells and not verdicts:
            return dg.SkipReason("Nothing is stale.")
        launches = (datetime.fromisoformat(made.started_at).timestamp() for made in store.invocations())
        if watch.was_terminated(context.instance, _RUN_ID, since=max([edited_at, *launches])):
            return dg.SkipReason("A run was terminated, so nothing is rerun until the next edit or launch.")
        # A run that mends nothing, for want of a budget or a key, leaves this key as it is and is the last.
        return request(_only_cells(_RUN_ID, list(cells)), f"stale-{short(digest_of(cells, verdicts), 16)}")

    return rerun_stale


def _last_edit(context: dg.SensorEvaluationContext, plan: Plan, images: ImageDigests) -> float:
    """When a file or an image last changed. The cursor holds the images, and when they were seen to change."""
    digest = digest_of(sorted(images.values()))
    seen, moved_at = json.loads(context.cursor) if context.cursor else (digest, 0)
    moved_at = moved_at if seen == digest else time.time()
    context.update_cursor(json.dumps([digest, moved_at]))
    # Not the time of modification, which a copy or a move can keep.
    return float(max([moved_at, *(path.stat().st_ctime for path in plan.files if path.exists())]))


def _stale_cells(evidence: Evidence, images: ImageDigests) -> Iterator[tuple[str, list[object]]]:
    for cell in evidence.plan.cells.values():
        result = evidence.store.result(cell.id)
        if result is None or result.run.stub:
            continue
        if not is_generated(cell, result, images) or (result.grading_hash and not is_graded(cell, result)):
            image = images[cell.image] if cell.image else None
            wanted = cell.spec_hash(image), cell.fingerprints, cell.grading_fingerprints
            yield cell.id, [result.run.finished_at, result.spec_hash, *wanted]


def _stale_verdicts(evidence: Evidence) -> Iterator[list[object]]:
    for judge in evidence.plan.judges:
        for pair in evidence.comparable_pairs:
            stored = evidence.store.verdict(judge.id, pair.id)
            if stored and not stored.run.stub and evidence.verdict_of(judge, pair) is None:
                wanted = judge.digest, judge.endpoint.fingerprint, evidence.materials[pair.id]
                yield [pair.id, stored.run.finished_at, *wanted]


def _only_cells(run_id: str, cell_ids: list[str]) -> RunResource:
    """With no cells, the job generates nothing and goes on to the verdicts."""
    if not cell_ids:
        return RunResource(run_id=run_id, generate=False, grade=False)
    return RunResource(run_id=run_id, filters=[f"cell_id={','.join(cell_ids)}"])


def _not_opted_in(key: str) -> dg.SkipReason:
    return dg.SkipReason(f"This would call models, so it is off until the experiment sets automation.{key}.")
