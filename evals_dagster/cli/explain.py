"""`evals explain`: have a model say why cells failed."""

from functools import partial
from typing import get_args

import click

from evals_dagster.cli.arguments import Target, as_run_option, takes_experiment
from evals_dagster.errors import UsageError
from evals_dagster.spec.fields import Thinking


@click.command()
@takes_experiment
@click.option("--model", required=True, metavar="PROVIDER/MODEL", help="The model that reads the cells.")
@click.option(
    "--thinking",
    type=click.Choice(get_args(get_args(Thinking)[0])),
    default="off",
    help="The thinking level of --model. Default: off.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="Read only a random N of the failures, and N of the passes. Default: all.",
)
@as_run_option
def explain(target: Target, model: str, thinking: Thinking, limit: int | None) -> None:
    """Have a model sort the failures of EXPERIMENT by cause, and look through agents' passes for cheating.

    It proposes causes from a sample, and then reads each cell once. Its calls count against the budget. Its
    findings quote the cell, go into the report as model-labelled, and change no score.
    """
    from evals_dagster.cli.reviewing import review
    from evals_dagster.explaining.explainer import PROPOSAL, Explainer
    from evals_dagster.planning.named_model import endpoint_named

    evidence = target.reading()
    endpoint = endpoint_named(target.plan, target.project.directory, model)
    explainer = Explainer(evidence, endpoint, thinking)
    if not any(not result.run.stub for result in evidence.results.values()):
        raise UsageError("no cell has a graded answer that is not a stub; run `evals run` first")
    if not explainer.failures and not explainer.passes:
        click.echo("nothing to explain: no cell failed, and no agent with tools passed")
        return
    failures, passes = (explainer.unread(each[:limit]) for each in (explainer.failures, explainer.passes))
    read = partial(review, target, evidence.store, "explainer", endpoint)
    try:
        if passes:
            read("passes", passes, explainer.explain)
        if failures and not explainer.proposal:
            read("causes", [PROPOSAL], explainer.propose)
        if failures:
            read("failures", failures, explainer.explain)
    finally:
        with target.session() as session:
            session.run("explanations")
    _print_findings(target, endpoint.name)


def _print_findings(target: Target, model: str) -> None:
    from evals_dagster.analysis.run import Analysis
    from evals_dagster.printable import printable
    from evals_dagster.report.explanations import summary_of

    run = Analysis.of(target.evidence())
    failed = sum(result.outcome.status == "fail" for result in run.sample.counted)
    for found in (each for each in run.explanations if each.model == model):
        lines = [summary_of(found, failed)]
        for cause in found.causes:
            lines += [f"{cause.cells:>6,}  {cause.cause}: {cause.description}"]
            lines += [f'        "{cause.example.quote}" ({cause.example.cell_id})']
        lines += [f'{each.cell_id} {each.finding}: "{each.quote}"' for each in found.cheating[:20]]
        click.echo("\n".join(map(printable, lines)))
    click.echo("`evals reduce` puts them in the report")
