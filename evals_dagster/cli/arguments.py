"""The arguments that commands on an experiment share."""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evals_dagster.errors import UsageError
from evals_dagster.functions.reads import unnoted
from evals_dagster.planning.discovery import experiment_files, file_at, find_experiment
from evals_dagster.planning.loading import load_plan
from evals_dagster.project import Project
from evals_dagster.spec.cells import SOLO
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.plan import Overrides, Plan

if TYPE_CHECKING:
    from evals_dagster.cli.session import Session
    from evals_dagster.store.evidence import Evidence
    from evals_dagster.store.run_store import RunStore

_MAKING_CELLS = ("run", "all", "submit", "estimate", "validate", "matrix")
"""The commands that make cells, or say which would be made."""
_NEEDING_THE_PROGRAM = (*_MAKING_CELLS, "grade", "judge", "smoke")
"""A stored plan has no keys and no functions."""


@dataclass(frozen=True)
class Target:
    """The experiment and the run that a command acts on."""

    project: Project
    plan: Plan
    run_id: str
    as_run: bool = False

    @property
    def store(self) -> "RunStore":
        from evals_dagster.store.run_store import RunStore

        return RunStore.at(self.project.runs, self.plan.id, self.run_id)

    def evidence(self) -> "Evidence":
        from evals_dagster.store.evidence import Evidence

        self.require_run()
        return Evidence(self.plan, self.store)

    def reading(self) -> "Evidence":
        """The evidence, with a warning if an edit has made some of the run's cells stale."""
        evidence = self.evidence()
        if stale := evidence.stale_cells():
            remedy = "; `evals run` runs them again, and --as-run reads the run without the edit"
            warning = f"{stale:,} of the stored cells do not count, because an edit has made them stale"
            click.echo(f"warning: {warning}{'' if self.as_run else remedy}", err=True)
        return evidence

    def require_run(self) -> None:
        self.store.existing()

    def is_in_ui(self, plan: Plan) -> bool:
        """Whether the definitions that Dagster's UI loads have these same cells."""
        if plan.path is None or plan.overrides or self.as_run:
            return False
        with unnoted():  # Or --watch would run again whenever the project gains a file.
            return plan.path.resolve() in map(Path.resolve, experiment_files(self.project))

    def session(self, **settings: Any) -> AbstractContextManager["Session"]:
        """Opens the engine for a command. `settings` are the fields of Options."""
        from evals_dagster.cli.session import open_session  # Slow to import.

        return open_session(self, **settings)


def takes_experiment(command: Callable[..., None]) -> Callable[..., None]:
    """Adds EXPERIMENT and its options, and passes the command a Target."""

    @click.argument("experiment", type=click.Path(path_type=Path))
    @click.option(
        "--run-id",
        default="default",
        show_default=True,
        help="The run's name. Its results are in runs/EXPERIMENT/RUN_ID.",
    )
    @click.option(
        "--modes", default="", metavar="A,B", help="Use these modes instead of the experiment's matrix.mode."
    )
    @click.option(
        "--trials",
        type=click.IntRange(min=1),
        metavar="N",
        help="Repeat each task N times, instead of the experiment's matrix.repetitions.",
    )
    @click.option(
        "--sample",
        type=click.IntRange(min=1),
        metavar="N",
        help="Use a seeded random sample of N tasks. The next plain `evals run` runs the other tasks.",
    )
    @click.option(
        "--unseen",
        is_flag=True,
        help="Use only the tasks that no run has a result for yet. Needs a new --run-id.",
    )
    @click.option(
        "--no-overrides",
        is_flag=True,
        help="Ignore the --modes, --trials, --sample and --unseen that the run remembers from its last command.",
    )
    @functools.wraps(command)
    def with_target(
        experiment: Path,
        run_id: str,
        modes: str,
        trials: int | None,
        sample: int | None,
        unseen: bool,
        no_overrides: bool,
        **options: Any,
    ) -> None:
        overrides = Overrides(tuple(modes.replace(",", " ").split()), trials, sample)
        name, as_run = click.get_current_context().info_name or "", options.pop("as_run", False)
        command(find_target(name, experiment, run_id, overrides, no_overrides, as_run, unseen), **options)

    return with_target


def find_target(
    command: str,
    experiment: Path,
    run_id: str,
    overrides: Overrides,
    no_overrides: bool = False,
    as_run: bool = False,
    unseen: bool = False,
) -> Target:
    """`experiment` is an experiment's file, directory or id."""
    from evals_dagster.store.run_store import RunStore

    project = Project.here()
    if found := python_run(experiment, project, run_id):
        plan, run_id = found
        if command in _NEEDING_THE_PROGRAM or overrides or unseen:
            raise UsageError(
                f'"{plan.id}" was defined in Python, so commands can only read its runs; run that program again'
            )
        return Target(project, plan, run_id, as_run=True)
    path = find_experiment(experiment, project)
    written = Document.read(path).parse(Experiment)
    store = RunStore.at(project.runs, written.id, run_id)
    if as_run and (overrides or no_overrides or unseen):
        raise UsageError("--as-run reads the run with the overrides that it had; leave out the others")
    if as_run:
        return Target(project, replace(_plan_as_run(store), path=path), run_id, as_run)
    overrides = overrides if no_overrides else _remembered(command, store, written, overrides)
    if unseen and not overrides.seen:
        overrides = replace(overrides, seen=_seen_by_other_runs(store))
    return Target(project, load_plan(path, project.directory, overrides, run_id), run_id)


