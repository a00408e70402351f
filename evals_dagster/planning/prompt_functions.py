"""Calls the functions with which agents word their prompts.

What they return is kept in each task's row, so that a run and its bundle hold it, and nobody calls them again.
"""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.spec.agents import WORDED, Agent
from evals_dagster.spec.document import Document
from evals_dagster.spec.messages import from_openai
from evals_dagster.spec.task import Task

_SECONDS_FOR_A_ROW = 60


def with_worded_prompts(
    tasks: Sequence[Task], agents: Mapping[str, Agent], document: Document
) -> tuple[Task, ...]:
    worded = {}
    for name, agent in agents.items():
        if agent.use and agent.use not in worded:
            # In a thread of its own, since the caller may be in an event loop.
            with document.blame("agents", name, "use"), ThreadPoolExecutor(1) as thread:
                worded[agent.use] = thread.submit(
                    asyncio.run, _word(agent.use, document.path.parent, tasks)
                ).result()
    if not worded:
        return tuple(tasks)
    return tuple(
        task.replace(row={**task.row, WORDED: {use: turns[index] for use, turns in worded.items()}})
        for index, task in enumerate(tasks)
    )


async def _word(use: str, directory: Path, tasks: Sequence[Task]) -> list[Any]:
    # Most plans have no function, and so need no worker.
    from evals_dagster.functions.loading import refuse_untrusted, shared_worker
    from evals_dagster.functions.session import CallFailed, Session

    for task in tasks:
        refuse_untrusted(task, "give the agent a `prompt`")
        if task.dialogue or task.choices:
            raise UsageError(
                f'a function cannot write the prompt of "{task.id}", which has its own turns or options'
            )
    shared, found = shared_worker("Prompt", directory, use), []
    async with Session(shared.worker) as session:
        for task in tasks:
            try:
                (value, read), _ = await session.call("word", dict(task.row), seconds=_SECONDS_FOR_A_ROW)
                found.append(_as_turns(value))
            except (CallFailed, ValueError) as failure:
                raise UsageError(f'for the task "{task.id}" ({task.origin}): {failure}') from None
            shared.note(read["paths"])
    return found


def _as_turns(value: Any) -> list[Any]:
    turns = [{"role": "user", "content": value}] if isinstance(value, str) else value
    last = from_openai(turns)[-1] if isinstance(turns, list) and turns else None
    if last is None or last.role != "user" or last.media or not last.text.strip():
        raise ValueError("return text, or a list of messages that ends with the user's text")
    return list(turns)
