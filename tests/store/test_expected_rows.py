"""A writer may tell the index what a file holds. The file has the last word."""

from evals_dagster.store.directory import DirectoryStore
from evals_dagster.store.index import Index


def test_a_writers_summary_is_used_only_for_the_bytes_that_it_wrote(tmp_path):
    files = DirectoryStore(tmp_path / "run", tmp_path / "cache")
    index = Index(files)
    for key in ("kept", "edited", "never written"):
        index.expect("table", key, b"written", "from the writer")
    files.put("kept", b"written")
    files.put("edited", b"changed")
    for reader in (index, Index(files)):
        found = reader.summaries(
            "table", ["kept", "edited", "never written"], lambda key, data: data.decode()
        )
        assert dict(found) == {"kept": "from the writer", "edited": "changed"}
