"""`evals view`"""

import asyncio
import os
from contextlib import suppress

import click

from evals_dagster.cli import collector
from evals_dagster.errors import UsageError
from evals_dagster.project import Project
from evals_dagster.web.view_address import running_view

_NICENESS = 5
"""Where a run and its view want the same core, the run gets it."""


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The port to listen on. Default: the one used last time, or the next free one.",
)
@click.option(
    "--new-token",
    is_flag=True,
    help="Make a new access token, so that addresses printed earlier stop working.",
)
def view(port: int | None, new_token: bool) -> None:
    """Serve the project's experiments, runs and cells on this machine, and print the address."""
    project = Project.here()
    if running := running_view(project):
        if new_token or port not in (None, 0, running.port):
            raise UsageError(f"this project's view is running on port {running.port}; stop it first")
        click.echo(f"view: {running.sign_in_url()} (already running)")
        return
    os.nice(_NICENESS)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(project, port, new_token))


async def _serve(project: Project, port: int | None, new_token: bool) -> None:
    from evals_dagster.viewer.app import serving  # Slow to import.

    collector.release()
    async with serving(project, port, renew_token=new_token) as address:
        click.echo(f"view: {address.sign_in_url()}\nCtrl-C stops it.")
        await asyncio.Event().wait()
