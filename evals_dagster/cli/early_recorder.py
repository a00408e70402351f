"""Lets Dagster load on another core while the command itself is still being imported."""

from functools import partial
from pathlib import Path

import click

from evals_dagster.launch.note import read_note
from evals_dagster.launch.recorder_process import RecorderProcess, Standby
from evals_dagster.project import Project


def start_recorder_early(context: click.Context) -> None:
    """Starts the recorder process, unless Dagster's records are up to date and the command may not need one."""
    given = context.params.get("project")
    project = Project(Path(given).absolute()) if given else Project.here()
    if not read_note(project):
        standby = Standby(project)
        context.call_on_close(standby.close)
        standby.spawn()
        context.obj = partial(RecorderProcess, standby=standby)
