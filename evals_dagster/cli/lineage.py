"""`evals lineage`: what produced a cell, a verdict or the report, according to Dagster's records."""

import dataclasses
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from evals_dagster.analysis.wording import shortened
from evals_dagster.cli.arguments import Target, takes_experiment
from evals_dagster.errors import UsageError, suggest
from evals_dagster.printable import printable

if TYPE_CHECKING:
    from evals_dagster.launch.lineage import Origin

_REPORT = "report"
_LONGEST_VALUE = 100


@click.command()
@takes_experiment
@click.argument("subject", default=_REPORT)
@click.option("--json", "as_json", is_flag=True, help="Print the full records, as JSON.")
def lineage(target: Target, subject: str, as_json: bool) -> None:
    """Show what produced SUBJECT of EXPERIMENT: a cell's id, a pair's id, or `report` (the default)."""
    plan = target.plan
    if subject != _REPORT and subject not in plan.cells and subject not in plan.pairs:
        known = plan.pairs if "--vs--" in subject else [_REPORT, *plan.cells]
        raise UsageError(f'"{subject}" is no cell or pair of {plan.id}; {suggest(subject, known)}')
    from evals_dagster.assets.graph import Graph
    from evals_dagster.launch.instance import open_instance
    from evals_dagster.launch.lineage import Lineage

    with open_instance(target.project) as instance:
        records = Lineage(instance, Graph.of(plan), target.run_id)
        assets = (
            ["cell_outputs", "labels", "explanations"]
            if subject in plan.cells
            else ["verdicts", "preferences"]
        )
        if subject == _REPORT:
            origins = records.of_report()
        else:
            origins = [origin for asset in assets for origin in records.of(asset, subject)]
    if not origins:
        raise UsageError(
            f'Dagster has no record of "{subject}" under the run id {target.run_id}; '
            "make it first, or `evals restore` the records of what is stored"
        )
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(origin) for origin in origins], indent=2, default=str))
        return
    for line in (line for origin in origins for line in _lines(origin, "", brief_inputs=subject == _REPORT)):
        # A model's words are among the values, and must not drive the terminal.
        click.echo(printable(line))


def _lines(origin: "Origin", indent: str, *, brief_inputs: bool = False) -> Iterator[str]:
    yield indent + _heading(origin)
    for name, value in origin.metadata.items():
        if name != _REPORT:
            yield f"{indent}  {name}: {shortened(str(value), _LONGEST_VALUE)}"
    for each in origin.inputs:
        if brief_inputs:
            yield f"{indent}    {_heading(each)}"
        else:
            yield from _lines(each, f"{indent}    ")


def _heading(origin: "Origin") -> str:
    name = " ".join(filter(None, [origin.asset, origin.partition]))
    run = f", Dagster run {origin.dagster_run_id}" if origin.dagster_run_id else ""
    return f"{name} (recorded {origin.recorded_at:%Y-%m-%dT%H:%M:%SZ}{run})"
