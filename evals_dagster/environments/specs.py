"""What an engine is asked to start."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from evals_dagster.spec.services import MAIN, ContainerSettings, Health

AGENT_CONTAINERFILE = Path(__file__).parent / "image" / "Containerfile"
ROOT = "0"
IDLE = ("sh", "-c", "while read _; do :; done")
"""Waits for ever on a standard input that nobody writes to, with no program but the shell."""
PROGRAM_DIRECTORY = "/opt/agent"
PACKING_SECONDS = 600

_NANOSECONDS = 1e9


@dataclass(frozen=True)
class ImageInfo:
    digest: str
    """The image's id, or the pin that `ContainerEngine.resolve` accepted."""
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None
    workdir: str | None = None
    health: Health | None = None

    @classmethod
    def of(cls, digest: str, config: Mapping[str, Any]) -> Self:
        """`config` is that section of an OCI image's configuration."""
        return cls(
            digest,
            tuple(config.get("Entrypoint") or ()),
            tuple(config.get("Cmd") or ()),
            dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
            config.get("User") or None,
            config.get("WorkingDir") or None,
            _health(config["Healthcheck"]) if config.get("Healthcheck") else None,
        )


@dataclass(frozen=True, eq=False)
class AgentProgram:
    """An agent's program, for containers whose own image lacks it. They find it under PROGRAM_DIRECTORY."""

    image: str
    digest: str
    packing: str
    """A script that runs as root in that image, and completes what the image has in the directory."""

    def packing_failed(self, output: str) -> str:
        reason = output.strip()[-300:] or "it took too long"
        return f"the agent's program cannot be taken from the image {self.image} ({reason})"


@dataclass(frozen=True)
class ContainerSpec(ContainerSettings):
    image: ImageInfo
    name: str = MAIN
    processes: int | None = None
    program: AgentProgram | None = None
    is_locked_down: bool = False
    """It runs as nobody, with no capability and a read-only root, and is driven through `attach` alone."""
    scratch_mb: Mapping[str, int] = field(default_factory=dict)
    """By path, the sizes of a locked-down container's writable directories, which count as its memory."""


@dataclass(frozen=True)
class EnvironmentSpec:
    """Containers that share one loopback, and know each other there by name."""

    containers: Sequence[ContainerSpec]
    network: str = "none"
    """none, bridge, host, or the name of one that the user has made."""
    later_networks: Collection[str] = ()
    """Those that it may be asked to join."""

    @property
    def host_names(self) -> list[str]:
        if len(self.containers) < 2:
            return []
        return [name for container in self.containers for name in (container.name, *container.aliases)]


def _health(check: Mapping[str, Any]) -> Health:
    tries = check.get("Retries") or 3
    interval, timeout = (check.get(key, 0) / _NANOSECONDS or 30 for key in ("Interval", "Timeout"))
    patience = check.get("StartPeriod", 0) / _NANOSECONDS + tries * interval
    return Health.of(check["Test"], tries, patience, timeout)
