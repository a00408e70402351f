"""`evals merge`: build one run from bundles that were made elsewhere."""

from pathlib import Path

import click

from evals_dagster.cli.arguments import Target, takes_experiment
from evals_dagster.provenance.merging import merge_bundles
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.preregistration import check_lock


@click.command()
@takes_experiment
@click.argument("bundles", nargs=-1, required=True, type=click.Path(path_type=Path))
def merge(target: Target, bundles: tuple[Path, ...]) -> None:
    """Add the results in BUNDLES to a run of EXPERIMENT. Each is an archive, or a directory of archives."""
    plan, store = target.plan, target.store
    check_lock(plan, {})
    merged = merge_bundles(plan, store, bundles)
    click.echo(
        f"merged into {store}: cells {merged.cells:,} (and {merged.present:,} already there), "
        f"verdicts {merged.verdicts:,}, preferences {merged.preferences:,}, labels {merged.labels:,}"
    )
    click.echo(f"the run has {len(Evidence(plan, store).outputs):,} of its {len(plan.cells):,} cells")
    if merged.unlocked:
        click.echo(
            f"warning: {merged.unlocked:,} of the cells were made under a lock that is not this run's, "
            "and no longer count as preregistered",
            err=True,
        )
    if merged.left_out:
        click.echo(
            f"warning: left out {len(merged.left_out):,} records that fail their checks, are about other answers, "
            f"or conflict with this run's own, such as {merged.left_out[0]!r}",
            err=True,
        )
