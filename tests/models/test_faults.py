"""A provider's faults are retried, or stop the run at once, and never count against the model."""

import asyncio
import random

import pytest

from evals_dagster.models.throttle import Throttle
from tests.support.containers import Agent
from tests.support.model_server import Fault, Say

FAULTS = [
    Fault(429, headers={"Retry-After": "0"}),
    Fault(500),
    Fault(drop=True),
    Say("late", delay=30),
    Say("cut off", cut_off=True),
    Fault(200, "{not json"),
    Fault(200, '{"choices": []}'),
]


def three_in_four(call):
    number = int(call.prompt.split()[1])
    return str(number) if number % 4 else "wrong"


@pytest.mark.parametrize(("api", "stream"), [("openai-completions", True), ("anthropic-messages", False)])
@pytest.mark.system
def test_faults_on_three_calls_in_ten_leave_the_pass_rate_as_it_was(project, api, stream):
    project.dataset(100)
    project.models(api=api, stream=stream, concurrency=30, request_timeout_seconds=1, retries=12)
    chance, met = random.Random(1), set()

    def script(call):
        if chance.random() >= 0.3:
            return three_in_four(call)
        met.add(kind := chance.randrange(len(FAULTS)))
        return FAULTS[kind]

    project.server.script = script
    project("run")
    assert len(met) == len(FAULTS)
    assert sorted(project.statuses()) == ["fail"] * 25 + ["pass"] * 75
    assert sum(result["execution"]["session"]["retries"] for result in project.results().values()) >= 25


def test_retry_after_is_obeyed(project, waits):
    project.server.script = lambda call: "4" if call.number else Fault(429, headers={"Retry-After": "100"})
    project("run")
    assert (waits, project.statuses()) == ([100], ["pass"])


def test_a_fault_that_lasts_is_invalid_and_the_next_run_retries_only_it(project):
    project.dataset(3)
    project.models(retries=1)
    project.server.script = lambda call: Fault(503) if call.prompt == "Say 1" else three_in_four(call)
    assert "HTTP 503" in project("run", code=1).err
    assert project.statuses() == ["fail", "invalid", "pass"]
    project.server.calls.clear()
    project.server.script = three_in_four
    project("run")
    assert [call.prompt for call in project.server.calls] == ["Say 1"]
    assert [result["execution"]["tries"] for result in project.results().values()] == [1, 2, 1]


def test_a_slow_model_fails_and_is_not_retried(project):
    project.experiment(limits={"per_model_overrides": {"p/alpha": {"cell_timeout_seconds": 0.5}}})
    project.server.script = lambda call: Say("4", delay=0.7)
    project("run")
    assert len(project.server.calls) == 1
    assert project.result()["execution"]["agent_status"] == "timeout"
    assert project.statuses() == ["fail"]


@pytest.mark.parametrize("settings", [{}, {"request_timeout_seconds": 0.3}])
def test_an_unstreamed_model_gets_no_second_chance_past_its_time(project, monkeypatch, settings):
    monkeypatch.setattr("evals_dagster.models.client._SHORTEST_OVERTIME", 0.1)
    project.models(**settings)
    project.experiment(limits={"cell_timeout_seconds": 0.2})
    project.server.script = lambda call: Say("4", delay=0 if call.number else 30)
    project("run", code=1)
    assert (project.statuses(), len(project.server.calls)) == (["invalid"], 1)
    assert "sent nothing for 0.4 s" in project.result()["execution"]["infrastructure_error"]


@pytest.mark.system
@pytest.mark.parametrize("stream", [True, False])
def test_a_call_that_stalls_past_the_cells_time_is_retried_off_its_clock(server, stream):
    server.script = lambda call: Say("4", delay=0 if call.number else 30)
    agent = Agent(None, server, runner="api", stream=stream, request_timeout_seconds=1.5)
    reply = agent.attempt(timeout_seconds=1)
    assert (reply.status, reply.text, reply.retries) == ("completed", "4", 1)


def test_a_stream_that_goes_on_past_the_cells_time_is_the_models_timeout(server):
    server.script = lambda call: Say("4", delay=0.4)
    reply = Agent(None, server, runner="api", stream=True).attempt(timeout_seconds=0.2)
    assert (reply.status, reply.text, reply.seconds, len(server.calls)) == ("timeout", "", 0.2, 1)


