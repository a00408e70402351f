"""`evals copy`"""

import click

from evals_dagster.errors import UsageError
from evals_dagster.store.copying import copy_run
from evals_dagster.store.locations import open_address


@click.command()
@click.argument("source")
@click.argument("destination")
def copy(source: str, destination: str) -> None:
    """Copy the run SOURCE into DESTINATION, a bucket or a directory of runs. Files are copied byte for byte.

    \b
    evals copy runs/demo/default s3://bucket/prefix
    evals copy s3://bucket/prefix/demo/default runs
    """
    run = open_address(source)
    if not run.exists("cells"):
        raise UsageError(f"{run.where()} holds no cells; name a run, such as runs/EXPERIMENT/RUN_ID")
    own_name = "/".join(run.directory.parts[-2:])
    target = open_address(f"{destination.rstrip('/').removesuffix('/' + own_name)}/{own_name}")
    copied = copy_run(run, target)
    click.echo(f"copied {copied.files:,} files ({copied.size / 1e6:,.1f} MB) to {target.where()}")
