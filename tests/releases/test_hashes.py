"""No hash of 0.2.0 has moved. One that does makes users pay again for what they stored.

hashes.json holds what 0.2.0 itself computed for these inputs. Never change the inputs or the values. To pin
more, run this file in a checkout of the release with EVALS_WRITE_HASHES=1.
"""

import io
import json
import os
import shutil
import sys
import tarfile
import wave
from pathlib import Path

import pytest
import yaml

from evals_dagster.planning.loading import load_plan
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.lock import Lock
from tests.releases import sample, wider

HERE = Path(__file__).parent
PINNED = HERE / "0.2.0/hashes.json"
IMAGE = "sha256:" + "1" * 64
TOOL = {"name": "forecast", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
SCORERS = {
    "exact": {"expected": "4", "ignore_case": True},
    "contains": {"expected": ["4", "four"], "negate": True},
    "regex": {"expected": r"\d"},
    "number": {"expected": "4"},
    "json": {"expected": '{"a": 4}'},
    "seconds": {"max": 10},
    "tokens": {"max": 100, "required": False},
    "cost": {"max": 1},
    "any_of": {"scorers": [{"type": "exact", "expected": "4"}, {"type": "contains", "expected": "four"}]},
    "math": {"expected": r"\frac{8}{2}"},
    "json_schema": {"schema": {"type": "object"}},
    "python": {"use": "../own.py:score"},
    "rubric": {"model": "api/m", "criteria": "It is short."},
}
ASK = {"kind": "transform", "prompt": "What is 2 + 2?"}
REPOSITORY = {"kind": "worktree", "prompt": "Mend it.", "fixture": "../fixture"}
TASKS = {
    **{f"text/{name}": ASK | {"scorers": [{"type": name, **keys}]} for name, keys in SCORERS.items()},
    "text/match": ASK | {"match": {"type": "exact", "expected": "4"}, "metrics": ["fidelity"], "tags": "a"},
    "text/unscored": ASK,
    "text/choice": ASK | {"choices": ["3", "4", "5"], "scorers": {"type": "choice", "expected": "B"}},
    "text/rows": ASK
    | {
        "prompt": "Say {{n}}",
        "dataset": [{"n": 1}, {"n": 2.5}, {"n": "é"}],
        "scorers": {"type": "contains", "expected": "{{n}}", "extract": {"data": "sources"}},
    },
    "text/code": {"kind": "code", "lang": "py", "prompt": "Write f.", "check": {"script": "../check.py"}},
    "talk/tool_call": {
        "kind": "conversation",
        "prompt": "Will it rain in Oslo?",
        "system_file": "../../brief.md",
        "tools": [TOOL],
        "scorers": {"type": "tool_call", "name": "forecast", "arguments": {"city": "Oslo"}},
    },
    "repository/evaluator": REPOSITORY | {"evaluator": "../evaluator/evaluate.py"},
    "repository/script": REPOSITORY
    | {
        "check": {"script": "../check.py", "module": "f"},
        "holdout": {"script": "../check.py", "module": "f"},
    },
    "repository/command": REPOSITORY
    | {"check": {"command": "python3 f.py", "sources": "f.py"}, "network": True},
    "text/command": ASK | {"scorers": {"type": "command", "command": "true"}},
    "speech/heard": {
        "kind": "transcription",
        "audio": "../silence.wav",
        "transcript": "../said.stm",
        "max_error": {"wer": 0.2, "cpwer": 0.3, "der": 0.4},
    },
}
SERVED = {"base_url": "http://localhost:1/v1", "models": [{"id": "m"}]}
TUNED = {"id": "m", "max_tokens": 99, "sampling": {"temperature": 0.5}, "thinking_levels": {"low": "tiny"}}
PROVIDERS = {
    "api": SERVED | {"runner": "api"},
    "tuned": SERVED | {"runner": "api", "stream": True, "compat": {"supportsDeveloperRole": False}},
    "responses": SERVED | {"runner": "api", "api": "openai-responses", "models": [TUNED]},
    "anthropic": SERVED | {"runner": "api", "api": "anthropic-messages"},
    "speech": SERVED | {"runner": "api", "api": "openai-transcriptions"},
    "local": {"runner": "local", "models": [{"id": "m", "source": "owner/model"}]},
    "python": {"runner": "python", "use": "app.py:answer", "version": "1", "models": [{"id": "m"}]},
    "http": {"runner": "http", "url": "http://localhost:1/", "version": "1", "models": [{"id": "m"}]},
    "pi": SERVED | {"runner": "pi-container"},
    "claude-cli": {"runner": "claude-cli", "models": [{"id": "m"}]},
    "claude": SERVED | {"runner": "claude-container", "api": "anthropic-messages", "image": "localhost/c"},
    "command": SERVED | {"runner": "command", "command": "agent", "env": {"A": "1"}},
    "shell": SERVED | {"runner": "shell", "shell": {"command_seconds": 120}},
}
MODES = ["fusion", "escalate", "deep", "codeact"]
AGENTS = {
    "plain": {},
    "worded": {
        "instructions": "../../pinned/brief.md",
        "prompt": "Q: {{prompt}}",
        "sampling": {"temperature": 0},
    },
}
EXPERIMENTS = {
    "scorers": {"task": "text", "model": ["api"]},
    "runners": {
        "task": "text/match",
        "model": ["api", "tuned", "responses", "anthropic", "local", "python", "http", "claude-cli"],
    },
    "agents": {
        "task": "text/rows",
        "model": ["responses"],
        "matrix": {"agent": list(AGENTS), "thinking": ["off", "low"], "repetitions": 2},
        "agents": AGENTS,
        "limits": {"cell_max_tokens": 500},
        "judges": [{"id": "j", "model": "api/m", "rubric": "../../judges/rubric.yaml"}],
    },
    "modes": {
        "task": "text/code",
        "model": ["api"],
        "matrix": {"mode": MODES, "baseline_repetitions": 1},
        "modes": {"fusion": {"candidates": 2, "models": ["api/m", "tuned/m"]}},
    },
    "tools": {"task": "talk", "model": ["api"]},
    "repositories": {"task": "repository", "model": ["pi", "claude", "command", "shell"]},
    "terminal": {"task": "terminal", "model": ["pi", "shell"]},
    "speech": {"task": "speech", "model": ["speech"]},
}
FILES = {
    "app.py": "def answer(prompt):\n    return '4'\n",
    "pinned/text/own.py": "def score(output, row):\n    return True\n",
    "pinned/text/check.py": "assert f() == 4\n",
    "pinned/repository/check.py": "assert f.f() == 4\n",
    "pinned/repository/fixture/f.py": "def f():\n    return 3\n",
    "pinned/repository/evaluator/evaluate.py": "print('{}')\n",
    "pinned/brief.md": "Be brief.\n",
    "pinned/speech/said.stm": "silence 1 ann 0.0 0.5 hello there\n",
    "pinned/terminal/one/instruction.md": "Make the file.\n",
    "pinned/terminal/one/task.toml": 'version = "1.0"\n[agent]\ntimeout_sec = 60\n',
    "pinned/terminal/one/environment/Dockerfile": "FROM debian:12\n",
    "pinned/terminal/one/tests/test.sh": "echo 1 > /logs/verifier/reward.txt\n",
}


def silence():
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))
    return data.getvalue()


