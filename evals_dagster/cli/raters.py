"""What `evals prefer` and `evals label` share."""

import getpass
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from evals_dagster.cli.arguments import Target
from evals_dagster.cli.progress import warn
from evals_dagster.cli.session import open_recording
from evals_dagster.engine.context import StageRequest
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import Stage
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.execution.options import Options
from evals_dagster.planning.loading import load_plan
from evals_dagster.spec.names import rater_name
from evals_dagster.spec.plan import Plan


def name_or_login(rater: str | None) -> str:
    try:
        return rater_name(getpass.getuser() if rater is None else rater)
    except (KeyError, OSError) as error:
        raise UsageError("this account has no login name; say who rates with --rater NAME") from error


def replan(target: Target) -> Plan | None:
    """The experiment as its files are now, which may have been edited for a rerun."""
    if target.plan.path is None or target.as_run:
        return None
    try:
        return load_plan(target.plan.path, target.project.directory, target.plan.overrides, target.run_id)
    except EvalsError as error:
        warn(f"the edited experiment does not load, so the earlier one stays in use: {error}")
        return None


@contextmanager
def recording(target: Target, stage: Stage, current_plan: Callable[[], Plan]) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each answer, which hands it to Dagster without waiting."""
    store = target.store
    engine_of = lru_cache(maxsize=1)(lambda plan: Engine(plan, store, Options()))

    def changed() -> None:
        engine = engine_of(current_plan())
        events = engine.stage(stage, StageRequest())
        for _ in records.of(engine, events, is_in_ui=target.is_in_ui(engine.plan)):
            pass

    with open_recording(target.project) as records:
        changed()  # Reads every cell, so that the first answer need not wait for that.
        yield changed
