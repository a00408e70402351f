import json

import pytest

from tests.support.project import RUBRIC

ROWS = """\
q,reply,calls,usage,a
2 + 2?,4,,"{""prompt_tokens"": 7, ""completion_tokens"": 1}",4
2 + 3?,6,,"{""input_tokens"": 5, ""output_tokens"": 1, ""cache_read_input_tokens"": 2}",5
"""


def record(project, **keys):
    live = {
        "runner": "api",
        "base_url": project.server.base_url,
        "models": [{"id": "alpha"}, {"id": "arbiter"}],
    }
    recorded = {"runner": "recorded", "models": [{"id": "prod", "answer": "{{reply}}"} | keys]}
    project.write("models.yaml", {"providers": {"p": live, "log": recorded}})


@pytest.fixture
def logged(project):
    project.write("tasks/sum/rows.csv", ROWS)
    project.task(dataset="rows.csv", prompt="{{q}}", match={"type": "exact", "expected": "{{a}}"})
    project.experiment({"model": ["log/prod"]})
    record(project)
    return project


def test_recorded_answers_are_scored_said_to_be_recorded_and_not_charged(logged):
    record(logged, usage="{{usage}}", price={"input": 1e6, "output": 0})
    logged.experiment({"model": ["log/prod"]}, budget={"tokens": 1})
    assert "model calls for cells: 0" in logged("validate").out
    logged("all")
    results = logged.reduction()
    (variant,) = results["variants"]
    assert (variant["pass_rate"], variant["mean_tokens"], variant["mean_seconds"]) == (0.5, 8, None)
    assert results["provenance"]["total_spending"]["records"] == 0
    assert (
        "This run did not make the answers of 2 cells" in (logged.run_directory() / "report.md").read_text()
    )
    assert "not made by this run" in logged.evals("verify", logged.run_directory() / "bundles").out
    assert not logged.server.calls


def test_they_are_judged_against_a_live_model_and_are_not_repeated(logged):
    judges = [{"id": "j", "model": "p/arbiter", "rubric": logged.write("rubric.yaml", RUBRIC).as_posix()}]
    logged.experiment({"model": ["log/prod", "p/alpha"], "repetitions": 2}, judges=judges)
    logged("run")
    logged("judge", code=None)
    assert (
        sorted(result["variant"]["harness"] for result in logged.results().values())
        == ["api"] * 4 + ["recorded"] * 2
    )
    assert len(logged.verdicts()) == 2


def test_an_edit_to_the_answer_or_to_where_it_is_read_makes_the_cell_again(logged):
    logged("run")
    logged.write("tasks/sum/rows.csv", ROWS.replace(",6,", ",5,"))
    logged("run")
    assert logged.statuses() == ["pass", "pass"]
    record(logged, answer="{{q}}")
    logged("run")
    assert logged.statuses() == ["fail", "fail"]


def test_rows_may_lack_calls_and_no_grader_sees_a_recorded_score(logged):
    called = {
        "q": "a",
        "calls": [{"name": "add", "arguments": {"n": 2}}],
        "reply": None,
        "marks": {"old": 0.123},
    }
    logged.write("tasks/sum/rows.jsonl", json.dumps(called) + '\n{"q": "b", "reply": "4"}')
    scorers = [
        {"type": "tool_call", "name": "add", "arguments": {"n": 2}},
        {"type": "recorded", "key": "old", "required": False},
        {"type": "rubric", "model": "p/arbiter", "criteria": "It adds."},
    ]
    logged.task(dataset="rows.jsonl", prompt="{{q}}", match=None, scorers=scorers)
    record(logged, tool_calls="{{calls}}", scores="{{marks}}")
    logged.server.script = lambda call: '{"reason": "Fine.", "pass": true, "score": 1}'
    logged("run")
    assert logged.statuses() == ["pass", "fail"]
    assert logged.server.calls and not any("0.123" in call.prompt for call in logged.server.calls)


@pytest.mark.parametrize(
    ("keys", "experiment", "message"),
    [
        ({"answer": "{{replies}}"}, {}, 'no row has its `answer`: no column "replies"'),
        ({"tool_calls": "{{cals}}"}, {}, "no row has its `tool_calls`"),
        ({"answer": "reply"}, {}, 'answer names no column; write it as in "{{reply}}"'),
        ({"answer": None}, {}, "say where the rows hold its answers"),
        ({"usage": "{{q}}"}, {}, "rows.csv:2: for log/prod: usage: '2 + 2?' is not JSON"),
        ({}, {"matrix": {"model": ["log/prod"], "mode": ["fusion"]}}, "cannot run the mode fusion"),
        (
            {},
            {"matrix": {"model": ["log/prod"], "thinking": ["off", "low"]}},
            "no thinking level changes them",
        ),
        (
            {},
            {"judges": [{"id": "j", "model": "log/prod", "rubric": "../../judges/rubric.yaml"}]},
            "only be in matrix",
        ),
    ],
)
def test_what_cannot_be_read_or_had_no_part_in_the_answers_is_refused(logged, keys, experiment, message):
    record(logged, **keys)
    logged.write("models.yaml", (logged.directory / "models.yaml").read_text().replace("answer: null", ""))
    logged.experiment(**{"matrix": {"model": ["log/prod"]}} | experiment)
    assert message in logged("validate", code=2).err


def test_a_live_model_is_refused_before_it_is_paid_for_where_scores_are_recorded(logged):
    logged.task(dataset="rows.csv", prompt="{{q}}", scorers=[{"type": "recorded", "key": "old"}])
    logged.experiment()
    assert "p/alpha has no recorded scores" in logged("run", code=2).err
