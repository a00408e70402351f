"""`evals import`"""

from importlib import import_module
from pathlib import Path

import click

from evals_dagster.importing import FORMATS
from evals_dagster.importing.draft import NOT_IMPORTED, drafting
from evals_dagster.printable import printable
from evals_dagster.project import Project
from evals_dagster.spec.files import shown

_MOST_SHOWN = 20


@click.command("import")
@click.argument("form", metavar="FORMAT", type=click.Choice(list(FORMATS), case_sensitive=False))
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--id",
    "experiment_id",
    required=True,
    metavar="NAME",
    help="The new experiment's id. It is written to experiments/NAME/.",
)
def import_(form: str, paths: tuple[Path, ...], experiment_id: str) -> None:
    """Convert another tool's files into an experiment. Nothing is overwritten, and none of their code is run.

    FORMAT is promptfoo, inspect, harbor, chats or otel.
    """
    experiments = Project.here().experiments
    with drafting(experiment_id, experiments) as draft:
        import_module(f"evals_dagster.importing.{FORMATS[form]}").convert(paths, draft)
    directory = shown(experiments / experiment_id)
    for what, times in list(draft.losses.items())[:_MOST_SHOWN]:
        more = f" and {times - 1:,} more" if times > 1 else ""
        click.echo(printable(f"not imported: {draft.first_places[what]}{more}: {what}"), err=True)
    if draft.losses:
        click.echo(f"The whole list is in {directory}/{NOT_IMPORTED}.", err=True)
    for line in draft.summary:
        click.echo(printable(line))
    click.echo(f"Wrote {directory}. Next: evals all {directory}")
    for file in draft.further_experiments:
        click.echo(f"Then: evals all {directory}/{file}")
