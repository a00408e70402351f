import re
from pathlib import Path

import pytest
import yaml

from evals_dagster.errors import UsageError
from tests.support.containers import FIXTURE, Agent, replayed, setting
from tests.support.model_server import Say

ASK = """
const body = JSON.stringify({model: process.env.EVALS_MODEL, messages: [{role: "user", content: "hi"}]});
await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {method: "POST", body});
"""


def command(engine, server, line, **provider):
    return Agent(engine, server, runner="command", command=line, **provider)


def test_mini_swe_agent_works_as_the_manual_sets_it_up(engine, server, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/runners.md").read_text()
    [example] = [block for block in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL) if "MSWEA" in block]
    entry = yaml.safe_load(example)["providers"]["mini"]
    shell = ["sed -i 's/a - b/a + b/' calc.py", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    server.script = lambda call: Say("On it.", tools=[("bash", {"command": shell[call.turn]})])
    image = setting("EVALS_TEST_MINI_SWE_IMAGE")
    agent = command(engine, server, entry["command"], env=entry["env"], image=image)
    reply = agent.attempt("Fix add; it's $(wrong).", fixture=FIXTURE)
    assert (reply.status, reply.calls, reply.usage.total_tokens) == ("completed", 2, server.tokens_served)
    assert "Fix add; it's $(wrong)." in server.calls[0].prompt
    assert b"a + b" in replayed(FIXTURE, reply.patch, tmp_path)["calc.py"].data
    assert (agent.isolation.image, agent.isolation.digest) == (image, engine.resolve(image))


def test_the_prompt_comes_on_stdin_and_in_a_file_and_the_answer_on_stdout(engine, server):
    agent = command(
        engine, server, 'cmp - "$EVALS_PROMPT_FILE" && cat "$EVALS_PROMPT_FILE"; echo "$A"', env={"A": "!"}
    )
    assert agent.attempt("`id`", instructions="Be brief.").text == "Be brief.\n\n`id`!"


def test_a_silent_command_answers_with_its_models_last_message(engine, server):
    server.script = lambda call: "From the model."
    assert command(engine, server, ["bun", "-e", ASK]).attempt().text == "From the model."


def test_a_crash_after_a_reply_is_the_agents(engine, server):
    reply = command(engine, server, ["bun", "-e", f"{ASK} console.error('oops'); process.exit(3)"]).attempt()
    assert (reply.status, reply.error, reply.usage.total_tokens) == ("error", "exit code 3: oops", 15)


def test_a_crash_before_any_reply_is_the_agents_too(engine, server):
    reply = command(engine, server, "echo cannot parse this task >&2; exit 2").attempt()
    assert (reply.failure_cause, reply.error) == ("crash", "exit code 2: cannot parse this task")


def test_a_program_that_the_image_lacks_stops_the_run(engine, server):
    with pytest.raises(UsageError, match=r"not in the image .*cannot start absent"):
        command(engine, server, ["absent", "--flag"]).attempt()


def test_endless_output_fails_that_agent(engine, server):
    flood = f"{ASK} await Bun.write(Bun.stdout, 'x'.repeat(20e6))"
    reply = command(engine, server, ["bun", "-e", flood]).attempt()
    assert (reply.status, reply.error) == ("error", "it printed over 16 MiB")


def test_a_task_that_needs_the_network_is_recorded_so(engine, server):
    agent = command(engine, server, ["bun", "-e", ASK])
    assert (agent.attempt(network=True).text, agent.isolation.network) == ("ok", "bridge")