@pytest.fixture(scope="module")
def without_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(HERE / "0.2.0/project.tar.xz") as archive:
        inputs = [each for each in archive if not {"runs", ".dagster"} & set(Path(each.name).parts)]
        archive.extractall(directory, inputs, filter="data")
    return directory


@pytest.fixture
def released(without_runs, project, monkeypatch):
    """The project that 0.2.0 made, without its runs, and with an experiment for each thing that it lacks."""
    shutil.copytree(without_runs, project.directory, symlinks=True, dirs_exist_ok=True)
    models = yaml.safe_load((project.directory / "models.yaml").read_text())
    models["providers"]["p"]["base_url"] = project.server.base_url
    project.write("models.yaml", {"providers": models["providers"] | PROVIDERS})
    for name, content in (FILES | {"pinned/speech/silence.wav": silence()}).items():
        project.write(name, content)
    for path, keys in TASKS.items():
        project.write(f"pinned/{path}/task.yaml", {"id": Path(path).name, **keys})
    for id, keys in EXPERIMENTS.items():
        experiment = {"id": id, **keys, "task": f"../../pinned/{keys['task']}"}
        matrix = {"model": [f"{name}/m" for name in experiment.pop("model")], **keys.get("matrix", {})}
        project.write(f"experiments/{id}/experiment.yaml", experiment | {"matrix": matrix})
    monkeypatch.syspath_prepend(project.directory / "site")
    yield project
    sys.modules.pop("kept_plugin", None)


