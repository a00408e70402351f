import io
import json

import pytest
import yaml

from evals_dagster.importing.inspect_logs import zipfile
from tests.importing.logs import assistant, attempts, cells, imported, rows, statuses, user


def sample(id, value, epoch=1, question=None, **more):
    question = question or f"Question {id}"
    reply = assistant([{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Four"}])
    return {
        "id": id,
        "epoch": epoch,
        "input": question,
        "target": "4",
        "messages": [user(question), reply],
        "output": {"model": "m", "choices": [{"message": reply, "stop_reason": "stop"}]},
        "scores": {"match": {"value": value}} if value is not None else None,
        **more,
    }


def write_log(project, name, samples, model="lab/m-1.5", status="success", **spec):
    header = {"status": status, "eval": {"task": "sums", "task_id": name, "model": model, **spec}}
    if name.endswith(".json"):
        return project.write(name, json.dumps(header | {"samples": samples}, indent=1))
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(header))
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return project.write(name, content.getvalue())


def test_logs_of_one_task_are_variants_that_show_their_own_accuracy(project):
    write_log(project, "logs/a.eval", [sample(1, "C"), sample(2, "P"), sample(1, "I", 2), sample(2, "C", 2)])
    write_log(project, "logs/b.json", [sample(1, "yes"), sample(2, 0)], model="lab/other")
    imported(project, "inspect", "logs")
    project.evals("all", "experiments/new")
    results = json.loads((project.directory / "runs/new/default/results.json").read_text())
    assert [variant["pass_rate"] for variant in results["variants"]] == [0.5, 0.5]
    assert results["counts"]["cells"] == 6 and not results["counts"]["invalid"]
    assert "0.625" in (project.directory / "runs/new/default/report.md").read_text()
    assert "not made by this run" in project.evals("verify", "runs/new/default/bundles").out
    assert not project.server.calls


def test_a_sample_that_inspect_did_not_score_is_invalid_and_one_with_no_text_keeps_its_score(project):
    samples = [
        sample(1, None, error={"message": "sandbox died"}),
        sample(2, float("nan")),
        sample(3, "C", messages=[], output={}),
    ]
    assert "no score match: 1" in imported(project, "inspect", write_log(project, "a.json", samples)).out
    assert [status for _, status in sorted(statuses(project).items())] == ["invalid", "invalid", "pass"]


def test_a_gap_in_a_log_is_reported_and_fails_no_command(project):
    imported(project, "inspect", write_log(project, "a.json", [sample(1, "C"), sample(2, None)]))
    for command in ("all", "run", "grade"):
        said = project.evals(command, "experiments/new").err
        assert "In 1 cell the log holds no attempt, or no score" in said and "infrastructure" not in said


def test_a_score_that_no_attempt_has_fails_the_run(project):
    imported(project, "inspect", write_log(project, "a.json", [sample(1, "C")]))
    task = project.directory / "experiments/new/task.yaml"
    task.write_text(task.read_text().replace("key: match", "key: macth"))
    said = project.evals("run", "experiments/new", code=1).err
    assert "1 of the cells are invalid" in said and "infrastructure" not in said


def test_models_that_ran_different_tasks_become_several_experiments(project):
    two = [sample(1, "C"), sample(2, "I")]
    for model, task in ("ax", "bx", "ay", "by", "cz"):
        write_log(project, f"logs/{model}{task}.json", two, model, task=task)
    write_log(project, "logs/aw.json", [sample(1, "C"), sample(1, "I", 2), sample(1, "I", 3)], "a", task="w")
    said = imported(project, "inspect", "logs").out
    assert "Then: evals all experiments/new/experiment-3.yaml" in said and "invalid" not in said
    for file in ("experiment.yaml", "experiment-2.yaml", "experiment-3.yaml"):
        project.evals("run", f"experiments/new/{file}")
    runs = sorted(project.directory.glob("runs/new*"))
    assert [len(list(run.glob("*/cells/*/result.json"))) for run in runs] == [8, 3, 2]


def test_a_short_trial_run_is_compared_on_its_own_samples_and_the_full_log_stays_whole(project):
    samples = [sample(number, "C") for number in range(5)]
    write_log(project, "logs/a.json", samples, "a")
    write_log(project, "logs/b.json", samples[:2], "b")
    assert "invalid" not in imported(project, "inspect", "logs").out
    assert [list(row)[-1] for row in rows(project)] == ["attempts of a"] * 5
    short = rows(project, "tasks-2/sums/rows.jsonl")
    assert [all(attempts(row, "a") + attempts(row, "b")) for row in short] == [True, True]


def test_a_model_of_the_project_can_join_an_import(project):
    imported(project, "inspect", write_log(project, "a.json", [sample(1, None)], "old"))
    path = project.directory / "experiments/new/experiment.yaml"
    experiment = yaml.safe_load(path.read_text())
    path.write_text(yaml.safe_dump(experiment | {"matrix": {"model": ["logged/old", "p/alpha"]}}))
    project.evals("run", "experiments/new")
    assert len(project.server.calls) == 1
    project.write("models.yaml", "providers: [")
    assert "models.yaml" in project.evals("validate", "experiments/new", code=2).err
    path.write_text(yaml.safe_dump(experiment))
    project.evals("validate", "experiments/new")


def test_shuffled_samples_are_paired_by_their_input(project):
    write_log(project, "logs/a.json", [sample(1, "C", question="x"), sample(2, "I", question="y")], "a")
    write_log(project, "logs/b.json", [sample(1, "C", question="y"), sample(2, "I", question="z")], "b")
    assert "lack 1 more" in imported(project, "inspect", "logs").out
    scores = {
        row["messages"][0]["content"]: [
            each and each["scores"]["match"]["score"] for each in (*attempts(row, "a"), *attempts(row, "b"))
        ]
        for row in rows(project)
    }
    assert scores == {"x": [1, None], "y": [0, 1], "z": [None, 0]}


def test_a_graders_tokens_are_not_the_models(project):
    def call(tokens):
        usage = {"input_tokens": tokens, "output_tokens": 1, "input_tokens_cache_read": 5}
        return {"event": "model", "model": "lab/m-1.5", "output": {"usage": usage}}

    events = [call(10), call(20), {"event": "span_begin", "type": "scorers"}, call(1000)]
    imported(project, "inspect", write_log(project, "a.eval", [sample(1, {"a": "C", "b": 7}, events=events)]))
    (result,) = cells(project).values()
    assert result["execution"]["session"]["usage"]["total_tokens"] == 42
    assert {name: each["value"] for name, each in result["outcome"]["metrics"].items()} == {
        "match.a": 1,
        "match.b": 7,
    }


def test_what_is_left_out_is_named_with_its_place(project):
    write_log(project, "logs/old.json", [sample(1, "I")], task_id="t", created="1", status="error")
    write_log(
        project,
        "logs/new.eval",
        [sample(1, "maybe")],
        task_id="t",
        created="2",
        config={"epochs_reducer": ["max"]},
    )
    said = imported(project, "inspect", "logs").err
    assert "logs/old.json: a log whose retry" in said and 'logs/new.eval: the reducer "max"' in said
    listed = (project.directory / "experiments/new/not-imported.txt").read_text()
    assert 'logs/new.eval:samples/1_epoch_1.json: a value of the score "match" that is not a number' in listed


@pytest.mark.parametrize("name", ["a.eval", "a.json"])
def test_a_log_that_is_cut_short_is_refused_and_nothing_is_written(project, name):
    path = write_log(project, name, [sample(1, "C"), sample(2, "C")])
    path.write_bytes(path.read_bytes()[:-60])
    assert f"error: {name}" in imported(project, "inspect", name, code=2).err
    assert [each.name for each in (project.directory / "experiments").iterdir()] == ["exp"]
