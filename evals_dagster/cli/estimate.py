"""`evals estimate`"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from evals_dagster.cli.arguments import Target, format_option, reuse_option, sandbox_option, takes_experiment
from evals_dagster.planning.forecast import forecast
from evals_dagster.printable import duration
from evals_dagster.spec.digest import digest_of
from evals_dagster.store.evidence import Evidence

if TYPE_CHECKING:
    from evals_dagster.report.estimate import Estimate
    from evals_dagster.stats.forecasts import Range

_PILOT_TASKS = 10


@click.command()
@takes_experiment
@click.option(
    "--pilot",
    type=click.IntRange(min=2),
    is_flag=False,
    flag_value=_PILOT_TASKS,
    metavar="[TASKS]",
    help=f"First run this many tasks for real ({_PILOT_TASKS} if no number is given), once each. The run "
    "keeps their cells.",
)
@reuse_option
@sandbox_option
@format_option("the forecast", "json")
def estimate(target: Target, pilot: int | None, reuse: list[str], sandbox: str, form: str) -> None:
    """Forecast the tokens, dollars and time that the rest of the run needs, and how small a difference it can detect.

    The forecast is based on the finished cells of this run and of other recent runs. No model is called without
    --pilot.
    """
    if pilot:
        with redirect_stdout(sys.stderr):
            _run_pilot(target, pilot, reuse=reuse, sandbox=sandbox)

    from evals_dagster.report import estimate  # Slow to import.

    found = estimate.estimate(target.plan, target.store, [target.store.other(name) for name in reuse])
    click.echo(found.model_dump_json(indent=2) if form == "json" else "\n".join(_lines(target, found)))


def _run_pilot(target: Target, size: int, **settings: object) -> None:
    plan = target.plan
    # The same draw each time, so that a larger pilot keeps the cells of a smaller one.
    tasks = {task.id for task in sorted(plan.tasks, key=lambda task: digest_of("pilot", task.id))[:size]}
    repetitions = math.ceil(size / len(tasks))
    cells = {cell for cell in plan.cells.values() if cell.task.id in tasks and cell.repetition <= repetitions}
    with target.session(filters=[f"cell_id={','.join(cell.id for cell in cells)}"], **settings) as session:
        session.run("cell_outputs")
        # Judging takes every pair that it can, which in a run that is well under way is no pilot.
        pairs = Evidence(plan, target.store).comparable_pairs if plan.judges else []
        if pairs and all(pair.left in cells for pair in pairs):
            session.run("verdicts")


def _lines(target: Target, found: "Estimate") -> Iterator[str]:
    from evals_dagster.analysis import wording as w
    from evals_dagster.report.estimate import ASSUMED_DISAGREEMENT
    from evals_dagster.report.tables import table, terminal_table

    def written(amounts: "Range | None", write: Callable[[float], str]) -> str:
        if amounts is None:
            return "unknown"
        low, likely, high = map(write, amounts)
        return likely if low == high else f"{likely} ({low} to {high})"

    if not (parts := [part for part in found.parts if part.to_do or part.reusable]):
        yield "Nothing is left to pay for in this run; give another --run-id to estimate a new one."
    else:
        yield terminal_table(
            table(
                parts,
                {
                    "Still to run": lambda p: p.name,
                    ">Amount": lambda p: w.count(p.to_do, p.unit),
                    ">Reusable": lambda p: w.number(p.reusable or None),
                    ">Tokens": lambda p: written(p.tokens, w.number),
                    ">Cost": lambda p: written(p.cost_usd, w.dollars),
                    "Based on": lambda p: (
                        w.count(p.seen, p.unit) + ("" if p.seen_as_it_is else ", before edits")
                    ),
                },
            )
        )
        yield f"\ntokens: {written(found.tokens, w.number)}"
        yield f"cost: {written(found.cost_usd, w.dollars)}"
        yield f"time: {written(found.seconds, duration)}, without checks and rate limits"
        yield from _advice(target, found)
    units = w.count(found.units, found.unit)
    basis = (
        "going by how the variants have differed so far"
        if found.spread_measured
        else f"if two variants disagree on {ASSUMED_DISAGREEMENT:.0%} of them"
    )
    if found.detectable is None:
        yield f"\nWith {units}, no difference in pass rate is likely to be detected."
    else:
        points = f"{100 * found.detectable:.{int(found.detectable < 0.1)}f} points"
        yield f"\nWith {units}, a difference in pass rate of {points} is detected 4 times in 5, {basis}."


def _advice(target: Target, found: "Estimate") -> Iterator[str]:
    if found.tokens is None:
        yield from forecast(target.plan)
        yield "Too few token counts are stored to go by. --pilot runs a few tasks, and keeps their cells."
    elif found.cost_usd is None:
        yield "For a cost, give each model a `price` in models.yaml."
    if target.plan.experiment.stop:
        yield "These figures are for every task that is left; the stopping rule may end the run sooner."
    charges = [charge for part in Evidence(target.plan, target.store).spending.values() for charge in part]
    budget = target.plan.experiment.budget
    for key, most, spent, to_come in (
        ("tokens", budget.tokens, sum(charge.tokens or 0 for charge in charges), found.tokens),
        ("usd", budget.usd, sum(charge.usd or 0 for charge in charges), found.cost_usd),
    ):
        if most and to_come and spent + to_come.high > most:
            yield f"budget.{key} {'will probably' if spent + to_come.likely > most else 'may'} stop the run early."
