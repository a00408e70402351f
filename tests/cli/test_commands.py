"""The command itself: its help, what it imports, its progress and `init`."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from evals_dagster.cli import COMMANDS
from tests.support.model_server import Fault, Say
from tests.support.project import EXPERIMENT, clean_environment

HEAVY = {"dagster", "pandas", "scipy", "duckdb", "aiohttp", "docker", "numpy"}
ONLY_FOR_WORK = {
    *("rich", "jsonschema", "jinja2", "analysis", "report", "views.blocks", "judging.verdicts"),
    *("execution.cells", "execution.stage", "runners.pool", "sandboxes.choice", "functions.worker"),
    *("models.openai", "models.received", "scorers.numbers"),
}


def test_every_command_has_help(project):
    overview = project.evals("--help").out
    for name in COMMANDS:
        assert f"  {name} " in overview
        assert "Usage:" in project.evals(name, "--help").out


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        (["--help"], set()),
        (["validate", EXPERIMENT], set()),
        pytest.param(["run", EXPERIMENT], {"aiohttp"}, marks=pytest.mark.system),
    ],
)
def test_commands_import_no_heavy_library_that_they_do_not_use(project, arguments, allowed):
    command = [sys.executable, "-X", "importtime", "-m", "evals_dagster", *arguments]
    done = subprocess.run(
        command, cwd=project.directory, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE)) & HEAVY == allowed


@pytest.mark.system
def test_with_nothing_to_do_nothing_is_imported_that_calls_judges_or_reports(project):
    project.dataset(2)
    project("all")
    command = [sys.executable, "-X", "importtime", "-m", "evals_dagster", "all", EXPERIMENT]
    for _ in range(2):  # The first may bring Dagster's records up to date.
        done = subprocess.run(
            command, cwd=project.directory, env=clean_environment(), capture_output=True, text=True
        )
    assert "2 already finished" in done.stdout, done.stderr
    imported = {
        name.removeprefix("evals_dagster.") for name in re.findall(r"\| +([\w.]+)$", done.stderr, re.M)
    }
    assert "engine.survey" in imported
    assert imported & (HEAVY | ONLY_FOR_WORK) == set()


@pytest.mark.system
def test_a_terminal_gets_a_live_bar_and_a_pipe_gets_plain_lines(project):
    project.dataset(40)
    project.models(concurrency=1)
    project.server.script = lambda call: Say("0", delay=0.25)  # Long beside the start, so the pace is steady.
    terminal, its_end = pty.openpty()
    process = project.spawn(
        "run", EXPERIMENT, stdout=its_end, stderr=its_end, env={"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(its_end)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(terminal, 65536):
            shown += chunk
    os.close(terminal)
    assert process.wait() == 0
    assert re.search(rb"[1-3]\d/40 done \(.*fail.*\), \d+ tokens, about .*left", shown)
    project.server.script = lambda call: "0"
    piped = project("run", "--rerun").text
    assert "40/40 done (39 fail, 1 pass), 600 tokens" in piped
    assert "\x1b" not in piped


def test_all_ends_with_a_report_and_bundles_despite_an_invalid_cell(project):
    project.dataset(2)
    project.models(retries=0)
    retitle = "\x1b]0;owned\x07"  # Click would strip a colour by itself.
    project.server.script = lambda call: Fault(500, retitle) if call.prompt == "Say 1" else "0"
    finished = project("all", code=1)
    assert "1 of the cells met an infrastructure failure" in finished.err
    assert "owned" in finished.err and "\x1b" not in finished.text
    (variant,) = project.reduction()["variants"]
    assert (variant["pass_rate"], variant["invalid"]) == (1, 1)
    project.evals("verify", project.run_directory() / "bundles")


@pytest.mark.parametrize("command", ["grade", "judge", "reduce", "bundle"])
def test_a_later_stage_without_a_run_says_what_to_do(project, command):
    assert "run `evals run` first" in project(command, "--run-id", "typo", code=2).err


def test_init_overwrites_nothing_and_points_editors_at_schemas(project):
    models = (project.directory / "models.yaml").read_text()
    assert "kept  models.yaml" in project.evals("init").out
    assert (project.directory / "models.yaml").read_text() == models
    for name in ("experiments/first/experiment.yaml", "tasks/capitals/task.yaml", "judges/helpful.yaml"):
        path = project.directory / name
        assert (path.parent / re.search(r"\$schema=(\S+)", path.read_text())[1]).is_file()


def test_all_names_a_judges_missing_key_before_any_cell(project):
    project.experiment(
        judged=True, judges=[{"id": "j", "model": "q/m", "rubric": "../../judges/rubric.yaml"}]
    )
    route = {"runner": "api", "base_url": project.server.base_url}
    agents = route | {"models": [{"id": "alpha"}, {"id": "beta"}]}
    judge = route | {"api_key": {"env": "ABSENT_KEY"}, "models": [{"id": "m"}]}
    project.write("models.yaml", {"providers": {"p": agents, "q": judge}})
    assert "ABSENT_KEY" in project("all", code=2).err
    assert not project.server.calls


@pytest.mark.dagster
def test_a_damaged_instance_is_named_with_its_remedy(project):
    project("run")
    project.write(".dagster/history/runs.db", "not a database" * 100)
    assert "`evals restore`" in project("run", "--rerun", code=1).err
