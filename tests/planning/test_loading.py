"""Spec files are read as typed, and every mistake is named by file, line, key and remedy."""

import pytest

from tests.support.project import EXPERIMENT

JUDGES = "judges: [{id: j, model: p/arbiter, rubric: ../../judges/rubric.yaml}]"
HEAD = "id: exp\ntask: ../../tasks\n"


def test_values_that_yaml_would_convert_stay_as_typed(project):
    project.write(
        EXPERIMENT,
        HEAD + "matrix: {model: p/alpha, thinking: [off, low]}\n"
        "judges: [{id: 007, model: p/arbiter, rubric: ../../judges/rubric.yaml}]\n",
    )
    project.write("judges/rubric.yaml", "version: 1.10\n")
    project.write(
        "tasks/sum/task.yaml", "id: 007\nkind: transform\nprompt: 1e3\nmatch: {type: exact, expected: no}\n"
    )
    plan = project.plan()
    assert plan.experiment.matrix.thinking == ["off", "low"]
    assert (plan.judges[0].id, plan.judges[0].rubric.version) == ("007", "1.10")
    assert (plan.tasks[0].id, plan.tasks[0].prompt) == ("007", "1e3")
    project.server.script = lambda call: "no"
    project("run")
    assert project.statuses() == ["pass", "pass"]


def test_sampling_settings_reach_the_provider_with_their_json_types(project):
    project.write(
        "models.yaml",
        f"""providers:
  p:
    runner: api
    base_url: {project.server.base_url}
    models: [{{id: alpha, sampling: {{temperature: .70, stop: ["1", end], logprobs: False}}}}]
""",
    )
    project("run")
    body = project.server.calls[0].body
    assert (body["temperature"], body["stop"], body["logprobs"]) == (0.7, ["1", "end"], False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "matrix:\n  model: [p/alpah]\n",
            ':4: matrix.model: no model "alpah" under provider "p"; did you mean "alpha"? '
            "(to use a new model, add {id: alpah} to that provider's `models`)",
        ),
        (
            "matrix:\n  model: [alpha]\n",
            ':4: matrix.model: "alpha" is not of the form provider/model; did you mean "p/alpha"?',
        ),
        (
            "matrix:\n  model: p/alpha\n  repetitons: 3\n",
            ':5: matrix.repetitons: unknown key; did you mean "repetitions"?',
        ),
        ("matrix: {model: p/alpha}\nid: again\n", ":4: id: given twice, first on line 1; keep one"),
        (
            "matrix:\n  model: p/alpha\n  thinking: [hihg]\n",
            ':5: matrix.thinking: "hihg" is not allowed; did you mean "high"?',
        ),
        (
            "matrix:\n  model: p/alpha\n  repetitions: 0\n",
            ':5: matrix.repetitions: "0" should be greater than or equal to 1',
        ),
        ("matrix:\n  model: [p/alpha, p/alpha]\n", ':4: matrix.model: "p/alpha" is listed twice'),
        ("matrix:\n  thinking: off\n", ":3: matrix.model: missing; add this key"),
        (
            "matrix:\n\tmodel: p/alpha\n",
            ":4: not valid YAML (found character that cannot start any token); indent",
        ),
        (
            "matrix: {model: p/alpha, mode: fuson}\n",
            ':3: matrix.mode: no mode "fuson"; did you mean "fusion"?',
        ),
        (
            "matrix: {model: p/alpha}\nmodes:\n  deep: {budgte: 2}\n",
            ':5: modes.deep.budgte: unknown key; did you mean "budget"?',
        ),
        ("matrix: {model: p/alpha}\nagents:\n  terse: nowhere.md\n", ":5: agents.terse: cannot read"),
        ("matrix: {model: p/alpha}\nbudget: {usd: 5}\n", ":4: budget.usd: p/alpha has no price"),
        ("matrix: {model: p/alpha}\n---\nid: two\n", ":5: a second YAML document"),
    ],
)
def test_a_mistake_is_named_before_any_call(project, text, expected):
    project.write(EXPERIMENT, HEAD + text)
    assert f"error: {EXPERIMENT}{expected}" in project("run", code=2).err
    assert not project.server.calls


def test_a_mistake_in_a_task_names_the_task_file(project):
    project.write("tasks/sum/task.yaml", "id: sum\nkind: transform\nprompt: hi\ninput: gone.txt\n")
    assert "tasks/sum/task.yaml:4: input: cannot read tasks/sum/gone.txt" in project("validate", code=2).err


def test_a_key_typed_in_the_wrong_place_is_not_echoed(project):
    for wrong in ("sk-secret-value", {"env": "sk-secret-value"}):
        project.models(api_key=wrong)
        error = project("validate", code=2).err
        assert "api_key" in error
        assert "sk-secret" not in error


def test_files_as_windows_and_people_write_them_give_the_same_cells(project):
    project.experiment({"thinking": ["high"]})
    clean = {cell.id: cell.spec_hash(None) for cell in project.plan().cells.values()}
    project.write(
        EXPERIMENT,
        "\ufeff---\r\nschema_version: '2'\r\nID: exp\r\n\r\nTask: ../../tasks\r\nMatrix:\r\n  Model: p/alpha\r\n"
        "  thinking: High\r\n  repetitions: '1'\r\njudges:\r\n",
    )
    assert {cell.id: cell.spec_hash(None) for cell in project.plan().cells.values()} == clean


