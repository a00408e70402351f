"""A terminal task's directories and trajectory reach its agent as they do in Harbor."""

import io
import json
import subprocess
import tarfile

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.spec.file_reader import read_tree
from tests.support.containers import Agent
from tests.support.terminal import BASE, loaded, mirrors, played, rewarding, rewards, write_terminal

DOCKERFILE = f"FROM {BASE}\nCOPY . /app\nWORKDIR /app\n"
CALL = {"tool_call_id": "t1", "function_name": "Bash", "arguments": {"command": "cat word"}}
STEPS = [
    {"step_id": 1, "source": "system", "message": "Another agent's prompt."},
    {"step_id": 2, "source": "user", "message": [{"type": "text", "text": "Learn the word."}]},
    {
        "step_id": 3,
        "source": "agent",
        "message": "",
        "tool_calls": [CALL],
        "observation": {"results": [{"source_call_id": "t1", "content": "plover"}]},
    },
    {"step_id": 4, "source": "agent", "message": "I have it."},
]


def trajectory(steps=STEPS):
    return json.dumps({"schema_version": "ATIF-v1.6", "agent": {"name": "a", "version": "1"}, "steps": steps})


def with_a_layout(directory, files=None):
    write_terminal(
        directory, "", {"environment/Dockerfile": DOCKERFILE, "environment/key": "k"} | (files or {})
    )
    plain = loaded(directory).scenario
    context = directory / "environment"
    subprocess.run(["git", "init", "-q", context / "repo"], check=True)
    (context / "empty/deeper").mkdir(parents=True)
    (context / "key").chmod(0o600)
    return plain


def archived(tree):
    with tarfile.open(fileobj=io.BytesIO(tree.archive())) as archive:
        return {entry.name: entry.mode for entry in archive}


def test_a_build_context_keeps_git_empty_directories_and_modes_and_moves_no_hash(tmp_path):
    plain = with_a_layout(tmp_path / "job")
    terminal = loaded(tmp_path / "job").scenario
    entries = archived(terminal.images[0].context)
    assert (entries["key"], entries["empty/deeper"], entries["repo/.git/HEAD"]) == (0o600, 0o755, 0o644)
    assert terminal.digest == plain.digest
    assert terminal.fingerprint != plain.fingerprint
    assert terminal.images[0].tag != plain.images[0].tag == plain.images[0].name


def test_what_git_ignores_is_built_from_and_what_docker_ignores_is_not(tmp_path):
    files = {"Dockerfile": DOCKERFILE, ".gitignore": "*.db\n", ".dockerignore": ".git\n", "seed.db": "1"}
    write_terminal(tmp_path / "job", "", {f"environment/{name}": text for name, text in files.items()})
    subprocess.run(["git", "init", "-q", tmp_path / "job/environment"], check=True)
    assert archived(loaded(tmp_path / "job").scenario.images[0].context).keys() == files.keys()


def test_another_umask_or_a_cache_makes_no_other_image(tmp_path):
    write_terminal(
        tmp_path / "job", "", {"environment/Dockerfile": DOCKERFILE, "environment/__pycache__/a": ""}
    )
    (tmp_path / "job/environment/Dockerfile").chmod(0o664)
    assert loaded(tmp_path / "job").scenario.images[0].layout == ""


@pytest.mark.parametrize("syntax", ["", "ARG TARGETARCH\n"], ids=["classic", "buildkit"])
def test_the_agent_and_the_tests_find_the_directories_as_they_are(engine, tmp_path, syntax):
    found = '[ -d repo/.git/refs/tags -a -d empty/deeper -a -d /tests/out -a "$(stat -c %a key)" = 600 ]'
    files = {"tests/test.sh": rewarding(found), "environment/Dockerfile": DOCKERFILE + syntax}
    with_a_layout(tmp_path / "job", files)
    (tmp_path / "job/tests/out").mkdir()
    assert rewards(played(engine, tmp_path / "job", "true", build_network="none", network="none")) == [1]


def test_a_trajectory_is_the_first_steps_history_and_moves_no_hash(tmp_path):
    plain = loaded(write_terminal(tmp_path / "job")).scenario
    terminal = loaded(write_terminal(tmp_path / "job", files={"trajectory.json": trajectory()})).scenario
    history = terminal.steps[0].history
    assert [(turn.role, turn.text) for turn in history] == [
        ("user", "Learn the word."),
        ("assistant", ""),
        ("tool", "plover"),
        ("assistant", "I have it."),
    ]
    assert history[1].tool_calls[0].id == history[2].tool_call_id
    edited = loaded(
        write_terminal(tmp_path / "job", files={"trajectory.json": trajectory(STEPS[:2])})
    ).scenario
    assert plain.digest == terminal.digest
    assert len({plain.fingerprint, terminal.fingerprint, edited.fingerprint}) == 3


@pytest.mark.parametrize("text", ["{", "[]", trajectory([{"source": "tool", "message": ""}])])
def test_a_broken_trajectory_is_named(tmp_path, text):
    with pytest.raises(UsageError, match=r"trajectory\.json is not an ATIF trajectory"):
        loaded(write_terminal(tmp_path / "job", files={"trajectory.json": text}))


@pytest.mark.parametrize(
    ("provider", "turns"),
    [
        ({"runner": "shell"}, 5),
        ({"runner": "shell", "shell": {"commands": "text"}}, 1),
        ({"runner": "pi-container"}, 1),
    ],
)
def test_every_agent_takes_up_the_trajectory(engine, server, tmp_path, provider, turns):
    task = loaded(
        write_terminal(tmp_path / "job", files={"trajectory.json": trajectory()}), mirrors=mirrors()
    )
    server.script = lambda call: "DONE"
    Agent(engine, server, **provider).attempt(task.prompt, environment=task.environment)
    sent = server.calls[0].items[1:]
    assert len(sent) == turns
    text = json.dumps(sent)
    assert (
        text.index("Learn the word.") < text.index("cat word") < text.index("plover") < text.index("Do job.")
    )
    assert "Another agent" not in text


def test_an_edited_trajectory_is_played_again(project, engine):
    project.models(runner="shell")
    project.experiment(task="../../terminal", terminal={"mirrors": mirrors()})
    for steps, calls in ((STEPS, 1), (STEPS, 1), (STEPS[:2], 2)):
        write_terminal(project.directory / "terminal/job", files={"trajectory.json": trajectory(steps)})
        project("run")
        assert len(project.server.calls) == calls
    project("all")
    project.evals("verify", project.run_directory() / "bundles")


def test_a_locked_cell_that_was_built_without_its_layout_stands_until_it_is_rerun(
    project, engine, monkeypatch
):
    with_a_layout(project.directory / "terminal/job", {"tests/test.sh": rewarding("[ -d empty ]")})
    project.models(runner="shell")
    project.experiment(
        task="../../terminal", terminal={"mirrors": mirrors(), "build_network": "none", "network": "none"}
    )
    with monkeypatch.context() as as_in_0_2_0:
        as_in_0_2_0.setattr(
            "evals_dagster.kinds.terminal.sources.read_as_it_is", lambda path, _: read_tree(path)
        )
        as_in_0_2_0.setattr("evals_dagster.kinds.terminal.loading._fingerprint", lambda terminal: None)
        project("lock")
        project("run")
    assert "has changed" in project("run", "--run-id", "later", code=2).err
    project("run")
    assert (project.statuses(), len(project.server.calls)) == (["fail"], 1)
    project("lock", "--replace")
    project("run", "--rerun")
    assert project.statuses() == ["pass"]
