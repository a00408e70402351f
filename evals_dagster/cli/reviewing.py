"""For the commands in which a model reads stored cells."""

from collections.abc import Sequence

from evals_dagster.cli.arguments import Target
from evals_dagster.cli.progress import terminal_progress
from evals_dagster.engine.core import Engine
from evals_dagster.execution.options import Options
from evals_dagster.execution.reviewing import Review
from evals_dagster.records.transcript import Role
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.run_store import RunStore


def review(
    target: Target,
    store: RunStore,
    role: Role,
    endpoint: Endpoint,
    title: str,
    subjects: Sequence[str],
    work: Review,
) -> None:
    """Shows its progress under `title`. `store` is the one that `work` writes to."""
    progress = terminal_progress()
    progress.start(title, {endpoint.name: len(subjects)})
    try:
        with Engine(target.plan, store, Options()) as engine:
            for event in engine.review(role, endpoint, subjects, work):
                progress.show(event)
    finally:
        progress.stop()
