import json

import pytest

from evals_dagster.execution.options import select_cells
from tests.support.bundles import Bundles

VERDICT = '{"metrics": {"fidelity": "tie"}, "overall": "tie"}'


def made_elsewhere(project, run_id, *options):
    project("run", "--run-id", run_id, *options)
    project("bundle", "--run-id", run_id, "--cells-only")
    return project.run_directory(run_id) / "bundles"


def test_builds_one_preregistered_run_from_shards_and_can_be_repeated(project):
    project.dataset(2)
    project.experiment({"repetitions": 2})
    project("lock")
    shards = [made_elsewhere(project, f"part{n}", "--filter", f"shard={n}/2") for n in (1, 2)]
    assert "the run has 4 of its 4 cells" in project("merge", *shards).out
    assert "cells 0 (and 4 already there)" in project("merge", *shards).out
    project("bundle", "--validate")
    assert project.reduction()["claim_boundary"]["level"] == "preregistered evidence"
    assert len(project.server.calls) == 4


def test_refuses_a_duplicate_and_changes_nothing(project):
    first, second = made_elsewhere(project, "first"), made_elsewhere(project, "second")
    for sources in ((first, second), (first, first)):
        assert "sum-p-alpha-off-default-r1 is a duplicate" in project("merge", *sources, code=1).err
    assert not project.results()
    project("merge", first)
    assert "is a duplicate" in project("merge", second, code=1).err
    assert project.results() == project.results("first")


@pytest.mark.parametrize("change", [{"prompt": "What is 1 + 3?"}, {"match": {"expected": "ok"}}])
def test_refuses_a_foreign_spec_hash(project, change):
    bundles = made_elsewhere(project, "old")
    project.task(**change)
    assert "foreign spec_hash" in project("merge", bundles, code=1).err
    assert not project.results()


def test_refuses_an_edited_score_and_an_empty_directory(project):
    project("all", "--run-id", "edited")
    bundles = Bundles(project.run_directory("edited") / "bundles")
    with bundles.cell("sum-p-alpha-off-default-r1") as (result, _):
        result["outcome"]["status"] = "pass"
    assert "the score was edited" in project("merge", bundles.directory, code=1).err
    assert "no bundles at tasks" in project("merge", "tasks", code=2).err


@pytest.mark.system
def test_brings_verdicts_and_drops_a_lock_that_is_not_this_projects(project):
    project.server.script = lambda call: VERDICT
    project.experiment(judged=True)
    project("lock")
    project("all", "--run-id", "theirs")
    (project.directory / "experiments/exp/experiment.lock.json").unlink()
    merged = project("merge", project.run_directory("theirs") / "bundles")
    assert "verdicts 1" in merged.out
    assert "no longer count as preregistered" in merged.err
    assert "not preregistered" in project("bundle", "--validate").out


@pytest.mark.parametrize("rows", [256, 257, 5000])
def test_the_matrix_stays_within_githubs_limits_and_covers_each_cell_once(project, rows):
    project.dataset(rows)
    printed, plan = project("matrix", "--github-json").out, project.plan()
    jobs = json.loads(printed)["include"]
    assert (len(jobs), len(printed) < 128 * 1024) == (256, True)
    if rows == 256:
        assert jobs == [{"cell_id": cell_id} for cell_id in plan.cells]
        return
    shards = [[cell.id for cell in select_cells(plan, [f"shard={job['shard']}"])] for job in jobs]
    assert sorted(cell_id for shard in shards for cell_id in shard) == sorted(plan.cells)
    if rows == 257:
        assert [job["cell_id"].split(",") for job in jobs] == shards


def test_a_shard_that_does_not_exist_is_refused(project):
    assert "write it as 2/8" in project("matrix", "--filter", "shard=3/2", code=2).err
