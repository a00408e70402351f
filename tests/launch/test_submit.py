import socket

from hypothesis import given, settings
from hypothesis import strategies as st

from evals_dagster.assets.graph import PLAN_TAG, range_tags
from evals_dagster.engine.versions import plan_version
from evals_dagster.launch.shards import split
from tests.support.code_location import code_location
from tests.support.deployment import free_port
from tests.support.model_server import Say


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(1, 50))
def test_shards_cover_each_cell_once_and_share_what_is_due_evenly(is_due, count):
    cells = [f"c{number}" for number in range(len(is_due))]
    due = {cell for cell, flag in zip(cells, is_due, strict=True) if flag}
    ranges = split(cells, due, count)
    assert [cell for cells_of in ranges for cell in cells_of] == cells
    assert len(ranges) == max(1, min(count, len(due)))
    shares = [len(due.intersection(cells_of)) for cells_of in ranges]
    assert max(shares) - min(shares) <= 1


def test_a_shard_keeps_to_its_share_of_a_providers_limit(project, server):
    project.dataset(8)
    server.script = lambda call: Say("0", delay=0.2)
    with code_location(project) as location:
        config = {"resources": {"providers": {"config": {"shards": 4}}}}
        assert location.execute("exp__run_cells", config, range_tags(list(project.plan().cells))).success
    assert server.most_in_flight <= 8 // 4


def test_what_cannot_be_submitted_is_explained(project):
    project.dataset(20)
    url = f"http://127.0.0.1:{free_port()}"
    assert "use --shards 8" in project("submit", "--shards", 9, "--url", url, code=2).err
    assert "start it with `evals ui`" in project("submit", "--url", url, code=2).err
    assert "http://HOST:PORT" in project("submit", "--url", "nonsense", code=2).err
    assert (
        "set the modes, repetitions and any sample"
        in project("submit", "--trials", 2, "--url", url, code=2).err
    )


def test_the_ui_names_a_port_that_is_taken(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --port" in project.evals("ui", "--port", taken.getsockname()[1], code=2).err


def test_a_shard_whose_files_are_not_the_submitted_ones_calls_no_model(project, server):
    tags = range_tags(list(project.plan().cells)) | {PLAN_TAG: plan_version(project.plan())}
    project.task(prompt="What is 1 + 3?")
    with code_location(project) as location:
        (failure,) = location.execute("exp__run_cells", tags=tags).get_step_failure_events()
    assert "are not those that were submitted" in failure.step_failure_data.error.cause.message
    assert server.calls == []
    project.task()
    with code_location(project) as location:
        assert location.execute("exp__run_cells", tags=tags).success
