import json

from tests.importing.logs import attempts, cells, imported, rows


def trial(project, folder, rewards, agent="terminus-2", steps=None, **more):
    result = {
        "task_name": folder.rpartition("/")[2].partition("__")[0],
        "trial_name": folder,
        "agent_info": {"name": agent, "model_info": {"name": "m"}},
        "agent_result": {"n_input_tokens": 100, "n_cache_tokens": 60, "n_output_tokens": 7},
        "verifier_result": rewards and {"rewards": rewards},
    }
    project.write(f"{folder}/result.json", json.dumps(result | more))
    if steps:
        project.write(f"{folder}/agent/trajectory.json", json.dumps({"steps": steps}))


def fault(name):
    return {"exception_info": {"exception_type": name, "exception_message": "it broke"}}


def test_a_trial_counts_as_it_does_in_harbors_mean(project):
    trial(project, "job/a__1", {"style": 0.5, "reward": 1})
    trial(project, "job/a__2", {"reward": 1}, **fault("AgentTimeoutError"))
    trial(project, "job/b__1", None, **fault("RewardFileNotFoundError"))
    trial(project, "job/b__2", {"reward": 1}, reward_valid=False, **fault("ApiError"))
    project.write("job/c__1/trial.log", "")
    assert "job/c__1: a trial that has not ended" in imported(project, "harbor", "job").err
    found = [result for _, result in sorted(cells(project).items())]
    assert [each["outcome"]["status"] for each in found] == ["pass", "pass", "fail", "invalid"]
    assert [each["outcome"]["metrics"]["style"]["value"] for each in found[:3]] == [0.5, 0, 0]
    assert found[2]["execution"]["agent_error"] == "RewardFileNotFoundError: it broke"
    usage = found[0]["execution"]["session"]["usage"]
    assert (usage["input"], usage["cache_read"], usage["output"]) == (40, 60, 7)


def test_an_agents_jobs_are_one_variant_unless_they_ran_the_same_task(project):
    for folder in ("jobs/1/a__1", "jobs/2/b__1", "jobs/3/a__1"):
        trial(project, folder, {"reward": 1})
    imported(project, "harbor", "jobs")
    assert [list(row)[-2:] for row in rows(project)] == [
        ["attempts of terminus-2/m", "attempts of terminus-2/m-2"]
    ]
    (other,) = rows(project, "tasks-2/new/rows.jsonl")
    assert other["id"] == "b" and attempts(other, "terminus-2/m")[0]


def test_a_job_that_lacks_a_few_tasks_stays_in_the_comparison(project):
    for number in range(10):
        trial(project, f"jobs/1/t{number}__1", {"reward": 1})
        if number:
            trial(project, f"jobs/2/t{number}__1", {"reward": 0}, agent="codex")
    project.write(
        "jobs/2/result.json", json.dumps({"stats": {"evals": {"codex": {"metrics": [{"mean": 0}]}}}})
    )
    said = imported(project, "harbor", "jobs").out
    assert "lack 1 more" in said and "Harbor gave codex in 2: mean 0" in said
    assert len(rows(project)) == 10


def test_a_long_trajectory_is_kept_in_a_file_that_cannot_change_unseen(project):
    call = {"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "ls"}}
    steps = [
        {"source": "user", "message": "List the files."},
        {
            "source": "agent",
            "message": "",
            "tool_calls": [call],
            "observation": {"results": [{"content": "x" * 20_000}]},
        },
        {"source": "agent", "message": "Done."},
    ]
    trial(project, "job/a__1", {"reward": 1}, steps=steps)
    imported(project, "harbor", "job")
    assert rows(project)[0]["messages"] == [{"role": "user", "content": "List the files."}]
    cells(project)
    (data,) = (
        json.loads(path.read_text()) for path in project.directory.glob("runs/new/*/cells/*/data.json")
    )
    assert data["tool_calls"] == [{"name": "bash", "arguments": {"command": "ls"}}]
    assert [turn["role"] for turn in data["messages"]] == ["user", "assistant", "tool", "assistant"]
    (transcript,) = project.directory.glob("experiments/new/transcripts/*")
    transcript.write_text("[]")
    assert "has changed" in project.evals("run", "experiments/new", "--rerun", code=2).err


def test_a_directory_with_no_trial_is_refused(project):
    assert "has no Harbor trials" in imported(project, "harbor", "tasks", code=2).err
