"""Reads the services of a docker-compose.yaml. A key that cannot be honoured refuses the task."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BeforeValidator

from evals_dagster.errors import UsageError
from evals_dagster.kinds.terminal.config import Keys, Size
from evals_dagster.kinds.terminal.directories import read_as_it_is
from evals_dagster.kinds.terminal.sources import Sources, Unsupported
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import OneOrMore, Unquoted
from evals_dagster.spec.file_reader import read_file, read_text
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.services import MAIN, Health, Service, Source

COMPOSE_FILE = "docker-compose.yaml"
_WITHOUT_EFFECT = {"restart", "labels", "logging", "init", "tty", "stdin_open", "pull_policy", "platform"}
_WITHOUT_EFFECT |= {"stop_signal", "stop_grace_period", "links"}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
# Older tasks repeat Harbor's own set-up of `main`, with variables that Harbor sets.
_HARBORS = {
    **{"CONTEXT_DIR": ".", "MAIN_IMAGE_NAME": MAIN, "TEST_DIR": "/tests", "NETWORK_MODE": "bridge"},
    **{f"{side}_{name}_LOGS_PATH": "/logs" for side in ("HOST", "ENV") for name in ("AGENT", "VERIFIER")},
    **{"HOST_ARTIFACTS_PATH": "/logs", "ENV_ARTIFACTS_PATH": "/logs"},
}


def _duration(text: object) -> float:
    if not re.fullmatch(r"(\d+(\.\d+)?(us|ms|s|m|h))+", str(text)):
        raise ValueError("write a duration such as 5s or 1m30s")
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(r"([\d.]+)([a-z]+)", str(text)))


def _pairs(given: object) -> object:
    """A name alone takes its value from outside."""
    if isinstance(given, list):
        return {name: value if sign else None for name, sign, value in (str(g).partition("=") for g in given)}
    return given


Duration = Annotated[float, BeforeValidator(_duration)]
Pairs = Annotated[dict[str, str | None], BeforeValidator(_pairs)]
Words = Annotated[tuple[str, ...], BeforeValidator(lambda w: shlex.split(w) if isinstance(w, str) else w)]
Named = Annotated[
    dict[str, dict[str, Any] | None],
    BeforeValidator(lambda n: dict.fromkeys(n) if isinstance(n, list) else n),
]


class _Build(Keys):
    context: str = "."
    dockerfile: str = "Dockerfile"
    args: Pairs = {}
    target: str | None = None


class _Healthcheck(Keys):
    test: Annotated[list[str], BeforeValidator(lambda t: ["CMD-SHELL", t] if isinstance(t, str) else t)] = []
    interval: Duration = 30
    timeout: Duration = 30
    start_period: Duration = 0
    retries: int = 3
    disable: bool = False


class _Limits(Keys):
    cpus: float | None = None
    memory: Size | None = None


class _Resources(Keys):
    limits: _Limits = _Limits()
    reservations: dict[str, Any] = {}


class _Deploy(Keys):
    resources: _Resources = _Resources()


class _Service(Keys, extra="allow"):
    image: str | None = None
    build: (
        Annotated[_Build, BeforeValidator(lambda b: {"context": b} if isinstance(b, str) else b)] | None
    ) = None
    entrypoint: Words | None = None
    command: Words | None = None
    environment: Pairs = {}
    env_file: OneOrMore[str] = []
    user: str | None = None
    working_dir: str | None = None
    hostname: str | None = None
    container_name: str | None = None
    networks: Named = {}
    network_mode: str = "bridge"
    expose: list[str] = []
    ports: list[str | dict[str, Any]] = []
    volumes: list[str | dict[str, Any]] = []
    depends_on: Named = {}
    healthcheck: _Healthcheck | None = None
    mem_limit: Size | None = None
    shm_size: Size | None = None
    cpus: float | None = None
    deploy: _Deploy = _Deploy()


class _Compose(Keys):
    services: dict[str, _Service] = {}


def read_services(path: Path, main: Service, sources: Sources) -> tuple[Service, ...]:
    """In the order in which they start. `main` is what task.toml says of the agent's container."""
    document = Document.read(path)
    given = {**main.env, **_HARBORS} | {"CPUS": str(main.cpus or 1), "MEMORY": f"{main.memory_mb or 2048}M"}
    entries = {MAIN: _Service()} | document.parse_part(
        _Compose, _filled(document.data, sources, given), ()
    ).services
    _refuse_conflicts(entries)
    services = {}
    for name, entry in entries.items():
        with document.blame("services", name):
            if unknown := entry.depends_on.keys() - entries.keys():
                raise UsageError(f'depends on "{min(unknown)}", which is not a service; add it')
            services[name] = _service(name, entry, main, path.parent, sources)
    try:
        order = TopologicalSorter({name: service.waits_for for name, service in services.items()})
        return tuple(services[name] for name in order.static_order())
    except CycleError as error:
        raise document.error(
            ("services",), f"{' and '.join(error.args[1][1:])} wait for each other"
        ) from None


