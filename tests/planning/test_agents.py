"""An agent's whole set-up is read, hashed and bundled, and what its runner cannot honour is refused."""

import json
import re

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.execution.snapshot import EXPERIMENT, SNAPSHOT, Snapshot, take_snapshot
from evals_dagster.provenance.snapshot import restore_plan
from evals_dagster.spec.agents import differences
from evals_dagster.spec.lock import Lock
from tests.support.agents import equip, skill


def planned(project, **agents):
    project.experiment({"agent": list(agents)}, agents=agents)
    return project.plan()


def test_every_part_of_an_agent_is_hashed_locked_and_bundled(project):
    whole = equip(project) | {"runner": "pi-container"}
    plan = planned(project, whole=whole)
    files = {name: file.data for name, file in take_snapshot(plan, "default", "0").items()}
    restored = restore_plan(Snapshot.model_validate_json(files[SNAPSHOT]), files | {EXPERIMENT: plan.source})
    assert restored.variants[0].digest == plan.variants[0].digest
    assert restored.agents["whole"].equipment == plan.agents["whole"].equipment
    assert restored.images == plan.images != frozenset()
    edits = {
        "skills/pruning/extra.txt": "x",
        "notes.md": "Never water them.",
        "kit/server.sh": "exit",
        "mcp.json": '{"servers": {"s": {"url": "http://localhost:1/mcp"}}}',
    }
    for name, text in edits.items():
        project.write(f"experiments/exp/{name}", text)
        before, plan = plan, project.plan()
        assert plan.variants[0].digest != before.variants[0].digest
        assert Lock.of(before, {}).differences(plan, {}) == ['the agent "whole" has changed']


def test_one_agent_written_in_other_ways_is_the_same(project):
    whole = equip(project) | {"runner": "pi-container"}
    digest = planned(project, whole=whole).variants[0].digest
    project.write(
        "experiments/exp/skills/pruning/SKILL.md", "\ufeff" + skill("pruning").replace("\n", "\r\n")
    )
    other = {"tools": "Bash, Read", "skills": ["skills/pruning"], "runner": "Pi-Container"}
    assert planned(project, whole=whole | other).variants[0].digest == digest


def test_programs_on_one_model_differ_on_the_agent_axis_and_inherit_nothing_of_another(project):
    project.models(runner="command", command="theirs", image="localhost/theirs", env={"A": "1"})
    own = {"env": {"B": "2"}, "files": {"AGENTS.md": "notes.md"}}
    equip(project)
    plan = planned(project, kept=own, pi={"runner": "pi-container"}, plain={"runner": "api"})
    assert [(v.endpoint.provider.env, v.image and v.image.name) for v in plan.variants] == [
        ({"A": "1", "B": "2"}, "localhost/theirs"),
        ({}, "localhost/evals-agent"),
        ({}, None),
    ]
    assert plan.axes == ("agent",)
    found = differences(plan.agents)
    assert found["runner"] == {"kept": None, "pi": "pi-container", "plain": "api"}
    assert found["files.AGENTS.md"]["kept"] == "Always water the ferns.\n"


def test_what_cannot_be_honoured_is_refused_with_its_place(project):
    equip(project)
    servers = {
        "sse": {"type": "sse", "url": "http://localhost:1"},
        "keyed": {"url": "http://localhost:1", "headers": {"Authorization": "Bearer made-up-0123456789"}},
        "filled": {"command": "s", "env": {"A": "${A}"}},
        "bare": {"args": ["x"]},
    }
    for name, server in servers.items():
        project.write(f"experiments/exp/{name}.json", json.dumps({"mcpServers": {"s": server}}))
    project.write("experiments/exp/mute/SKILL.md", "# No description\n")
    pi = {"runner": "pi-container"}
    for keys, error in [
        ({"tools": ["read"]}, "a.tools: the runner api, which p/alpha has here, cannot honour it"),
        ({"runner": "shell", "mcp": "mcp.json"}, "use pi-container or claude-container or command"),
        ({"runner": "claude-cli", "sampling": {"top_p": 1}}, "a.sampling: the runner claude-cli"),
        ({"runner": "pi"}, 'a.runner: no runner "pi"'),
        ({"runner": "command"}, "a.runner: providers.p.command: missing"),
        ({"runner": "claude-container"}, "speaks only anthropic-messages"),
        ({"runner": "local"}, "is loaded locally; use a separate provider"),
        ({"runner": "command", "command": "x", "skills": "skills"}, "hand $EVALS_SKILLS to the program"),
        (pi | {"command": "x"}, "a.command: the runner pi-container"),
        (pi | {"tools": ["bsh"]}, 'has no tool "bsh"; did you mean "bash"?'),
        (pi | {"tools": ["edit"], "skills": "skills"}, "opens a skill with read or bash"),
        (pi | {"skills": "kit"}, "holds no skill"),
        (pi | {"skills": "mute"}, "SKILL.md:1: no agent would be told of this skill"),
        (pi | {"files": {"../x": "notes.md"}}, "no path inside the working directory"),
        (pi | {"mcp": "sse.json"}, 'no client for the server "s" (sse)'),
        (pi | {"mcp": "keyed.json"}, "Authorization looks like a key"),
        (pi | {"mcp": "filled.json"}, "environment variables are not passed into containers"),
        (pi | {"mcp": "bare.json"}, "either a `command` to start, or a `url`"),
    ]:
        with pytest.raises(UsageError, match=re.escape(error)):
            planned(project, a=keys)
