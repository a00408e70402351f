"""How stages become runs. test_daemon.py has the real daemon take them from its queue."""

import uuid

import dagster as dg
import pytest
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

from evals_dagster.assets.graph import Graph
from evals_dagster.assets.own_engine import OwnEngine
from evals_dagster.engine.events import StageStarted
from evals_dagster.launch import runs
from evals_dagster.launch.stages import launch_stage
from evals_dagster.project import Project
from evals_dagster.resources import DockerResource, RunResource
from tests.support.code_location import code_location


@pytest.mark.parametrize(("options", "location"), [([], "evals"), (["--trials", 2], "command-line")])
def test_a_commands_run_can_be_re_executed_only_where_the_ui_has_its_cells(project, options, location):
    project("run", *options)
    with project.instance() as instance:
        (run,) = instance.get_runs()
    assert (run.remote_job_origin.location_name, run.job_name) == (location, "exp__run_cells")


@pytest.mark.system
def test_a_stage_that_no_worker_is_free_for_runs_in_the_job_that_waits_for_it(project, monkeypatch):
    monkeypatch.setattr(runs, "_PATIENCE_SECONDS", 0)
    project.write(
        ".dagster/dagster.yaml", {"run_queue": {"max_concurrent_runs": 1}, "telemetry": {"enabled": False}}
    )
    with code_location(project) as location:
        instance, job = location.instance, location.repository.get_job("exp__all")
        repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("evals"), "__repository__")
        code = ReconstructableRepository.for_module("evals_dagster.definitions", "defs").get_python_origin()
        parent = instance.create_run_for_job(
            job,
            status=dg.DagsterRunStatus.STARTED,
            tags=job.tags,
            remote_job_origin=repository.get_job_origin(job.name),
            job_code_origin=code.get_job_origin(job.name),
        )
        chained = runs.Chained(instance, Project.here(), "evals", parent, "stages", lambda tags: {})
        plan = project.plan()
        started = StageStarted("cell_outputs", str(uuid.uuid4()), list(plan.cells), {})
        launch_stage(
            chained, Graph.of(plan), RunResource(), DockerResource(), started, OwnEngine(lambda _: plan)
        )
        assert [instance.get_run_by_id(each).status.name for each in chained.launched] == [
            "CANCELED",
            "SUCCESS",
        ]
    assert len(project.results()) == 1
