"""`evals prefer`: blinded preferences by people, in the browser or the terminal."""

import secrets
from contextlib import suppress
from functools import partial
from typing import Any

import click

from evals_dagster.cli.arguments import Target, takes_experiment
from evals_dagster.cli.progress import warn
from evals_dagster.cli.rater_page import page_options, serve_rater_page
from evals_dagster.cli.raters import name_or_login, recording, replan
from evals_dagster.errors import UsageError
from evals_dagster.judging.rating.pairs import RateablePairs
from evals_dagster.judging.rating.session import RatingSession
from evals_dagster.judging.rating.terminal import rate_in_terminal
from evals_dagster.store.evidence import Evidence


@click.command()
@takes_experiment
@click.option(
    "--rater", metavar="NAME", help="Your name, stored with each preference. Default: your login name."
)
@click.option("--terminal", is_flag=True, help="Rate in the terminal instead of the browser.")
@page_options
def prefer(target: Target, rater: str | None, terminal: bool, **page: Any) -> None:
    """Rate the pairs of EXPERIMENT yourself, blind. Each answer is saved at once; run it again to resume."""
    name = name_or_login(rater)
    pairs = _open_pairs(target)
    with recording(target, "preferences", lambda: pairs.plan) as changed:
        session = RatingSession(pairs, name, secrets.token_bytes(32), changed)
        with suppress(KeyboardInterrupt):
            if terminal:
                rate_in_terminal(session)
            else:
                from evals_dagster.viewer.blind.activities import Rating  # Slow to import.

                serve_rater_page(target, "rate", Rating.of(pairs, changed), session.rater, **page)
        progress, given = session.progress(), Evidence(pairs.plan, pairs.store).preferences
        click.echo(f"\npreferences: {session.rater} has rated {progress.rated:,} of {progress.total:,} pairs")
        if others := [preference for preference in given if preference.rater.id != session.rater]:
            click.echo(f"preferences: {len(others):,} more by other raters")
    if given:
        click.echo("`evals reduce` puts them in the report")


def _open_pairs(target: Target) -> RateablePairs:
    if not target.plan.pair_count:
        raise UsageError(
            "the experiment has no pairs to compare; its matrix needs two or more models or agents, "
            "or two or more values of an axis that `independent_variables` names"
        )
    target.require_run()
    pairs = RateablePairs(target.plan, target.store, partial(replan, target))
    if not len(pairs):
        raise UsageError("every pair has a missing, stale or invalid cell; run `evals run` first")
    if lacking := target.plan.pair_count - len(pairs):
        warn(f"{lacking:,} of the pairs have a missing, stale or invalid cell; `evals run` runs those cells")
    for path in pairs.store.damaged_preferences():
        warn(f"{path} is damaged, so that answer does not count and its pair is offered again")
    return pairs
