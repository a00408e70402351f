"""One attempt at a terminal task: its containers start, and in each step the agent acts and is verified."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from evals_dagster import limits
from evals_dagster.blame import contestants_cause
from evals_dagster.environments import task_images
from evals_dagster.environments.base import ContainerEngine
from evals_dagster.environments.errors import EngineRefused, FilesUnavailable, Stopped
from evals_dagster.environments.services import NotReady, RunningServices, healthy, open_services
from evals_dagster.environments.specs import AgentProgram, ImageInfo
from evals_dagster.errors import InfrastructureError
from evals_dagster.kinds.terminal.artifacts import artifacts, within_limits
from evals_dagster.kinds.terminal.changes import changes, working_files
from evals_dagster.kinds.terminal.controls import Controls
from evals_dagster.kinds.terminal.records import Verification, VerifiedStep
from evals_dagster.kinds.terminal.spec import Step, Terminal
from evals_dagster.kinds.terminal.tools import Tool, changed, find_tools, look_at, names_in, put_back
from evals_dagster.kinds.terminal.verifier import LOGS, TESTS, Verified, executable, verify
from evals_dagster.spec.files import Tree

Agent = Callable[[RunningServices, Step], Awaitable[str | None]]
"""Works in `services.main`, as `step.user`. Returns what stopped it, if it did not end by itself."""

_SETUP_SECONDS = 600
_SOLUTION_SECONDS = 3600


@dataclass(frozen=True)
class Trial:
    verification: Verification
    steps: Sequence[Verified]
    diff: bytes
    files: Mapping[str, bytes]
    """The verifier's logs, the task's artifacts, and the changed paths that the diff leaves out."""


class Trials:
    """Plays attempts in one event loop, and remembers what it learns of each task's verifier."""

    _host_network_locks: ClassVar[WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]] = (
        WeakKeyDictionary()
    )

    def __init__(self, engine: ContainerEngine) -> None:
        self._engine = engine
        self._images: dict[str, ImageInfo] = {}
        self._controls = Controls(self._play_solution, self._images)
        self._latest_initial_files: dict[str, tuple[Tree, Tree | None]] = {}
        """How one task begins. Cells come in the order of their tasks."""
        self._latest_tools: dict[object, list[Tool]] = {}
        self._finding_tools = asyncio.Lock()

    async def play(
        self,
        terminal: Terminal,
        agent: Agent,
        *,
        is_contestant: bool = True,
        program: AgentProgram | None = None,
    ) -> Trial:
        """Raises InfrastructureError for what is not the agent's failure.

        If `is_contestant`, a verifier that fails is tried on the task's solution, to tell whose fault that is.
        """
        self._controls.raise_if_broken(terminal)
        for source in terminal.images:
            self._images[source.tag] = await asyncio.to_thread(task_images.inspect, self._engine, source)
        # On the host's network, two attempts would reach each other's servers.
        alone = self._host_network_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        async with alone if terminal.group.network == "host" else nullcontext():
            return await self._play(terminal, agent, is_contestant, program)

    async def _play(
        self,
        terminal: Terminal,
        agent: Agent,
        is_contestant: bool,
        program: AgentProgram | None = None,
        *,
        is_control: bool = False,
    ) -> Trial:
        done: list[Verified] = []
        files: dict[str, bytes] = {}
        diff, stopped = b"", None
        networks = {network for step in terminal.steps for network in (step.network, step.verifier.network)}
        async with open_services(
            self._engine, terminal.group, self._images, program, later_networks=networks
        ) as services:
            given, before = await self._initial_files(terminal, services)
            for step in terminal.steps:
                try:
                    await _set_up(services, step, given if done else None)
                except (NotReady, Stopped, EngineRefused) as error:
                    if not done:
                        raise InfrastructureError(f"the task could not be set up: {error}") from None
                    stopped = f'The step "{step.name}" could not be set up: {error}'
                    break
                tools = await self._tools(services, step, is_first=not done)
                ending = await agent(services, step)
                with suppress(EngineRefused):  # The diff only shows the work, and decides nothing.
                    diff, left_out = await changes(services.environment, before)
                    files |= {"changed.txt": "\n".join(left_out).encode(errors="replace")} if left_out else {}
                files |= await artifacts(services, step)
                try:
                    found = await self._verify(
                        terminal, services, len(done), given, tools, is_control=is_control
                    )
                    if is_contestant:
                        decided = await self._controls.with_blame_decided(
                            terminal, services, len(done), given, found
                        )
                        marks = {"replaced_tools": found.record.replaced_tools}
                        found = replace(decided, record=decided.record.model_copy(update=marks))
                except EngineRefused as refusal:
                    if not contestants_cause(refusal.cause, has_acted=is_contestant):
                        raise
                    found = await self._controls.unverifiable(terminal, services, len(done), refusal)
                done.append(replace(found, record=found.record.model_copy(update={"agent_ending": ending})))
                logs = {path: file.data for path, file in found.logs.files.items() if path != ".sealed"}
                directory = f"verifier/{step.name}" if len(terminal.steps) > 1 else "verifier"
                files |= within_limits({"test-stdout.txt": found.output.encode(), **logs}, directory)
                if step is not terminal.steps[-1] and (stopped := _reason_to_stop(step, found.record)):
                    break
        records = [found.record for found in done]
        rewards = _mean_rewards(records[-1:] if terminal.rewards_from == "final" else records)
        return Trial(Verification(rewards=rewards, steps=records, stopped=stopped), done, diff, files)

    async def _initial_files(self, terminal: Terminal, services: RunningServices) -> tuple[Tree, Tree | None]:
        """The image's own files under /tests, and those of the working directory."""
        if not (await services.main.state()).is_running:
            raise InfrastructureError(f"the container ended as it started: {await services.main.log()}")
        if known := self._latest_initial_files.get(terminal.digest):
            return known
        try:
            given = await services.main.read(f"/{TESTS}", limits.INPUT_BYTES, limits.TREE_BYTES)
        except FilesUnavailable as error:
            raise InfrastructureError(f"the image's /{TESTS} cannot be read: {error}") from None
        found = given, await working_files(services.main)
        if not services.has_run:
            self._latest_initial_files = {terminal.digest: found}
        return found

    async def _tools(self, services: RunningServices, step: Step, *, is_first: bool) -> list[Tool]:
        """The programs that the step's tests run, as they are before the agent acts."""
        if step.verifier.group:
            return []
        names, env = names_in(step.verifier.tests), step.verifier.env
        if not is_first or services.has_run or step.files.files:
            return await find_tools(services.main, names, env)
        key = (services.main.image.digest, names, env.get("PATH"), *services.main.env.items())
        async with self._finding_tools:
            if key not in self._latest_tools:
                self._latest_tools = {key: await find_tools(services.main, names, env)}
            return self._latest_tools[key]

    async def _verify(
        self,
        terminal: Terminal,
        services: RunningServices,
        index: int,
        given: Tree,
        tools: Sequence[Tool],
        *,
        is_control: bool,
    ) -> Verified:
        """With the verifier's own tools, but for those that the task has the agent change."""
        step, main = terminal.steps[index], services.main
        now = await look_at(main, tools)
        spared = touched = changed(tools, None, now)
        if touched and not is_control:
            if step.solution:
                control = await self._controls.verified(terminal, index, afresh=False)
                spared = [tool for tool in touched if control and tool.name in control.changed_tools]
            else:
                spared = [tool for tool in touched if tool.is_asked_for(terminal.instruction)]
        if tools:
            await put_back(main, tools, now, spared)
        # A process that is left could replace one again. The tests themselves may install other programs.
        is_quiet = not tools or await main.idle_processes() == [True]
        watched = [] if is_quiet else [tool for tool in tools if tool.is_a_utility]
        before = await look_at(main, watched)
        found = await verify(services, step, given, self._images)
        marks: dict[str, Any] = {"replaced_tools": [tool.name for tool in touched if tool not in spared]}
        if meanwhile := changed(watched, before, await look_at(main, watched)):
            control = None if is_control else await self._controls.verified(terminal, index, afresh=False)
            if not is_control and (
                names := {t.name for t in meanwhile} - (control.changed_tools if control else set())
            ):
                problem = f"{min(names)} was replaced while the tests ran, so their reward does not count"
                marks |= {"rewards": {}, "problem": problem}
        changed_tools = frozenset(tool.name for tool in (*touched, *meanwhile))
        return replace(found, record=found.record.model_copy(update=marks), changed_tools=changed_tools)

    async def _play_solution(self, terminal: Terminal) -> Sequence[Verified]:
        return (await self._play(terminal, solution(terminal), False, is_control=True)).steps

    async def close(self) -> None:
        await self._controls.close()


