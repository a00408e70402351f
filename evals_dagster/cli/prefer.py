"""`evals prefer`: blinded preferences by people, in the browser or the terminal."""

import getpass
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

import click

from evals_dagster.cli.arguments import Target, takes_experiment
from evals_dagster.cli.progress import warn
from evals_dagster.cli.rater_page import page_options, serve_rater_page
from evals_dagster.cli.session import open_recording
from evals_dagster.engine.context import StageRequest
from evals_dagster.engine.core import Engine
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.execution.options import Options
from evals_dagster.judging.rating.pairs import RateablePairs
from evals_dagster.judging.rating.session import RatingSession
from evals_dagster.judging.rating.terminal import rate_in_terminal
from evals_dagster.planning.loading import load_plan
from evals_dagster.spec.names import rater_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence


@click.command()
@takes_experiment
@click.option("--rater", metavar="NAME", help="Stored with each preference. Default: your login name.")
@click.option("--terminal", is_flag=True, help="Rate here instead of in the browser.")
@page_options
def prefer(target: Target, rater: str | None, terminal: bool, **page: Any) -> None:
    """Rate the pairs of EXPERIMENT yourself, blind. Each answer is saved at once; run it again to resume."""
    name = rater_name(_login_name() if rater is None else rater)
    pairs = _open_pairs(target)
    with _recording(target, pairs) as changed:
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


@contextmanager
def _recording(target: Target, pairs: RateablePairs) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each rating, which hands it to Dagster without waiting."""
    # The experiment is read again if it was edited for a rerun.
    engine_of = lru_cache(maxsize=1)(lambda plan: Engine(plan, pairs.store, Options()))

    def changed() -> None:
        engine = engine_of(pairs.plan)
        events = engine.stage("preferences", StageRequest())
        for _ in recording.of(engine, events, is_in_ui=target.is_in_ui(pairs.plan)):
            pass

    with open_recording(target.project) as recording:
        changed()  # Reads every cell, so that the first rating need not wait for that.
        yield changed


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError) as error:
        raise UsageError("this account has no login name; say who rates with --rater NAME") from error


def _open_pairs(target: Target) -> RateablePairs:
    if not target.plan.pair_count:
        raise UsageError("the experiment has no pairs; give an independent variable two or more levels")
    target.require_run()
    pairs = RateablePairs(target.plan, target.store, partial(_replan, target))
    if not len(pairs):
        raise UsageError("every pair has a missing, stale or invalid cell; `evals run` mends those")
    if lacking := target.plan.pair_count - len(pairs):
        warn(f"{lacking:,} of the pairs have a missing, stale or invalid cell; `evals run` mends those")
    for path in pairs.store.damaged_preferences():
        warn(f"{path} is damaged, so that answer does not count and its pair is offered again")
    return pairs


def _replan(target: Target) -> Plan | None:
    if target.plan.path is None:
        return None
    try:
        return load_plan(target.plan.path, target.project.directory, target.plan.overrides, target.run_id)
    except EvalsError as error:
        warn(f"the pairs stay as they were, since the experiment no longer loads: {error}")
        return None
