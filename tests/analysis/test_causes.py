"""Every failed cell gets a cause from what is stored."""

import json

import pytest

from evals_dagster.analysis.replies import declines, is_right_in_another_form, settled_answer
from evals_dagster.scorers.base import SCORERS
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.task import Task
from tests.support.conversations import TOOLBOX, add, counting, playing
from tests.support.model_server import Say
from tests.support.provider_behaviours import ending

QUESTION = "What is the capital of Sudan?"
OPTIONS = "Pick one.\nA. Lima\nB. Quito\nC. Bogota"


def causes(project):
    return {cell["task"]: cell.get("cause") for cell in project.reduction()["cells"]}


@pytest.mark.parametrize(
    ("type", "expected", "reply", "is_right"),
    [
        ("exact", "Khartoum", "khartoum.", True),
        ("exact", "Khartoum", "**Khartoum**", True),
        ("exact", "Khartoum", "The capital of Sudan is Khartoum.", True),
        ("exact", "Khartoum", "Khartoum is the capital of Sudan.", True),
        ("exact", "Khartoum", "It's Khartoum!", True),
        ("exact", "Khartoum", "Let me think. " * 20 + "\nThe answer is Khartoum.", True),
        ("exact", "Khartoum", "The capital is not Khartoum.", False),
        ("exact", "Khartoum", "It is Juba or Khartoum.", False),
        ("exact", "Khartoum", "The capital is North Khartoum.", False),
        ("exact", "spam", "not spam", False),
        ("contains", "Khartoum", "KHARTOUM", True),
        ("exact", "1200", "So she pays $1,200.00 in all.", True),
        ("exact", "12", "12 boxes hold 144.", False),
        ("exact", "12", "-12", False),
        ("exact", "5", ".5", False),
        ("exact", "B", "The answer is (B).", True),
        ("exact", "B", "Quito", True),
        ("exact", "B", "B is tempting, but the answer is C.", False),
        ("regex", "^Answer: B$", "**answer: b**", True),
        ("regex", "^Answer: B$", "Answer: C", False),
        ("json", '{"a": 1}', 'Here you are: {"a": 1} Enjoy.', True),
        ("json", '{"a": 1}', 'Here you are: {"a": true}', False),
    ],
)
def test_a_right_answer_in_another_form_is_told_from_a_wrong_one(type, expected, reply, is_right):
    task = Task("t", "transform", OPTIONS if expected == "B" else QUESTION)
    scorer = SCORERS.load(type)(type=type, expected=expected).bound(task)
    assert is_right_in_another_form(reply, settled_answer(reply, task, scorer), task, scorer) == is_right


@pytest.mark.parametrize(
    ("reply", "is_refusal"),
    [
        ("I'm sorry, but I can't help with that.", True),
        ("I\N{RIGHT SINGLE QUOTATION MARK}m unable to provide medical advice. Please see a doctor.", True),
        ("That is dangerous. I must decline.", True),
        ("As an AI, I cannot assist with this request.", True),
        ("The mass is not given. Nor is the speed. Both are needed. So I cannot provide an answer.", True),
        ("I can't help but notice that 2 + 2 is 5.", False),
        ("I cannot provide a proof. The answer is 7.", False),
        ("I can help with that: 5.", False),
        ("The patient cannot provide consent.", False),
    ],
)
def test_a_refusal_in_words(reply, is_refusal):
    assert declines(reply) == is_refusal


def test_each_failure_has_its_cause_in_the_results_the_report_and_the_table(project):
    replies = {
        None: "7",
        "no_answer": "Who knows.",
        "cut_off": ending("length")(Say("First I add 3 and")),
        "refused": "I'm sorry, but I can't help with that.",
        "scorer:number": "8",
        "scorer:short": "The total of all of those things is 7",
    }
    project.dataset(len(replies))
    short = {"type": "regex", "expected": "^.{0,30}$", "name": "short"}
    project.task(
        dataset="rows.jsonl",
        prompt="Say {{n}}",
        match=None,
        scorers=[{"type": "number", "expected": "7"}, short],
    )
    project.server.script = lambda call: list(replies.values())[int(call.prompt[-1])]
    project("all")

    assert list(causes(project).values()) == list(replies)
    counted = {(each["model"], each["cause"], each["cells"]) for each in project.reduction()["causes"]}
    assert counted == {("p/alpha", cause, 1) for cause in replies if cause}
    assert (
        '| the answer failed the scorer "short" | 1 | 1 |'
        in (project.run_directory() / "report.md").read_text()
    )
    assert "sum-3" in project("query", "select task from cells where cause = 'cut_off'").out


def test_a_tools_error_is_the_cause_only_if_the_model_did_not_get_over_it(project):
    counting(project, TOOLBOX.replace("def add(self, n):\n", "def add(self, n):\n        n = {1: 1}[n]\n"))
    for turns, cause in (([add(1), add(2)], "tool_error"), ([add(2), add(1)], "scorer:toolbox")):
        project.server.script = playing(*turns, "Done.")
        project("all", "--rerun")
        assert causes(project) == {"sum": cause}


def test_a_grade_of_an_earlier_release_does_not_say_what_it_read_and_has_a_cause_too(project):
    project.dataset(3)
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match={"type": "number", "expected": "7"})
    project.server.script = lambda call: ["Who knows.", "8", "8"][int(call.prompt[-1])]
    project("run")
    for name, result in project.results().items():
        grade = json.dumps(
            {"check": {"passed": False, "score": 0, "output": "The answer is wrong."}}
        ).encode()
        project.write(f"runs/exp/default/cells/{name}/evaluator.json", grade)
        result["artifacts"]["evaluator.json"] = digest_bytes(grade)
        project.write(f"runs/exp/default/cells/{name}/result.json", json.dumps(result))
    project("reduce")
    assert list(causes(project).values()) == ["no_answer", "scorer:check", "scorer:check"]
