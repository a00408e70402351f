"""Starts a task's services in their order, and waits until they are ready."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields
from itertools import count

from evals_dagster.environments.base import ContainerEngine, Environment
from evals_dagster.environments.container import ContainerHandle
from evals_dagster.environments.errors import Stopped
from evals_dagster.environments.specs import IDLE, AgentProgram, ContainerSpec, EnvironmentSpec, ImageInfo
from evals_dagster.errors import InfrastructureError
from evals_dagster.spec.services import MAIN, ContainerSettings, Health, Service, ServiceGroup

_PROCESSES = 4096
_JOB_SECONDS = 600
_ENTRYPOINT_SECONDS = 10
_SETTLING_SECONDS = 1
_LOGS = ("logs/agent", "logs/verifier", "logs/artifacts")


class NotReady(InfrastructureError):
    pass


@dataclass(frozen=True)
class RunningServices:
    engine: ContainerEngine
    environment: Environment
    has_run: bool
    """Whether any of the task's own programs has, so that its files may differ from one start to the next."""

    @property
    def containers(self) -> Mapping[str, ContainerHandle]:
        return self.environment.containers

    @property
    def main(self) -> ContainerHandle:
        return self.containers[MAIN]

    @property
    def network(self) -> str:
        return self.environment.network


@asynccontextmanager
async def open_services(
    engine: ContainerEngine,
    group: ServiceGroup,
    images: Mapping[str, ImageInfo],
    program: AgentProgram | None = None,
    *,
    later_networks: Collection[str] = (),
) -> AsyncIterator[RunningServices]:
    """`images` is by tag. `program` goes into the main service."""
    specs = [_container(service, images[service.image.tag], program) for service in group.services]
    async with engine.open(EnvironmentSpec(specs, group.network, later_networks)) as environment:
        has_run = await _start(group, environment.containers)
        yield RunningServices(engine, environment, has_run)


def _container(service: Service, image: ImageInfo, program: AgentProgram | None) -> ContainerSpec:
    is_main = service.name == MAIN
    settings = {each.name: getattr(service, each.name) for each in fields(ContainerSettings)}
    settings["command"] = service.command or (IDLE if is_main else None)
    return ContainerSpec(
        image, service.name, processes=_PROCESSES, program=program if is_main else None, **settings
    )


async def _start(group: ServiceGroup, containers: Mapping[str, ContainerHandle]) -> bool:
    """Returns whether any of the task's own programs has run."""
    services, main = {service.name: service for service in group.services}, containers[MAIN]
    waited = set()
    for service in group.services:
        for name, condition in service.waits_for.items():
            await _wait_for(services[name], containers[name], condition)
            if condition != "service_started":
                waited.add(name)
        if service.name == MAIN:
            await main.put(service.files | group.files.under(main.workdir.strip("/") or "."), emptied=_LOGS)
        elif not service.files.is_empty:
            await containers[service.name].put(service.files)
        await containers[service.name].start()
    for name in services.keys() - waited:
        await _wait_for(services[name], containers[name], "service_healthy")
    has_entrypoint = services[MAIN].entrypoint or main.image.entrypoint
    if has_entrypoint or services.keys() - waited - {MAIN}:
        await _settle(main)
    if group.health:
        await healthy(main, group.health)
    return bool(has_entrypoint or len(services) > 1 or services[MAIN].command or group.health)


async def _wait_for(service: Service, container: ContainerHandle, condition: str) -> None:
    health = service.health or container.image.health
    try:
        if condition == "service_completed_successfully":
            await _completed(container)
        elif condition == "service_healthy" and health:
            await healthy(container, health)
    except (NotReady, Stopped) as error:
        raise InfrastructureError(
            f'the service "{service.name}" did not come up: {error}. It printed: {await container.log()}'
        ) from None


async def healthy(container: ContainerHandle, health: Health, user: str | None = None) -> None:
    """Asks sooner than the check's own interval, which is only a measure of patience."""
    deadline, pause = time.monotonic() + health.patience_seconds, 0.05
    for tries in count(1) if health.command else ():
        asked = time.monotonic()
        if (ran := await container.run(health.command, health.try_seconds, user)).exit_code == 0:
            return
        if tries <= health.tries:  # As in Docker, the intervals come on top of the tries' own time.
            deadline += time.monotonic() - asked
        if tries >= health.tries and asked > deadline:
            raise NotReady(
                f"the health check `{health.command[-1]}` kept failing ({ran.output.strip()[-300:]})"
            )
        await asyncio.sleep(pause := min(2 * pause, 1))


async def _settle(main: ContainerHandle) -> None:
    """Tasks with no health check count on the time that Compose takes to start: an agent here would come too soon."""
    deadline = time.monotonic() + _ENTRYPOINT_SECONDS
    while (idle := await main.idle_processes()) and not any(idle) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    await asyncio.sleep(_SETTLING_SECONDS)


async def _completed(container: ContainerHandle) -> None:
    deadline = time.monotonic() + _JOB_SECONDS
    while (state := await container.state()).is_running:
        if time.monotonic() > deadline:
            raise NotReady(f"it did not end within {_JOB_SECONDS} s")
        await asyncio.sleep(0.1)
    if state.exit_code:
        raise NotReady(f"it ended with code {state.exit_code}")
