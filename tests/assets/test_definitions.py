import dagster as dg
import pytest

from evals_dagster.assets.graph import range_tags
from tests.support.code_location import code_location
from tests.support.deployment import VERDICT

JOBS = [
    "run_cells",
    "judge_pairs",
    "record_preferences",
    "record_labels",
    "record_explanations",
    "reduce",
    "bundle_cells",
    "bundle_run",
    "report",
    "all",
]


def values(record):
    return {name: entry.value for name, entry in record.metadata.items()}


@pytest.mark.parametrize("models", [["p/alpha"], ["p/alpha", "p/beta"]], ids=["no pairs", "no judges"])
@pytest.mark.system
def test_every_job_runs_without_pairs_or_judges(project, server, models):
    project.experiment({"model": models})
    with code_location(project) as location:
        assert set(location.repository.job_names) == {"__ASSET_JOB", *(f"exp__{job}" for job in JOBS)}
        for name in JOBS:
            partitions = location.repository.get_job(f"exp__{name}").partitions_def
            tags = partitions and range_tags(partitions.get_partition_keys())
            assert location.execute(f"exp__{name}", tags=tags).success, name
    assert len(server.calls) == len(models)
    project.evals("verify", project.run_directory() / "bundles")


def test_a_verdict_depends_on_exactly_its_two_cells_and_a_cell_on_its_own_task_file(project):
    project.dataset(3)
    project.task("other")
    project.experiment({"repetitions": 2}, judged=True)
    with code_location(project) as location:
        graph = location.repository.asset_graph

    def parents(child, partition, parent):
        keys = [dg.AssetKey(["exp", name]) for name in (parent, child)]
        return set(
            graph.get_parent_partition_keys_for_child(partition, *keys).partitions_subset.get_partition_keys()
        )

    for pair in project.plan().pairs.values():
        assert parents("verdicts", pair.id, "cell_outputs") == {pair.left.id, pair.right.id}
        assert parents("verdicts", pair.id, "rubrics") == {"j"}
    assert parents("cell_outputs", "sum-2-p-beta-off-default-r2", "tasks") == {"sum"}
    assert parents("cell_outputs", "sum-2-p-beta-off-default-r2", "experiment") == {"p/beta off default solo"}
    assert graph.get(dg.AssetKey(["exp", "tasks"])).metadata["digests"].value.keys() == {"sum", "other"}
    assert all(node.description and node.group_name == "exp" for node in graph.asset_nodes)


@pytest.mark.system
def test_a_launch_from_dagster_writes_the_records_and_files_that_the_command_does(project, server):
    project.experiment(judged=True)
    server.script = lambda call: VERDICT if call.model == "arbiter" else "![x](http://localhost/x) <b>4</b>"
    project("all", "--run-id", "command")
    with code_location(project) as location:
        assert location.execute("exp__all").success
        # The stage jobs of the code location, rather than those that the command builds.
        for job, keys in (("run_cells", project.plan().cells), ("judge_pairs", project.plan().pairs)):
            assert location.execute(f"exp__{job}", tags=range_tags(list(keys))).success

    for asset in ("cell_outputs", "verdicts"):
        newest = {(values(record)["run_id"], record.partition): record for record in project.records(asset)}
        for (_, partition), record in newest.items():
            other = newest["command", partition]
            assert (record.tags.keys(), record.metadata.keys()) == (other.tags.keys(), other.metadata.keys())
            assert not any(isinstance(entry, dg.MarkdownMetadataValue) for entry in record.metadata.values())

    def files(run_id):
        paths = (
            path.relative_to(project.run_directory(run_id))
            for path in project.run_directory(run_id).rglob("*")
        )
        return {path for path in paths if path.parts[0] not in ("invocations", "spending", "plans")}

    assert files("default") == files("command")
    reduction = values(project.records("reduction")[-1])
    assert reduction["report"] == (project.run_directory() / "report.md").read_text()
    assert reduction["mean_tokens/p/alpha off default solo"] == 15
    assert "![x](http" not in reduction["report"]


