"""An agent's attempt that is cut short is not paid for again whole."""

import json

import pytest

from evals_dagster.models.replay import messages_in
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.work import unfinished_calls
from tests.support.agents import claude_image
from tests.support.model_server import Fault, Say
from tests.support.project import EXPERIMENT
from tests.support.terminal import PREBUILT, mirrors, rewarding, write_terminal
from tests.support.waiting import eventually

TOOLS = {"shell": "shell", "pi-container": "bash", "claude-container": "Bash"}
TIMED = "echo one >>log; date '+%F %T.%N'; ls -l log"
LONG = pytest.mark.long


def prepare(project, runner="shell", **keys):
    """The task passes only if each of three commands ran exactly once in its container."""
    test = rewarding('[ "$(echo $(cat /app/log))" = "one two three" ]')
    write_terminal(project.directory / "terminal/job", PREBUILT, {"tests/test.sh": test})
    project.models(runner=runner, retries=0, **keys)
    project.experiment({"thinking": "low"}, task="../../terminal", terminal={"mirrors": mirrors()})


def agent(runner="shell", second="echo two >>log", cut_at=None, cut=None):
    def script(call):
        if call.turn == cut_at:
            return cut or Fault(503)
        commands = [TIMED, second, "echo three >>log"][call.turn :]
        return (
            Say(reasoning="Next.", tools=[(TOOLS[runner], {"command": commands[0]})]) if commands else "Done."
        )

    return script


def turns_paid_for(project, script, *options):
    before = len(project.server.calls)
    project.server.script = script
    project("run", *options)
    assert project.statuses() == ["pass"]
    return sorted({call.turn for call in project.server.calls[before:]})


def shown_so_far(project):
    """The roles of the messages that the view shows of the unfinished attempt, and its last tool result."""
    (cell_id,) = project.plan().cells
    messages = messages_in(unfinished_calls(RunStore(project.run_directory()).files, cell_id))
    return [each.role for each in messages], [each.text for each in messages if each.role == "tool"][-1]


def test_a_killed_terminal_attempt_pays_only_for_the_call_in_flight(project, engine):
    prepare(project)
    project.server.script = agent(cut_at=2, cut=Say(delay=600))
    process = project.spawn("run", EXPERIMENT)
    eventually(lambda: len(project.server.calls) == 3 or process.poll() is not None)
    process.kill()
    process.communicate()
    roles, listing = shown_so_far(project)
    assert roles == ["assistant", "tool", "assistant"] and " log" in listing

    assert turns_paid_for(project, agent()) == [2, 3]
    session = project.result()["execution"]["session"]
    assert (session["calls"], session["usage"]["total_tokens"]) == (4, 60)
    assert not list(project.run_directory().glob("work/calls/*"))
    project("bundle")
    project.evals("verify", project.run_directory() / "bundles")


@pytest.mark.parametrize("runner", ["pi-container", pytest.param("claude-container", marks=LONG)])
def test_a_program_behind_the_gateway_resumes_after_an_outage(project, engine, runner):
    claude = {"api": "anthropic-messages", "image": claude_image(engine)} if "claude" in runner else {}
    prepare(project, runner, **claude)
    project.server.script = agent(runner, cut_at=2)
    project("run", code=1)
    roles, listing = shown_so_far(project)
    assert roles == ["assistant", "tool", "assistant"] and " log" in listing

    assert turns_paid_for(project, agent(runner)) == [2, 3]
    spending = Evidence(project.plan(), RunStore(project.run_directory())).spending
    assert sum(charge.tokens for part in spending.values() for charge in part) == project.server.tokens_served


@LONG
def test_the_model_is_asked_again_from_the_first_output_that_differs(project, engine):
    prepare(project)
    random_name = "echo two >>log; mktemp"
    project.server.script = agent(second=random_name, cut_at=3)
    project("run", code=1)
    assert turns_paid_for(project, agent(second=random_name)) == [2, 3]


@LONG
def test_rerun_replays_nothing(project, engine):
    prepare(project)
    project.server.script = agent(cut_at=2)
    project("run", code=1)
    assert turns_paid_for(project, agent(), "--rerun") == [0, 1, 2, 3]


@LONG
def test_thinking_that_was_signed_with_other_times_is_dropped(project, engine):
    prepare(project, api="anthropic-messages")
    project.server.script = agent(cut_at=2)
    project("run", code=1)
    assert turns_paid_for(project, agent()) == [2, 3]
    assert "signature" not in json.dumps(project.server.calls[-2].body)