@pytest.mark.system
def test_waiting_for_a_slot_is_not_the_agents_time(project):
    project.dataset(6)
    project.models(concurrency=1)
    project.experiment(limits={"cell_timeout_seconds": 2})
    project.server.script = lambda call: Say(call.prompt.split()[1], delay=0.5)
    project("run")
    assert project.statuses() == ["pass"] * 6


@pytest.mark.system
def test_calls_in_flight_reach_the_providers_limit_and_stay_within_it(project):
    project.dataset(30)
    project.models(concurrency=5)
    project.server.script = lambda call: Say("x", delay=0.2)
    project("run")
    assert project.server.most_in_flight == 5


def test_a_missing_key_is_named_before_any_call(project):
    project.models(api_key={"env": "ABSENT_KEY"})
    assert "set the variable ABSENT_KEY" in project("run", code=2).err
    assert not project.server.calls


@pytest.mark.dagster
def test_a_refused_key_stops_the_run_and_is_recorded_nowhere(project):
    key = "sk-planted-0123456789"
    project.dataset(200)
    project.models(api_key={"env": "KEY"})
    project.server.script = lambda call: Fault(401, f'{{"error": "bad key {key}"}}')
    finished = project("run", code=2, env={"KEY": key})
    assert "the variable KEY" in finished.err
    assert len(project.server.calls) <= 16
    assert not project.results()
    assert key not in finished.text
    assert not [
        path for path in project.directory.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ]


def test_an_unreachable_provider_is_named_at_once(project):
    project.server.stop()
    assert f'cannot reach provider "p" at {project.server.base_url}' in project("run", code=2).err
    assert not project.results()


@pytest.mark.system
def test_concurrency_backs_off_under_a_rate_limit_and_recovers(project):
    project.dataset(500)
    project.models(concurrency=16, retries=30)
    server, refused, later = project.server, [], []

    def script(call):
        if call.number >= 200:
            later.append(server.in_flight)
        elif server.in_flight > 4:
            refused.append(call.number)
            return Fault(429)
        return Say(three_in_four(call), delay=0.1 if call.number < 400 else 1)

    server.script = script
    project("run")
    assert "invalid" not in project.statuses()
    assert len([number for number in refused if number >= 50]) < 30, "unthrottled, three in four are refused"
    assert max(later) >= 14


def test_a_cancelled_call_passes_its_turn_on():
    async def scenario():
        throttle, served = Throttle(1), []

        async def call(name):
            async with throttle.slot():
                served.append(name)

        async with throttle.slot():
            first, second = asyncio.create_task(call("first")), asyncio.create_task(call("second"))
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait_for(second, 5)
        return served

    assert asyncio.run(scenario()) == ["second"]


@pytest.mark.parametrize(
    "fault",
    [
        Fault(429, "insufficient_quota"),
        Fault(400, "Your credit balance is too low"),
        Fault(400, "You have reached your specified API usage limits"),
    ],
)
def test_an_account_without_credit_stops_the_run(project, fault):
    project.server.script = lambda call: fault
    assert "add credit" in project("run", code=2).err
    assert not project.results()


@pytest.mark.system
def test_a_model_slower_than_the_request_timeout_is_given_longer(project):
    project.models(request_timeout_seconds=1, retries=3)
    project.server.script = lambda call: Say("4", delay=1.2)
    project("run")
    assert project.statuses() == ["pass"]


@pytest.mark.parametrize("fault", [Fault(503), Fault(429, headers={"Retry-After": "3600"})])
def test_a_provider_that_is_down_stops_the_run_early(project, fault):
    project.dataset(300)
    project.models(retries=0)
    project.server.script = lambda call: fault
    assert "stopped: provider" in project("run", code=1).err
    assert len(project.server.calls) < 100


def test_a_403_after_the_key_worked_is_about_that_request_alone(project):
    project.dataset(3)
    project.models(concurrency=1)
    project.server.script = lambda call: Fault(403) if call.number == 1 else "x"
    project("run", code=1)
    assert sorted(project.statuses()) == ["fail", "fail", "invalid"]
    assert "1 of the cells are invalid" in project("grade", code=1).err


@pytest.mark.system
def test_a_judge_that_times_out_is_asked_again_by_the_next_run(project):
    project.experiment(
        judged=True, limits={"per_model_overrides": {"p/arbiter": {"cell_timeout_seconds": 1}}}
    )
    project("run")
    project.server.script = lambda call: Say(delay=1.2)
    project("judge", code=1)
    project.server.script = lambda call: '{"metrics": {"fidelity": "tie"}, "overall": "tie"}'
    project("judge")
    assert [verdict["invalid"] for verdict in project.verdicts()] == [False]
