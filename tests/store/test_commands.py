"""The commands, the Python API and the assets, on either store."""

import json
import shutil
import subprocess
import sys

import pytest

import evals_dagster as evals
from evals_dagster.engine import head_start
from evals_dagster.store.base import files_under
from evals_dagster.store.run_store import RunStore
from tests.support.buckets import as_new_process
from tests.support.model_server import Say
from tests.support.project import EXPERIMENT, clean_environment, inside

VERDICT = json.dumps({"metrics": {"fidelity": "tie"}, "overall": "tie", "rationale": "Equal."})


@pytest.fixture
def project(project, either_store):
    project.dataset(3)
    project.server.script = lambda call: VERDICT if call.model == "arbiter" else call.prompt.split()[-1]
    project.store = lambda run_id="default": RunStore.at(project.directory / "runs", "exp", run_id)

    def move_to_another_machine():
        """Where the run is in a bucket, only the project's files come along."""
        if either_store == "bucket":
            as_new_process()
            assert not project.run_directory().exists()
            shutil.rmtree(project.directory / "runs", ignore_errors=True)

    project.move = move_to_another_machine
    return project


@pytest.mark.system
def test_a_run_is_made_in_steps_and_read_on_another_machine(project):
    project.experiment(judged=True)
    for command in ("run --no-grade", "grade", "judge", "reduce", "bundle --validate"):
        project(*command.split())
        project.move()
    assert len(project.server.calls) == 6 + 3 * 2
    assert "6 already finished" in project("all").out
    project.move()
    project("gate", "--min-pass-rate", "1")
    assert project("query", "SELECT count(*) FROM verdicts", "--format", "csv").out.split()[-1] == "3"
    assert [run["calls"] for run in json.loads(project("runs", "--format", "json").out)] == [12]
    assert "verified" in project.evals("verify", project.store().files.where("bundles")).out
    assert len(project.server.calls) == 12


def test_an_edit_keeps_history_and_going_back_pays_nothing(project):
    project("all")
    manifest = project.store().published.manifest()
    project.task(dataset="rows.jsonl", prompt="Please say {{n}}")
    project.move()
    assert "history/bundles/1" in project("all").out
    assert project.store().files.get("history/bundles/1/manifest.json") == manifest
    project.dataset(3)
    project.move()
    project("run")
    project("run", "--run-id", "second", "--reuse", "default")
    assert len(project.server.calls) == 6
    project.move()
    project("compare", "default", "second")
    shutil.rmtree(project.directory / "tasks")
    project("gate", "--as-run", "--min-pass-rate", "1")


def test_a_budget_holds_over_commands_on_several_machines(project):
    project.dataset(6)
    project.models(concurrency=1)
    project.server.script = lambda call: Say("0", input=10, output=5)
    project.experiment(budget={"tokens": 40})
    for shard in ("1/2", "2/2"):
        said = project("run", "--filter", f"shard={shard}", code=None).err
        project.move()
    assert "budget is spent (45 of 40" in said and len(project.server.calls) == 3


def test_bundles_merge_into_another_run(project, tmp_path):
    project("all")
    shutil.copytree(project.store().published.bundles, tmp_path / "bundles")
    project("merge", tmp_path / "bundles", "--run-id", "merged")
    project.move()
    assert "3 already finished" in project("all", "--run-id", "merged").out


@pytest.mark.system
def test_python_runs_and_gates(project):
    with inside(project.directory):
        run = evals.evaluate(
            [{"n": "1"}],
            id="mine",
            prompt="Say {{n}}",
            models=["p/alpha"],
            scorers=[{"type": "exact", "expected": "{{n}}"}],
        )
    run.gate(min_pass_rate=1)
    assert (run.directory / "report.html").is_file()
    project.move()
    project.evals("gate", "mine", "--min-pass-rate", "1")


@pytest.mark.long
def test_a_real_command_records_every_cell_and_bundle_in_dagster(project):
    project.dataset(count := head_start.FEWEST_CELLS)
    command = project.spawn("all", EXPERIMENT)
    said = command.communicate()[0]
    assert command.returncode == 0, said
    for asset in ("cell_outputs", "cell_bundles"):
        assert len({record.partition for record in project.records(asset)}) == count
    assert {record.metadata["status"].value for record in project.records("cell_outputs")} == {"pass"}
    assert sum(key.endswith(".tar.gz") for key in files_under(project.store().files, "bundles")) == count + 1


@pytest.mark.system
def test_dagster_materializes_a_cell_that_another_machine_reads(project):
    cell_id, *_ = project.plan().cells
    (home := project.directory / "home").mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    select = ["-m", "evals_dagster.definitions", "--select", "exp/cell_outputs", "--partition", cell_id]
    subprocess.run(
        [sys.executable, "-m", "dagster", "asset", "materialize", *select],
        cwd=project.directory,
        env=clean_environment() | {"DAGSTER_HOME": str(home)},
        check=True,
    )
    project.move()
    assert project.store().result(cell_id).outcome.status == "pass"
