import gzip
import io
import json
import os
import shutil
import tarfile
from contextlib import suppress
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evals_dagster.execution import snapshot
from evals_dagster.execution.kept_plan import specs_of
from evals_dagster.execution.snapshot import Snapshot
from evals_dagster.planning.loading import load_plan
from evals_dagster.provenance.archive import BundleError, pack, unpack
from evals_dagster.provenance.snapshot import restore_plan
from evals_dagster.spec.cells import ModeSetting
from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.task import Answer, Scorer, Task
from tests.support.bundles import RUN, Bundles
from tests.support.grading import sandbox_named
from tests.support.model_server import Fault, Say
from tests.support.project import EXPERIMENT, REPOSITORY
from tests.support.waiting import eventually

KEY = "sk-planted-0b7e51c2a9d4"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
names = st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=60).filter(
    lambda name: name not in (".", "..")
)
paths = st.tuples(names, names).map("/".join)
trees = st.dictionaries(paths, st.builds(File, st.binary(), st.booleans(), st.booleans()), max_size=3).map(
    Tree
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
scorers = st.none() | st.builds(
    Scorer, st.dictionaries(st.text(), json_values, max_size=2), trees, st.booleans()
)
tasks = st.builds(
    Task,
    id=names,
    kind=st.text(),
    instruction=st.text(),
    source=st.none() | st.text(),
    attachments=trees,
    fixture=st.none() | trees,
    check=scorers,
    holdout=scorers,
    reference=st.none() | st.builds(Answer, st.text(), st.none() | st.binary()),
    tags=st.tuples(st.text()),
    network=st.booleans(),
)


def bundles_of(project):
    return Bundles(project.run_directory() / "bundles")


def verified(project, *options, code=0):
    return project.evals("verify", bundles_of(project).directory, *options, code=code).text


def restored(plan):
    files = specs_of(plan, "default")
    files = unpack(RUN, pack(RUN, files, 2**28), 2**28)
    return restore_plan(Snapshot.model_validate_json(files["plan.json"]), files)


def hashes(plan):
    return {cell.id: cell.spec_hash(None) for cell in plan.cells.values()}, [j.digest for j in plan.judges]


@SEEDED
@given(st.dictionaries(paths, st.binary(max_size=1100), max_size=5))
def test_an_archive_round_trips_in_any_order_and_tar_reads_it(files):
    archive = pack("a", files, 2**20)
    assert unpack("a", archive, 2**20) == files
    assert pack("a", dict(reversed(files.items())), 2**20) == archive
    with tarfile.open(fileobj=io.BytesIO(archive), encoding="utf-8") as tar:
        assert {member.name: tar.extractfile(member).read() for member in tar} == files


@SEEDED
@given(st.integers(0, 2559), st.binary(min_size=1, max_size=12))
def test_a_damaged_archive_raises_nothing_but_its_own_error(at, noise):
    tar = gzip.decompress(pack("a", {"d/é": b"text"}, 2**20))
    try:
        files = unpack("a", gzip.compress(tar[:at] + noise + tar[at + len(noise) :]), 2**20)
    except BundleError:
        return
    assert len(files) <= 1


@settings(SEEDED, max_examples=400)
@given(st.integers(0, 3583), st.binary(max_size=3), st.integers(0, 3))
def test_whatever_is_read_from_a_changed_archive_is_what_tar_reads(at, noise, removed):
    tar = gzip.decompress(pack("a", {"one": b"text", "two": b"x" * 513}, 2**20))
    changed = tar[:at] + noise + tar[at + removed :]
    with suppress(BundleError):
        files = unpack("a", gzip.compress(changed), 2**20)
        with tarfile.open(fileobj=io.BytesIO(changed)) as members:
            assert files == {member.name: members.extractfile(member).read() for member in members}


def test_the_snapshot_has_every_field_of_a_task_and_of_a_mode():
    stored = Snapshot.model_json_schema()["$defs"] | snapshot.SnapshotTasks.model_json_schema()["$defs"]
    assert {field.name for field in fields(Task)} == stored["Task"]["properties"].keys()
    # These two serve to run a mode and to forecast its calls, and no plan from a bundle is run.
    for_running = {"play", "attempts"}
    kept = {field.name for field in fields(ModeSetting)} - for_running
    assert kept == {"name", *stored["_Mode"]["properties"]}


@pytest.fixture(scope="module")
def demo():
    return load_plan(REPOSITORY / "experiments/demo", REPOSITORY)


@SEEDED
@given(task=tasks)
def test_any_task_round_trips_with_its_hashes(demo, task):
    plan = Plan(demo.experiment, (task,), demo.endpoints, {}, demo.modes, demo.judges)
    again = restored(plan)
    assert again.tasks == plan.tasks
    assert hashes(again) == hashes(plan)


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("experiments/*/experiment.yaml")), ids=lambda p: p.parent.name
)
def test_each_shipped_experiment_round_trips(path):
    plan = load_plan(path, REPOSITORY)
    again = restored(plan)
    assert (again.tasks, hashes(again), list(again.pairs)) == (plan.tasks, hashes(plan), list(plan.pairs))


