"""`run`, `evaluate` and `load_run`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_dagster.api.errors import raising_evals_errors
from evals_dagster.api.progress import callers_progress
from evals_dagster.api.result import Run
from evals_dagster.api.resuming import answers_to_keep
from evals_dagster.cli.arguments import Target, find_target
from evals_dagster.cli.progress import warn
from evals_dagster.cli.session import open_recording
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import Warned
from evals_dagster.engine.unfinished import PartitionsFailed
from evals_dagster.errors import UsageError
from evals_dagster.execution.kept_plan import keep_plan
from evals_dagster.execution.options import Options
from evals_dagster.planning.from_python import Application, plan_from_python
from evals_dagster.project import Project
from evals_dagster.spec.plan import Overrides

if TYPE_CHECKING:
    import pandas as pd

FilePath = str | os.PathLike[str]
Model = str | Callable[..., Any] | Application
Scorer = Mapping[str, Any] | Callable[..., Any]

_ARGUMENTS = {"--run-id": "run_id", "--rerun": "rerun", "--reuse": "reuse", "--sandbox": "sandbox"}


def run(
    experiment: FilePath,
    *,
    run_id: str = "default",
    sample: int | None = None,
    trials: int | None = None,
    modes: str | Sequence[str] = (),
    unseen: bool = False,
    no_overrides: bool = False,
    rerun: bool = False,
    reuse: str | Sequence[str] = (),
    stub: bool = False,
    sandbox: str = "auto",
    keep_workspaces: bool = False,
    sign: FilePath | None = None,
    progress: bool = True,
) -> Run:
    """Runs an experiment and writes its report and bundles, as `evals all` does. Returns a `Run`.

    `experiment` is the experiment's file or directory. `progress=False` hides the progress display. The other
    arguments are the options of `evals all`: `sample=20` is `--sample 20`, and `sign` is a private key's path.

    Invalid cells give a warning, and raise `EvalsError` only if every cell is invalid.
    """
    for name, number in (("sample", sample), ("trials", trials)):
        if number is not None and not (type(number) is int and number >= 1):
            raise UsageError(f"argument {name}: give a whole number, from 1 up")
    options = _options(rerun, reuse, stub, sandbox, keep_workspaces, sign)
    with raising_evals_errors(_ARGUMENTS):
        overrides = Overrides(_names(modes), trials, sample)
        target = find_target("all", Path(experiment), str(run_id), overrides, no_overrides, unseen=unseen)
        return _run(target, options, progress)


def evaluate(
    rows: "Iterable[Any] | pd.DataFrame | FilePath",
    *,
    prompt: str,
    models: Model | Sequence[Model],
    scorers: Scorer | Sequence[Scorer] = (),
    id: str = "evaluation",
    run_id: str = "default",
    concurrency: int = 4,
    rerun: bool = False,
    reuse: str | Sequence[str] = (),
    stub: bool = False,
    sandbox: str = "auto",
    keep_workspaces: bool = False,
    sign: FilePath | None = None,
    progress: bool = True,
    **keys: Any,
) -> Run:
    """Fills `prompt` from each row, sends it to each model, and scores the answers. Returns a `Run`.

    - `rows`: dicts, a DataFrame, or a dataset's path.
    - `prompt`: a template, in which `{{question}}` stands for the row's column `question`.
    - `models`: each is "provider/model", a function, or an `Application`.
    - `scorers`: each is a dict with a `type`, or a function of the output and the row.
    - `id`, `run_id`: the run is stored in runs/ID/RUN_ID.
    - `concurrency`: how many calls of a function in `models` run at once.
    - `keys`: any other keys of an experiment, its matrix or its task, such as `repetitions` and `judges`.

    The remaining arguments are those of `run`.
    """
    project, options = Project.here(), _options(rerun, reuse, stub, sandbox, keep_workspaces, sign)
    with raising_evals_errors(_ARGUMENTS):
        plan = plan_from_python(
            rows, id, models, scorers, concurrency, keys | {"prompt": prompt}, project.directory
        )
        target = Target(project, plan, str(run_id))
        if not (rerun or stub) and (kept := answers_to_keep(plan, target.store)):
            warn(
                f"resuming an evaluation that was cut short, with {kept:,} stored answers; rerun=True starts over"
            )
            options = replace(options, resume=True)
        return _run(target, options, progress)


def load_run(experiment: FilePath, run_id: str = "default") -> Run:
    """Reads a stored run, even an unfinished one, ignoring later edits. Calls no model, and runs none of your code.

    `experiment` is an experiment's file or directory, or the `id` that `evaluate` was given.
    """
    with raising_evals_errors(_ARGUMENTS):
        return Run(find_target("reduce", Path(experiment), str(run_id), Overrides(), as_run=True).evidence())


def _options(
    rerun: bool,
    reuse: str | Sequence[str],
    stub: bool,
    sandbox: str,
    keep_workspaces: bool,
    sign: FilePath | None,
) -> Options:
    if sign and not Path(sign).is_file():
        raise UsageError(f"argument sign: no key at {sign}; `evals keygen` makes one")
    return Options(
        rerun=rerun,
        reuse=_names(reuse),
        stub=stub,
        sandbox=sandbox,
        keep_workspaces=keep_workspaces,
        signing_key=os.fspath(sign) if sign else None,
    )


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _run(target: Target, options: Options, shows_progress: bool) -> Run:
    """Raises only if every cell is invalid. Otherwise invalid cells stay in the result, and fail its gate."""
    progress, engine = callers_progress(), Engine(target.plan, target.store, options)
    try:
        with open_recording(target.project) as recording, engine:
            for event in recording.of(engine, engine.run(), is_in_ui=target.is_in_ui(target.plan)):
                if isinstance(event, Warned) or shows_progress:
                    progress.show(event)
    except PartitionsFailed as failures:
        if all(result.outcome.status == "invalid" for result in target.evidence().outputs.values()):
            raise
        warn(str(failures))
    finally:
        progress.stop()
    if target.plan.is_from_python:
        # Commands read this run by its stored plan, and the engine stores one only along with a new record.
        keep_plan(target.plan, target.store, options.stub)
    return Run(target.evidence(), target.store.published.report())
