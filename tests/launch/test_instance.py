import pytest

from tests.support.project import Project


@pytest.mark.system
@pytest.mark.parametrize("name", ["what? 100%41 #1 é 実験 [a]", "#1 é [a]"])
def test_a_project_works_wherever_it_stands_and_keeps_its_files_there(tmp_path, server, name):
    project = Project(tmp_path / "projects" / name, server)
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    project("all" if "?" in name else "run", env=cache)
    assert "run_id: default" in project("lineage", "sum-p-alpha-off-default-r1", env=cache).out
    assert list((tmp_path / "projects").iterdir()) == [project.directory]
    assert (project.directory / ".dagster/history/runs.db").stat().st_size
    assert all(path.is_symlink() for path in tmp_path.glob("cache/evals/dagster-homes/*"))
