"""Runs a model's review of stored cells, with progress events. It is not a stage, so Dagster does not record it."""

from collections.abc import Generator, Sequence
from contextlib import closing

from evals_dagster.engine.calling import open_stage
from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import Event, WorkDone
from evals_dagster.engine.stream import Stream
from evals_dagster.engine.unfinished import PartitionsFailed
from evals_dagster.execution.reviewing import Review, Reviewed, review_each
from evals_dagster.records import Result, Verdict
from evals_dagster.records.transcript import Role
from evals_dagster.redaction import redacting_errors
from evals_dagster.spec.providers import Endpoint


def run_review(
    context: Context, role: Role, endpoint: Endpoint, subjects: Sequence[str], review: Review
) -> Generator[Event]:
    """Each WorkDone is in the lane of the model's name."""
    stream = Stream(context.cancelled)
    stage = open_stage(context, StageRequest(), stream)
    errors: dict[str, str] = {}

    def finished(done: Reviewed) -> None:
        if done.error:
            errors[done.subject] = done.error
        tokens, usd = done.usage.total_tokens, stage.ledger.recorded_usd
        stream.put(WorkDone(done.subject, endpoint.name, done.status, tokens, False, done.error, usd))

    work = review_each(stage, role, endpoint, subjects, review, finished)
    with redacting_errors(), closing(stream.run(work)) as items:
        yield from (item for item in items if not isinstance(item, Result | Verdict))
    if errors:
        raise PartitionsFailed.of(
            "of the cells met an infrastructure failure; run again to retry those", errors
        )
