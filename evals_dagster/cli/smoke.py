"""`evals smoke`: proves that a model can be reached, before a run depends on it."""

import asyncio
from dataclasses import replace
from functools import cache
from typing import get_args

import click

from evals_dagster.cli.arguments import Target, takes_experiment
from evals_dagster.errors import EvalsError
from evals_dagster.models.request import Request
from evals_dagster.planning.attachments import has_one_recording
from evals_dagster.planning.loading import read_catalog
from evals_dagster.records import Reply
from evals_dagster.runners.base import Runner
from evals_dagster.runners.pool import RunnerPool
from evals_dagster.runners.registry import RUNNERS
from evals_dagster.spec.cells import image_of
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.files import Tree
from evals_dagster.spec.messages import Message
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Endpoint

_LEVELS: tuple[Thinking, ...] = get_args(get_args(Thinking)[0])
_READ = "Read the file word.txt with a tool, and reply with the word in it."
_WORD = "ready"
_PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
_TOOL = {
    "type": "function",
    "function": {"name": "read", "description": "Reads a file.", "parameters": _PATH},
}


@click.command()
@takes_experiment
@click.argument("model")
@click.option("--tools", is_flag=True, help="Try a tool call even if no task declares tools.")
def smoke(target: Target, model: str, tools: bool) -> None:
    """Make tiny real calls to MODEL (provider/model): one at each thinking level, and one with a tool.

    If the experiment has audio recordings, the model is sent the first of those instead. Nothing is stored.
    """
    plan = target.plan
    endpoint = read_catalog(plan.experiment, Document.read(plan.file), target.project.directory).endpoint(
        model
    )
    asyncio.run(_smoke(plan, endpoint, tools or any(task.tools for task in plan.tasks)))


async def _smoke(plan: Plan, endpoint: Endpoint, declares_tools: bool) -> None:
    from evals_dagster.environments.base import connect_to_engine

    container = plan.experiment.container
    engine = cache(lambda: connect_to_engine(settings=container))
    # A runner with no program of its own then uses no image of the experiment's.
    is_terminal_only = not endpoint.provider.lends_its_program and all(task.scenario for task in plan.tasks)
    if not is_terminal_only and (image := image_of(endpoint, container)):
        engine().resolve(image.name, image.pinned)
    model, abilities = endpoint.model, RUNNERS.load(endpoint.provider.runner)
    named = {*plan.experiment.matrix.thinking, *model.thinking_levels}
    levels = [level for level in _LEVELS if level in named or (model.reasoning and level != "off")]
    runners = RunnerPool(engine, container)
    try:
        runners.open([endpoint])
        runner, request = runners.runner(endpoint), Request(model, "", timeout_seconds=120, max_calls=5)
        is_judge = any(judge.endpoint.name == endpoint.name for judge in plan.judges)
        if not is_judge and (task := next(filter(has_one_recording, plan.tasks), None)):
            asked = replace(request, prompt=task.prompt, attachments=task.attachments, row=task.row)
            return _show(endpoint, await _attempt(runner, endpoint, asked, task.id), f"for {task.id}")
        for level in levels:
            asked = replace(request, prompt=f"Reply with the one word: {_WORD}", thinking=level)
            reply = await _attempt(runner, endpoint, asked, f"thinking {level}")
            _show(endpoint, reply, f"thinking {level}")
        # The last level, since some providers want their reasoning back beside a tool's result.
        request = replace(request, prompt=_READ, thinking=levels[-1])
        if abilities.has_tools and not is_terminal_only:
            await _use_a_tool(
                runner, endpoint, replace(request, fixture=Tree.of({"word.txt": _WORD.encode()}))
            )
        elif abilities.takes_tools and declares_tools:
            await _use_a_tool(runner, endpoint, replace(request, tools=(_TOOL,)))
    finally:
        await runners.close()


async def _use_a_tool(runner: Runner, endpoint: Endpoint, request: Request) -> None:
    reply = await _attempt(runner, endpoint, request, "a tool")
    calls = [call for message in reply.messages for call in message.tool_calls]
    if calls and request.tools:
        results = (Message(role="tool", text=_WORD, tool_call_id=call.id) for call in calls)
        turns = (Message(role="user", text=request.prompt), *reply.messages, *results)
        reply = await _attempt(
            runner, endpoint, replace(request, prompt="", messages=turns), "a tool's result"
        )
    if calls:
        _show(endpoint, reply, "after a tool call")
    else:
        click.echo(
            f"warning: {endpoint.name} called no tool when asked to, and said {reply.text[:200]!r}", err=True
        )


async def _attempt(runner: Runner, endpoint: Endpoint, request: Request, subject: str) -> Reply:
    try:
        reply = await runner.attempt(request)
    except EvalsError as error:
        error.args = (f"with {subject}: {error}",)
        raise
    has_called = any(message.tool_calls for message in reply.messages)
    if reply.status != "completed" or not (reply.text.strip() or has_called):
        why = reply.error or f"the reply was empty, and its stop reason {reply.stop_reason}"
        raise EvalsError(f"{endpoint.name} gave no answer with {subject}: {why}")
    return reply


def _show(endpoint: Endpoint, reply: Reply, subject: str) -> None:
    tokens = reply.usage.total_tokens
    click.echo(
        f"ok: {endpoint.name} answered {reply.text[:200]!r} through the runner {endpoint.provider.runner}, {subject}\n"
        f"{reply.seconds:.1f} s, {'unknown' if tokens is None else tokens} tokens, served as {reply.response_models}"
    )
