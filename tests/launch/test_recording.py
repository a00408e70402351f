"""How a command's events reach Dagster."""

import os
import pickle
import tempfile

import dagster as dg
import psutil
import pytest

from evals_dagster.engine.events import CaughtUp, ImageFound, Made, StageEnded, StageStarted
from evals_dagster.launch.feed import Feed, FileFeed, write_messages
from tests.support import recorders
from tests.support.model_server import Say
from tests.support.project import EXPERIMENT
from tests.support.waiting import eventually


@pytest.mark.system
def test_with_nothing_to_do_dagster_is_started_only_if_its_records_may_differ(project, monkeypatch):
    starts, start = [], recorders.LateRecorder.start
    monkeypatch.setattr(recorders.LateRecorder, "start", lambda self: (starts.append(self), start(self)))

    def starts_dagster(*options):
        starts.clear()
        project("run", *options)
        return bool(starts)

    assert [starts_dagster(), starts_dagster()] == [True, False]
    assert [starts_dagster("--run-id", "other"), starts_dagster(), starts_dagster()] == [True, True, False]
    with project.instance() as instance:
        instance.wipe_assets([dg.AssetKey(["exp", "cell_outputs"])])
    assert starts_dagster()
    assert [record.metadata["run_id"].value for record in project.records("cell_outputs")] == ["default"]


def test_an_image_that_is_built_during_the_stage_is_in_its_cells_lineage(project, monkeypatch):
    send = recorders.LateRecorder.send

    def with_an_image(recorder, messages):
        for message in messages:
            if isinstance(message, Made):
                send(recorder, [ImageFound("agent", "sha256:built")])
            send(recorder, [message])

    monkeypatch.setattr(recorders.LateRecorder, "send", with_an_image)
    project.models(runner="command", command="true", image="agent")
    project("run", "--stub")
    (record,) = project.records("cell_outputs")
    assert record.tags["dagster/input_data_version/exp/images"] == "sha256:built"


def test_the_feed_ends_at_a_message_that_its_killed_sender_left_torn():
    sent = [Made("a", "1"), Made("b", "2")]
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as file:
        write_messages(file, sent)
        file.write((1000).to_bytes(8) + pickle.dumps([Made("c", "3")]))
        file.flush()
        os.close(writing)
        assert list(iter(FileFeed(file.fileno(), reading, print).take, None)) == [*sent, CaughtUp()]
    os.close(reading)


def test_a_recorder_that_is_behind_writes_once_and_records_a_burst_of_ratings_once():
    rated = [StageStarted("preferences", id, (), {}) for id in "ab"]
    feed = Feed([rated[0], CaughtUp(), StageEnded("preferences"), rated[1], CaughtUp()])
    assert feed.is_superseded(feed.take())
    assert feed.take() == StageEnded("preferences")
    assert not feed.is_superseded(feed.take())
    assert [feed.take(), feed.take()] == [CaughtUp(), None]


@pytest.mark.system
def test_the_recorders_own_process_records_every_stage_under_the_run_that_the_cells_name(project):
    process = project.spawn("all", EXPERIMENT)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    with project.instance() as instance:
        runs = instance.get_runs(ascending=True)
    assert [(run.job_name, run.is_success) for run in runs] == [
        (f"exp__{job}", True) for job in ("run_cells", "reduce", "bundle_cells", "bundle_run")
    ]
    assert project.result()["run"]["dagster_run_id"] == runs[0].run_id


@pytest.mark.system
def test_what_a_killed_command_had_finished_is_recorded_and_its_run_fails(project):
    project.dataset(2)
    project.server.script = lambda call: Say("0", delay=600 if call.prompt == "Say 1" else 0)
    process = project.spawn("run", EXPERIMENT)
    eventually(lambda: (project.directory / "runs/.running").exists() and project.records("cell_outputs"))
    process.kill()
    process.communicate()

    def statuses():
        with project.instance() as instance:
            return [run.status.name for run in instance.get_runs()]

    eventually(lambda: statuses() == ["FAILURE"])
    assert [record.partition for record in project.records("cell_outputs")] == list(project.results())


@pytest.mark.system
def test_a_broken_instance_loses_no_result_and_is_named(project):
    project.write(".dagster/dagster.yaml", "no_such_setting: 1")
    process = project.spawn("run", EXPERIMENT)
    output = process.communicate()[0]
    assert process.returncode == 1 and len(project.results()) == 1
    assert "Dagster did not record them: .dagster/dagster.yaml" in output and "Traceback" not in output


@pytest.mark.system
def test_a_command_that_is_refused_leaves_no_instance_and_no_recorder(project):
    process = project.spawn("all", "no-such-experiment")
    recorders_seen = eventually(lambda: psutil.Process(process.pid).children())
    process.communicate()
    assert process.returncode == 2 and not (project.directory / ".dagster").exists()
    assert not any(each.is_running() for each in recorders_seen)
