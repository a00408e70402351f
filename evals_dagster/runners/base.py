"""What a runner provides, and what it is handed."""

from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from evals_dagster.environments.base import Connect
from evals_dagster.models.request import Request
from evals_dagster.records import ContainerInfo, Reply
from evals_dagster.spec.experiment import Container
from evals_dagster.spec.providers import Provider

P = TypeVar("P", bound=Provider)


@dataclass(frozen=True)
class RunnerSetup:
    provider_name: str
    provider: Provider
    engine: Connect
    """Connects on first use, so that runners without containers need no Docker."""
    container: Container = field(default_factory=Container)

    def settings(self, model: type[P]) -> P:
        """The provider, which the runner's own settings model has read."""
        assert isinstance(self.provider, model)
        return self.provider


class Runner(Protocol):
    """Serves one provider. It is built, used and closed in one event loop.

    Its constructor raises UsageError for what would fail every cell, such as a missing key.
    """

    def isolation(self, *, tools: bool, network: bool) -> ContainerInfo:
        """Where an attempt runs, for the record."""

    async def attempt(self, request: Request) -> Reply:
        """A failure is a Reply with that status. Only a cause outside the contestant raises InfrastructureError."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class RunnerType:
    """What `validate` must know about a runner, without importing it."""

    path: str
    """The import path of a callable from RunnerSetup to Runner."""
    in_container: bool = False
    """Whether its agent's tools run in a container."""
    has_tools: bool = False
    """Whether its agent works in `Request.fixture` with tools of its own."""
    takes_attachments: bool = False
    """Whether it sends `Request.attachments`."""
    required_keys: tuple[str, ...] = ()
    """Keys that its provider entry must have."""
    takes_messages: bool = False
    """Whether it sends `Request.messages`."""
    takes_tools: bool = False
    """Whether it offers `Request.tools` to the model, and reports the calls in the reply's last message."""
    in_terminal: bool = False
    """Whether its agent can work in a scenario, and reach a kind's service. Only built-in runners can."""
    takes_audio: bool = False
    """Whether it hands on an attachment that is one recording, though it may take no other."""
    honours: tuple[str, ...] = ("sampling",)
    """The keys of an agent that it acts on, beside its instructions and prompt. Any other is refused."""
    tool_names: tuple[str, ...] = ()
    """Those that an agent's `tools` can name."""
    mcp_types: tuple[str, ...] = ()
    """The kinds of MCP server that it can use, of stdio, http and sse."""
    meters_calls: bool = False
    """Whether `Request.meter` hears of every call that it sends. If not, an attempt counts as one call."""
    takes_media_in_messages: bool = False
    """Whether it sends the `media` of `Request.messages`."""
    takes_schema: bool = False
    """Whether it holds the reply to `Request.reply_schema`."""
    speaks_file_apis: bool = False
    """Whether its `api` may be one that takes a task's files in place of a chat."""
    calls_a_model: bool = True
    """False for the stub, whose attempts cost nothing and reach no address."""