@pytest.mark.system
def test_the_same_run_gives_the_same_bytes_anywhere(project, tmp_path):
    project.dataset(3)
    project.experiment(judged=True)
    project.evals("keygen")
    project("all", "--sign", "evals.key")
    first = bundles_of(project).contents()

    copy = tmp_path / "ünï code/elsewhere"
    for path in sorted(project.directory.rglob("*"), reverse=True):
        relative = path.relative_to(project.directory)
        if path.is_file() and not {".dagster", "bundles"} & set(relative.parts) and "report" not in path.name:
            (copy / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy / relative)
            os.utime(copy / relative, (1e9, 1e9))
    project.directory = copy
    env = {"TZ": "Asia/Kathmandu", "LC_ALL": "C", "USER": "other", "LOGNAME": "other", "PYTHONHASHSEED": "7"}
    process = project.spawn("bundle", EXPERIMENT, "--sign", "evals.key", env=env, umask=0o077)
    said = process.communicate()[0]
    assert process.returncode == 0, said
    assert bundles_of(project).contents() == first


def test_holds_no_key_query_or_path_of_this_machine(project):
    weights = project.write("weights/model.gguf", b"weights")
    hosted = {
        "runner": "api",
        "base_url": "http://127.0.0.1:9/v1?token=hidden-query",
        "api_key": {"literal": KEY},
    }
    providers = {
        "p": hosted | {"models": [{"id": "alpha"}]},
        "l": {"runner": "local", "models": [{"id": "m", "source": str(weights)}]},
        "c": {"runner": "claude-cli", "command": str(project.directory / "claude"), "models": [{"id": "h"}]},
    }
    project.write("models.yaml", {"providers": providers})
    project.experiment({"model": ["p/alpha", "l/m", "c/h"]})
    project.write(EXPERIMENT, f"# old key: {KEY}\n" + (project.directory / EXPERIMENT).read_text())
    project("lock")
    project("all", "--stub")
    everything = b"".join(
        gzip.decompress(data) if name.endswith(".gz") else data
        for name, data in bundles_of(project).contents().items()
    )
    assert b"# old key: [key removed]" in everything
    for private in (KEY, "hidden-query", str(project.directory)):
        assert private.encode() not in everything
    assert "stub, with no model called: 3 cells" in verified(project)


def test_refuses_to_publish_a_key_that_the_hashes_rest_on(project):
    project.models(api_key={"literal": KEY}, models=[{"id": "alpha", "sampling": {"token": KEY}}])
    said = project("all", "--stub", code=2).err
    assert "a bundle would publish it" in said
    assert KEY not in said


