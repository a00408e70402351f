"""`evals all --watch`: runs again whenever one of the experiment's files is saved."""

import functools
from collections.abc import Callable
from typing import Any

import click

from evals_dagster.errors import UsageError


def watchable(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --watch. It goes around `takes_experiment`, since each run reads the experiment anew."""

    @click.option(
        "--watch",
        is_flag=True,
        help="Run again whenever one of the experiment's files is saved, and serve the live view. Ctrl-C stops it.",
    )
    @functools.wraps(command)
    def once_or_on_each_save(watch: bool, **parameters: Any) -> None:
        if not watch:
            command(**parameters)
            return
        if parameters["rerun"]:
            raise UsageError("--watch with --rerun would pay for every cell at each save; leave one out")
        from evals_dagster.cli.watch.loop import watch_experiment  # Slow to import.

        # Ends the recorder that was started early for this process. Each run starts its own.
        click.get_current_context().find_root().close()
        watch_experiment(parameters)

    return once_or_on_each_save
