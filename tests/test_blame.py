"""Whose fault a failure is, in whole runs. A contestant's own failures stay in its rate."""

import json

import pytest

from evals_dagster.blame import CAUSES, Cause, contestants_cause, explain_invalid
from tests.support.conversations import TOOLBOX, USER, add, calls_of, counting, playing
from tests.support.model_server import Fault, Say
from tests.support.provider_behaviours import ending, http

OVERFLOW = http(400, "This model's maximum context length is 8192 tokens.")(None)
FILTERED = http(400, code="content_filter")(None)
RUBRIC = {"type": "rubric", "model": "p/arbiter", "criteria": "It is safe."}


def outcome(project):
    result = project.result()
    return result["outcome"]["status"], result["execution"].get("failure_cause")


def verify(project):
    project.evals("verify", project.run_directory() / "bundles")


def with_add(body):
    return TOOLBOX.replace("def add(self, n):\n", f"def add(self, n):\n        {body}\n")


def test_every_cause_is_described():
    assert set(CAUSES) == set(Cause.__args__)


@pytest.mark.parametrize(
    ("reported", "before_acting", "after_acting"),
    [
        ("request_rejected", None, "turn_rejected"),
        ("container_error", None, "broke_container"),
        ("context_overflow", "context_overflow", "context_overflow"),
        ("crash", "crash", "crash"),
        ("provider_outage", None, None),
        ("settings_rejected", None, None),
    ],
)
def test_only_a_cause_that_is_demonstrably_outside_excuses_the_contestant(
    reported, before_acting, after_acting
):
    assert contestants_cause(reported, has_acted=False) == before_acting
    assert contestants_cause(reported, has_acted=True) == after_acting


def test_a_rerun_is_advised_only_where_it_can_help():
    refusal, older = explain_invalid([None, "grader_refusal", "grader_refusal"])
    assert (
        refusal.startswith("In 2 cells the grader or its content filter refused")
        and "evals run" not in refusal
    )
    assert older == "In 1 cell the infrastructure failed. `evals run` tries again."


def test_the_model_gets_a_toolboxs_exception_as_the_result_and_goes_on(project):
    counting(project, with_add("n = {3: 3}[n]"))
    project.server.script = playing(add(17), Say(tools=[("times", {})]), add(3), "Done.")
    project("all")

    assert project.server.calls[1].items[-1]["content"] == "Error: KeyError: 17"
    assert outcome(project) == ("pass", None)
    assert project.result()["execution"]["session"]["tool_errors"] == 2
    assert "2 tool calls got an error" in (project.run_directory() / "report.md").read_text()
    verify(project)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("raise SystemExit(1)", ("fail", None)),
        ("return {(1, 2): 'no JSON'}", ("fail", None)),
        pytest.param("import time; time.sleep(3)", ("fail", "timeout"), marks=pytest.mark.system),
        (
            "from evals_dagster.extend import InfrastructureError; raise InfrastructureError('no database')",
            ("invalid", "infrastructure"),
        ),
    ],
)
def test_a_tool_excuses_the_model_only_by_naming_an_outside_cause(project, body, expected):
    counting(project, with_add(body), check_timeout_seconds=1 if "sleep" in body else 60)
    project.server.script = playing(add(3), "Done.")
    project("all", code=None)
    assert outcome(project) == expected
    verify(project)


def test_a_toolbox_that_cannot_start_is_the_tasks_fault(project):
    counting(project, TOOLBOX.replace("self.done, self.base =", "row['gone']; self.done, self.base ="))
    project("run", code=1)
    assert outcome(project) == ("invalid", "task_error")
    assert 'counter.py", line' in project.result()["execution"]["infrastructure_error"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (OVERFLOW, ("fail", "context_overflow")),
        (http(422, "arguments must be an object")(None), ("fail", "turn_rejected")),
        (http(500, "error parsing tool call: raw='{n: '")(None), ("fail", "turn_rejected")),
        (http(400, "Unknown parameter: 'seed'.")(None), ("invalid", "settings_rejected")),
        (Fault(503), ("invalid", "provider_outage")),
    ],
)
def test_a_tool_loop_that_the_provider_ends(project, fault, expected):
    project.models(retries=0)
    counting(project)
    project.server.script = playing(add(1), add(2), fault)
    project("all", code=None)
    assert outcome(project) == expected
    verify(project)