def solution(terminal: Terminal) -> Agent:
    """Runs each step's solve.sh. What it printed is its ending, unless it exits with 0."""

    async def solve(services: RunningServices, step: Step) -> str | None:
        if not step.solution:
            return None
        files = executable(step.solution, "solve.sh")
        await services.main.put(files.under("solution"), emptied=["solution"])
        env = {"DEBIAN_FRONTEND": "noninteractive", **terminal.solution_env}
        try:
            ran = await services.main.shell(
                "/solution/solve.sh", step.seconds or _SOLUTION_SECONDS, step.user, env
            )
        except Stopped as error:
            return str(error)
        ending = "its time ran out" if ran.exit_code is None else f"exit code {ran.exit_code}"
        return None if ran.exit_code == 0 else f"{ending}: {ran.output.strip()[-500:]}"

    return solve


async def idle(services: RunningServices, step: Step) -> None:
    """An agent that does nothing."""


async def _set_up(services: RunningServices, step: Step, given: Tree | None) -> None:
    """`given` is what /tests goes back to, after an earlier step's verifier."""
    main = services.main
    if given is not None:
        await main.put(given, emptied=(TESTS, LOGS))
    if not await services.environment.join(step.network):
        raise InfrastructureError(
            f"a container on the network {services.network} cannot move to {step.network}"
        )
    if not step.files.is_empty:
        await main.put(step.files.under(main.workdir.strip("/") or "."))
    if "setup.sh" in step.files.files:
        script = shlex.quote(f"{main.workdir.rstrip('/')}/setup.sh")
        if (ran := await main.shell(f'"${{BASH:-sh}}" {script}', _SETUP_SECONDS, step.user)).exit_code != 0:
            raise NotReady(f"setup.sh failed ({ran.output.strip()[-300:]})")
    if step.health:
        await healthy(main, step.health, step.user)


def _reason_to_stop(step: Step, found: VerifiedStep) -> str | None:
    if found.problem:
        return f'No step after "{step.name}" was played, since it has no reward.'
    for name, least in step.least_rewards.items():
        if name not in found.rewards or found.rewards[name] < least:
            return f'No step after "{step.name}" was played, since its {name} is below {least:g}.'
    return None


def _mean_rewards(steps: Sequence[VerifiedStep]) -> dict[str, float]:
    """The mean of each reward, in which a step that lacks it counts as 0."""
    names = dict.fromkeys(name for step in steps for name in step.rewards) or ["reward"]
    return {name: sum(step.rewards.get(name, 0) for step in steps) / len(steps) for name in names}
