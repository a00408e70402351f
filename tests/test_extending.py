"""Another package can add to the harness through the public names alone, and those names stay."""

import base64
import io
import shutil
import subprocess
import sys
import tarfile
import wave

import pytest

import evals_dagster
from evals_dagster import extend
from tests.support.project import EXPERIMENT, REPOSITORY


def test_the_public_names_are_those_in_the_manual():
    for module, page in ((evals_dagster, "python-api.md"), (extend, "extending.md")):
        manual = (REPOSITORY / "docs/reference" / page).read_text()
        for name in module.__all__:
            assert getattr(module, name)
            assert f"`{name}`" in manual or f"## {name}\n" in manual


def wav(samples):
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(samples)
    return content.getvalue()


@pytest.mark.system
def test_a_separate_package_adds_a_kind_with_binary_input_and_output(project, tmp_path):
    source = shutil.copytree(REPOSITORY / "examples/audio-kind", tmp_path / "source")
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--system-certs",
        "--target",
        tmp_path / "site",
        source,
    ]
    subprocess.run(install, check=True, capture_output=True)
    samples = bytes(range(256))
    project.write("tasks/sum/in.wav", wav(samples))
    project.write("tasks/sum/out.wav", wav(samples[::-1]))
    project.task(kind="audio", prompt="Reverse this.", match=None, audio="in.wav", expected="out.wav")
    project.experiment({"model": ["p/alpha", "p/beta"]})

    def only_alpha_reverses(call):
        heard = base64.b64decode(call.body["messages"][0]["content"][0]["input_audio"]["data"])
        frames = wave.open(io.BytesIO(heard)).readframes(-1)  # noqa: SIM115
        answer = wav(frames[::-1] if call.model == "alpha" else frames)
        return f"data:audio/wav;base64,{base64.b64encode(answer).decode()}"

    project.server.script = only_alpha_reverses
    assert 'no task kind "audio"' in project("validate", code=2).err
    process = project.spawn("all", EXPERIMENT, env={"PYTHONPATH": f"{REPOSITORY}:{tmp_path / 'site'}"})
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert project.statuses() == ["pass", "fail"]
    bundles = project.run_directory() / "bundles"
    with tarfile.open(bundles / "sum-p-alpha-off-default-r1.tar.gz") as bundle:
        (name,) = (name for name in bundle.getnames() if name.endswith("files/answer.wav"))
        assert bundle.extractfile(name).read() == wav(samples[::-1])
    project.evals("verify", bundles)


RUNNER = """
from evals_dagster.extend import ContainerInfo, Reply, RunnerType, Usage

TYPE = RunnerType("parrot:Parrot")

class Parrot:
    def __init__(self, setup):
        self.word = setup.provider.options["word"]
    def isolation(self, *, tools, network):
        return ContainerInfo()
    async def attempt(self, request):
        return Reply(text=self.word, usage=Usage.of(input=1, output=1))
    async def close(self):
        pass

async def twice(cell):
    await cell.attempt()
    return await cell.attempt()
"""


def test_entry_points_add_a_runner_and_a_mode(project, monkeypatch):
    runner, mode = "parrot", "twice"
    project.write("site/parrot.py", RUNNER)
    project.write("site/parrot-1.dist-info/METADATA", "Name: parrot\nVersion: 1\n")
    points = (
        f"[evals_dagster.runners]\n{runner} = parrot:TYPE\n[evals_dagster.modes]\n{mode} = parrot:twice\n"
    )
    project.write("site/parrot-1.dist-info/entry_points.txt", points)
    monkeypatch.syspath_prepend(project.directory / "site")
    project.models(runner=runner, options={"word": "4"})
    project.experiment({"mode": mode})
    for _ in range(2):
        project("run", "--filter", f"mode={mode}")
    assert not list(project.run_directory().glob("history/*"))
    result = project.result()
    assert (result["variant"]["harness"], result["outcome"]["status"]) == (runner, "pass")
    assert result["execution"]["session"]["usage"]["total_tokens"] == 4


@pytest.mark.parametrize(
    ("group", "name", "uses"),
    [
        ("kinds", "transform", {}),
        ("kinds", "cad", {"task": {"kind": "cad"}}),
        ("kinds", "swe-bench", {"task": {"kind": "swe-bench"}}),
        ("scorers", "regex", {"task": {"scorers": {"type": "regex", "expected": "4"}}}),
        ("runners", "api", {}),
        ("runners", "shell", {"models": {"runner": "shell"}}),
        ("modes", "fusion", {"experiment": {"matrix": {"mode": "fusion"}}}),
    ],
)
def test_a_plugin_with_a_built_in_name_is_refused_where_the_name_is_used(
    project, monkeypatch, group, name, uses
):
    project.write("site/twin-1.dist-info/METADATA", "Name: twin\nVersion: 1\n")
    project.write("site/twin-1.dist-info/entry_points.txt", f"[evals_dagster.{group}]\n{name} = twin:IT\n")
    monkeypatch.syspath_prepend(project.directory / "site")
    for file, keys in uses.items():
        project("validate")
        getattr(project, file)(**keys)
    said = project("validate", code=2).err
    assert f'"{name}" is built in, and the plugin twin:IT has that name too; rename its entry point' in said


KIND = """
from dataclasses import replace
from evals_dagster.extend import Check, Scorer, TaskSpec

class Kind:
    spec = TaskSpec
    def resolve(self, spec, task, directory):
        return replace(task, check=Scorer({"match": "anything"}, needs_sandbox=False))
    def outputs(self, task, answer):
        return {'half': bytes(2 // int(answer.text))}
    async def check(self, task, scorer, answer, sandbox):
        return Check(passed=True, score=1 / int(answer.text))

KIND = Kind()
"""


@pytest.mark.parametrize("name", ["worktree-forge", "transform-mine"])
def test_a_kind_may_be_named_like_ours_and_may_raise(project, monkeypatch, name):
    project.write("site/own_kind.py", KIND)
    project.write("site/own_kind-1.dist-info/METADATA", "Name: own-kind\nVersion: 1\n")
    project.write(
        "site/own_kind-1.dist-info/entry_points.txt", f"[evals_dagster.kinds]\n{name} = own_kind:KIND\n"
    )
    monkeypatch.syspath_prepend(project.directory / "site")
    project.dataset(2)
    project.task(kind=name, dataset="rows.jsonl", prompt="{{n}}", match=None)
    project.server.script = lambda call: call.prompt
    project("all", code=1)
    assert project.statuses() == ["invalid", "pass"]
    project.evals("verify", project.run_directory() / "bundles")


def test_a_kind_says_what_its_runner_needs_and_warns_without_subclassing_anything(project, monkeypatch):
    hooks = 'KIND.plan_warnings = lambda: ["the lathe is off"]\nKIND.runner_needs = {}\n'
    project.write("site/lathe.py", KIND + hooks)
    project.write("site/lathe-1.dist-info/METADATA", "Name: lathe\nVersion: 1\n")
    project.write("site/lathe-1.dist-info/entry_points.txt", "[evals_dagster.kinds]\nlathe = lathe:KIND\n")
    monkeypatch.syspath_prepend(project.directory / "site")
    project.task(kind="lathe", match=None)
    assert "the lathe is off" in project("validate").err
    monkeypatch.setattr("lathe.KIND.runner_needs", {"has_tools": 'cannot turn "{}"; use shell'})
    assert 'has the runner api, which cannot turn "sum"; use shell' in project("validate", code=2).err