@pytest.mark.system
def test_the_launchpad_sets_the_run_id_stub_and_rerun(project, server):
    def launch(**config):
        with code_location(project) as location:
            run_config = {"resources": {"run": {"config": {"run_id": "mine", **config}}}}
            assert location.execute(
                "exp__run_cells", run_config, range_tags(list(project.plan().cells))
            ).success
        return len(server.calls), [result["run"]["stub"] for result in project.results("mine").values()]

    assert [launch(stub=True), launch(), launch(), launch(rerun=True)] == [
        (0, [True]),
        (1, [False]),
        (1, [False]),
        (2, [False]),
    ]


def test_odd_names_load_and_a_clash_or_a_bad_schedule_spoils_only_its_own_experiment(project):
    project.task("a, b...[c]|é")
    experiments = {
        "1": {"id": "my-exp"},
        "2": {"id": "my_exp"},
        "3": {"id": "cron", "automation": {"schedule": "every day"}},
        "4": {"id": "実験 v1.2"},
        "5": {"id": "class"},
    }
    for directory, keys in experiments.items():
        common = {"task": "../../tasks", "matrix": {"model": "p/alpha"}}
        project.write(f"experiments/{directory}/experiment.yaml", keys | common)
    with code_location(project) as location:
        nodes = list(location.repository.asset_graph.asset_nodes)
        assert len([job for job in location.repository.get_all_jobs() if job.name.endswith("__all")]) == 4
    broken = {
        node.key.path[1]: node.metadata["error"] for node in nodes if node.group_name == "broken_experiments"
    }
    assert broken.keys() == {"2", "3"}
    assert "rename one" in broken["2"] and "is not a cron line" in broken["3"]


def test_a_project_without_experiments_loads(project):
    (project.directory / "experiments/exp/experiment.yaml").unlink()
    with code_location(project) as location:
        assert location.tick("observe_sources") == location.tick("close_dead_runs") == []


def test_rows_that_an_edit_of_their_dataset_left_alone_are_recorded_anew_and_not_paid_for(project, server):
    project.dataset(3)
    project("run")
    project("run")
    assert len(project.records("cell_outputs")) == 3, "with nothing to do, no run"
    project.write("tasks/sum/rows.jsonl", '{"n": 0}\n{"n": 1}\n{"n": 7}\n')
    project("run")
    before, after = project.records("cell_outputs")[:3], project.records("cell_outputs")[3:]
    assert len(server.calls) == 4 and len(after) == 3
    pointer = "dagster/input_event_pointer/exp/tasks"
    assert {record.tags[pointer] for record in before}.isdisjoint(record.tags[pointer] for record in after)


def test_the_job_like_the_command_asks_for_the_judges_key_before_it_pays_for_a_cell(project, server):
    provider = {"runner": "api", "base_url": server.base_url, "models": [{"id": "alpha"}, {"id": "beta"}]}
    project.write(
        "models.yaml", {"providers": {"p": provider, "q": provider | {"api_key": {"env": "MADE_UP_KEY"}}}}
    )
    judges = [{"id": "j", "model": "q/alpha", "rubric": "../../judges/rubric.yaml"}]
    project.experiment(judged=True, judges=judges)
    assert "MADE_UP_KEY" in project("all", code=2).err
    with code_location(project) as location:
        assert not location.execute("exp__all").success
    assert server.calls == []


def test_dagsters_cli_may_take_a_range_of_any_partitioned_asset(project):
    project.experiment(judged=True)
    with code_location(project) as location:
        graph = location.repository.asset_graph
        nodes = [graph.get(key) for key in graph.materializable_asset_keys]
    assert [node.backfill_policy.policy_type.name for node in nodes if node.is_partitioned] == [
        "SINGLE_RUN"
    ] * 6