def _filled(value: Any, sources: Sources, given: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, sources, given) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, sources, given) for item in value]
    if isinstance(value, Unquoted) and value in ("", "~", "null"):
        return None
    return sources.filled(value, given) if isinstance(value, str) else value


def _refuse_conflicts(entries: dict[str, _Service]) -> None:
    for name, entry in entries.items():
        keys = {key for key in entry.model_extra or {} if not key.startswith("x-")} - _WITHOUT_EFFECT
        if entry.deploy.resources.reservations.get("devices"):
            raise Unsupported(f'a GPU or another device for the service "{name}"')
        if keys or not re.fullmatch(r"bridge|service:.*", entry.network_mode):
            raise Unsupported(f'Compose\'s `{min(keys, default="network_mode")}` for the service "{name}"')
    for (first, one), (second, other) in combinations(entries.items(), 2):
        if both := {*_ports(one)} & {*_ports(other)}:
            raise Unsupported(
                f'the port {min(both)} for both "{first}" and "{second}", which share a loopback here'
            )
        if not {*(one.networks or ["default"])} & {*(other.networks or ["default"])}:
            raise Unsupported(f'networks that keep "{first}" from "{second}"')


def _ports(entry: _Service) -> Iterator[str]:
    for port in (*entry.expose, *entry.ports):
        yield (
            str(port.get("target"))
            if isinstance(port, dict)
            else port.rpartition(":")[2].removesuffix("/tcp")
        )


def _service(name: str, entry: _Service, main: Service, directory: Path, sources: Sources) -> Service:
    def inside(path: str) -> Path:
        if (
            not Path(os.path.realpath(directory / path)).is_relative_to(directory.resolve())
            or path[:1] == "~"
        ):
            raise Unsupported(f'{path} for the service "{name}", which is outside {directory.name}/')
        return directory / path

    def values(pairs: dict[str, str | None]) -> dict[str, str]:
        return {
            key: sources.filled(f"${{{key}}}", main.env) if value is None else value
            for key, value in pairs.items()
        }

    image: Source
    if entry.build:
        build = entry.build
        image = sources.built(inside(build.context), build.dockerfile, values(build.args), build.target)
    elif entry.image or name == MAIN:
        image = sources.pulled(entry.image) if entry.image else main.image
    else:
        raise UsageError("has no image; add `image` or `build`")
    lines = (line for file in entry.env_file for line in read_text(inside(file)).split("\n"))
    env = {m[1]: m[3] for line in lines if (m := re.fullmatch(r"""\s*(\w+)=(["']?)(.*)\2\s*""", line))}
    volumes, files = {}, NO_FILES
    for volume in entry.volumes:
        parts = (
            [volume.get("source"), volume.get("target")] if isinstance(volume, dict) else volume.split(":")
        )
        source, target = (*parts, None)[:2]
        if not (source and target) or source == "/logs":
            continue
        if source[0] not in "./~":
            volumes[target] = source
        elif (found := inside(source)).exists():
            place = str(PurePosixPath("/", target))[1:]
            files |= read_as_it_is(found).under(place) if found.is_dir() else Tree({place: read_file(found)})
    aliases = (alias for network in entry.networks.values() for alias in (network or {}).get("aliases", []))
    limits = entry.deploy.resources.limits
    service = Service(
        name=name,
        image=image,
        entrypoint=entry.entrypoint,
        command=entry.command,
        env=env | values(entry.environment),
        user=entry.user,
        workdir=entry.working_dir,
        memory_mb=entry.mem_limit or limits.memory,
        shared_memory_mb=entry.shm_size,
        cpus=entry.cpus or limits.cpus,
        aliases=tuple(filter(None, (entry.hostname, entry.container_name, *aliases))),
        volumes=volumes,
        files=files,
        health=_health(entry.healthcheck),
        waits_for={
            key: (to or {}).get("condition", "service_started") for key, to in entry.depends_on.items()
        },
    )
    if name != MAIN:
        return service
    own = {key: value for key in ("workdir", "memory_mb", "cpus") if (value := getattr(main, key))}
    return replace(service, env={**service.env, **main.env}, **own)


def _health(check: _Healthcheck | None) -> Health | None:
    if check is None or not (check.test or check.disable):
        return None
    patience = check.start_period + check.retries * check.interval
    return Health.of([] if check.disable else check.test, check.retries, patience, check.timeout)
