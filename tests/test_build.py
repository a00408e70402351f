"""A build's digest follows the package's files."""

from evals_dagster import build


def test_an_edit_changes_the_digest_and_an_editors_lock_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "__file__", str(module := tmp_path / "build.py"))
    digest = build.source_digest.__wrapped__
    module.write_text("first")
    first = digest()
    (tmp_path / ".#build.py").symlink_to("someone@somewhere.1")
    assert digest() == first
    module.write_text("second")
    assert digest() != first