def assert_pinned(name, found):
    pinned = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    if os.environ.get("EVALS_WRITE_HASHES") and name not in pinned:
        PINNED.write_text(json.dumps(pinned := pinned | {name: found}, indent=1, sort_keys=True) + "\n")
    assert found == pinned[name]


def brief(*digests):
    return " ".join(short(digest, 16) for digest in digests)


@pytest.mark.parametrize("name", [*EXPERIMENTS, "exp", "plugged", *wider.EXPERIMENTS])
def test_the_hashes_of_cells_judges_and_locks(released, name):
    plan = load_plan(released.directory / "experiments" / name, released.directory)
    lock = Lock.of(plan, dict.fromkeys(plan.images, IMAGE))
    found = {"lock": brief(lock.file, lock.settings), "pairs": brief(digest_of(list(plan.pairs)))}
    for cell in plan.cells.values():
        image = IMAGE if cell.image else None
        hashes = brief(cell.generation_hash(image), cell.grading_hash, cell.spec_hash(image))
        found[f"generation, grading and spec of {cell.id}"] = hashes
        found[f"sandbox of {cell.task.id}"] = brief(cell.sandbox_digest)
    for kind, digests in lock.digests.items():
        found |= {f"locked {kind} {key}": brief(digest) for key, digest in digests.items()}
    found |= {f"judge {judge.id}": brief(judge.digest) for judge in plan.judges}
    assert_pinned(name, found)


def step_keys(run):
    return {
        str(path.relative_to(run)): " ".join(
            sorted(json.loads(line)["key"] for line in path.read_text().splitlines())
        )
        for path in run.glob("cells/*/*.jsonl")
    }


def test_the_keys_of_journal_steps_and_the_hashes_of_verdicts(released):
    released.server.script = sample.script
    released("run")
    released("judge")
    verdicts = {
        f"verdict on {each['pair_id']}": brief(each["spec_hash"], each["comparison"]["material_digest"])
        for each in released.verdicts()
    }
    assert verdicts
    assert_pinned("steps and verdicts", step_keys(released.run_directory()) | verdicts)


def test_the_keys_of_turns_graders_and_simulated_users(released):
    def script(call):
        # A tool call's id holds this number and is part of the next turn's key, so it must not depend on timing.
        call.number = 4
        return wider.script(call)

    released.server.script = script
    released.evals("run", "experiments/mixed", "--filter", "task=talk,exam*")
    assert_pinned("turns", step_keys(released.directory / "runs/mixed/default"))


def test_the_keys_of_each_modes_steps(released):
    released.server.script = lambda call: "```python\nprint(3)\n```"
    released.task()
    (released.directory / "experiments/exp/experiment.lock.json").unlink()
    released.experiment({"mode": MODES, "baseline_repetitions": 1}, task="../../tasks/sum")
    released("run", "--sandbox", "host")
    assert_pinned("steps of modes", step_keys(released.run_directory()))
