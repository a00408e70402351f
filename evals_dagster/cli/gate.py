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
@click.option("--mode", "modes_raced", multiple=True, metavar="NAME", help="Must beat Solo at equal tokens.")
@click.option("--strict", is_flag=True, help="The modes must also beat a Solo that retries until it passes.")
@click.option("--min-pass-rate", type=float, help="Every variant must reach this, such as 0.8.")
@click.option(
    "--better", nargs=2, multiple=True, metavar="A B", help="Level A must be significantly better than B."
)
@click.option(
    "--no-worse",
    nargs=2,
    multiple=True,
    metavar="A B",
    help="Level A must not be significantly worse than B.",
)
@click.option(
    "--by", "rater", metavar="RATER", help="Decide those two by votes: a judge's id, judges or human."
)
@click.option(
    "--baseline",
    metavar="RUN",
    help="Must not be significantly better: a run id or directory, a version such as @2, or bundles.",
)
@click.option("--margin", type=float, help="Make --no-worse and --baseline rule out a loss this large.")
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="KEY=VALUE",
    help="Only this model, thinking, agent, mode or task.",
)
@click.option(
    "--allow-incomplete",
    is_flag=True,
    help="Accept missing cells and an unfit baseline. Invalid cells count against each claim. Never stubs.",
)
@click.option(
    "--junit",
    "junit_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write JUnit XML here.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="Decide --better, --no-worse and --baseline by this: seconds, tokens, cost, a scorer's metric or pass_rate.",
)
@click.option(
    "--relative-margin",
    type=float,
    help="As --margin, but a share of the other side's metric, such as 0.1.",
)
@click.option("--max", "most", multiple=True, metavar="METRIC=X", help="No variant's metric may exceed this.")
@click.option(
    "--min", "least", multiple=True, metavar="METRIC=X", help="Every variant's metric must reach this."
)
@click.option(
    "--confident", is_flag=True, help="The whole 95% interval must keep to --max, --min and --min-pass-rate."
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    metavar="NAME[=LEVEL]",
    help="The claims must hold within each category of this group, or within this one.",
)
@click.option("--max-age", metavar="TIME", help="No cell may be older than this, such as 30m or 7d.")
@as_run_option
def gate(
    target: Target,
    modes_raced: tuple[str, ...],
    baseline: str | None,
    junit_file: Path | None,
    **options: Any,
) -> None:
    """Exit 0 only if every claim holds. With none given, each mode must beat Solo at equal tokens."""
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
