"""`evals init`: a small working project."""

from importlib.util import find_spec
from pathlib import Path

import click

from evals_dagster.project import Project
from evals_dagster.schemas import schema_files
from evals_dagster.store.atomic import write_atomically

_STARTER = Path(__file__).parents[1] / "starter"


@click.command()
def init() -> None:
    """Write an experiment, a task, a rubric, models.yaml and workspace.yaml here. Nothing is overwritten."""
    starter = (path for path in sorted(_STARTER.rglob("*")) if path.is_file())
    files = {str(path.relative_to(_STARTER)): path.read_bytes() for path in starter}
    for name, content in (files | schema_files() | {".gitignore": b"runs/\n.dagster/\n"}).items():
        path = Project.here().directory / name
        click.echo(f"{'kept ' if path.exists() else 'wrote'} {name}")
        if not path.exists():
            write_atomically(path, content)
    click.echo("\nNext: evals all experiments/first, and then evals view")
    if find_spec("xllamacpp") is None:
        click.echo(
            "Its model needs this package's extra `local`. Without that, name another model from models.yaml "
            "in the experiment, or add --stub to try the pipeline with no model."
        )
