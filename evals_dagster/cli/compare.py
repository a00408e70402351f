"""`evals compare`"""

import click

from evals_dagster.cli.arguments import Target, format_option, takes_experiment
from evals_dagster.cli.runs import warn
from evals_dagster.errors import UsageError
from evals_dagster.store.versions import previous_version


@click.command()
@takes_experiment
@click.argument("baseline", required=False)
@click.argument("candidate", required=False)
@click.option("--previous", is_flag=True, help="Compare the run with its own version before the last edit.")
@format_option("the comparison", "markdown", "json")
def compare(target: Target, baseline: str | None, candidate: str | None, previous: bool, form: str) -> None:
    """Compare CANDIDATE with BASELINE: paired differences, the prompt's diff, and which tasks got worse or better.

    Each is a run id of EXPERIMENT, a run's directory, a directory of bundles, or a version: @2 of this run, or
    main@2 of another. CANDIDATE defaults to --run-id.
    """
    if previous == (baseline is not None):
        raise UsageError("name the run to compare with, or give --previous, but not both")

    from evals_dagster.analysis.side_by_side import side_by_side  # Slow to import.
    from evals_dagster.provenance.named_runs import analysis_of, find_side
    from evals_dagster.report.comparison import comparison_json, comparison_markdown, comparison_text

    own = target.store
    second = find_side(candidate, own) if candidate else own.existing()
    first = previous_version(own) if baseline is None else find_side(baseline, own, besides=second)
    render = {"table": comparison_text, "markdown": comparison_markdown, "json": comparison_json}[form]
    with analysis_of(first, target.plan, warn) as before, analysis_of(second, target.plan, warn) as after:
        found = side_by_side(before, after)
        click.echo(render(found, before, after).rstrip())
    if found.is_empty:
        raise UsageError("the two runs have nothing to compare; choose runs that scored the same tasks")
