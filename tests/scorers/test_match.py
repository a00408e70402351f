import asyncio

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.planning.task_loading import load_tasks
from evals_dagster.sandboxes.choice import NO_SANDBOX
from evals_dagster.scorers.grade import check
from evals_dagster.spec.task import Answer


@pytest.fixture
def matched(tmp_path):
    def matched(match, reply):
        (tmp_path / "task.yaml").write_text(f"id: t\nkind: transform\nprompt: Say it.\nmatch: {{{match}}}\n")
        return asyncio.run(check(load_tasks(["."], tmp_path)[0], Answer(reply), NO_SANDBOX))

    return matched


@pytest.mark.parametrize(
    ("match", "right", "wrong"),
    [
        ("expected: no", [" no\n"], ["No", "no.", "False", ""]),
        ("type: exact, expected: 007", ["007"], ["7"]),
        ("type: exact, expected: null", ["null"], ["None"]),
        ("type: Exact, expected: straße, ignore_case: true", ["STRASSE"], ["strase"]),
        ("type: contains, expected: Oslo", ["It is Oslo."], ["oslo"]),
        ("type: contains, expected: no, whole_words: true", ["Well, no."], ["I do not know"]),
        ("type: contains, expected: C++, whole_words: true, ignore_case: true", ["c++!"], ["ObjC++"]),
        (r"type: regex, expected: '^a\d*$'", ["a12\n"], ["ba1"]),
        ("type: regex, expected: 'x*'", ["y"], [" "]),
        (
            "type: number, expected: 1200",
            ["1,200", "3 * 400 = $1200.00.", "1.2e3"],
            ["1200 or 7", "-1200", "x"],
        ),
        ("type: number, expected: -0.5", ["-.5", "It is \N{MINUS SIGN}0.50", "-$0.5"], ["0.5", "1-0.5"]),
        ("type: number, expected: 0.3, tolerance: 0.1", ["0.4", "0.2"], ["0.41", "9" * 9000]),
        ("type: number, expected: 9007199254740993", ["9007199254740993"], ["9007199254740992"]),
        (
            "type: json, expected: {a: [1, true], b: '2'}",
            ['{"b": "2", "a": [1.0, true]}', 'Here:\n```json\n{"a": [1, true], "b": "2"}\n```'],
            ['{"a": [1, 1], "b": "2"}', '{"a": [1, true], "b": 2}', "[" * 100_000, "1e" + "9" * 30],
        ),
        ("type: json, expected: '[null]'", ["[ null ]"], ["[]"]),
    ],
)
def test_tells_right_from_wrong(matched, match, right, wrong):
    assert [reply for reply in right + wrong if matched(match, reply).passed] == right


@pytest.mark.system
def test_a_pattern_that_backtracks_for_ever_fails_the_reply(matched):
    assert not matched("type: regex, expected: '^(a|aa)+$'", "a" * 200 + "b").passed


def test_a_mode_learns_only_that_it_failed(matched):
    assert matched("expected: Oslo", "Bern") == matched("type: number, expected: 4", "5")


@pytest.mark.parametrize(
    ("match", "complaint"),
    [
        ("type: regex, expected: '('", "not a regular expression"),
        ("type: regex, expected: 'a{99999999}'", "10,000 times"),
        ("type: number, expected: four", "not a number"),
        ("type: json, expected: '{'", "not JSON"),
        ("type: contains, expected: ' '", "empty"),
        ("type: exact, expected: {a: b}", "only type json"),
        ("type: exact, expected: '1', tolerance: 1", "only to type number"),
        ("type: exact, expect: a", 'did you mean "expected"'),
    ],
)
def test_an_expectation_that_cannot_work_is_refused_with_its_line(matched, match, complaint):
    with pytest.raises(UsageError, match=rf"task\.yaml:4: match.*{complaint}"):
        matched(match, "")
