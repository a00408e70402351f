"""How a conversation's task file is read, refused and proved."""

import json

import pytest

from tests.support.conversations import TOOLBOX, USER, counting
from tests.support.project import REPOSITORY

HISTORY = [
    {"role": "user", "content": "Add 7"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "a", "function": {"name": "add", "arguments": '{"n": 7}'}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "7"},
    {"role": "user", "content": "And again"},
]


@pytest.mark.parametrize(
    "messages", [HISTORY, "{{chat}}", "chat", "{{text}}", "text", "chat.json", ["{{chat}}"]]
)
def test_a_history_is_the_same_from_a_list_a_column_or_a_file(project, messages):
    project.write("tasks/sum/chat.json", json.dumps(HISTORY))
    project.write("tasks/sum/rows.jsonl", json.dumps({"chat": HISTORY, "text": json.dumps(HISTORY)}))
    dataset = None if messages in (HISTORY, "chat.json") else "rows.jsonl"
    counting(project, prompt=None, dataset=dataset, messages=messages)

    (task,) = project.plan().tasks
    assert task.prompt == "And again"
    assert [(turn.role, turn.text) for turn in task.messages] == [
        ("user", "Add 7"),
        ("assistant", ""),
        ("tool", "7"),
    ]
    assert task.messages[1].tool_calls[0].arguments == '{"n": 7}'


def test_tools_are_read_in_each_vendors_shape(project):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    shapes = [
        {"type": "function", "function": {"name": "a", "parameters": schema}},
        {"type": "function", "name": "b", "parameters": schema},
        {"name": "c", "input_schema": schema},
        {"name": "d", "inputSchema": schema},
    ]
    counting(project, toolbox=None, tools=shapes)
    assert project.plan().tasks[0].tools == tuple(
        {"type": "function", "function": {"name": name, "parameters": schema}} for name in "abcd"
    )


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"prompt": None}, "nothing to answer"),
        ({"messages": [{"role": "robot"}]}, "messages: message 1 needs a `role`"),
        ({"messages": HISTORY[:2]}, "has no result"),
        ({"messages": "hello"}, "is not a list, a column"),
        ({"tools": [{"name": "a"}]}, "lists its own tools"),
        ({"tools": [{"name": "a"}, {"name": "a"}]}, "two tools are named"),
        ({"tools": [{"name": "a", "parameters": {"type": "text"}}]}, "not a JSON Schema"),
        ({"toolbox": "counter.py:Countr"}, 'defines no "Countr"'),
        ({"toolbox": "counter.py:sqlite3"}, "cannot be made as Class(row)"),
        ({"scorers": [{"type": "toolbox"}]}, "a scorer by itself"),
        ({"user": {"model": "p/beta"}}, "a model and instructions"),
        ({"user": USER | {"model": "p/gamma"}}, 'user.model: no model "gamma"'),
        ({"scorers": [{"type": "tool_call", "name": "ad"}]}, 'declares no tool "ad"'),
    ],
)
def test_a_task_that_cannot_work_is_refused_with_its_line(project, keys, complaint):
    project.write("tasks/sum/counter.py", TOOLBOX)
    project.task(**{"kind": "conversation", "match": None, "toolbox": "counter.py:Counter"} | keys)
    error = project("validate", code=2).err
    assert complaint in error and "task.yaml:" in error


def test_a_runner_without_tools_is_refused(project):
    counting(project, TOOLBOX.replace("    tools = [", "    tools = lambda self: ["))
    project.models(runner="claude-cli", base_url=None)
    assert "use api or local" in project("validate", code=2).err


def test_proofs_are_played_against_the_toolbox_with_no_model(project):
    def add(n):
        return {"call": "add", "arguments": {"n": n}}

    right = [{"user": "Add one."}, add(1), "It is 1.", add(2), "It is 3."]
    counting(project, prompt=None, user=USER, reference=right, wrong=["It is 3.", [add(4)]])
    assert "1 of 1" in project.evals("tasks", "verify", "tasks").out

    counting(project, prompt=None, user=USER, reference=right[:3], wrong=[[add(3)]])
    found = project.evals("tasks", "verify", "tasks", code=1).out
    assert "the reference fails" in found and "verdict: 1" in found and "wrong answer 1 passes" in found
    assert not project.server.calls


def test_the_shipped_conversations_are_proved(project):
    assert "15 of 15" in project.evals("tasks", "verify", REPOSITORY / "tasks/tea-shop").out
