"""The package works outside its checkout, installed from a wheel or from a git URL."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

import pytest

from tests.support.project import REPOSITORY, clean_environment

pytestmark = pytest.mark.long

UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


def run(*command, cwd):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the files as they are now, committed or not."""
    source = tmp_path / "checkout"
    litter = shutil.ignore_patterns("__pycache__")
    shutil.copytree(REPOSITORY / "evals_dagster", source / "evals_dagster", symlinks=True, ignore=litter)
    for name in (
        "pyproject.toml",
        "README.md",
        "LICENSE",
        "models.yaml",
        "workspace.yaml",
        "assets",
        "resources",
    ):
        shutil.copy(REPOSITORY / name, source, follow_symlinks=False)
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "commit",
        "-m",
        "All",
        cwd=source,
    )
    return source


def install(requirement, checkout):
    home = checkout.parent
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=home)
    pins = REPOSITORY / "requirements.txt"
    run(*UV, "pip", "install", "--python", "venv/bin/python", "--constraint", pins, requirement, cwd=home)
    (home / "empty").mkdir()
    return home / "venv/bin/evals", home / "empty"


def assets_in_the_ui(evals, directory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    query = json.dumps(
        {"query": "{assetNodes {assetKey {path} assetMaterializations(limit: 1) {runId}}}"}
    ).encode()
    token = "made-up-token-0123456789"
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql?token={token}", query, {"Content-Type": "application/json"}
    )
    ui = subprocess.Popen(
        [evals, "ui", "--port", str(port)], cwd=directory, env=clean_environment() | {"EVALS_UI_TOKEN": token}
    )
    try:
        deadline = time.monotonic() + 200
        while ui.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), urllib.request.urlopen(request) as reply:
                if nodes := json.load(reply)["data"]["assetNodes"]:
                    return {
                        "/".join(node["assetKey"]["path"]): bool(node["assetMaterializations"])
                        for node in nodes
                    }
            time.sleep(0.5)
        pytest.fail("the UI did not come up")
    finally:
        ui.terminate()
        ui.wait()


@pytest.mark.timeout(900)
def test_a_wheel_gives_a_project_that_runs_a_real_model_and_shows_in_the_ui(checkout):
    run(*UV, "build", "--out-dir", "../dist", cwd=checkout)
    (wheel,) = checkout.parent.glob("dist/*.whl")
    evals, directory = install(f"{wheel}[local]", checkout)
    shutil.rmtree(checkout)
    run(evals, "init", cwd=directory)
    assert "report.html" in run(evals, "all", "experiments/first", cwd=directory)
    variants = json.loads((directory / "runs/first/default/results.json").read_text())["variants"]
    assert [(variant["cells"], variant["invalid"]) for variant in variants] == [(16, 0), (16, 0)]
    assert any(variant["pass_rate"] > 0 for variant in variants)
    run(evals, "verify", "runs/first/default/bundles", cwd=directory)
    materialized = assets_in_the_ui(evals, directory)
    assert all(materialized[f"first/{name}"] for name in ("cell_outputs", "reduction", "run_manifest"))


@pytest.mark.timeout(600)
def test_a_git_url_without_extras_gives_a_working_command(checkout):
    evals, directory = install(f"git+file://{checkout}", checkout)
    assert "extra `local`" in run(evals, "init", cwd=directory)
    run(evals, "tasks", "verify", "tasks", cwd=directory)
    assert "report.html" in run(evals, "all", "experiments/first", "--stub", cwd=directory)
