"""What Dagster shows of a cell, and of a run while it goes."""

import dagster as dg

from evals_dagster.assets.graph import PASS_RATES_TAG, PROGRESS_TAG, RETRY_TAG
from evals_dagster.resources.internals import omit_on_reexecution
from tests.support.code_location import code_location


def test_a_run_shows_its_cost_each_variants_rate_and_a_link_to_the_view(project, server):
    project.models(models=[{"id": id, "price": {"input": 1000, "output": 1000}} for id in ("alpha", "beta")])
    project.dataset(2)
    project.experiment({"model": ["p/alpha", "p/beta"]})
    server.script = lambda call: call.prompt.split()[-1] if call.model == "alpha" else "0"
    project("run")
    with project.instance() as instance:
        (run,) = instance.get_runs()
        logged = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT)
    assert run.tags[PROGRESS_TAG] == "cells: 4 of 4 done, 1 fail, 3 pass; $0.0600 so far"
    assert (
        run.tags[PASS_RATES_TAG]
        == "p/alpha off default solo: 2 of 2 (100%); p/beta off default solo: 1 of 2 (50%)"
    )
    first, *_, last = (e.dagster_event.engine_event_data.metadata for e in logged if "cells:" in e.message)
    assert first["live_view"].url == "/evals/view/experiments/exp/runs/default"
    assert last["passed_so_far"].value == run.tags[PASS_RATES_TAG]


def test_a_cells_record_opens_with_its_question_and_answer_and_marks_a_cut(project, server):
    project.task(prompt='Ask "é" ' + "q" * 40_000)
    project.task("short", prompt="Two and two?")
    server.script = lambda call: "4" if "Two" in call.prompt else "😀" * 2200
    project("run")
    short, long = (
        {name: entry.value for name, entry in record.metadata.items()}
        for record in sorted(project.records("cell_outputs"), key=lambda record: record.partition)
    )
    assert list(short.items())[:2] == [("question", "Two and two?"), ("answer", "4")]
    assert short["open_cell"] == "/evals/view/experiments/exp/runs/default/cells/short-p-alpha-off-default-r1"
    assert long["question"].startswith('Ask "é" qqq') and long["answer"].startswith("😀" * 1000 + "…")
    assert all(long[name].endswith("open_cell shows all of it]") for name in ("question", "answer"))
    assert not {"cost_usd", "tokens", "seconds"} & short.keys(), "each would pass for the asset's total"


def test_a_reexecuted_run_leaves_out_the_tags_that_told_of_its_parent(project):
    with code_location(project) as location:
        instance, job = location.instance, location.repository.get_job("exp__all")
        omit_on_reexecution(instance, [PROGRESS_TAG, RETRY_TAG])
        tags = {PROGRESS_TAG: "cells: 1 of 1 done", RETRY_TAG: "2", "mine": "kept"}
        parent = instance.create_run_for_job(job, tags=tags).run_id
        again = instance.create_run_for_job(job, tags=tags, parent_run_id=parent, root_run_id=parent).run_id
        assert [instance.get_run_by_id(run).tags for run in (parent, again)] == [tags, {"mine": "kept"}]


def test_a_bundles_record_says_whether_its_cell_is_a_stub(project):
    project("all", "--stub")
    project("all")
    assert [record.metadata["stub"].value for record in project.records("cell_bundles")] == [True, False]