def test_bundles_follow_the_evidence_as_it_changes(project):
    project.dataset(3)
    project.evals("keygen")
    project("all", "--sign", "evals.key")
    bundles = bundles_of(project)
    (bundles.directory / "sum-1-p-alpha-off-default-r1.tar.gz").write_bytes(b"torn")
    project.dataset(2)
    project.experiment({"repetitions": 2})
    project.server.script = lambda call: "1"
    project("run", "--rerun", "--filter", "task=sum-2")
    project("bundle")
    cells = ["sum-1-p-alpha-off-default-r1", "sum-2-p-alpha-off-default-r1", "sum-2-p-alpha-off-default-r2"]
    assert sorted(bundles.contents()) == ["manifest.json", RUN, *(f"{cell}.tar.gz" for cell in cells)]
    assert "incomplete, with 1 cell missing: sum-1-p-alpha-off-default-r2" in verified(project)


@pytest.mark.system
def test_bundling_resumes_after_a_kill(project):
    project.dataset(80)
    project("run", "--stub")
    process = project.spawn("bundle", EXPERIMENT)
    eventually(lambda: any(project.run_directory().glob("bundles/*")))
    process.kill()
    process.communicate()
    bundles = bundles_of(project)
    assert all(bundles.files(name) for name in bundles.contents() if name != "manifest.json")
    assert "80 of the experiment's 80 cells" in project("bundle", "--validate").out


def test_honest_cells_of_every_mode_and_ending_verify_and_no_mode_is_imported(project):
    marker = project.directory / "imported"
    mode = f"open({str(marker)!r}, 'w').close()\nasync def mine(cell):\n    return (await cell.attempt()).text * 2\n"
    project.write("experiments/exp/mine.py", mode)
    replies = {
        "0": "0",
        "1": "FINAL ANSWER: 1",
        "2": "",
        "3": Fault(400),
        "4": Say("é\r\n\u2028", input=None),
    }
    project.server.script = lambda call: replies[call.prompt[4]]
    project.dataset(5)
    project.experiment(
        {"mode": ["fusion", "escalate", "deep", "codeact", "mine"], "baseline_repetitions": 1},
        modes={"mine": {"use": "mine.py:mine"}},
        limits={"cell_max_calls": 2},
    )
    sandbox_named()
    project("all", code=1)
    assert {"pass", "fail", "invalid"} == set(project.statuses())
    marker.unlink()
    said = verified(project)
    assert "invalid, and so left out of the rates: 6 cells" in said
    assert "own mode" in said
    assert not marker.exists()


@pytest.mark.system
def test_only_regrading_catches_a_forged_grade_of_code(project):
    sandbox_named()
    project.experiment(task=str(REPOSITORY / "tasks/python-basics/initials"), matrix={"repetitions": 2})
    answers = [
        "def initials(name):\n    return ''.join(w[0].upper() for w in name.split())",
        "initials = str",
    ]
    project.server.script = lambda call: f"```python\n{answers[call.number]}\n```"
    project("all")
    assert "regrading in the sandbox gives the recorded score (2 cells)" in verified(project, "--regrade")

    by_status = {result["outcome"]["status"]: result for result in project.results().values()}
    bundles, failed = bundles_of(project), by_status["fail"]["cell_id"]
    with bundles.cell(failed) as (result, files):
        result["outcome"] = by_status["pass"]["outcome"]
        files["evaluator.json"] = bundles.files(f"{by_status['pass']['cell_id']}.tar.gz")["evaluator.json"]
    assert "pass --regrade" in verified(project)
    assert f"the cell {failed}: the score was edited" in verified(project, "--regrade", code=1)


def test_a_worktree_run_regrades_from_its_bundles_alone(project):
    sandbox_named()
    project.models(runner="claude-cli")
    project.experiment(task=str(REPOSITORY / "tasks/infra-fixture-001"))
    project("all", "--stub")
    assert json.loads(bundles_of(project).files(RUN)["plan.json"])["tasks"][0]["fixture"]
    assert "regrading in the sandbox gives the recorded score (1 cell)" in verified(project, "--regrade")
