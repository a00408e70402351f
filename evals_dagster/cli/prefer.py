"""`evals prefer`: blinded preferences by people, in the browser or the terminal."""

import asyncio
import getpass
import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

import click

from evals_dagster.cli.arguments import Target, takes_experiment
from evals_dagster.cli.session import open_recording
from evals_dagster.engine.context import StageRequest
from evals_dagster.engine.core import Engine
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.execution.options import Options
from evals_dagster.judging.rating.desk import Desk
from evals_dagster.judging.rating.pool import Pool
from evals_dagster.judging.rating.terminal import rate_in_terminal
from evals_dagster.planning.loading import load_plan
from evals_dagster.printable import visible
from evals_dagster.spec.names import rater_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@click.command()
@takes_experiment
@click.option("--rater", metavar="NAME", help="Stored with each preference. Default: your login name.")
@click.option("--terminal", is_flag=True, help="Rate here instead of in the browser.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--no-open", is_flag=True, help="Only print the page's address.")
def prefer(target: Target, rater: str | None, terminal: bool, port: int, host: str, no_open: bool) -> None:
    """Rate the pairs of EXPERIMENT yourself, blind. Each answer is saved at once; run it again to resume."""
    name = rater_name(_login_name() if rater is None else rater)
    if not host.strip():
        raise UsageError("--host is empty; give an address, or leave it out to listen on 127.0.0.1")
    pool = _open_pool(target)
    with _recording(target, pool) as changed:
        desk = Desk(pool, name, secrets.token_bytes(32), changed)
        with suppress(KeyboardInterrupt):
            if terminal:
                rate_in_terminal(desk)
            else:
                asyncio.run(_serve(pool, desk.rater, host, port, changed, open_browser=not no_open))
        tally, given = desk.tally(), Evidence(pool.plan, pool.store).preferences
        click.echo(f"\npreferences: {desk.rater} has rated {tally.rated:,} of {tally.total:,} pairs")
        if others := [preference for preference in given if preference.rater.id != desk.rater]:
            click.echo(f"preferences: {len(others):,} more by other raters")
    if given:
        click.echo("`evals reduce` puts them in the report")


@contextmanager
def _recording(target: Target, pool: Pool) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each rating, which hands it to Dagster without waiting."""
    # The pool reads the experiment again if it was edited for a rerun.
    engine_of = lru_cache(maxsize=1)(lambda plan: Engine(plan, pool.store, Options()))

    def changed() -> None:
        engine = engine_of(pool.plan)
        events = engine.stage("preferences", StageRequest())
        for _ in recording.of(engine, events, is_in_ui=target.is_in_ui(pool.plan)):
            pass

    with open_recording(target.project) as recording:
        changed()  # Reads every cell, so that the first rating need not wait for that.
        yield changed


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError) as error:
        raise UsageError("this account has no login name; say who rates with --rater NAME") from error


def _open_pool(target: Target) -> Pool:
    if not target.plan.pair_count:
        raise UsageError("the experiment has no pairs; give an independent variable two or more levels")
    target.require_run()
    pool = Pool(target.plan, target.store, partial(_replan, target))
    if not len(pool):
        raise UsageError("every pair has a missing, stale or invalid cell; `evals run` mends those")
    if lacking := target.plan.pair_count - len(pool):
        _warn(f"{lacking:,} of the pairs have a missing, stale or invalid cell; `evals run` mends those")
    for path in pool.store.damaged_preferences():
        _warn(f"{path} is damaged, so that answer does not count and its pair is offered again")
    return pool


def _replan(target: Target) -> Plan | None:
    if target.plan.path is None:
        return None
    try:
        return load_plan(target.plan.path, target.project.directory, target.plan.overrides, target.run_id)
    except EvalsError as error:
        _warn(f"the pairs stay as they were, since the experiment no longer loads: {error}")
        return None


async def _serve(
    pool: Pool, rater: str, host: str, port: int, changed: Callable[[], None], *, open_browser: bool
) -> None:
    from evals_dagster.judging.rating.server import serving

    async with serving(pool, host, port, changed, _warn) as address:
        own = str(address.with_query(rater=rater))
        if host not in _LOOPBACK:
            _warn("the page is not encrypted, and anyone who has its address can read pairs and rate")
        click.echo(
            f"Rate as {rater}: {own}\nOther raters: {address}\nCtrl-C stops; every answer is already saved."
        )
        if open_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[own], daemon=True).start()
        await asyncio.Event().wait()


def _warn(message: str) -> None:
    click.echo(f"warning: {visible(message)}", err=True)
