"""Keeps a project as a release made it, for every later release to open. Run it once for each release:

python -m tests.releases.make [CHECKOUT]     # default: this one

It needs a container engine, Gitea, OpenSCAD and MinIO.
"""

import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.releases import sample, wider, workflows
from tests.support.buckets import Minio
from tests.support.model_server import ModelServer, Say
from tests.support.project import EXPERIMENT, REPOSITORY, Project, clean_environment

HERE = Path(__file__).parent
PLUGGED = "experiments/plugged/experiment.yaml"
UNFINISHED = ["--run-id", "unfinished"]
# Its first attempt fails, so it takes more.
CUT_SHORT = "sum-2-p-beta-off-terse-deep-r1"


def make(checkout, project):
    env = {"PYTHONPATH": f"{checkout}:{project.directory / 'site'}", "PYTHONDONTWRITEBYTECODE": "1"}

    def python(*arguments, input=None, variables=()):
        options = {"cwd": project.directory, "env": clean_environment() | env | dict(variables), "text": True}
        return subprocess.check_output([sys.executable, *map(str, arguments)], input=input, **options)

    def evals(*arguments, **options):
        return python("-m", "evals_dagster", *arguments, **options)

    def killed_in_its_second_call(*arguments):
        first = len(project.server.calls)
        project.server.script = lambda call: Say(sample.script(call), delay=600 * (call.number > first))
        with project.spawn(*arguments, *UNFINISHED, env=env) as process:
            while len(project.server.calls) < first + 2:
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.1)
            time.sleep(3)  # For the first reply to be stored, where calls are concurrent.
            process.kill()
        project.server.script = sample.script

    for name, content in (sample.files(project.server.base_url) | wider.files() | workflows.files()).items():
        project.write(name, content)
    evals("keygen")
    for experiment in (EXPERIMENT, PLUGGED):
        evals("lock", experiment)
    evals("run", EXPERIMENT)
    evals("prefer", EXPERIMENT, "--terminal", "--rater", "scripted", input="a\na\nb\nt\nq\n")
    evals("all", EXPERIMENT, "--sign", "evals.key")
    evals("all", PLUGGED, "--sign", "evals.key", "--sandbox", "bare")
    evals("run", EXPERIMENT, *UNFINISHED, "--filter", "cell_id=sum-1-*-terse-r1")
    killed_in_its_second_call("judge", EXPERIMENT)
    killed_in_its_second_call("run", EXPERIMENT, "--filter", f"cell_id={CUT_SHORT}")
    project.server.script = wider.script
    for name in wider.EXPERIMENTS:
        evals("lock", f"experiments/{name}")
        evals("all", f"experiments/{name}", "--sign", "evals.key")
    project.server.script = workflows.script
    _make_workflows(project, evals)
    python("from_python.py")
    _make_run_in_bucket(project, evals)

    kept = HERE / evals("--version").split()[-1]
    kept.mkdir(exist_ok=True)
    (kept / "surface.json").write_text(python("-P", HERE / "surface.py"))
    for name in ("evals.key", "parrot.calls", "echo.calls"):
        (project.directory / name).unlink()
    # A cache that names the database's path and inode, so no copy could use it.
    (project.directory / ".dagster/evals-recorded.json").unlink(missing_ok=True)
    project.write("models.yaml", sample.files("http://127.0.0.1:1/v1")["models.yaml"])
    local = {
        project.directory: "/project",
        checkout: "/evals",
        sys.prefix: "/venv",
        sys.base_prefix: "/python",
    }
    local = {str(path): neutral for path, neutral in local.items() if path != "/usr"}
    local[f'"{socket.gethostname()}"'] = '"host"'
    for database in project.directory.rglob("*.db"):
        _reword(database, local)
    _pack(project.directory, kept / "project.tar.xz", local)
    return kept


def _make_workflows(project, evals):
    evals("run", workflows.CHECKED)
    project.write(workflows.CHECKED, workflows.checked("Say {{n}}"))
    evals("run", workflows.CHECKED)
    evals("label", workflows.CHECKED, "--model", "p/arbiter", "--next", "10")
    evals("explain", workflows.CHECKED, "--model", "p/arbiter")

    evals("import", "chats", "chats.jsonl", "--id", "logged")
    with (project.directory / "experiments/logged/task.yaml").open("a") as task:
        print("scorers: {type: contains, expected: 'Yes'}", file=task)
    evals("lock", workflows.EXPERIMENTS["pictured"])
    for path in workflows.EXPERIMENTS.values():
        evals("all", path, "--sign", "evals.key")


def _make_run_in_bucket(project, evals):
    with tempfile.TemporaryDirectory() as data:
        minio = Minio(Path(data))
        try:
            variables = minio.variables()
            evals("all", workflows.CHECKED, *workflows.IN_BUCKET, "--sign", "evals.key", variables=variables)
            workflows.download(variables, project.directory / "bucket")
        finally:
            minio.stop()
    shutil.rmtree(project.directory / "runs/.buckets")


def _reword(database, replacements):
    """Dagster's events name the machine's paths."""
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        columns = (
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        )
        for table, column in connection.execute(columns).fetchall():
            update = (
                f'UPDATE "{table}" SET "{column}" = replace("{column}", ?1, ?2) WHERE instr("{column}", ?1)'
            )
            connection.executemany(update, replacements.items())
        connection.execute("VACUUM")


def _pack(directory, archive, forbidden):
    def anonymous(member):
        if member.isfile():
            content = (directory / member.name).read_bytes()
            found = [text for text in (*forbidden, "PRIVATE KEY") if text.encode() in content]
            assert not found, f"{member.name} holds {found}"
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "w:xz") as tar:
        tar.add(directory, ".", filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        server = ModelServer(sample.script)
        print(make(Path(*sys.argv[1:] or [REPOSITORY]).resolve(), Project(Path(scratch).resolve(), server)))
        server.stop()
