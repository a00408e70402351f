"""The keys of task.toml, as Harbor 0.26 defines them. Like Harbor, this passes over keys that it does not know."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Keyword
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import shown
from evals_dagster.spec.services import MAIN
from evals_dagster.spec.yaml_reader import KeyPath

NetworkMode = Annotated[Literal["public", "no-network", "allowlist"], Keyword]
_MEGABYTES = {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}


def _megabytes(size: object) -> int:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", str(size).strip().lower())):
        raise ValueError("write a size such as 512M or 2G")
    return int(float(found[1]) * _MEGABYTES[found[2]])


Size = Annotated[int, BeforeValidator(_megabytes)]


class Keys(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


class Healthcheck(Keys):
    command: str
    interval_sec: float = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: float = 0
    retries: int = 3


class McpServer(Keys):
    name: str
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: str | None = None
    command: str | None = None
    args: list[str] = []
    headers: dict[str, str] = {}


class EnvironmentKeys(Keys):
    docker_image: str | None = None
    build_timeout_sec: PositiveFloat = 600
    os: Annotated[Literal["linux", "windows"], Keyword] = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: int | None = Field(None, gt=0)
    memory: Size | None = None
    gpus: int = 0
    tpu: dict[str, Any] | None = None
    network_mode: NetworkMode | None = None
    allow_internet: bool = True
    env: dict[str, str] = {}
    workdir: str | None = None
    healthcheck: Healthcheck | None = None
    skills_dir: str | None = None
    mcp_servers: list[McpServer] = []

    @property
    def network(self) -> str:
        return self.network_mode or ("public" if self.allow_internet else "no-network")


class AgentKeys(Keys):
    timeout_sec: PositiveFloat | None = None
    user: str | None = None
    network_mode: NetworkMode | None = None


class Collect(Keys):
    command: str
    service: str = MAIN
    timeout_sec: PositiveFloat = 60
    user: str | None = None


class VerifierKeys(Keys):
    timeout_sec: PositiveFloat = 600
    user: str | None = None
    network_mode: NetworkMode | None = None
    env: dict[str, str] = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentKeys | None = None
    collect: list[Collect] = []

    @property
    def mode(self) -> str | None:
        return self.environment_mode or ("separate" if self.environment else None)


class Artifact(Keys):
    source: str
    service: str | None = None


Artifacts = list[Annotated[Artifact, BeforeValidator(lambda a: {"source": a} if isinstance(a, str) else a)]]


class StepKeys(Keys):
    name: str = Field(pattern=r"^[^/\\.][^/\\]*$")
    agent: AgentKeys = AgentKeys()
    verifier: VerifierKeys = VerifierKeys()
    min_reward: Annotated[
        dict[str, float],
        BeforeValidator(lambda least: least if isinstance(least, dict) else {"reward": least}),
    ] = {}
    healthcheck: Healthcheck | None = None
    artifacts: Artifacts = []


class SolutionKeys(Keys):
    env: dict[str, str] = {}


class TaskKeys(Keys):
    metadata: dict[str, Any] = {}
    environment: EnvironmentKeys = EnvironmentKeys()
    agent: AgentKeys = AgentKeys()
    verifier: VerifierKeys = VerifierKeys()
    solution: SolutionKeys = SolutionKeys()
    steps: list[StepKeys] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
    artifacts: Artifacts = []


def read_toml(path: Path) -> Document:
    text = read_text(path, limits.SPEC_BYTES)
    try:
        return Document(path, tomllib.loads(text), _lines(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = found[1] if (found := re.search(r"at line (\d+)", str(error))) else len(text.splitlines())
        raise UsageError(f"{shown(path)}:{line}: this is not valid TOML ({error}); mend it") from None


def _lines(text: str) -> dict[KeyPath, int]:
    """Where each plain table and key stands, for messages."""
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.match(r"\s*\[+([\w.-]+)\]", line):
            lines.setdefault(table := tuple(found[1].split(".")), number)
        elif found := re.match(r"\s*([\w-]+)\s*=", line):
            lines.setdefault((*table, found[1]), number)
    return lines
