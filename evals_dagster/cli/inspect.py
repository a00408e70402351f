"""`evals validate` and `evals matrix`: look at an experiment without running it."""

import json
from collections.abc import Sequence

import click

from evals_dagster.cli.arguments import Target, filter_option, takes_experiment
from evals_dagster.execution.options import in_shard_order, select_cells
from evals_dagster.planning.consistency import warnings
from evals_dagster.planning.forecast import forecast
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.plan import Plan
from evals_dagster.store.preregistration import check_lock

GITHUB_JOBS = 256
# A job's output may hold 1 MB, counted in UTF-16, and one environment variable 128 KiB.
_LISTED_CHARACTERS = 100_000


@click.command()
@takes_experiment
def validate(target: Target) -> None:
    """Check EXPERIMENT and every file that it refers to, and count its cells and model calls."""
    plan = target.plan
    lock_digest = check_lock(plan, {})
    if plan.experiment.automation.schedule:
        from evals_dagster.automation.schedule import check_schedule  # Imports Dagster, which is slow.

        check_schedule(plan)
    for warning in (*plan.doubts, *warnings(plan), *_check_functions(plan)):
        click.echo(f"warning: {warning}", err=True)
    counts = {"task": len(plan.tasks), "cell": len(plan.cells), "pair": plan.pair_count}
    amounts = (f"1 {noun}" if amount == 1 else f"{amount} {noun}s" for noun, amount in counts.items())
    click.echo(f"{plan.id} is valid: {', '.join(amounts)}")
    for line in forecast(plan):
        click.echo(line)
    if lock_digest:
        click.echo(f"locked: {lock_digest}")


def _check_functions(plan: Plan) -> list[str]:
    """Imports each application, and warns of any that fails. Other commands import one only to call it."""
    from evals_dagster.functions.importing import CannotImport

    doubts = []
    for name, provider in {each.provider_name: each.provider for each in plan.endpoints.values()}.items():
        try:
            provider.check_loads(name)
        except CannotImport as error:
            doubts.append(str(error))
    return doubts


@click.command()
@takes_experiment
@filter_option
@click.option("--github-json", is_flag=True, help="Print a strategy.matrix for GitHub Actions.")
@click.option(
    "--max-jobs",
    type=click.IntRange(1, GITHUB_JOBS),
    default=GITHUB_JOBS,
    show_default=True,
    help="With --github-json: the most jobs to list. If there are more cells, each job runs a shard of them.",
)
@click.option(
    "--pairs",
    is_flag=True,
    help="List the pairs of cells that judges and raters compare, instead of the cells.",
)
def matrix(target: Target, filters: tuple[str, ...], github_json: bool, max_jobs: int, pairs: bool) -> None:
    """List the cells of EXPERIMENT."""
    cells = select_cells(target.plan, filters)
    if pairs:
        chosen = set(cells)
        for pair in target.plan.pairs.values():
            if {pair.left, pair.right} <= chosen:
                click.echo(pair.id)
    elif github_json:
        click.echo(json.dumps({"include": _github_matrix(cells, max_jobs)}))
    else:
        click.echo("\n".join(cell.id for cell in cells))


def _github_matrix(cells: Sequence[Cell], jobs: int) -> list[dict[str, str]]:
    """A job for each cell if they fit. Otherwise a job for each shard, with its cells while the list is short."""
    if len(cells) <= jobs:
        return [{"cell_id": cell.id} for cell in cells]
    cells = in_shard_order(cells)
    is_short = sum(len(cell.id) + 1 for cell in cells) <= _LISTED_CHARACTERS
    return [
        {"shard": f"{index + 1}/{jobs}"}
        | ({"cell_id": ",".join(cell.id for cell in cells[index::jobs])} if is_short else {})
        for index in range(jobs)
    ]
