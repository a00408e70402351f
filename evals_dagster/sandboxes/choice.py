"""Picks the sandbox that checks run in."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import ClassVar
from weakref import WeakKeyDictionary

from evals_dagster.cores import usable_cores
from evals_dagster.environments.base import Connect
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.plugins import Registry
from evals_dagster.printable import printable
from evals_dagster.sandboxes.base import OWN_PYTHON, Completed, Job, Sandbox, image_id_of
from evals_dagster.spec.experiment import DEFAULT_IMAGE, Container
from evals_dagster.spec.task import Task

Opener = Callable[[Connect, Container, frozenset[str]], Sandbox]
"""Takes the engine, the limits and the programs that checks need. Raises UsageError if it cannot serve."""

# Python otherwise orders each process's sets of text differently, so one answer could pass and then fail.
_REPEATABLE = {"PYTHONHASHSEED": "0"}

SANDBOXES = Registry[Opener](
    "sandbox",
    "evals_dagster.sandboxes",
    {
        "auto": "evals_dagster.sandboxes.choice:_open_first_that_works",
        "bubblewrap": "evals_dagster.sandboxes.bubblewrap:open_bubblewrap",
        "docker": "evals_dagster.sandboxes.choice:_open_container",
        "host": "evals_dagster.sandboxes.host:open_host",
    },
)


class NoSandbox(UsageError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason}\nTo run that code on this machine with no protection, pass --sandbox host"
        )
        self.reason = reason


def open_sandbox(name: str, engine: Connect, container: Container, tasks: Iterable[Task] = ()) -> Sandbox:
    """A sandbox that has the programs which `tasks` need, and runs a job for each core at a time."""
    programs = frozenset(program for task in tasks for program in _programs(task))
    return _Steady(SANDBOXES.load(name)(engine, container, programs))


def open_sandboxes(
    name: str, engine: Connect, container: Container, tasks: Iterable[Task]
) -> Callable[[Task], Sandbox]:
    """Each task's sandbox, all opened now. `container` serves the tasks that bring none of their own."""
    groups: dict[str, tuple[Container, list[Task]]] = {}
    for task in {task.id: task for task in tasks}.values():
        own = (task.environment and task.environment.container) or container
        own = own.model_copy(update={"engine": container.engine})
        groups.setdefault(repr(own), (own, []))[1].append(task)
    opened = [(open_sandbox(name, engine, own, group), group) for own, group in groups.values()]
    by_task = {task.id: sandbox for sandbox, group in opened for task in group}
    return lambda task: by_task.get(task.id, NO_SANDBOX)


def _programs(task: Task) -> set[str]:
    return {*task.interpreter[:1], *(program for scorer in task.all_scorers for program in scorer.programs)}


def _open_container(connect: Connect, container: Container, programs: frozenset[str]) -> Sandbox:
    from evals_dagster.sandboxes.container import ContainerSandbox

    engine = connect()
    sandbox = ContainerSandbox(engine, engine.resolve(container.image, container.digest), container)
    # A cluster that cannot run a check as it must be run says so now, before any answer is paid for.
    if container.image != DEFAULT_IMAGE or OWN_PYTHON in programs or container.engine == "kubernetes":
        sandbox.prove(programs)
    return sandbox


def _open_first_that_works(connect: Connect, container: Container, programs: frozenset[str]) -> Sandbox:
    if container.engine == "kubernetes":
        return _open_container(connect, container, programs)
    problems: list[str] = []
    # An image of the user's own is where their tests' dependencies are.
    own_image = container.image != DEFAULT_IMAGE
    for name in ("docker", "bubblewrap") if own_image else ("bubblewrap", "docker"):
        try:
            sandbox = SANDBOXES.load(name)(connect, container, programs)
        except EvalsError as error:
            problems.append(f"  {name}: {error}")
            continue
        if own_image and problems:
            said = printable(problems[0].strip())
            logging.getLogger(__name__).warning(
                "warning: checks run in %s, not in your image (%s)", name, said
            )
        return sandbox
    headline = "these tasks run model-written code, and no sandbox works here. Fix one of these:"
    raise NoSandbox("\n".join([headline, *problems]))


class _Steady:
    """Gives each job the same conditions: a fixed hash seed, and a free core, lest a busy run time it out."""

    _slots: ClassVar[WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]] = WeakKeyDictionary()

    def __init__(self, sandbox: Sandbox) -> None:
        self.name = sandbox.name
        self.image_id = image_id_of(sandbox)
        self._sandbox = sandbox

    async def run(self, job: Job) -> Completed:
        async with self._slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(usable_cores())):
            return await self._sandbox.run(replace(job, env={**_REPEATABLE, **job.env}))


class _Absent:
    name = "none"

    async def run(self, job: Job) -> Completed:
        raise UsageError("a check asked for a sandbox, but its task declared that it needs none")


NO_SANDBOX: Sandbox = _Absent()
