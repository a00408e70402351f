"""The index spares opening each cell, and never gives another answer than the files would."""

import json
import os
import shutil
import time

import pytest
from pydantic_core import to_json

from evals_dagster.store import directory
from evals_dagster.store.directory import DirectoryStore
from evals_dagster.store.entries import entry_of
from evals_dagster.store.index import Index
from evals_dagster.store.run_store import RunStore
from tests.support.model_server import Fault


@pytest.fixture
def settled(monkeypatch):
    """Files get stamps at once. This file system's times are fine enough for edits that are 20 ms apart."""
    monkeypatch.setattr(directory, "_TIME_STEP_NS", 0)


@pytest.fixture
def opened(monkeypatch):
    keys, get = [], DirectoryStore.get
    monkeypatch.setattr(
        DirectoryStore, "get", lambda self, key, *a, **k: keys.append(key) or get(self, key, *a, **k)
    )
    return keys


@pytest.fixture
def finished(project, settled):
    project.dataset(3)
    project.server.script = lambda call: call.prompt.split()[-1]
    project("all")
    project("runs")
    time.sleep(0.02)
    return project


def edit_in_place(path, old, new):
    """Keeps the inode, the size and the time of modification."""
    before = path.stat()
    with path.open("r+b") as file:
        content = file.read()
        assert old in content
        file.seek(0)
        file.write(content.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def summary(project):
    (only,) = json.loads(project("runs", "--format", "json").out)
    return only


def first_result(project):
    return min(project.run_directory().glob("cells/*/result.json"))


def test_with_nothing_to_do_no_cell_or_bundle_is_opened(finished, opened):
    finished("all")
    assert summary(finished)["variants"][0]["pass_rate"] == 1
    assert [key for key in opened if key.startswith("cells/") or key.endswith(".tar.gz")] == []


def assert_says_the_same(entry, record):
    for name, value in record:
        if isinstance(part := getattr(entry, name, None), tuple) and hasattr(part, "_fields"):
            assert_says_the_same(part, value)
        elif name != "schema_version":
            assert to_json(getattr(entry, name)) == to_json(value), name


def test_an_entry_says_all_that_its_result_does_and_shares_what_is_equal(finished):
    finished("run", "--run-id", "reusing", "--reuse", "default")
    store = RunStore.at(finished.directory / "runs", "exp", "reusing")
    for entries in (store.entries(), store.entries()):  # The second are from the index.
        for cell_id, entry in entries.items():
            assert_says_the_same(entry, store.result(cell_id))
            assert entry.run.reused and entry.digest == entry_of(store.result(cell_id)).digest
        assert len(entries) == 3 and len({id(each.variant) for each in entries.values()}) == 1


def test_an_edit_that_keeps_size_and_time_is_seen(finished):
    edit_in_place(first_result(finished), b'"status": "pass"', b'"status": "fail"')
    store = RunStore.at(finished.directory / "runs", "exp", "default")
    assert [entry.outcome.status for entry in store.entries().values()] == ["fail", "pass", "pass"]
    assert summary(finished)["variants"][0]["passed"] == 2
    finished("all")
    assert finished.reduction()["variants"][0]["passed"] == 2


def test_deleted_and_damaged_files_are_made_again(finished):
    first, second, _ = sorted(finished.run_directory().glob("cells/*"))
    shutil.rmtree(first)
    (second / "result.json").write_text("{")
    assert summary(finished)["cells"] == 1
    assert "cannot be read" in finished("all").err
    assert (summary(finished)["cells"], len(finished.server.calls)) == (3, 4)
    bundle = min(finished.run_directory().glob("bundles/sum*"))
    content = bundle.read_bytes()
    edit_in_place(bundle, content, bytes(len(content)))
    finished("all")
    assert bundle.read_bytes() == content


def test_a_summary_follows_prices_and_the_ledger(finished):
    finished.models(models=[{"id": "alpha", "price": {"input": 1000, "output": 1000}}])
    priced = summary(finished)
    assert priced["cost_usd"] > 0
    assert summary(finished) == priced
    (ledger,) = finished.run_directory().glob("spending/*.jsonl")
    shutil.copy(ledger, ledger.with_name("another.jsonl"))
    assert summary(finished)["cost_usd"] == pytest.approx(2 * priced["cost_usd"])


def test_a_file_that_is_too_new_for_a_stamp_is_read_each_time(tmp_path, opened):
    files = DirectoryStore(tmp_path / "run", tmp_path / "index")
    files.put("a", b"1")
    assert Index(files).digests("table", ["a"]) == Index(files).digests("table", ["a", "absent"])
    assert opened.count("a") == 2


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-3], lambda data: data.replace(b"one", b"two"), lambda _: b""]
)
def test_a_damaged_index_is_not_believed(tmp_path, settled, damage):
    files = DirectoryStore(tmp_path / "run", tmp_path / "index")
    files.put("a", b"one")
    for _ in range(2):
        assert dict(Index(files).summaries("table", ["a"], lambda key, data: data.decode())) == {"a": "one"}
        (files.cache / "table").write_bytes(damage((files.cache / "table").read_bytes()))


def test_a_file_too_new_for_a_stamp_is_summarized_again_only_if_it_changed(tmp_path):
    files = RunStore.at(tmp_path / "runs", "exp", "default").files
    path = files.directory / "new.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(b"pass")
    seen = []

    def summaries():
        return dict(
            Index(files).summaries("new", ["new.txt"], lambda _, data: seen.append(data) or data.decode())
        )

    assert summaries() == summaries() == {"new.txt": "pass"}
    edit_in_place(path, b"pass", b"fail")
    assert summaries() == {"new.txt": "fail"}
    assert seen == [b"pass", b"fail"]


def test_an_invalid_cell_keeps_its_cause(project, settled):
    project.dataset(2)
    project.server.script = lambda call: Fault(400) if "1" in call.prompt else "0"
    project("run", code=1)
    for _ in range(2):  # The second reads the index that the first has written.
        assert "the provider rejected the first request" in project("grade", code=None).text
