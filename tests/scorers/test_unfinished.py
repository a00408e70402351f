"""A scorer that could not finish never passes an answer, negated or not."""

import pytest

from evals_dagster.provenance.regrading import place_of
from evals_dagster.scorers import patterns
from tests.support.grading import graded, write_task

SLOW = "'(a|aa)+[bc]@'"
STALLING = "a" * 80 + "b @"


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    monkeypatch.setattr(patterns, "SEARCH_SECONDS", 0.05)


def test_an_address_behind_a_long_token_is_not_missed(passing):
    scorer = r"type: regex, expected: '[\w.+-]+@[\w-]+\.[a-z]+', negate: true"
    replies = ["No address.", "kim@example.org", "x" * 60_000 + " kim@example.org"]
    assert passing(scorer, replies) == ["No address."]


@pytest.mark.parametrize(
    "scorer",
    [
        f"type: regex, expected: {SLOW}",
        f"type: regex, expected: [zebra, {SLOW}]",
        f"type: any_of, scorers: [{{type: contains, expected: zebra}}, {{type: regex, expected: {SLOW}}}]",
        f"type: contains, expected: zebra, extract: {SLOW}",
    ],
)
@pytest.mark.parametrize("negate", ["true", "false"])
def test_a_search_that_times_out_fails(passing, scorer, negate):
    assert passing(f"{scorer}, negate: {negate}", [STALLING]) == []


def test_another_alternative_can_still_pass(passing):
    assert passing(f"type: regex, expected: [{SLOW}, b]", [STALLING]) == [STALLING]


@pytest.mark.system
def test_a_negated_command_that_times_out_fails(tmp_path):
    scorer = {"type": "command", "command": 'sleep "$(cat "$EVALS_FILE")"; false', "negate": True}
    task = write_task(tmp_path, kind="transform", scorers=[scorer], check_timeout_seconds=1)
    assert not graded(task, "30").check.passed


def test_an_any_of_that_an_earlier_release_graded_can_be_run_again(task_with):
    (scorer,) = task_with("type: any_of, scorers: [{type: regex, expected: a}]").scorers
    assert scorer.version > 1
    assert place_of(scorer, 1) == "here"


LONG = "7" + " + 0" * 600


@pytest.mark.parametrize("scorer", ["type: math, expected: '7'", "type: number, expected: '7'"])
@pytest.mark.parametrize("negate", ["true", "false"])
def test_an_answer_that_is_too_long_to_read_fails(passing, scorer, negate):
    forms = [
        r"\boxed{%s}",
        "The answer is %s.",
        "<answer>%s</answer>",
        '{"answer": "%s"}',
        r"\boxed{7}, \boxed{%s}",
    ]
    replies = [*(form % LONG for form in forms), "7" + " and so on" * 11_000 + "."]
    assert passing(f"{scorer}, negate: {negate}", replies) == []


@pytest.mark.parametrize("negate", ["true", "false"])
def test_a_choice_that_is_too_long_to_read_fails(passing, negate):
    replies = ["B. " + "It is so. " * 6000, f"Answer: B\n\\boxed{{C {LONG}}}"]
    assert passing(f"type: choice, expected: B, negate: {negate}", replies) == []


def test_a_negated_scorer_still_passes_a_long_reply_whose_answer_it_read(passing):
    replies = [r"\boxed{8}" + " Done." * 1000, '{"answer": "8", "why": "' + "so " * 1000 + '"}', "No idea."]
    assert passing("type: number, expected: '7', negate: true", replies) == replies
