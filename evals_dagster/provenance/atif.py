"""A cell as a trajectory in ATIF, the Agent Trajectory Interchange Format that Harbor defines."""

import json
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from evals_dagster import __version__
from evals_dagster.records import Usage, total_cost
from evals_dagster.records.transcript import AttemptStep
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import short
from evals_dagster.spec.files import File
from evals_dagster.spec.media import PICTURE_TYPES, named_as
from evals_dagster.spec.messages import Message, ToolCall, from_openai
from evals_dagster.spec.parts import Media, media_in_tree
from evals_dagster.spec.task import Task
from evals_dagster.store.entries import Stored, UsageEntry
from evals_dagster.store.evidence import Evidence

Json = dict[str, Any]

_VERSION = "ATIF-v1.7"
_VERSION_WITH_AUDIO = "ATIF-v1.8"


def media_files(task: Task) -> dict[str, File]:
    """Those that its trajectories name, by their paths from a trajectory's directory."""
    return {_path_of(media): media.file for media in task.media}


def _path_of(media: Media) -> str:
    return named_as(f"media/{short(media.digest, 16)}", media.media_type)


def trajectory(evidence: Evidence, cell: Cell, result: Stored) -> Json:
    """Where a mode made several attempts, each is a subagent's trajectory, and the cell's own hands in the answer."""
    attempts: dict[int, list[AttemptStep]] = {}
    for step in evidence.store.transcript(cell.id):
        if isinstance(step, AttemptStep) and step.role == "agent":
            attempts.setdefault(step.number, []).append(step)
    answer, session, outcome = evidence.store.answer(result), result.execution.session, result.outcome
    attached, exported = media_in_tree(cell.task.attachments), media_files(cell.task)
    has_audio = any(media.type == "audio" for media in cell.task.media)

    def whole(
        name: str, model: str, steps: list[Json], usage: Usage | UsageEntry, cost: float | None
    ) -> Json:
        program = result.container.digest or __version__
        return {
            "schema_version": _VERSION_WITH_AUDIO if has_audio else _VERSION,
            "session_id": f"{evidence.plan.id}/{evidence.store.run_id}/{cell.id}",
            "trajectory_id": name,
            "agent": {"name": result.variant.harness, "version": program, "model_name": model},
            "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
            "final_metrics": _metrics(usage, cost, len(steps)),
        }

    own: Json = {}
    if len(attempts) == 1:
        (turns,) = attempts.values()
        talk: Any = answer.data.get("messages") if cell.task.dialogue else None
        steps = _steps([*_system(turns[0]), *from_openai(talk)] if talk else _messages(cell, turns), exported)
    else:
        own["subagent_trajectories"] = [
            whole(
                f"{cell.id}/attempt-{number}",
                turns[0].model,
                _steps(_messages(cell, turns), exported),
                Usage.sum(turn.reply.usage for turn in turns),
                total_cost([evidence.cost_of_step(turn) for turn in turns]),
            )
            for number, turns in sorted(attempts.items())
        ]
        references = [{"trajectory_id": each["trajectory_id"]} for each in own["subagent_trajectories"]]
        handed = {"source": "agent", "message": answer.text, "llm_call_count": 0}
        asked = Message(role="user", text=cell.variant.prompt_for(cell.task), media=attached)
        steps = [
            {"source": "user", "message": _content(asked, exported)},
            handed | {"observation": {"results": [{"subagent_trajectory_ref": references}]}},
        ]
    extra: Json = {
        "task": cell.task.id,
        **{str(axis): level for axis, level in cell.variant.levels.items()},
        "repetition": cell.repetition,
        "status": result.status_word,
        "agent_status": result.execution.agent_status,
        "stop_reason": session.stop_reason,
        "metrics": {name: measure.value for name, measure in outcome.metrics.items()},
        "stub": result.run.stub,
    }
    return (
        whole(cell.id, cell.variant.endpoint.name, steps, session.usage, session.cost_usd)
        | own
        | {"extra": extra}
    )


def _system(step: AttemptStep) -> list[Message]:
    """A program's own system prompt, which the gateway saw, holds the agent's instructions."""
    is_told = not step.instructions or any(message.role == "system" for message in step.reply.messages[:1])
    return [] if is_told else [Message(role="system", text=step.instructions)]


def _messages(cell: Cell, turns: Sequence[AttemptStep]) -> Iterator[Message]:
    yield from _system(turns[0])
    yield from cell.task.messages
    has_steps = bool(cell.task.scenario and len(cell.task.scenario.steps) > 1)
    for turn in turns:
        said = list(turn.reply.messages)
        while said and said[0].role == "system":
            yield said.pop(0)
        attached = media_in_tree(cell.task.attachments)
        if (turn.prompt or attached) and not (has_steps and said):
            yield Message(role="user", text=turn.prompt, media=attached)
        yield from said
        if turn.reply.text and not any(message.role == "assistant" for message in said):
            yield Message(role="assistant", text=turn.reply.text)


def _content(message: Message, exported: Container[str]) -> str | list[Json]:
    """ATIF has no part for a document. Of what an agent's own tools read, only the digest was kept."""

    def part(media: Media) -> Json:
        if (path := _path_of(media)) not in exported:
            return {"type": "text", "text": f"{media.placeholder} {media.digest}"}
        if media.type == "audio" or media.media_type in PICTURE_TYPES:
            return {"type": media.type, "source": {"media_type": media.media_type, "path": path}}
        return {"type": "text", "text": f"{media.placeholder} {path}"}

    return message.content(part) if message.media else message.text


def _steps(messages: Iterable[Message], exported: Container[str] = ()) -> list[Json]:
    """A result that names no call answers the oldest open one."""
    steps: list[Json] = []
    caller: Json | None = None
    waiting: list[str] = []
    for message in messages:
        if message.role == "assistant":
            calls = [
                _call(call, f"call-{len(steps) + 1}-{n}") for n, call in enumerate(message.tool_calls, 1)
            ]
            more = {"reasoning_content": message.reasoning, "tool_calls": calls}
            caller = {"source": "agent", "message": message.text} | {k: v for k, v in more.items() if v}
            waiting = [call["tool_call_id"] for call in calls]
            steps.append(caller)
        elif message.role == "tool" and caller:
            found = {"content": _content(message, exported)}
            if (
                answered := message.tool_call_id
                if message.tool_call_id in waiting
                else next(iter(waiting), "")
            ):
                waiting.remove(answered)
                found["source_call_id"] = answered
            caller.setdefault("observation", {"results": []})["results"].append(found)
        else:
            source = "user" if message.role == "user" else "system"
            steps.append({"source": source, "message": _content(message, exported)})
    return steps or [{"source": "user", "message": ""}]


def _call(call: ToolCall, spare_id: str) -> Json:
    """ATIF takes only an object as arguments, so other text goes beside them."""
    made = {"tool_call_id": call.id or spare_id, "function_name": call.name}
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(call.arguments or "{}", parse_constant=str), dict):
            return made | {"arguments": given}
    return made | {"arguments": {}, "extra": {"raw_arguments": call.arguments}}


def _metrics(usage: Usage | UsageEntry, cost: float | None, steps: int) -> Json:
    """ATIF counts cached tokens among the prompt's."""
    cached = (usage.cache_read or 0) + (usage.cache_write or 0)
    totals = {
        "total_prompt_tokens": None if usage.input is None else usage.input + cached,
        "total_completion_tokens": usage.output,
        "total_cached_tokens": usage.cache_read,
        "total_cost_usd": cost,
        "total_steps": steps,
    }
    return {key: value for key, value in totals.items() if value is not None}
