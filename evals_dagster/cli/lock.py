"""`evals lock`: preregister an experiment."""

import asyncio
from contextlib import aclosing, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import click

from evals_dagster.environments.base import ContainerEngine, connect_to_engine
from evals_dagster.environments.on_demand import ImagesOnDemand
from evals_dagster.errors import UsageError
from evals_dagster.execution.needs import observe_images
from evals_dagster.execution.options import Options
from evals_dagster.planning.discovery import find_experiment
from evals_dagster.planning.loading import load_plan, read_plan
from evals_dagster.project import Project
from evals_dagster.spec.cells import Image
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.files import shown
from evals_dagster.spec.lock import Lock
from evals_dagster.spec.plan import Plan
from evals_dagster.store.atomic import record_bytes, write_atomically
from evals_dagster.store.preregistration import check_lock, lock_path
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import ImageDigests


@click.command()
@click.argument("experiment", type=click.Path(path_type=Path))
@click.option("--replace", is_flag=True, help="Replace the existing lock, after the experiment has changed.")
def lock(experiment: Path, replace: bool) -> None:
    """Preregister EXPERIMENT: record the digests of its inputs. It then runs only while they are unchanged."""
    project = Project.here()
    # Only --replace gives up an earlier reading of the tasks that a lock or a run rests on.
    plan = (read_plan if replace else load_plan)(find_experiment(experiment, project), project.directory)
    path, images = lock_path(plan), _unpinned_images(plan)
    with suppress(*([UsageError] if replace else [])):
        if digest := check_lock(plan, images):
            click.echo(f"{plan.id} is already locked: {shown(path)} ({digest})")
            return
    content = record_bytes(Lock.of(plan, images, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")))
    write_atomically(path, content)
    click.echo(f"{plan.id} is locked: {shown(path)} ({digest_bytes(content)})")
    click.echo("Commit and publish this file before you run: that is what shows when it was made.")
    for image, digest in images.items():
        if image.lacks_pin if image.parts else not image.sources:
            click.echo(f"warning: {image.name} is not pinned; it is locked at {digest}", err=True)
    if begun := [run.run_id for run in RunStore.all_of(project.runs, plan.id) if run.has("cells")]:
        click.echo(
            f"warning: these runs began before the lock: {', '.join(begun)}; use a new --run-id", err=True
        )


def _unpinned_images(plan: Plan) -> ImageDigests:
    if not (images := [image for image in plan.images if image.pinned is None]):
        return {}
    with closing(connect_to_engine(settings=plan.experiment.container)) as engine:
        digests = asyncio.run(_digests(plan, images, engine))
    if absent := [image for image in images if image not in digests]:
        raise UsageError(
            f"the task {absent[0].sources[0].task} has no image to lock; mend it, or leave it out"
        )
    return digests


async def _digests(plan: Plan, images: list[Image], engine: ContainerEngine) -> ImageDigests:
    """Finds the images' digests one at a time, so that they need not all fit on the disk."""
    digests: dict[Image, str] = {}
    async with aclosing(ImagesOnDemand(engine, keep=plan.experiment.terminal.keep_images)) as on_demand:
        for image in images:
            async with on_demand.held(image.sources):
                digests |= observe_images([image], lambda: engine, Options())
    return digests
