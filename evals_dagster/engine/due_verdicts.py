"""Has the judges give the verdicts that are due, and yields events for each."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing

from evals_dagster.engine.calling import open_stage
from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import Event, Failed, Made, WorkDone
from evals_dagster.engine.stream import Stream
from evals_dagster.engine.unfinished import PartitionsFailed, tracking_unfinished
from evals_dagster.engine.versions import verdicts_version
from evals_dagster.judging.questions import Question, verdicts_on
from evals_dagster.judging.verdicts import run_judges
from evals_dagster.records import Result, Verdict
from evals_dagster.store.evidence import Evidence


def make_verdicts(
    context: Context, request: StageRequest, evidence: Evidence, questions: Sequence[Question]
) -> Generator[Event]:
    stream = Stream(context.cancelled)
    stage = open_stage(context, request, stream)
    awaited = Counter(pair.id for _, pair in questions)
    errors: dict[str, str] = {}
    with (
        tracking_unfinished(stage, "verdicts", awaited) as unfinished,
        closing(stream.run(run_judges(stage, evidence, questions, stream.put))) as items,
    ):
        for item in items:
            if not isinstance(item, Verdict):
                assert not isinstance(item, Result)
                yield item
                continue
            pair_id = item.pair_id
            yield _done(item, stage.ledger.recorded_usd)
            if error := item.infrastructure_error:
                errors[pair_id] = error
                yield Failed(pair_id, f"the judge {item.judge.id}: {error}")
                continue
            awaited[pair_id] -= 1
            if not awaited[pair_id]:
                unfinished.remove(pair_id)
                if given := verdicts_on(evidence, context.plan.pairs[pair_id]):
                    yield Made(pair_id, verdicts_version(given))
        if errors:
            heading = "of the pairs met an infrastructure failure; run again to retry only those"
            raise PartitionsFailed.of(heading, errors)


def _done(verdict: Verdict, stage_usd: float | None) -> WorkDone:
    error, reused = verdict.infrastructure_error, verdict.run.reused is not None
    status = "invalid" if error else "unreadable" if verdict.invalid else "judged"
    tokens = 0 if reused else verdict.usage.total_tokens
    why = error or (f"{verdict.judge.id} gave no verdict that could be read" if verdict.invalid else "")
    return WorkDone(verdict.pair_id, verdict.judge.id, status, tokens, reused, why, stage_usd)
