"""Real engines and images, and a short way to make one attempt with any runner."""

import asyncio
import os
import pkgutil
import subprocess
from pathlib import Path

import pytest

from evals_dagster.environments.docker import ownership
from evals_dagster.environments.docker.engine import DockerEngine
from evals_dagster.errors import UsageError
from evals_dagster.models.request import Request
from evals_dagster.runners.base import RunnerSetup
from evals_dagster.runners.registry import RUNNERS, settings_model_for
from evals_dagster.spec.experiment import DEFAULT_IMAGE, Container
from evals_dagster.spec.file_reader import read_tree
from evals_dagster.spec.files import Tree
from tests.support.cluster import pods_in
from tests.support.components import require

KEY = "sk-planted-5f1c0e7d9b2a"
FIXTURE = Tree.of({"calc.py": b"def add(a, b):\n    return a - b\n", "old.txt": b"old\n"})
CART_TASK = Path(__file__).parents[2] / "tasks/infra-fixture-001"
CART = "def total(lines):\n    return sum({} for price, quantity in lines)\n"


def steps(*replies):
    """A script that gives these replies in turn, in each conversation."""
    return lambda call: replies[call.turn]


def setting(name):
    return require(os.environ.get(name), f"{name} is not set; .ci/setup shows what it names")


def connected(base_url=None):
    try:
        engine = DockerEngine.connect(base_url)
        engine.resolve(DEFAULT_IMAGE)
    except UsageError as error:
        require(None, str(error))
    return engine


@pytest.fixture(scope="session")
def engine():
    engine = connected()
    yield engine
    engine.close()


@pytest.fixture(params=["docker", pytest.param("podman", marks=pytest.mark.long), "kubernetes"])
def any_engine(request):
    return request.getfixturevalue({"docker": "engine"}.get(request.param, request.param))


@pytest.fixture(params=["docker", pytest.param("kubernetes", marks=pytest.mark.long)])
def docker_or_pods(request):
    return request.getfixturevalue({"docker": "engine"}.get(request.param, request.param))


@pytest.fixture(scope="session")
def podman():
    engine = connected(setting("EVALS_TEST_PODMAN_HOST"))
    yield engine
    engine.close()


def containers_of(engine, pid=None):
    """Other tests may be using the same engine."""
    if engine.runtime.startswith("kubernetes"):
        return pods_in(engine.cluster.namespace, "!job-name")
    label = f"{ownership.PROCESS_LABEL}={pid or os.getpid()}"
    return engine.api.containers(all=True, filters={"label": label})


class Agent:
    """Keyword arguments are keys of a provider in models.yaml."""

    def __init__(self, engine, server, container=None, **provider):
        defaults = {"base_url": server.base_url, "api_key": {"literal": KEY}, "models": [{"id": "m"}]}
        self.provider = settings_model_for(provider).model_validate(defaults | provider)
        self.setup = RunnerSetup("p", self.provider, lambda: engine, container or Container())

    def runner(self):
        return pkgutil.resolve_name(RUNNERS.load(self.provider.runner).path)(self.setup)

    async def attempting(self, prompt="Do it.", **request):
        runner = self.runner()
        try:
            self.isolation = runner.isolation(
                tools="fixture" in request, network=request.get("network", False)
            )
            return await runner.attempt(Request(self.provider.models[0], prompt, **request))
        finally:
            await runner.close()

    def attempt(self, prompt="Do it.", **request):
        return asyncio.run(self.attempting(prompt, **request))


def replayed(fixture, patch, directory):
    """The files that plain `git apply` makes of a fresh fixture."""
    directory.mkdir(exist_ok=True)
    for name, file in fixture.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(file.data)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=directory, check=True)
    return read_tree(directory).files
