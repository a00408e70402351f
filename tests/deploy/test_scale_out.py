"""One experiment, run locally and with the settings in deploy/, on real Postgres, Docker, Redis and Celery."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml

from evals_dagster.spec.experiment import DEFAULT_IMAGE
from evals_dagster.store.run_store import RunStore
from tests.support.components import require, require_program
from tests.support.deployment import Experiments, deployed, free_port, honest, kill_tree
from tests.support.model_server import ModelServer, Say
from tests.support.postgres import postgres_server
from tests.support.project import REPOSITORY, clean_environment
from tests.support.waiting import patiently

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

DEPLOY = REPOSITORY / "deploy"
ROWS = 4
HELD = ("alpha", f"spread says {ROWS - 1}")
FIGURES = ("counts", "variants", "differences", "win_rates", "head_to_head", "judges")


@contextmanager
def running(*command, **options):
    process = subprocess.Popen([str(word) for word in command], **options)
    try:
        yield process
    finally:
        kill_tree(process)


@pytest.fixture(scope="module")
def postgres(request):
    return postgres_server(request)


@pytest.fixture(params=["directory", pytest.param("bucket", marks=pytest.mark.long)])
def store_variables(request, monkeypatch):
    """Those that every worker needs."""
    if request.param == "directory":
        return {}
    request.getfixturevalue("bucket")
    monkeypatch.setenv("EVALS_LEASE_SECONDS", "8")
    names = ("AWS_", "EVALS_STORE", "EVALS_LEASE_SECONDS")
    return {name: value for name, value in os.environ.items() if name.startswith(names)}


def store_of(project):
    return RunStore.at(project.directory / "runs", "spread", "default")


def stored_results(project):
    store = store_of(project)
    return {cell: store.result(cell) for cell in store.cell_ids()}


def spread(directory, server):
    project = Experiments(directory / "project", server)
    project.add("spread", rows=ROWS, judged=True)
    server.script = honest
    return project


def figures(project):
    results = json.loads(store_of(project).published.report("results.json"))
    for variant in results["variants"]:
        del variant["mean_seconds"], variant["metrics"]["seconds"]
    scores = {cell["cell_id"]: (cell["status"], cell["scores"], cell["tokens"]) for cell in results["cells"]}
    return {key: results[key] for key in FIGURES} | {"scores": scores}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    server = ModelServer()
    project = spread(tmp_path_factory.mktemp("local"), server)
    project.evals("all", "experiments/spread")
    server.stop()
    found = figures(project)
    assert [variant["pass_rate"] for variant in found["variants"]] == [1, 0.5]
    return found


def lose_a_worker_and_finish(project, dagster, kill):
    """Two shards, of which the second is killed while one of its calls is in flight."""
    project.server.script = lambda call: Say(delay=900) if (call.model, call.prompt) == HELD else honest(call)
    submit = ("submit", "experiments/spread", "--shards", 2, "--url", dagster.url)
    project.evals(*submit)
    first, second = dagster.runs(pipelineName="spread__run_cells")
    patiently(lambda: len(stored_results(project)) == 2 * ROWS - 1 and HELD in project.calls("spread"))
    finished = stored_results(project)

    kill(second["id"])
    project.server.script = honest
    assert [dagster.outcome(run["id"]) for run in (first, second)] == ["SUCCESS", "FAILURE"]
    (partial,) = patiently(lambda: dagster.runs_of_sensor("spread__finish_shards"))
    assert dagster.outcome(partial["id"]) == "SUCCESS"
    assert figures(project)["counts"]["missing"] == 1

    assert dagster.outcome(dagster.launch("spread__all")) == "SUCCESS"
    assert {cell: store_of(project).result(cell) for cell in finished} == finished
    paid = Counter(project.calls("spread"))
    assert paid.pop(HELD) == 2, "the call that was in flight is the only one made again"
    assert list(paid.values()) == [1] * (2 * ROWS - 1)
    assert sum(call.model == "arbiter" for call in project.server.calls) == 2 * ROWS
    assert len(dagster.partitions("spread/cell_outputs")[0]) == 2 * ROWS
    assert len(dagster.runs_of_sensor("spread__finish_shards")) == 1
    project.evals("verify", f"{os.environ.get('EVALS_STORE', 'runs')}/spread/default/bundles")


@pytest.mark.long
def test_docker_run_launcher_gives_the_local_figures_though_a_container_is_killed(
    tmp_path, server, postgres, engine, local, store_variables
):
    project, home, api = spread(tmp_path, server), tmp_path / "home", engine.api
    environment = {
        "DAGSTER_HOME": str(home),
        "EVALS_PROJECT": str(project.directory),
        "EVALS_POSTGRES_URL": postgres.new_database(),
        "ANTHROPIC_API_KEY": "",
        "OPENAI_API_KEY": "",
    }
    # In place of the Compose stack's image and network: this Python, mounted, and the host's network.
    python = {REPOSITORY, Path(sys.prefix), Path(sys.base_prefix)} - {Path("/usr")}
    binds = [f"{tmp_path}:{tmp_path}", *(f"{path}:{path}:ro" for path in python)]
    daemon = api.create_container(DEFAULT_IMAGE, "true", host_config=api.create_host_config(binds=binds))[
        "Id"
    ]
    settings, label = yaml.safe_load((DEPLOY / "docker/dagster.yaml").read_text()), f"test-{uuid.uuid4()}"
    launcher = settings["run_launcher"]["config"]
    launcher |= {"image": DEFAULT_IMAGE, "network": "host"}
    launcher["env_vars"] += ["DAGSTER_HOME", "EVALS_PROJECT", f"PATH={Path(sys.executable).parent}:/usr/bin"]
    launcher["env_vars"] += [f"PYTHONPATH={REPOSITORY}", *store_variables]
    launcher["container_kwargs"] |= {"volumes_from": [daemon], "labels": [label], "user": str(os.getuid())}
    project.write(home / "dagster.yaml", settings)

    def kill(run_id):
        (container,) = api.containers(filters={"label": f"dagster/run_id={run_id}"})
        api.kill(container)

    try:
        with deployed(project, environment) as dagster:
            lose_a_worker_and_finish(project, dagster, kill)
    finally:
        api.remove_container(daemon)
        # The last runs' containers are exiting just now, so one may be gone by its turn.
        for container in api.containers(filters={"label": label}):
            engine.remove(container["Id"])
    assert figures(project) == local


def test_two_celery_workers_give_the_local_figures_though_one_is_killed(
    tmp_path, server, postgres, local, store_variables
):
    project, port = spread(tmp_path, server), free_port()
    shared = {
        "EVALS_PROJECT": str(project.directory),
        "EVALS_POSTGRES_URL": postgres.new_database(),
        "EVALS_REDIS_URL": f"redis://127.0.0.1:{port}/0",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    require(shutil.which("celery", path=shared["PATH"]), "Celery is missing; install the extra `cluster`")

    def machine(name):
        """Each has a Dagster home of its own, and shares only the store, Postgres and Redis."""
        project.write(tmp_path / name / "dagster.yaml", (DEPLOY / "celery/dagster.yaml").read_text())
        return shared | {"DAGSTER_HOME": str(tmp_path / name)}

    def worker(name):
        """With a bucket, it sees a copy of its own at the project's path."""
        command = [DEPLOY / "celery/worker.sh", "--hostname", name]
        if store_variables:
            copy = shutil.copytree(project.directory, tmp_path / f"{name}-project")
            mounts = ["--dev-bind", "/", "/", "--bind", copy, project.directory]
            command = [require_program("bwrap"), *mounts, *command]
        return running(*command, env=clean_environment() | machine(name))

    with ExitStack() as stack:
        redis = [require_program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        stack.enter_context(running(*redis, cwd=tmp_path))
        workers = {name: stack.enter_context(worker(name)) for name in ("one", "two")}
        dagster = stack.enter_context(deployed(project, machine("head")))

        def kill(run_id):
            (name,) = [name for name in workers if (tmp_path / name / "storage" / run_id).exists()]
            kill_tree(workers[name])

        lose_a_worker_and_finish(project, dagster, kill)
    assert all(any((tmp_path / name / "storage").iterdir()) for name in workers), "both took runs"
    assert figures(project) == local


def test_the_compose_file_is_valid_and_agrees_with_the_launcher(tmp_path):
    variables = {"PATH": os.environ["PATH"], "EVALS_PROJECT": str(tmp_path), "POSTGRES_PASSWORD": "made-up"}
    command = [require_program("docker-compose"), "-f", DEPLOY / "docker/compose.yaml", "config"]
    stack = yaml.safe_load(subprocess.run(command, env=variables, check=True, capture_output=True).stdout)
    launcher = yaml.safe_load((DEPLOY / "docker/dagster.yaml").read_text())["run_launcher"]["config"]
    daemon, webserver = stack["services"]["daemon"], stack["services"]["webserver"]
    assert launcher["image"] == daemon["image"] == webserver["image"]
    assert launcher["network"] == stack["networks"]["default"]["name"]
    assert launcher["container_kwargs"]["volumes_from"] == [daemon["container_name"]]
    assert set(launcher["env_vars"]) <= daemon["environment"].keys()
    published = [port for service in stack["services"].values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in published] == ["127.0.0.1"]