def plan_named(experiment: Path, project: Project) -> Plan:
    """The experiment's plan, for a command that works on all of its runs."""
    found = python_run(experiment, project, "default")
    return found[0] if found else load_plan(find_experiment(experiment, project), project.directory)


def python_run(experiment: Path, project: Project, run_id: str) -> tuple[Plan, str] | None:
    """The plan and the run id, if `experiment` is ID, runs/ID or runs/ID/RUN of a run made in Python.

    If there is no such run id, the plan is that of the latest run.
    """
    if file_at(experiment):
        return None
    from evals_dagster.provenance.as_run import plan_as_run
    from evals_dagster.store.run_store import RunStore

    name = experiment.name
    if experiment.resolve().parent.parent == project.runs.resolve():
        name, run_id = experiment.resolve().parts[-2:]
    kept = [store for store in RunStore.all_of(project.runs, name) if store.plans.latest()] if name else []
    store = max(kept, key=lambda store: (store.run_id == run_id, store.last_change()), default=None)
    plan = store and plan_as_run(store)
    return (plan, run_id) if plan and plan.is_from_python else None


def _plan_as_run(store: "RunStore") -> Plan:
    from evals_dagster.provenance.as_run import plan_as_run

    if (plan := plan_as_run(store.existing())) is None:
        raise UsageError(
            f"{store} keeps no plan (evals 0.1.0 stored one only in its bundles); "
            "check out the files that it was made from, and leave out --as-run"
        )
    return plan


def _seen_by_other_runs(store: "RunStore") -> tuple[str, ...]:
    from evals_dagster.store.versions import tasks_seen

    if tasks_seen([store]):
        raise UsageError(f"--unseen needs a run of its own, and {store} has results; give a new --run-id")
    return tuple(sorted(tasks_seen(store.siblings())))


def _remembered(command: str, store: "RunStore", written: Experiment, given: Overrides) -> Overrides:
    """The given overrides, with any that are unset taken from the run's last command."""
    last = store.overrides()
    if command in _MAKING_CELLS:
        last = (
            Overrides() if (plan := store.plans.latest()) and plan.stub else _only_adding_cells(last, written)
        )
    kept = {name: value for name, value in vars(last).items() if value and not getattr(given, name)}
    if kept:
        flags = (_as_typed(name, value) for name, value in kept.items())
        click.echo(
            f"note: using {' '.join(flags)}, which this run was made with; --no-overrides drops that",
            err=True,
        )
    return replace(given, **kept)


def _as_typed(name: str, value: tuple[str, ...] | int) -> str:
    return (
        "--unseen" if name == "seen" else f"--{name} {','.join(value) if isinstance(value, tuple) else value}"
    )


def _only_adding_cells(overrides: Overrides, written: Experiment) -> Overrides:
    """Keeps only the overrides that add cells, so that after `--sample 20` a plain `evals run` runs the rest.

    --unseen is kept too, since such a run is useless once the seen tasks are mixed in.
    """
    matrix, sampled = written.matrix, written.sample.tasks if written.sample else math.inf
    return Overrides(
        overrides.modes if {SOLO, *overrides.modes} > {SOLO, *matrix.mode} else (),
        overrides.trials if (overrides.trials or 0) > matrix.repetitions else None,
        overrides.sample if (overrides.sample or 0) > sampled else None,
        overrides.seen,
    )


def format_option(subject: str, *others: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds --format, which is a table or one of `others`, and passes it as `form`."""
    choices, help = click.Choice(["table", *others]), f"How to print {subject}."
    return click.option("--format", "form", type=choices, default="table", show_default=True, help=help)


as_run_option = click.option(
    "--as-run",
    is_flag=True,
    help="Read the run with the experiment as it was when it ran, ignoring later edits.",
)
reuse_option = click.option(
    "--reuse",
    multiple=True,
    metavar="RUN",
    callback=lambda context, parameter, names: list(names),
    help="Copy matching attempts and verdicts from this run id or directory, instead of paying for them "
    "again.",
)
stub_option = click.option(
    "--stub", is_flag=True, help="Dry run: call no model, and store placeholder results, marked as stubs."
)
rerun_option = click.option(
    "--rerun", is_flag=True, help="Redo finished work too. The old results are kept in history/."
)
filter_option = click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="KEY=VALUE",
    help="Only cells with this model, thinking, agent, mode, task, repetition, cell_id or shard (as 2/8). "
    "* matches anything.",
)
sandbox_option = click.option(
    "--sandbox",
    default="auto",
    show_default=True,
    help="Where model-written code runs: bubblewrap, docker, or auto for whichever of those works. host runs "
    "it unprotected, and the results record that.",
)
sign_option = click.option(
    "--sign",
    "signing_key",
    metavar="KEY",
    type=click.Path(exists=True, dir_okay=False),
    help="Sign the bundles' manifest with this private key, from `evals keygen`.",
)
