"""evals tasks: prove tasks sound, and import public suites."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from evals_dagster.printable import printable, printable_lines

if TYPE_CHECKING:
    from evals_dagster.kinds.base import Finding
    from evals_dagster.sandboxes.base import Sandbox
    from evals_dagster.scorers.base import Question
    from evals_dagster.spec.task import Task


@click.group()
def tasks() -> None:
    """Verify and import tasks."""


@tasks.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--sandbox",
    default="auto",
    show_default=True,
    help="Where the checks run: bubblewrap, docker, auto for whichever of those works, or host "
    "(unprotected).",
)
@click.option("--image", help="Run the checks in a container of this image.")
@click.option(
    "--engine",
    type=click.Choice(["docker", "kubernetes"]),
    default="docker",
    help="Where containers run. Default: docker.",
)
@click.option(
    "--mirror",
    multiple=True,
    metavar="IMAGE=OTHER",
    help="Terminal tasks: use the image OTHER wherever a task names IMAGE.",
)
@click.option(
    "--build", is_flag=True, help="Terminal tasks: build each Dockerfile instead of using a prebuilt image."
)
@click.option("--build-network", help="Terminal tasks: the network that image builds use, such as host.")
@click.option("--network", help="Terminal tasks: run the solution on this network instead of the task's own.")
@click.option(
    "--verifier-network", help="Terminal tasks: run the verifier on this network instead of the task's own."
)
@click.option("--keep-images", is_flag=True, help="Terminal tasks: keep the images that are pulled.")
@click.option(
    "--pass-at",
    multiple=True,
    metavar="REWARD=LEAST",
    help="Terminal tasks: pass when the reward named REWARD is at least LEAST.",
)
@click.option(
    "--variable",
    multiple=True,
    metavar="NAME=VALUE",
    help="Terminal tasks: the value of ${NAME} in a task's files.",
)
def verify(
    paths: tuple[str, ...],
    sandbox: str,
    image: str | None,
    engine: Literal["docker", "kubernetes"],
    mirror: tuple[str, ...],
    variable: tuple[str, ...],
    pass_at: tuple[str, ...],
    **terminal: Any,
) -> None:
    """Check that the scorers of the tasks under PATH tell right answers from wrong ones.

    The reference answer must pass. Each listed wrong answer must load but fail. An empty answer and one that
    exits 0 early must fail. No two tasks may be near-duplicates. For a terminal task, the solution must pass
    and an idle agent must fail. Exits 1 if a task breaks these rules, or lacks the answers to test them with.
    """
    import asyncio

    from evals_dagster.environments.base import connect_to_engine
    from evals_dagster.errors import EvalsError
    from evals_dagster.kinds.base import kind_named, kinds_of
    from evals_dagster.planning.task_loading import load_tasks
    from evals_dagster.sandboxes.choice import open_sandboxes
    from evals_dagster.spec.experiment import DEFAULT_IMAGE, Container
    from evals_dagster.spec.services import TerminalSettings

    mirrors, variables = _pairs("--mirror", mirror), _pairs("--variable", variable)
    least = {
        name: click.FloatRange(-1e300, 1e300)(value) for name, value in _pairs("--pass-at", pass_at).items()
    }
    settings = TerminalSettings(
        pass_at=least, mirrors=mirrors, variables=variables, **{k: v for k, v in terminal.items() if v}
    )
    found = load_tasks(paths, Path.cwd(), settings=settings)
    found = [kind_named(task.kind).for_proof(task) for task in found]
    scored = [task for task in found if task.is_scored]
    container = Container(image=image or DEFAULT_IMAGE, engine=engine)
    connect = cache(lambda: connect_to_engine(settings=container))
    name = "docker" if image and sandbox == "auto" else sandbox.strip().lower()
    needed = [task for task in scored if task.needs_sandbox]
    chosen = open_sandboxes(name, connect, container, needed)
    findings = asyncio.run(_prove([task for task in scored if not task.scenario], chosen))
    place = ", ".join(sorted({chosen(task).name for task in needed})) or "none"
    with_scenarios = [task for task in scored if task.scenario]
    for kind, first in kinds_of(with_scenarios):
        own = [task for task in with_scenarios if task.kind == first.kind]
        findings += asyncio.run(kind.prove_scenarios(own, connect, settings))
    if with_scenarios:
        place = f"{place}, and the tasks' own containers" if needed else "the tasks' own containers"
    _show(findings)

    failed = {finding.task.id for finding in findings if not finding.warning}
    warnings = sum(finding.warning for finding in findings)
    click.echo(
        f"{len(scored) - len(failed)} of {len(scored)} scored tasks verified. Warnings: {warnings}. "
        f"Unscored: {len(found) - len(scored)}. Sandbox: {place}."
    )
    if failed:
        raise EvalsError(f"{len(failed)} of {len(scored)} tasks failed verification")


def _pairs(option: str, given: tuple[str, ...]) -> dict[str, str]:
    if odd := [text for text in given if not re.fullmatch(r"[^=\s]+=\s*\S.*", text)]:
        raise click.BadParameter(f'write "{odd[0]}" as NAME=VALUE', param_hint=option)
    return dict(text.split("=", 1) for text in given)


async def _prove(scored: list["Task"], sandbox_of: Callable[["Task"], "Sandbox"]) -> list["Finding"]:
    """A grader is looked up in the project's models.yaml. Its calls are not stored."""
    from evals_dagster.authoring import proof
    from evals_dagster.environments.base import connect_to_engine
    from evals_dagster.errors import InfrastructureError
    from evals_dagster.planning.endpoints import Catalog
    from evals_dagster.project import Project
    from evals_dagster.runners.pool import RunnerPool
    from evals_dagster.spec.experiment import Container

    names, models = (
        {name for task in scored for name in task.graders},
        Project.here().directory / "models.yaml",
    )
    endpoints = {name: Catalog(models).endpoint(name) for name in names}

    async def ask(question: "Question") -> str:
        endpoint = endpoints[question.model]
        async with runners.slot(endpoint):
            reply = await runners.runner(endpoint).attempt(question.request(endpoint.model))
        if reply.status != "completed":
            raise InfrastructureError(f"the grader gave no reply: {reply.error}")
        return reply.text

    runners = RunnerPool(connect_to_engine, Container())
    try:
        runners.open(endpoints.values())
        return await proof.verify(scored, sandbox_of, ask)
    finally:
        await runners.close()


def _show(findings: list["Finding"]) -> None:
    """A fault that a dataset's rows share is shown once."""
    groups = defaultdict(list)
    for finding in findings:
        fault = "duplicate" if finding.duplicate else finding.message.split("\n")[0]
        groups[finding.task.dataset_id or finding.task.id, fault].append(finding)
    for first, *rest in groups.values():
        headline, _, details = first.message.partition("\n")
        subject = first.task.id + (f" and {len(rest):,} more rows" if rest else "")
        click.echo(
            printable(f"{'warning' if first.warning else 'FAIL'} {first.task.origin}: {subject}: {headline}")
        )
        if details:
            click.echo(textwrap.indent(printable_lines(details), "    "))


@tasks.group("import")
def import_() -> None:
    """Write a public suite as task directories."""


@import_.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    metavar="DIR",
    help="The directory to write the tasks to.",
)
def humaneval(file: Path, out: Path) -> None:
    """Import HumanEval from FILE, a .jsonl or .jsonl.gz."""
    from evals_dagster.authoring.humaneval import import_humaneval

    click.echo(f"Wrote {import_humaneval(file, out)} tasks to {out}.")
