"""The worked runner of docs/reference/extending.md, loaded by its own entry point and run against a real Ollama."""

import socket
import tomllib

import pytest

from tests.support.project import REPOSITORY

EXAMPLE = REPOSITORY / "examples/ollama-runner"


@pytest.fixture(autouse=True)
def installed(project, monkeypatch):
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    points = (f"[{group}]\n{name} = {path}\n" for group in groups for name, path in groups[group].items())
    project.write("site/example-1.dist-info/METADATA", "Name: example\nVersion: 1\n")
    project.write("site/example-1.dist-info/entry_points.txt", "".join(points))
    monkeypatch.syspath_prepend(project.directory / "site")
    monkeypatch.syspath_prepend(EXAMPLE)


def serve(project, base_url, model="alpha", **keys):
    models = [{"id": model, "max_tokens": 12, "sampling": {"temperature": 0}}]
    project.models(runner="ollama-native", base_url=base_url.removesuffix("/v1"), models=models, **keys)
    project.experiment({"model": [f"p/{model}"]})


@pytest.mark.system
def test_an_experiment_runs_through_it_to_bundles_that_verify(project, ollama):
    project.task(prompt="What is the capital of France?", match={"type": "contains", "expected": "Paris"})
    serve(project, ollama.base_url, ollama.model)
    project("all")

    result = project.result()
    assert (result["variant"]["harness"], result["outcome"]["status"]) == ("ollama-native", "pass")
    usage = result["execution"]["session"]["usage"]
    assert usage["input"] > 7 and 0 < usage["output"] <= 12
    project.evals("verify", project.run_directory() / "bundles")


@pytest.mark.system
def test_its_options_raise_the_context_length_and_rerun_the_cell(project, ollama):
    project.task(prompt="The ferry leaves at noon. " * 60, match=None)
    tokens_read = []
    for options in ({}, {"num_ctx": 1024}):
        serve(project, ollama.base_url, ollama.short_model, options=options)
        project("run")
        tokens_read.append(project.result()["execution"]["session"]["usage"]["input"])
    assert tokens_read[0] <= 256 < tokens_read[1]


@pytest.mark.system
def test_an_unknown_model_stops_the_command(project, ollama):
    serve(project, ollama.base_url, "absent")
    assert "answered 404" in project("run", code=2).err
    assert not project.results()


@pytest.mark.parametrize(("listens", "code", "status"), [(True, 0, "fail"), (False, 1, "invalid")])
def test_silence_fails_the_cell_and_no_connection_makes_it_invalid(project, listens, code, status):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        serve(project, f"http://127.0.0.1:{server.getsockname()[1]}")
        project.experiment(limits={"cell_timeout_seconds": 0.2 if listens else 60})
        project("run", code=code)
    assert project.statuses() == [status]
