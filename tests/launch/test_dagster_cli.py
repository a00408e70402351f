"""Dagster's own commands, on a fresh instance with stock SQLite, as docs/reference/dagster.md gives them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import (
    PATIENT,
    Deployment,
    Experiments,
    free_port,
    honest,
    kill_tree,
)
from tests.support.project import REPOSITORY, clean_environment
from tests.support.waiting import patiently

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


@pytest.fixture
def fresh(tmp_path, server):
    project = Experiments(tmp_path / "project", server)
    project.add("demo", rows=2, judged=True)
    server.script = honest
    return project


def environment(**variables):
    return clean_environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables


def test_the_documented_commands_do_one_cell_a_range_and_the_whole_graph(fresh, server):
    section = (
        (REPOSITORY / "docs/reference/dagster.md").read_text().split("\n## In CI\n")[1].split("\n## ")[0]
    )
    setup, one, a_range, whole, *_ = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)

    def run(script):
        done = subprocess.run(
            ["bash", "-euc", setup + script],
            cwd=fresh.directory,
            env=environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return len(server.calls)

    assert [run(one), run(a_range), run(whole)] == [1, 3, 4 + 2 * 2]
    fresh.evals("verify", "runs/demo/default/bundles")
    assert "event_log_storage" not in (fresh.directory / ".dagster/dagster.yaml").read_text()
    # The commands of `evals` find on this stock instance every record that they would have written.
    assert fresh.evals("lineage", "experiments/demo").out.count("    verdicts ") == 2
    fresh.evals("run", "experiments/demo")
    fresh.evals("judge", "experiments/demo")
    with fresh.instance() as instance:
        assert {run.job_name for run in instance.get_runs()} == {"__ASSET_JOB"}
    fresh.evals("run", "experiments/demo", "--rerun")
    assert len(server.calls) == 12


def test_plain_dagster_dev_loads_the_workspace(fresh):
    fresh.write("workspace.yaml", (REPOSITORY / "workspace.yaml").read_text())
    home, port = fresh.write("home/dagster.yaml", {"telemetry": {"enabled": False}}).parent, free_port()
    command = [sys.executable, "-m", "dagster", "dev", "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(
        command, cwd=fresh.directory, env=environment(DAGSTER_HOME=str(home), **PATIENT)
    )
    try:
        dagster, cell = Deployment(port), "demo-1-p-alpha-off-default-r1"
        patiently(dagster.is_up)
        assert (
            dagster.outcome(dagster.launch("demo__run_cells", tags={"dagster/partition": cell})) == "SUCCESS"
        )
        assert dagster.partitions("demo/cell_outputs") == ({cell}, set())
    finally:
        kill_tree(process)
