"""`evals gate`"""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from evals_dagster.analysis.gate.claims import claims_of
from evals_dagster.cli.arguments import Target, as_run_option, takes_experiment
from evals_dagster.cli.runs import warn
from evals_dagster.planning.consistency import design_warnings
from evals_dagster.printable import printable
from evals_dagster.report.junit import junit
from evals_dagster.store.atomic import write_atomically


@click.command()
@takes_experiment
@click.option(
    "--mode",
    "modes_raced",
    multiple=True,
    metavar="NAME",
    help="Require this mode to beat Solo (a single attempt) at equal tokens.",
)
@click.option(
    "--strict", is_flag=True, help="Require the modes also to beat a Solo that retries until it passes."
)
@click.option("--min-pass-rate", type=float, help="Require this pass rate of every variant, such as 0.8.")
@click.option(
    "--better",
    nargs=2,
    multiple=True,
    metavar="A B",
    help="Require A to be significantly better than B. They are levels of one axis, such as two models.",
)
@click.option(
    "--no-worse",
    nargs=2,
    multiple=True,
    metavar="A B",
    help="Require A not to be significantly worse than B. They are levels of one axis, such as two models.",
)
@click.option(
    "--by",
    "rater",
    metavar="RATER",
    help="Decide --better and --no-worse by this rater's votes: a judge's id, judges (all of them) or human.",
)
@click.option(
    "--baseline",
    metavar="RUN",
    help="Require this run not to be significantly worse than RUN: a run id, a run's directory, a version "
    "such as @2, or bundles.",
)
@click.option(
    "--margin",
    type=float,
    help="Make --no-worse and --baseline stricter: they must rule out a loss this large, such as 0.05 for 5 "
    "points.",
)
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="KEY=VALUE",
    help="Check only the cells with this model, thinking, agent, mode or task.",
)
@click.option(
    "--allow-incomplete",
    is_flag=True,
    help="Accept missing cells, and a baseline that is incomplete, small or scored by other checks. Invalid "
    "cells still count against each claim, and stubs still fail.",
)
@click.option(
    "--junit",
    "junit_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the results to this file, as JUnit XML.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="Decide --better, --no-worse and --baseline by this metric: seconds, tokens, cost, a scorer's "
    "metric or pass_rate (the default).",
)
@click.option(
    "--relative-margin",
    type=float,
    help="Like --margin, but as a share of the other side's --metric, such as 0.1 for 10%.",
)
@click.option(
    "--max",
    "most",
    multiple=True,
    metavar="METRIC=X",
    help="Require this metric to be at most X for every variant, such as seconds=2.5.",
)
@click.option(
    "--min",
    "least",
    multiple=True,
    metavar="METRIC=X",
    help="Require this metric to be at least X for every variant.",
)
@click.option(
    "--confident",
    is_flag=True,
    help="Require the whole 95% interval, not just the estimate, to meet --max, --min and --min-pass-rate.",
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    metavar="NAME[=LEVEL]",
    help="Check the claims within each category of this group of tasks, or only within the category LEVEL.",
)
@click.option(
    "--max-age", metavar="TIME", help="Require every cell to be at most this old, such as 30m or 7d."
)
@as_run_option
def gate(
    target: Target,
    modes_raced: tuple[str, ...],
    baseline: str | None,
    junit_file: Path | None,
    **options: Any,
) -> None:
    """Check claims about a run of EXPERIMENT, and exit 0 only if all of them hold.

    The options state the claims. With none, each mode must beat Solo (a single attempt) at equal tokens.
    """
    claims = claims_of(target.plan, modes=modes_raced, has_baseline=bool(baseline), **options)
    evidence = target.reading()

    # Slow to import, so not before the arguments are checked.
    from evals_dagster.analysis.gate.rulings import rule
    from evals_dagster.analysis.run import Analysis
    from evals_dagster.provenance.named_runs import analysis_of, find_side

    for warning in design_warnings(target.plan):
        warn(warning)
    earlier = baseline and find_side(baseline, target.store, besides=target.store)
    with analysis_of(earlier, target.plan, warn) if earlier else nullcontext() as before:
        rulings = rule(Analysis.of(evidence), claims, before)
    for ruling in rulings:
        word = click.style("PASS", fg="green") if ruling.holds else click.style("FAIL", fg="red", bold=True)
        click.echo(f"{word}  {printable(ruling.claim)}\n      {printable(ruling.detail)}")
    if junit_file:
        write_atomically(junit_file, junit(target.plan.id, rulings))
    failed = sum(not ruling.holds for ruling in rulings)
    click.echo(f"\ngate: {f'FAILED {failed} of' if failed else 'passed all'} {len(rulings)} checks")
    sys.exit(1 if failed else 0)
