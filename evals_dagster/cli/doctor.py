"""evals doctor: what is present, what is missing, and the command that mends each."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

import click

from evals_dagster import extras
from evals_dagster.environments.base import Connect, connect_to_engine
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.kinds.base import KINDS, kind_named
from evals_dagster.models.keys import Credentials, key_source
from evals_dagster.planning.endpoints import read_providers
from evals_dagster.project import Project
from evals_dagster.sandboxes.base import Job
from evals_dagster.sandboxes.choice import SANDBOXES
from evals_dagster.sandboxes.container import ContainerSandbox
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import DEFAULT_IMAGE, Container
from evals_dagster.spec.providers import Provider

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_VERSIONS = 'for program in node pi bun python3 git; do echo "$program $($program --version)"; done'


@dataclass(frozen=True)
class _Part:
    name: str
    needed_for: str
    probe: Callable[[], str]
    """Says what it found, or raises an error that holds the remedy."""


@click.command()
@click.option("--strict", is_flag=True, help="Exit 1 if anything is missing.")
def doctor(strict: bool) -> None:
    """Show what is installed, and how to get the rest.

    Each part is optional: only some experiments need it. This calls no model, and shows no key.
    """
    missing = 0
    with ExitStack() as stack:
        engine = cache(lambda: stack.enter_context(closing(connect_to_engine())))
        for part in [*_tools(engine), *_providers(Project.here().directory / "models.yaml", engine)]:
            try:
                click.echo(f"{click.style('ok     ', fg='green')}  {part.name}: {part.probe()}")
            except EvalsError as error:
                missing += 1
                click.echo(f"{click.style('missing', fg='yellow')}  {part.name}, for {part.needed_for}")
                click.echo(f"         {error}")
    if strict and missing:
        raise SystemExit(1)


def _tools(engine: Connect) -> Iterator[_Part]:
    def bubblewrap() -> str:
        SANDBOXES.load("bubblewrap")(engine, Container(), frozenset({"git", "python3"}))
        return "starts a sandbox"

    yield _Part("git", "worktree tasks", partial(extras.find_program, "git", "sudo apt install git"))
    yield _Part("bubblewrap", "fast grading (a container engine can grade too)", bubblewrap)
    yield _Part(
        "bun",
        "TypeScript checks in bubblewrap",
        partial(extras.find_program, "bun", "npm install --global bun"),
    )
    for kind in KINDS.built_in:
        yield from (_Part(*program) for program in kind_named(kind).host_programs)
    yield _Part("container engine", "agents in containers", lambda: engine().runtime)
    yield _Part("agent image", "Pi, and grading in a container", partial(_agent_image, engine))
    for name, extra in extras.EXTRAS.items():
        yield _Part(f"extra {name}", extra.needed_for, partial(_extra, name))


def _providers(path: Path, engine: Connect) -> Iterator[_Part]:
    def listed() -> dict[str, Provider]:
        if not path.exists():
            raise UsageError(f"there is none in {path.parent}; run `evals init`")
        return read_providers(Document.read(path))

    yield _Part("models.yaml", "every experiment", lambda: ", ".join(listed()))
    try:
        providers = listed()
    except UsageError:
        return
    for name, provider in providers.items():
        yield _Part(f"provider {name}", "its models", partial(_provider, name, provider, engine))


def _extra(name: str) -> str:
    extras.require(name)
    return ", ".join(extras.EXTRAS[name].modules)


def _agent_image(engine: Connect) -> str:
    try:
        connected = engine()
    except UsageError:
        raise UsageError("start a container engine, then run `evals image build`") from None
    digest = connected.resolve(DEFAULT_IMAGE)
    printed = asyncio.run(
        ContainerSandbox(connected, digest, Container()).run(Job(["sh", "-c", _VERSIONS]))
    ).stdout
    lines = [line.split() for line in printed.decode(errors="replace").splitlines()]
    if absent := [words[0] for words in lines if len(words) == 1]:
        raise UsageError(f"{DEFAULT_IMAGE} lacks {', '.join(absent)}; run `evals image build`")
    return f"{digest} ({', '.join(f'{words[0]} {words[-1]}' for words in lines)})"


def _provider(name: str, provider: Provider, engine: Connect) -> str:
    found = [f"runner {provider.runner}"]
    credentials = Credentials(name, provider)
    if credentials.key or credentials.signer:
        found.append(f"key from {key_source(name, provider)}")
    if provider.is_local:
        extras.require("local")
    elif program := provider.host_program():
        found.append(extras.find_program(*program))
    elif provider.lends_its_program:
        image, _, pin = (provider.image or DEFAULT_IMAGE).partition("@")
        engine().resolve(image, pin or None)
        found.append(f"image {image}")
    address = urlsplit(provider.base_url or "")
    # A hosted provider may be behind a proxy, so only `evals smoke` can tell whether it answers.
    if address.hostname in _LOOPBACK:
        try:
            port = address.port or (443 if address.scheme == "https" else 80)
            socket.create_connection((address.hostname, port), timeout=3).close()
        except (OSError, ValueError):
            raise UsageError(
                f"nothing listens at {provider.base_url}; start the server, as with `ollama serve`"
            ) from None
        found.append(f"listening at {address.netloc}")
    return ", ".join(found)
