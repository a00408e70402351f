"""The containers that a task brings with it: their images, services and networks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, FiniteFloat

from evals_dagster.spec.fields import Name, Spec
from evals_dagster.spec.files import NO_FILES, Tree

MAIN = "main"
"""The service that the agent works in."""
SHELL = ("sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0" "$@"; exec sh -c "$0" "$@"')
"""Runs the script that follows in bash, or in sh where there is none."""


class TerminalSettings(Spec):
    """How terminal tasks run here. A network is none, bridge, host, or the name of one that you have made."""

    mirrors: dict[Name, Name] = Field(
        {}, description="Images, or prefixes that end in /, and their stand-ins."
    )
    build: bool = Field(False, description="Build a task's Dockerfile even if it names a prebuilt image.")
    build_network: Name | None = Field(None, description="The network of image builds.")
    network: Name | None = Field(None, description="The agent's, in place of what each task asks for.")
    verifier_network: Name | None = Field(None, description="In place of what each task asks for.")
    keep_images: bool = Field(False, description="Keep the images that a command pulls.")
    pass_at: dict[Name, FiniteFloat] = Field(
        {}, description="The rewards that decide, and the least that each must be."
    )
    variables: dict[Name, str] = Field({}, description="Values for a task's ${NAME}. Recorded: never keys.")


@dataclass(frozen=True)
class Source:
    """Where an image comes from."""

    name: str
    """For one that is built, a tag that its content decides."""
    context: Tree | None = None
    dockerfile: str = "Dockerfile"
    arguments: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    task: str = field(default="", compare=False)
    build_network: str | None = field(default=None, compare=False)
    build_seconds: float = field(default=600, compare=False)
    layout: str = field(default="", compare=False)
    """Tells apart contexts that differ only in their layout."""

    @property
    def tag(self) -> str:
        """What the engine calls it."""
        return f"{self.name}-{self.layout}" if self.layout else self.name


@dataclass(frozen=True)
class Health:
    """A command that must come to succeed. It gets `tries` tries or `patience_seconds`, whichever is more."""

    command: tuple[str, ...]
    tries: int
    patience_seconds: float
    try_seconds: float

    @classmethod
    def of(cls, test: Sequence[str], tries: int, patience_seconds: float, try_seconds: float) -> "Health":
        """`test` is as Docker writes it. A check that is turned off has no command."""
        form, *words = test or ["NONE"]
        command = {"CMD": words, "CMD-SHELL": [*SHELL, *words]}.get(form, [])
        return cls(tuple(command), tries, float(patience_seconds), float(try_seconds))


@dataclass(frozen=True, kw_only=True)
class ContainerSettings:
    """Whatever is None is left to the image, or has no limit."""

    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None
    workdir: str | None = None
    memory_mb: int | None = None
    shared_memory_mb: int | None = None
    cpus: float | None = None
    aliases: tuple[str, ...] = ()
    volumes: Mapping[str, str] = field(default_factory=dict)
    """By path, the name of a volume that an attempt's containers share."""


@dataclass(frozen=True)
class Service(ContainerSettings):
    name: str
    image: Source
    files: Tree = NO_FILES
    """By their path from the root, copied in before it starts."""
    health: Health | None = None
    waits_for: Mapping[str, str] = field(default_factory=dict)
    """By service, Compose's condition."""


@dataclass(frozen=True)
class ServiceGroup:
    """Containers that share one loopback, in the order in which they start."""

    services: tuple[Service, ...]
    network: str = "bridge"
    files: Tree = NO_FILES
    """For the main service's working directory."""
    health: Health | None = None


def ignored_by_docker(rules: bytes, dockerfile: str) -> Callable[[str], bool]:
    """Whether a .dockerignore with these rules leaves a path out of a build."""
    if not rules:
        return lambda path: False
    from docker.utils.build import PatternMatcher  # Slow to import.

    lines = [line.strip() for line in rules.decode(errors="replace").splitlines()]
    matches: Any = PatternMatcher([line for line in lines if not line.startswith("#")]).matches
    return lambda path: path != dockerfile and bool(matches(path))
