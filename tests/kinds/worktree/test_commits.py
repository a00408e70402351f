"""A worktree task that names a repository and a commit, its own image and its own limits."""

import shutil
import subprocess

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.spec.experiment import DEFAULT_IMAGE
from evals_dagster.spec.files import File
from tests.support.agents import image_from
from tests.support.model_server import Say

WORKTREE = {"kind": "worktree", "match": None, "repository": "../../shop"}


@pytest.fixture
def commit(project):
    shop = project.write("shop/.gitattributes", "run.sh export-ignore\n").parent
    project.write("shop/run.sh", "old\n").chmod(0o755)
    (shop / "link").symlink_to("run.sh")
    script = "git init -q; git add .; c() { git -c user.name=n -c user.email=n@localhost commit -qam c; }; c"
    script += "; git rev-parse HEAD; echo new >run.sh; c; echo dirty >run.sh"
    project.models(runner="shell")
    return subprocess.check_output(["sh", "-ec", script], cwd=shop, text=True).strip()


def test_the_fixture_is_the_commits_files_and_a_url_is_fetched_once(project, commit, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project.task(**WORKTREE, commit=commit[:8])
    (task,) = project.plan().tasks
    assert task.fixture.files == {
        ".gitattributes": File(b"run.sh export-ignore\n"),
        "link": File(b"run.sh", symlink=True),
        "run.sh": File(b"old\n", executable=True),
    }
    project.task(**WORKTREE | {"repository": (project.directory / "shop").as_uri()}, commit=commit)
    project.plan()
    shutil.rmtree(project.directory / "shop")
    assert project.plan().tasks[0].generation_digest == task.generation_digest


def test_mistakes_are_named(project, commit):
    for keys, error in [
        ({}, "commit: missing"),
        ({"commit": "--all"}, "repository: git ls-tree failed"),
        ({"commit": commit, "fixture": "."}, "but not both"),
        ({"commit": "main", "repository": "file:///absent"}, "full 40-digit id"),
        ({"commit": commit, "container": {"memory_mb": 4096}}, "needs an image"),
        (
            {"commit": commit, "container": {"image": "mine", "engine": "kubernetes"}},
            "the experiment chooses",
        ),
    ]:
        project.task(**WORKTREE | keys)
        with pytest.raises(UsageError, match=error):
            project.plan()


def test_its_own_limits_are_hashed_and_give_way_to_the_experiments(project, commit):
    project.task(**WORKTREE, commit=commit)
    (plain,) = project.plan().cells.values()
    project.task(**WORKTREE, commit=commit, limits={"cell_max_calls": 3, "cell_timeout_seconds": 5000})
    assert project.plan().tasks[0].generation_digest != plain.task.generation_digest
    project.experiment(limits={"cell_timeout_seconds": 60})
    (cell,) = project.plan().cells.values()
    assert (cell.limits.cell_max_calls, cell.limits.cell_timeout_seconds) == (3, 60)
    assert "model calls for cells: 1 to 3" in project("validate").out


@pytest.mark.long
def test_its_own_image_serves_the_agent_the_proof_and_the_regrading(project, commit, engine):
    image = image_from(engine, f"FROM {DEFAULT_IMAGE}\nRUN ln -s /bin/true /usr/bin/mini\n")
    for name, text in {"right": "done", "wrong": "other"}.items():
        patch = f"--- a/run.sh\n+++ b/run.sh\n@@ -1 +1 @@\n-old\n+{text}\n"
        project.write(f"tasks/sum/{name}.diff", patch)
    project.write(
        "tasks/sum/judge.py",
        "import json, os, shutil, sys\nos.chdir(sys.argv[sys.argv.index('--repo') + 1])\n"
        "print(json.dumps({'pass': bool(shutil.which('mini')) and open('run.sh').read() == 'done\\n'}))\n",
    )
    keys = {"container": {"image": image}, "limits": {"cell_max_calls": 2}, "evaluator": "judge.py"}
    project.task(**WORKTREE, **keys, commit=commit, reference="right.diff", wrong="wrong.diff")
    assert "1 of 1 scored tasks verified" in project.evals("tasks", "verify", "tasks").out
    mend = Say(tools=[("shell", {"command": "which mini && echo done >run.sh"})])
    project.server.script = lambda call: "Done." if call.turn else mend
    project("all")
    assert (project.statuses(), project.result()["container"]["image"]) == (["pass"], image)
    project.evals("verify", project.run_directory() / "bundles", "--regrade")
