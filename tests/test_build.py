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


def test_a_plugin_counts_for_as_long_as_it_is_on_the_path(tmp_path, monkeypatch):
    (package := tmp_path / "twice-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: twice\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[evals_dagster.modes]\ntwice = twice:play\n")
    without = build.build_digest()
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert build.build_digest() != without
    assert build.build_digest() == without
