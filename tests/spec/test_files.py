import tracemalloc

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.spec.file_reader import read_tree
from evals_dagster.spec.files import File, Tree


def test_a_large_file_is_read_when_needed_and_an_edit_to_it_is_noticed(tmp_path):
    data = bytes(4_000_000)
    (tmp_path / "large").write_bytes(data)
    (tmp_path / "small").write_bytes(b"as read")
    tracemalloc.start()
    tree = read_tree(tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < len(data) / 10
    assert tree.digest == Tree({"large": File(data), "small": File(b"as read")}).digest
    assert tree.files["large"].data == data

    (tmp_path / "large").write_bytes(b"1" + data[1:])
    (tmp_path / "small").write_bytes(b"edited")
    assert tree.files["small"].data == b"as read"
    with pytest.raises(UsageError, match="large has changed since the experiment was read"):
        tree.write_to(tmp_path / "copy")
