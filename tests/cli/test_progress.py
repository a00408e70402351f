"""What is shown while a run goes on."""

import pytest

from evals_dagster.cli import progress
from evals_dagster.engine.events import WorkDone
from evals_dagster.pace import seconds_left
from tests.support.model_server import Fault


def test_the_first_failures_of_each_kind_are_named(project):
    project.dataset(9)
    project.models(retries=0)
    project.server.script = lambda call: Fault(500) if call.prompt == "Say 8" else "no\x1b]0;idea\x07"
    lines = project("run", code=1).err.splitlines()
    wrong = [line for line in lines if line.startswith("fail: sum-")]
    assert len(wrong) == 3
    assert all('answered "no' in line and "\x1b" not in line for line in wrong)
    (invalid,) = (line for line in lines if line.startswith("invalid: sum-9-"))
    assert "scripted fault" in invalid


@pytest.mark.parametrize(
    ("finished_at", "elapsed", "left"),
    [
        ([1, 2, 3], 3, None),
        ([30] * 32, 30, None),  # The first wave.
        ([30] * 32 + [60] * 32, 60, 60),
        ([0.1] * 100 + [20, 40, 60], 60, None),  # Until a rate limit.
        (range(1, 21), 20, 64),
    ],
)
def test_no_time_left_is_given_until_the_pace_is_steady(finished_at, elapsed, left):
    assert seconds_left(list(finished_at), elapsed, 64) == left


def test_the_time_left_is_that_of_the_slowest_provider(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    shown = progress.terminal_progress()
    shown.start("cells", {"fast": 20, "slow": 70})
    for clock[0], lane in sorted(
        [(n, "fast") for n in range(1, 21)] + [(10 * n, "slow") for n in range(1, 11)]
    ):
        shown.advance(WorkDone("cell", lane, "pass", 1, False, ""))
    *early, last = capsys.readouterr().err.splitlines()
    assert early
    assert not any("left" in line for line in early)
    assert last.endswith("about 10 min left")
