"""`evals runs`"""

from fnmatch import fnmatchcase
from pathlib import Path

import click
from pydantic import TypeAdapter

from evals_dagster.cli.arguments import format_option, plan_named
from evals_dagster.errors import UsageError, suggest
from evals_dagster.printable import printable_lines
from evals_dagster.project import Project
from evals_dagster.spec.plan import Plan
from evals_dagster.store.atomic import write_atomically
from evals_dagster.store.run_store import RunStore


@click.command()
@click.argument("experiment", type=click.Path(path_type=Path))
@click.option(
    "--runs", "patterns", default="*", metavar="A,B", help="List only these run ids. * matches anything."
)
@click.option(
    "--last",
    type=click.IntRange(min=1),
    metavar="N",
    default=50,
    show_default=True,
    help="List only the latest N runs.",
)
@format_option("the list", "json")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page that plots the trend to this file.",
)
def runs(experiment: Path, patterns: str, last: int, form: str, html: Path | None) -> None:
    """List the runs of EXPERIMENT with their date, pass rates and cost. Later edits to the experiment are ignored."""
    project = Project.here()
    plan = plan_named(experiment, project)
    stores = sorted(chosen_runs(project, plan, patterns), key=lambda store: store.last_change(of_cells=True))

    from evals_dagster.analysis.history import RunSummary, summaries  # Slow to import.
    from evals_dagster.provenance.stored_runs import run_in_history
    from evals_dagster.report.tables import terminal_table
    from evals_dagster.report.trend import runs_table, trend_page

    found = summaries(run_in_history(store, plan, warn) for store in stores[-last:])
    if form == "json":
        click.echo(TypeAdapter(list[RunSummary]).dump_json(found, indent=2))
    else:
        click.echo(
            terminal_table(runs_table(found))
            if found
            else f"{plan.id} has no runs yet; `evals all` makes one"
        )
    if len(stores) > last:
        click.echo(
            f"note: these are the latest {last:,} of {len(stores):,} runs; raise --last for more", err=True
        )
    if html:
        write_atomically(html, trend_page(plan.id, found).encode())
        click.echo(f"trend: {html}", err=form == "json")


def chosen_runs(project: Project, plan: Plan, patterns: str) -> list[RunStore]:
    known = {store.run_id: store for store in RunStore.all_of(project.runs, plan.id) if store.has("cells")}
    wanted = patterns.replace(",", " ").split()
    for pattern in wanted:
        if pattern != "*" and not any(fnmatchcase(name, pattern) for name in known):
            raise UsageError(f"--runs {pattern} matches no run of {plan.id}; {suggest(pattern, known)}")
    return [store for name, store in known.items() if any(fnmatchcase(name, pattern) for pattern in wanted)]


def warn(message: str) -> None:
    click.echo(f"warning: {printable_lines(message)}", err=True)
