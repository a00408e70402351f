"""`evals export`"""

import json
from pathlib import Path

import click

from evals_dagster.cli.arguments import Target, as_run_option, takes_experiment
from evals_dagster.errors import UsageError
from evals_dagster.provenance.atif import media_files, trajectory
from evals_dagster.spec.files import shown
from evals_dagster.store.atomic import write_atomically


@click.command()
@takes_experiment
@click.option(
    "--format",
    "form",
    type=click.Choice(["atif"], case_sensitive=False),
    default="atif",
    help="The format to write. Default: atif, the only one.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory to write to. Default: atif/ in the run's directory.",
)
@as_run_option
def export(target: Target, form: str, output: Path | None) -> None:
    """Write each cell's trajectory as CELL.json, in the format that Harbor and its viewers read."""
    evidence, directory = target.reading(), output or target.store.published.export_directory(form)
    ran = {name: r for name, r in evidence.outputs.items() if r.execution.agent_status != "not_run"}
    if not ran:
        raise UsageError("no cell of this run has an attempt to export; make some with `evals run`")
    directory.mkdir(parents=True, exist_ok=True)
    for name, result in ran.items():
        made = trajectory(evidence, evidence.plan.cells[name], evidence.results.get(name, result))
        write_atomically(directory / f"{name}.json", f"{json.dumps(made, indent=2)}\n".encode())
    media = {path: file for name in ran for path, file in media_files(evidence.plan.cells[name].task).items()}
    for path, file in media.items():
        (directory / path).parent.mkdir(exist_ok=True)
        write_atomically(directory / path, file.data)
    others = {path.stem for path in directory.glob("*.json")} - ran.keys()
    if others:
        click.echo(
            f"warning: {len(others):,} other files there, such as {min(others)}.json, were left as they are",
            err=True,
        )
    click.echo(
        f"wrote {len(ran):,} of {len(evidence.plan.cells):,} cells' trajectories to {shown(directory)}"
    )
