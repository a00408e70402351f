"""Runs a cell's mode to get its answer."""

import asyncio
import traceback
from dataclasses import dataclass

from evals_dagster.blame import Cause
from evals_dagster.errors import EvalsError, InfrastructureError, UsageError
from evals_dagster.execution.session import CellSession
from evals_dagster.modes.base import Attempt
from evals_dagster.records import Execution, Reply, Session, Usage, total_cost
from evals_dagster.redaction import redacted
from evals_dagster.spec.cells import ModeSetting
from evals_dagster.spec.task import Answer


@dataclass(frozen=True)
class Generation:
    answer: Answer
    execution: Execution


async def generate(mode: ModeSetting, session: CellSession, tries: int) -> Generation:
    try:
        returned = await _play(mode, session)
    except InfrastructureError as error:
        not_run = Execution(agent_status="not_run", tries=tries, session=_session(session, Reply()))
        return Generation(Answer(), not_run.invalid(str(error), error.cause))
    # Only the answer is taken from the mode; how its attempt ended is the harness's own record.
    if isinstance(returned, str):
        answer, reply = Answer(redacted(returned)), Reply()
    else:
        answer, reply = session.answer_of(returned), session.replies.get(returned.number, Reply())
    execution = Execution(
        agent_status=reply.status,
        agent_error=reply.error,
        failure_cause=_failure_cause(reply),
        tries=tries,
        session=_session(session, reply),
    )
    return Generation(answer, execution)


def _failure_cause(reply: Reply) -> Cause | None:
    if reply.status == "completed":
        return None
    return reply.failure_cause or ("crash" if reply.status == "error" else reply.status)


async def _play(mode: ModeSetting, session: CellSession) -> Attempt | str:
    assert mode.play
    returned, fault = None, None
    try:
        returned = await mode.play(session)
    except asyncio.CancelledError:
        await session.settle(cancel=True)
        raise
    except (Exception, SystemExit) as error:
        fault = error
    # Raised even if the mode caught them, or its answer could rest on fewer attempts than it was due.
    if errors := await session.settle(cancel=False):
        raise min(errors, key=lambda error: isinstance(error, InfrastructureError))
    if isinstance(fault, EvalsError):
        raise fault
    if fault:
        # Past this function's own frame comes the mode's, whose file is the one that the user can mend.
        _, *frames = traceback.extract_tb(fault.__traceback__)
        place = [frame for frame in frames if frame.filename == frames[0].filename][-1]
        raise UsageError(
            f"the mode {mode.name} raised {fault!r} at {place.filename}:{place.lineno}"
        ) from fault
    if not isinstance(returned, Attempt | str):
        raise UsageError(
            f"the mode {mode.name} returned {type(returned).__name__}; return an attempt, or text"
        )
    return returned


def _session(session: CellSession, final: Reply) -> Session:
    replies = [reply for reply, _ in session.paid]
    return Session(
        usage=Usage.sum(reply.usage for reply in replies),
        cost_usd=total_cost([cost for _, cost in session.paid]),
        response_models=sorted({model for reply in replies for model in reply.response_models}),
        stop_reason=final.stop_reason,
        wall_clock_seconds=session.seconds,
        attempts=len(replies),
        calls=sum(reply.calls for reply in replies),
        retries=sum(reply.retries for reply in replies),
        prompt_truncated=any(reply.prompt_truncated for reply in replies),
        tool_errors=sum(reply.tool_errors for reply in replies),
    )
