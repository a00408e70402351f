"""A row's values reach every key as they were meant, and never anything that is run."""

import json

import pytest

from evals_dagster.errors import UsageError

JINJA = {"template": "jinja"}


def one(**row):
    return {"r.jsonl": json.dumps({"q": "x", "a": "y"} | row)}


@pytest.mark.parametrize(
    "title", ["Customer's message", "Context:", "(a) part", "a.b", "größe [m]", "# of x | y", "问题"]
)
def test_any_column_can_be_named(folder, title):
    assert folder.pairs({"r.csv": f"{title},a\nx,1\n"}, prompt=f"Q: {{{{ {title} }}}}") == [("Q: x", "1")]


def test_a_slip_in_such_a_name_is_refused_and_other_braces_stay(folder):
    assert "did you mean" in folder.refusal(
        one(**{"Customer's message": "m"}), prompt="{{Customers' message}}"
    )
    assert folder.pairs(one(), prompt='{{q}} {{"k": 1}}')[0][0] == 'x {{"k": 1}}'
    assert "names no column, and stays as written" in folder.warnings[0]


@pytest.mark.parametrize("keys", [{}, JINJA])
def test_the_escape_for_braces_is_named_and_works(folder, keys):
    assert 'write {{"{{name}}"}}' in folder.refusal(one(), prompt="{{q}} {{name}}")
    assert folder.pairs(one(), prompt='{{q}} {{"{{name}}"}}', **keys)[0][0] == "x {{name}}"


def test_tags_groups_and_numbers_are_filled(folder):
    keys = {
        "tags": ["{{Category}}"],
        "groups": {"c": "{{category}}", "e": "{{e}}"},
        "check_timeout_seconds": "{{n}}",
    }
    (task,) = folder.load(one(category="law", n=5, e=""), **keys)
    assert (task.tags, task.groups, task.check_timeout_seconds) == (("law",), {"c": "law", "e": "(blank)"}, 5)


@pytest.mark.parametrize("keys", [{}, JINJA])
def test_a_list_stays_a_list_only_for_a_key_that_takes_one(folder, keys):
    (task,) = folder.load(one(q=[1, "b"], a=["Oslo", "Christiania"]), wrong="{{a}}", **keys)
    assert (task.prompt, task.check.settings["expected"]) == ('[1, "b"]', ["Oslo", "Christiania"])
    assert [answer.text for answer in task.wrong] == ["Oslo", "Christiania"]


def test_json_and_mappings_are_expected_as_text_as_their_stored_grades_have_them(folder):
    assert folder.pairs(one(a=[1, 2]), match={"type": "json", "expected": "{{a}}"})[0][1] == "[1, 2]"
    assert folder.pairs(one(a={"k": 1}))[0][1] == '{"k": 1}'


def test_a_structure_is_filled_with_typed_values(folder):
    match = {"type": "json", "expected": {"n": "{{a}}", "zip": "{{a | text}}", "list": "{{l | from_json}}"}}
    assert folder.pairs({"r.csv": "q,a,l\nx,12,[1]\n"}, match=match)[0][1] == {
        "n": 12,
        "zip": "12",
        "list": [1],
    }


def test_scorers_can_come_from_a_row_but_no_command_can(folder):
    keys = {"match": None, "scorers": "{{s}}"}
    (task,) = folder.load(one(s=[{"type": "contains", "expected": "y"}]), **keys)
    assert task.scorers[0].type == "contains"
    for scorer in ({"type": "command", "Command": "ls"}, {"type": "python", "use": "os:system"}):
        assert "a row cannot give a command" in folder.refusal(one(s=[scorer]), **keys)
    (task,) = folder.load(one(), kind="code", lang="py", match=None, check="echo {{q}}")
    assert "{{q}} stays as written" in folder.warnings[0]


@pytest.mark.parametrize("keys", [{}, JINJA])
def test_a_value_inside_a_pattern_can_be_escaped_and_is_warned_of(folder, keys):
    folder.load(one(a="(B)"), match={"type": "regex", "expected": "answer is {{a}}"}, **keys)
    assert "write {{a | regex_escape}}" in folder.warnings[0]
    for pattern, filled in (("is {{a | regex_escape}}", r"is \(B\)"), ("{{a}}", "(B)")):
        assert (
            folder.pairs(one(a="(B)"), match={"type": "regex", "expected": pattern}, **keys)[0][1] == filled
        )
        assert not folder.warnings