def test_anchors_and_merges_work(project):
    project.write(
        "models.yaml",
        f"""providers:
  q: &shared {{runner: api, base_url: "{project.server.base_url}", concurrency: 2, models: [{{id: alpha}}]}}
  p: {{<<: *shared, concurrency: 3}}
""",
    )
    assert project.plan().endpoints["p/alpha"].provider.concurrency == 3


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BOMB, "aliases expanded"),
        ("a: " + "[" * 70 + "]" * 70, "nested deeper than the limit of 64"),
        ("a: " + "[" * 100_000, " nest"),
        ("#" * (4 * 2**20 + 1), "over the limit of 4 MiB"),
        (
            HEAD + "matrix: {model: p/alpha, repetitions: 1000000000000}",
            "cells are over the limit of 100,000",
        ),
        (
            HEAD + f"matrix: {{model: p/alpha, repetitions: 500, agent: {list(range(30))}}}\n" + JUDGES,
            "judging.max_pairs",
        ),
        (HEAD.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["aliases", "nesting", "endless nesting", "size", "cells", "pairs", "utf-16"],
)
def test_input_past_a_limit_is_refused(project, text, expected):
    project.write(EXPERIMENT, text)
    assert expected in project("validate", code=2).err


@pytest.mark.parametrize("run_id", ["../out", "/tmp/out", "..", "a/b", ""])
def test_a_run_id_cannot_lead_outside_runs(project, run_id):
    assert "cannot name a directory" in project("run", "--run-id", run_id, code=2).err
    assert not (project.directory / "runs").exists()


def test_experiment_and_task_ids_cannot_lead_outside_runs(project):
    project.write("tasks/sum/task.yaml", {"id": "../../../task", "kind": "transform", "prompt": "hi"})
    project.experiment(id="../../escape")
    project("run")
    (result,) = project.directory.parent.rglob("result.json")
    assert result.resolve().parents[4] == project.directory / "runs"


def test_validate_warns_of_an_axis_without_effect(project):
    project.models(compat={"supportsReasoningEffort": False})
    project.experiment({"thinking": ["off", "high"], "agent": ["one", "two"]})
    warnings = project("validate").err
    assert "thinking has no effect on p/alpha: off and high" in warnings
    assert "agent has no effect: one and two" in warnings
    project("run")
    assert len(project.server.calls) == 4, "the levels never share a reply"


def test_validate_is_silent_when_every_axis_has_an_effect(project):
    project.write("experiments/exp/one.md", "Be brief.")
    project.experiment({"thinking": ["off", "high"], "agent": ["one", "two"]}, agents={"one": "one.md"})
    assert project("validate").err == ""


def test_validate_counts_what_a_run_then_does(project):
    project.dataset(3)
    project.experiment({"repetitions": 2}, judged=True)
    out = project("validate").out
    assert "3 tasks, 12 cells, 6 pairs" in out
    assert "model calls for cells: 12\n" in out
    assert "model calls for judges: 12," in out
    project.server.script = lambda call: '{"metrics": {"fidelity": "A"}, "overall": "A"}'
    project("run")
    project("judge")
    assert len(project.server.calls) == 24


@pytest.mark.parametrize("name", ["judges/rubric.yaml", "tasks/suite.json", "models.yaml", EXPERIMENT])
def test_an_empty_file_is_never_taken_for_defaults(project, name):
    project.experiment(judged=True)
    project.write(name, "")
    assert f"{name}:1: " in project("validate", code=2).err


def test_without_judges_too_many_pairs_are_sampled_and_not_refused(project):
    project.experiment({"repetitions": 500, "agent": list(map(str, range(30)))})
    assert "15000 cells, 100000 pairs" in project("validate").out


@pytest.mark.parametrize(
    ("mode", "calls"),
    [("fusion", "4 to 5"), ("escalate", "2 to 6"), ("deep", "2 to 5"), ("codeact", "2 to 10")],
)
def test_validate_counts_the_calls_of_each_mode_beside_solos(project, mode, calls):
    project.experiment({"mode": [mode], "baseline_repetitions": 1})
    assert f"model calls for cells: {calls}\n" in project("validate").out


def test_validate_refuses_a_schedule_that_dagster_would(project):
    project.experiment(automation={"schedule": "every day"})
    assert "is not a cron line" in project("validate", code=2).err
    project.experiment(automation={"schedule": "0 6 * * MON"})
    project("validate")


def test_an_agents_file_that_holds_the_prompt_words_the_users_message(project):
    project.dataset(1)
    project.write("experiments/exp/system.md", "Be brief about {{n}}.")
    project.write("experiments/exp/wording.md", "Question: {{ Prompt }}\nAnswer:\n")
    agents = {"system": "system.md", "wording": "wording.md"}
    project.experiment({"agent": list(agents)}, agents=agents)
    assert 'the agent "system" is sent {{n}} as written' in project("all").err
    assert sorted([m["content"] for m in call.body["messages"]] for call in project.server.calls) == [
        ["Be brief about {{n}}.", "Say 0"],
        ["Question: Say 0\nAnswer:"],
    ]
    project.evals("verify", project.run_directory() / "bundles")


@pytest.mark.parametrize(("reasoning", "warned"), [(None, False), (False, True)])
def test_pi_is_sent_a_level_unless_the_model_cannot_think(project, reasoning, warned):
    project.models(runner="pi-container", models=[{"id": "alpha", "reasoning": reasoning}])
    project.experiment({"thinking": ["low", "high"]})
    assert ("thinking has no effect" in project("validate").err) is warned