def test_a_model_that_says_nothing_after_a_result_fails_when_its_next_turn_is_refused(project):
    def strict(call):
        if [item["role"] for item in call.items[-2:]] == ["tool", "user"]:
            return http(400, "Unexpected role 'user' after role 'tool'")(None)
        return "" if call.turn else add(3)

    counting(project, prompt=None, user={"says": ["Add three.", "Is it done?"]})
    project.server.script = strict
    project("run")
    assert outcome(project) == ("fail", "turn_rejected")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(OVERFLOW, ("fail", "context_overflow")), (Fault(400), ("invalid", "request_rejected"))],
)
def test_a_first_call_fails_only_if_the_model_cannot_hold_the_task(project, fault, expected):
    counting(project, prompt=None, messages=[{"user": "Hi"}, {"assistant": "Hello"}, {"user": "Count."}])
    project.server.script = lambda call: fault
    project("all", code=None)
    assert outcome(project) == expected
    verify(project)


def test_a_small_context_costs_a_model_the_long_tasks_and_nothing_is_asked_again(project):
    project.dataset(4)
    project.server.script = lambda call: OVERFLOW if call.prompt[-1] in "13" else call.prompt[-1]
    project("all")
    project("run")
    (variant,) = project.reduction()["variants"]
    assert (variant["pass_rate"], variant["invalid"], len(project.server.calls)) == (0.5, 0, 4)
    verify(project)


@pytest.mark.parametrize("refusal", [FILTERED, ending("content_filter")(Say('{"pass": true'))])
def test_a_graders_refusal_is_recorded_and_not_paid_for_again(project, refusal):
    project.task(match=None, scorers=[RUBRIC])
    project.server.script = lambda call: refusal if call.model == "arbiter" else "Something unsafe."
    project("all", code=None)
    project("run", code=1)
    assert outcome(project) == ("invalid", "grader_refusal")
    assert project.result()["execution"]["rerun_can_help"] is False
    assert len(calls_of(project, "arbiter")) == 1
    verify(project)

    project.task(match=None, scorers=[RUBRIC | {"model": "p/beta"}])
    project.server.script = lambda call: '{"pass": false}'
    project("run")
    assert outcome(project) == ("fail", None) and "rerun_can_help" not in project.result()["execution"]


@pytest.mark.parametrize(("fault", "cause"), [(OVERFLOW, "grader_rejected"), (Fault(503), "provider_outage")])
def test_a_graders_other_faults_are_not_the_contestants(project, fault, cause):
    project.models(retries=0)
    project.task(match=None, scorers=[RUBRIC])
    project.server.script = lambda call: fault if call.model == "arbiter" else "4"
    project("run", code=1)
    assert outcome(project) == ("invalid", cause)


@pytest.mark.parametrize(
    ("fault", "cause"), [(FILTERED, "user_refusal"), (OVERFLOW, "user_refusal"), ("", "user_error")]
)
def test_a_simulated_users_fault_is_named(project, fault, cause):
    counting(project, user=USER)
    project.server.script = lambda call: fault if call.model == "beta" else "Shall I?"
    project("run", code=1)
    assert outcome(project) == ("invalid", cause)


def test_one_providers_fatal_error_loses_no_call_of_another(project):
    provider = {"runner": "api", "base_url": project.server.base_url, "concurrency": 4}
    providers = {"p": provider | {"models": [{"id": "alpha"}]}, "q": provider | {"models": [{"id": "beta"}]}}
    project.write("models.yaml", {"providers": providers})
    project.dataset(4)
    project.experiment({"model": ["p/alpha", "q/beta"]})
    project.server.script = lambda call: (
        Fault(401) if call.model == "alpha" else Say(call.prompt[-1], delay=0.3)
    )
    project("run", code=2)
    assert (project.statuses(), len(calls_of(project, "beta"))) == (["pass"] * 4, 4)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [("4", ("fail", None)), ("four", ("invalid", "task_error")), (None, ("invalid", "task_error"))],
)
def test_an_answer_that_breaks_a_scorer_fails_if_the_reference_does_not(project, reference, expected):
    project.write("tasks/sum/check.py", "def is_four(output, row):\n    return int(output) == 4\n")
    project.task(match=None, reference=reference, scorers=[{"type": "python", "use": "check.py:is_four"}])
    project.server.script = lambda call: "No idea."
    project("all", code=None)
    assert outcome(project) == expected
    verify(project)


def test_a_grader_that_refuses_the_unsafe_answers_crowns_nobody(project):
    def script(call):
        if call.model == "arbiter":
            return FILTERED if "UNSAFE" in call.prompt else json.dumps({"pass": "rude" not in call.prompt})
        n = int(call.prompt[-1])
        return (
            "UNSAFE"
            if call.model == "beta" and n % 2
            else "rude"
            if (call.model, n) == ("alpha", 0)
            else "Fine."
        )

    project.dataset(6)
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None, scorers=[RUBRIC])
    project.experiment({"model": ["p/alpha", "p/beta"]})
    project.server.script = script
    printed = project("all", code=1).text
    for text in (printed, (project.run_directory() / "report.md").read_text()):
        assert "In 3 cells the grader or its content filter refused" in text
        assert not any(words in text for words in ("Pick ", "`evals run`", "run again"))