@pytest.mark.parametrize(
    ("separator", "values", "decimal", "expected"),
    [
        (";", ["3,142"], None, "could hold a decimal comma or a thousands separator"),
        (";", ["3,142"], ",", ["3.142"]),
        (";", ["3,142"], ".", ["3,142"]),
        (";", ["3,142", "2,5", "1.200", "-1 234,5"], None, ["3.142", "2.5", "1200", "-1234.5"]),
        (";", ["3,142", "2.75"], None, ["3,142", "2.75"]),
        (";", ["2,5", "2.75"], None, "r.csv:3: the decimal mark of '2.75'"),
        ("\t", ["2,125", "7"], None, ["2,125", "7"]),
        ("\t", ["0,125"], None, ["0.125"]),
    ],
)
def test_a_decimal_comma_is_read_or_asked_about(folder, separator, values, decimal, expected):
    files = {"r.csv": "".join(f"{q}{separator}{a}\n" for q, a in [("q", "a"), *enumerate(values)])}
    keys = {
        "dataset": {"file": "r.csv", "decimal": decimal},
        "match": {"type": "number", "expected": "{{a}}"},
    }
    if isinstance(expected, str):
        assert expected in folder.refusal(files, **keys)
    else:
        assert [number for _, number in folder.pairs(files, **keys)] == expected


def test_jinja_computes_with_the_row_and_prints_values_as_typed(folder):
    row = '{"q": {"items": ["u", "v"]}, "Full Answer": "so #### 4", "p": 1.10, "ok": true, "gap": null}'
    prompt = "{% for i in q.items %}{{ loop.index }}{{ i }} {% endfor %}"
    prompt += "{{ p }} {{ ok }} {{ gap or '-' }}{{ 1 if not ok }}\n"
    match = {"expected": "{{ full_answer.split('####')[-1] | trim }}"}
    assert folder.pairs({"r.jsonl": row}, prompt=prompt, match=match, **JINJA) == [
        ("1u 2v 1.10 true -\n", "4")
    ]


@pytest.mark.system
@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{{ q }", "task.yaml:3: prompt: not valid Jinja"),
        ("{{ qq }}!", "r.jsonl:1: prompt: 'qq' is undefined; did you mean \"q\"? (see task.yaml:3)"),
        ("{{ q.__class__.__mro__ }}", "unsafe"),
        ("{{ q.strip }}", "put () after it"),
        ("{{ q * 10**10 }}", "MiB of memory"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "s for a row"),
    ],
)
def test_jinja_is_held_to_its_limits(folder, monkeypatch, prompt, expected):
    monkeypatch.setattr("evals_dagster.limits.TEMPLATE_SECONDS", 0.2)
    assert expected in folder.refusal(one(), prompt=prompt, **JINJA)


def test_a_placeholder_with_no_dataset_is_warned_of(folder):
    folder.load()
    assert "{{q}} is sent as written" in folder.warnings[0]
    assert "no dataset to fill it from" in folder.refusal(**JINJA)


@pytest.mark.parametrize(
    ("last", "doubt"), [(",3", "puts nothing in the prompt"), ("Total,3", "like a total")]
)
def test_a_row_that_is_no_question_is_warned_of(folder, last, doubt):
    folder.load({"r.csv": f"q,a\nx,1\ny,2\n{last}\n"})
    (warning,) = folder.warnings
    assert "r.csv:4: " in warning
    assert doubt in warning


def test_an_edit_is_seen_while_the_error_of_an_earlier_load_is_kept(folder):
    """As a notebook keeps its last traceback."""
    with pytest.raises(UsageError) as kept:
        folder.load({"r.csv": "id,q,a\nx,old,1\nx,old,2\n"})
    assert "also defined" in str(kept.value)
    assert folder.pairs({"r.csv": "id,q,a\nx,old,1\n"}) == [("old", "1")]
    assert folder.pairs({"r.csv": "id,q,a\nx,new,1\n"}) == [("new", "1")]
