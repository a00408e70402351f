"""Reads an experiment's agents, and refuses a setting that an agent's runner cannot honour."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from evals_dagster.errors import suggest
from evals_dagster.models.keys import names_a_secret
from evals_dagster.planning.endpoints import faults_of
from evals_dagster.runners.registry import RUNNERS, settings_model
from evals_dagster.spec.agents import Agent
from evals_dagster.spec.document import Document
from evals_dagster.spec.equipment import servers_of
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Endpoint

_FOR_EVERY_RUNNER = {"instructions", "prompt", "use", "runner"}


def read_agents(experiment: Experiment, document: Document, directory: Path) -> dict[str, Agent]:
    agents = {}
    for name, spec in experiment.agents.items():
        with document.blame("agents", name, "runner"):
            in_container = bool(spec.runner and RUNNERS.load(spec.runner).in_container)
        with document.blame("agents", name):
            agents[name] = spec.read(directory).model_copy(
                update={"in_container": in_container, "runner_settings": settings_model(spec.runner or "")}
            )
    return agents


def check_agents(plan: Plan, document: Document) -> None:
    players = {(each.agent, each.endpoint.name): each for v in plan.variants for each in v.players}
    for endpoint, agent, settings in players.values():
        for key, problem in _faults(settings, plan.endpoints[endpoint.name], endpoint):
            raise document.error(("agents", agent, key), problem)
        takes_messages = RUNNERS.load(runner := endpoint.provider.runner).takes_messages
        if settings.use and not takes_messages and any(map(settings.turns_before, plan.tasks)):
            problem = f"it gives several messages, and the runner {runner} sends only one; use api or local"
            raise document.error(("agents", agent, "use"), problem)


def unused_by_agents(plan: Plan) -> Iterator[str]:
    """What a terminal task offers and some agent cannot take. It still plays the task, as it would elsewhere."""
    offers = {
        str(server["type"]): task.id
        for task in plan.tasks
        if task.scenario
        for server in servers_of(task.scenario).values()
    }
    for runner in dict.fromkeys(variant.endpoint.provider.runner for variant in plan.variants if offers):
        for kind in sorted(offers.keys() - set(RUNNERS.load(runner).mcp_types)):
            yield f'the runner {runner} has no client for the MCP server ({kind}) of "{offers[kind]}"'


def _faults(agent: Agent, entry: Endpoint, endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    """`entry` is as models.yaml has it, and `endpoint` as the agent changes it."""
    provider, runner = endpoint.provider, RUNNERS.load(endpoint.provider.runner)
    subject = f"the runner {provider.runner}, which {endpoint.name} has here,"
    if provider.runner != entry.provider.runner:
        if entry.is_an_application or endpoint.is_an_application:
            yield "runner", f"an application is its own program, so {endpoint.name} cannot change its runner"
        for keys, problem in faults_of(provider, endpoint.model, runner):
            yield "runner", f"providers.{endpoint.provider_name}.{'.'.join(map(str, keys))}: {problem}"
        if provider.is_local != entry.provider.is_local:
            yield (
                "runner",
                f"it would change whether {endpoint.name} is loaded locally; use a separate provider",
            )
    for key in sorted(agent.settings.keys() - _FOR_EVERY_RUNNER - set(runner.honours)):
        able = [name for name in RUNNERS.built_in if key in RUNNERS.load(name).honours]
        yield key, f"{subject} cannot honour it; leave it out, or use {' or '.join(able)}"
    known = [name.lower() for name in runner.tool_names]
    for tool in sorted(set(agent.tools or ()) - set(known)):
        yield "tools", f'{subject} has no tool "{tool}"; {suggest(tool, known)}'
    for keys, problem in provider.agent_faults(agent):
        yield str(keys[0]), problem
    for name, server in agent.mcp.items():
        if server["type"] not in runner.mcp_types:
            yield (
                "mcp",
                f'{subject} has no client for the server "{name}" ({server["type"]}); use http or stdio',
            )
    servers = [server.get(key) for server in agent.mcp.values() for key in ("env", "headers")]
    variables: list[tuple[str, Mapping[str, object]]] = [("env", agent.env)]
    for key, given in variables + [("mcp", each) for each in servers if isinstance(each, dict)]:
        for name in (name for name, value in given.items() if names_a_secret(name, str(value))):
            yield (
                key,
                f"{name} looks like a key, which would enter the container and the bundle; leave it out",
            )
