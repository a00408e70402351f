"""Tasks that may be broken are named in every report, and can be skipped or mended at no cost."""

import json

THREE = {"model": ["p/alpha", "p/beta", "p/arbiter"]}


def with_rows(project, rows, **keys):
    project.write("tasks/sum/rows.jsonl", "".join(json.dumps({"q": q, "a": a}) + "\n" for q, a in rows))
    project.task(
        **{"dataset": "rows.jsonl", "prompt": "{{q}}", "match": {"type": "exact", "expected": "{{a}}"}} | keys
    )


def signs(project):
    project("run", code=None)
    project("reduce")
    return {each["task"]: each["signs"] for each in project.reduction()["suspects"]}


def test_a_wrong_expected_answer_is_shown_beside_the_agreed_one_and_skipped_in_one_line(project):
    rows = [("Capital 1?", "Lima"), ("Capital 2?", "Sydney"), ("Capital 3?", "Oslo"), ("Capital 4?", "Rome")]
    with_rows(project, rows, few_shot={"count": 2, "answer": "{{a}}"})
    project.experiment(THREE)
    wordings = {"alpha": "Canberra", "beta": "The capital is Canberra.", "arbiter": "**canberra**"}

    def script(call):
        question = call.items[-1]["content"]
        return wordings[call.model] if "2" in question else dict(rows)[question]

    project.server.script = script
    printed = project("all").out

    (suspect,) = project.reduction()["suspects"]
    assert [suspect[key] for key in ("task", "expected", "agreed")] == ["sum-2", "Sydney", "Canberra"]
    assert [each["pass_rate"] for each in project.reduction()["variants"]] == [0.75] * 3
    assert "1 task may be broken: sum-2. Without it the ranking would not change." in printed
    for name in ("report.md", "report.html"):
        assert "All 3 models answered" in (project.run_directory() / name).read_text()
    assert "Canberra" in project("query", "select agreed from suspects").out

    project.experiment(THREE, skip=["sum-2"])
    project("all")
    assert (project.reduction()["counts"]["tasks"], project.reduction()["suspects"]) == (3, [])
    assert len(project.server.calls) == 12
    project.evals("verify", project.run_directory() / "bundles")


def test_skip_names_tasks_that_exist_and_leaves_one(project):
    project.dataset(2)
    project.experiment(skip="sum-3")
    assert 'skip: no task "sum-3"' in project("validate", code=2).text
    project.experiment(skip=["sum-1", "sum-2"])
    assert "this leaves no task" in project("validate", code=2).text


def test_skipping_a_task_of_a_sample_draws_no_other(project):
    project.dataset(9)
    project.experiment(sample=3)
    first, *others = (task.id for task in project.plan().tasks)
    project.experiment(sample=3, skip=first)
    assert [task.id for task in project.plan().tasks] == others


def test_one_model_is_one_witness_however_often_it_runs(project):
    with_rows(project, [("a", "1"), ("b", "2"), ("c", "3")])
    agents = {"x": {"prompt": "Be brief. {{prompt}}"}, "y": {"prompt": "Be right. {{prompt}}"}}
    project.experiment({"repetitions": 2, "agent": ["x", "y"]}, agents=agents)
    project.server.script = lambda call: {"a": "1", "b": "2", "c": "9"}[call.prompt[-1]]
    assert signs(project) == {}
    assert project.reduction()["counts"]["failed"] == 4


def test_refusals_habits_and_different_mistakes_are_no_agreement(project):
    with_rows(project, [(str(n), f"word{n}") for n in range(7)])
    project.experiment({"model": ["p/alpha", "p/beta"]})
    replies = ["I don't know.", "I cannot help with that.", "banana", "banana", "banana", "Word5.", None]
    project.server.script = lambda call: replies[int(call.prompt)] or call.model
    assert signs(project) == {}


def test_the_report_says_when_the_ranking_rests_on_the_suspects(project):
    with_rows(project, [(str(n), str(n + 100 * (n < 2))) for n in range(24)])
    project.experiment(THREE)

    def script(call):
        n = int(call.prompt)
        if call.model == "alpha":  # It has learnt the dataset by heart, mistakes and all.
            return "0" if n in (4, 5) else str(n + 100 * (n < 2))
        return "-1" if n in {"beta": [3], "arbiter": [6, 7, 8]}[call.model] else str(n)

    project.server.script = script
    assert signs(project) == {"sum-1": ["models_agree"], "sum-2": ["models_agree"]}
    without = project.reduction()["without_suspects"]
    assert [(each["model"], round(22 * each["pass_rate"])) for each in without["ranking"]] == [
        ("p/beta", 21),
        ("p/alpha", 20),
        ("p/arbiter", 19),
    ]
    assert (
        "the ranking would change, to p/beta, p/alpha" in (project.run_directory() / "report.md").read_text()
    )


def test_a_weak_model_that_passes_where_a_strong_one_fails(project):
    project.dataset(24)
    project.experiment({"model": ["p/alpha", "p/beta"]})

    def script(call):
        n = call.prompt.split()[-1]
        return n if (call.model == "alpha") == (n != "3") else "no"

    project.server.script = script
    assert signs(project) == {"sum-4": ["weak_beat_strong"]}


def test_duplicates_that_expect_different_answers(project):
    with_rows(project, [("2 + 2", "4"), ("2  +  2", "5"), ("3 + 3", "6"), ("3 + 3", "6.0"), ("1 + 1", "2")])
    project.server.script = lambda call: "4"
    assert signs(project) == {"sum-1": ["conflicting_duplicate"], "sum-2": ["conflicting_duplicate"]}


def test_a_tiny_pass_and_a_check_that_breaks(project):
    project.write("tasks/sum/check.py", "def is_fine(output, row):\n    return 1 / int(row['a']) > 0\n")
    rows = [("a", "1"), ("b", "1"), ("c", "1"), ("d", "0")]
    with_rows(project, rows, match=None, scorers=[{"type": "python", "use": "check.py:is_fine"}])
    project.server.script = lambda call: "ok" if call.prompt == "b" else "A full and careful answer. " * 9
    assert list(signs(project).items()) == [("sum-4", ["broken_check"]), ("sum-2", ["tiny_pass"])]
