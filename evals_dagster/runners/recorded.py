"""Runner `recorded`: the answers were made elsewhere, and are read from the rows."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.models import anthropic, openai, responses
from evals_dagster.models.reasoning import split_reasoning
from evals_dagster.models.request import Request
from evals_dagster.records import ContainerInfo, Message, Reply, Usage
from evals_dagster.runners.base import RunnerSetup
from evals_dagster.runners.recorded_settings import RecordedAttempt, RecordedModel, TranscriptFile
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.files import shown
from evals_dagster.spec.messages import from_openai
from evals_dagster.spec.names import RECORDED_SCORES
from evals_dagster.spec.tools import arguments_of


class RecordedRunner:
    def __init__(self, setup: RunnerSetup) -> None:
        self._directory = setup.provider.origin[0]

    def isolation(self, *, tools: bool, network: bool) -> ContainerInfo:
        return ContainerInfo()

    async def attempt(self, request: Request) -> Reply:
        if not (isinstance(request.model, RecordedModel) and request.row):
            raise UsageError(
                f"the answers of {request.model.id} are recorded, so it cannot be asked anything"
            )
        attempts = request.model.attempts_in(request.row)
        attempt = attempts[request.repetition - 1] if request.repetition <= len(attempts) else None
        if attempt is None or attempt.invalid:
            why = attempt.invalid if attempt else f"the row has no attempt {request.repetition}"
            raise InfrastructureError(why, cause="not_recorded")
        if isinstance(attempt.messages, TranscriptFile):
            attempt = attempt.model_copy(update={"messages": _read(attempt.messages, self._directory)})
        return _reply(attempt, request)

    async def close(self) -> None:
        pass


def turns_of(attempt: RecordedAttempt) -> list[Message]:
    """What followed the prompt. Raises UsageError."""
    given = attempt.messages if isinstance(attempt.messages, list) else []
    if attempt.tool_calls or not given:
        given = [*given, {"role": "assistant", "content": attempt.answer, "tool_calls": attempt.tool_calls}]
    try:
        turns = from_openai(given)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return [_with_reasoning(turn, each) for turn, each in zip(turns, given, strict=True)]


def usage_of(counts: Mapping[str, Any]) -> Usage:
    """As any of the three APIs reports it. Raises UsageError."""
    is_anthropics = "input_tokens_details" not in counts
    read = (
        openai.usage if "prompt_tokens" in counts else anthropic.usage if is_anthropics else responses.usage
    )
    try:
        usage = read(counts)
    except (TypeError, ValueError, AttributeError):
        raise UsageError("usage: the counts of tokens must be whole numbers") from None
    if min(usage.input or 0, usage.output or 0, usage.cache_read or 0, usage.cache_write or 0) < 0:
        raise UsageError("usage: a count of tokens is negative, or more were cached than sent")
    return usage


def _with_reasoning(turn: Message, given: Mapping[str, Any]) -> Message:
    if turn.role != "assistant":
        return turn
    text, reasoning = split_reasoning(turn.text)
    return turn.model_copy(
        update={"text": text, "reasoning": str(given.get("reasoning_content") or reasoning)}
    )


def _reply(attempt: RecordedAttempt, request: Request) -> Reply:
    turns = turns_of(attempt)
    said = [turn.text for turn in turns if turn.role == "assistant" and turn.text.strip()]
    text = "".join(said[-1:]) if attempt.answer is None else split_reasoning(attempt.answer)[0]
    calls = [(call, arguments_of(call.arguments)) for turn in turns for call in turn.tool_calls]
    data: dict[str, Any] = dict(attempt.data)
    if calls:
        data["tool_calls"] = [
            {"name": call.name, "arguments": call.arguments if given is None else given}
            for call, given in calls
        ]
    if calls or request.messages or len(turns) > 1:
        data["messages"] = [turn.as_openai() for turn in (*request.turns, *turns)]
    if attempt.scores:
        data[RECORDED_SCORES] = {
            name: score.model_dump(exclude_none=True) for name, score in attempt.scores.items()
        }
    usage = usage_of(attempt.usage)
    fields = {
        "text": text,
        "messages": turns,
        "data": data,
        # A sum over several calls does not tell which of them had a long prompt.
        "usage": usage if attempt.calls == 1 else usage.model_copy(update={"long_calls": ()}),
        "calls": attempt.calls,
        "seconds": attempt.seconds,
        "stop_reason": attempt.stop_reason,
        "response_models": [attempt.model] if attempt.model else [],
    }
    return Reply.failed("recorded_error", attempt.error, **fields) if attempt.error else Reply(**fields)


def _read(transcript: TranscriptFile, directory: Path) -> Any:
    path = directory / transcript.file
    if not path.resolve().is_relative_to(directory.resolve()):
        raise UsageError(f"a row names the transcript {transcript.file}, which is outside {shown(directory)}")
    content = read_bytes(path, limits.INPUT_BYTES)
    if (digest := digest_bytes(content)) != transcript.digest:
        raise UsageError(f"{shown(path)} has changed; restore it, or write its digest in its row: {digest}")
    try:
        return list(json.loads(content))
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{shown(path)} is not a list of messages in JSON; mend it") from None
