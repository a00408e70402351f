"""Builds a plan from an experiment and all that it refers to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError, suggest
from evals_dagster.models.known_secrets import IF_IT_IS_PUBLIC, secrets_in_settings, unmask_values_in
from evals_dagster.modes.loading import load_mode
from evals_dagster.planning.agents import check_agents, read_agents, unused_by_agents
from evals_dagster.planning.consistency import check_plan
from evals_dagster.planning.discovery import experiment_file
from evals_dagster.planning.endpoints import Catalog
from evals_dagster.planning.idle_keys import idle_in_plan
from evals_dagster.planning.prompt_functions import with_worded_prompts
from evals_dagster.planning.sampling import Draw
from evals_dagster.planning.stored_readings import Readings
from evals_dagster.planning.task_loading import load_tasks
from evals_dagster.project import Project
from evals_dagster.redaction import remember
from evals_dagster.spec.cells import SOLO
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment, Sample
from evals_dagster.spec.fields import field_name
from evals_dagster.spec.file_reader import noting_reads, read_bytes
from evals_dagster.spec.plan import Judge, Overrides, Plan
from evals_dagster.spec.providers import Endpoint
from evals_dagster.spec.rubric import Rubric
from evals_dagster.spec.task import Task
from evals_dagster.spec.yaml_reader import KeyPath


def providers_file(experiment: Experiment, path: Path, project_directory: Path) -> Path:
    return path.parent / experiment.providers if experiment.providers else project_directory / "models.yaml"


def load_plan(
    path: Path, project_directory: Path, overrides: Overrides | None = None, run_id: str | None = None
) -> Plan:
    """Loads an experiment, and everything that it refers to, into a plan.

    Where an earlier release read a task differently, and the lock or the run's results depend on that, the task
    is read as it was then. With no `run_id`, the results of any run count.
    """
    return load_readings(path, project_directory, overrides).plan_for(run_id)


def load_readings(path: Path, project_directory: Path, overrides: Overrides | None = None) -> Readings:
    return Readings(partial(read_plan, path, project_directory, overrides), Project(project_directory).runs)


def read_plan(path: Path, project_directory: Path, overrides: Overrides | None = None) -> Plan:
    path, overrides = experiment_file(path), overrides or Overrides()
    with noting_reads() as files:
        document = Document.read(path)
        experiment = overridden(document.parse(Experiment), overrides)
        catalog = read_catalog(experiment, document, project_directory)
        tasks = _task_sources(experiment, document)
        plan = build_plan(experiment, document, tasks, catalog, project_directory, files, overrides.seen)
        return replace(plan, path=path, written=read_bytes(path), overrides=overrides)


def read_catalog(experiment: Experiment, document: Document, project_directory: Path) -> Catalog:
    """Reads the providers. A project need not have a models.yaml."""
    path = providers_file(experiment, document.path, project_directory)
    with document.blame("providers"):
        if experiment.providers:
            return Catalog(path, project_file=project_directory / "models.yaml")
        return Catalog(path if path.exists() else Document(path, {"providers": {}}, {}))


def _task_sources(experiment: Experiment, document: Document) -> list[str | Document]:
    is_listed = any(
        isinstance(value, list) for key, value in document.data.items() if field_name(key) == "task"
    )
    return [
        entry
        if isinstance(entry, str)
        else document.part(
            with_task_defaults(entry, experiment.id), *(("task", index) if is_listed else ("task",))
        )
        for index, entry in enumerate(experiment.task)
    ]


def with_task_defaults(keys: Mapping[str, Any], experiment_id: str) -> dict[str, Any]:
    """For a task that is written inside its experiment."""
    given = set(map(field_name, keys))
    defaults = {"id": experiment_id, "kind": "transform"}
    return {key: value for key, value in defaults.items() if key not in given} | dict(keys)


def build_plan(
    experiment: Experiment,
    document: Document,
    task_sources: Sequence[str | Document],
    catalog: Catalog,
    project_directory: Path,
    files: set[Path],
    excluded_tasks: Iterable[str] = (),
) -> Plan:
    """`document` gives errors their location. `files`, from `noting_reads`, grows as the tasks are read."""
    base = document.path.parent
    endpoints: dict[str, Endpoint] = {}

    def endpoint(name: str, at: KeyPath) -> Endpoint:
        if name not in endpoints:
            with document.blame(*at):
                endpoints[name] = catalog.endpoint(name)
        return endpoints[name]

    for index, name in enumerate(experiment.matrix.model):
        endpoint(name, ("matrix", "model", index))
    for name in experiment.limits.per_model_overrides:
        with document.blame("limits", "per_model_overrides", name):
            catalog.endpoint(name)

    other_files = set(files)
    agents = read_agents(experiment, document, base)

    modes = {}
    for name in dict.fromkeys([SOLO, *experiment.matrix.mode]):
        modes[name] = load_mode(name, experiment.modes, document, project_directory)
        for model in modes[name].other_models:
            endpoint(model, ("modes", name, "models"))
        if reviewer := modes[name].of_reviewer("reviewer"):
            endpoint(reviewer, ("modes", name, "reviewer"))
        if (agent := modes[name].of_reviewer("reviewer_agent")) and agent not in agents:
            problem = f'no agent "{agent}" is under `agents`; {suggest(agent, agents)}'
            raise document.error(("modes", name, "reviewer_agent"), problem)
    for name in experiment.modes.keys() - modes.keys():
        load_mode(name, experiment.modes, document, project_directory)

    judges: dict[str, Judge] = {}
    for index, judge in enumerate(experiment.judges):
        if judge.id.lower() in {*judges, "judges", "human"}:
            raise document.error(("judges", index, "id"), f'"{judge.id}" is already taken; choose another')
        with document.blame("judges", index, "rubric"):
            rubric = Document.read(base / judge.rubric).parse(Rubric)
        model_at = ("judges", index, "model")
        judges[judge.id.lower()] = Judge(judge.id, endpoint(judge.model, model_at), judge.thinking, rubric)

    doubts: list[str] = []
    cells_each = 0 if experiment.sample else experiment.matrix.setups * experiment.matrix.repetitions
    draw = Draw(experiment.sample, frozenset(excluded_tasks))
    with document.blame("task"):
        tasks = tuple(load_tasks(task_sources, base, cells_each, experiment.terminal, doubts.append, draw))
    remember(written := secrets_in_settings((each.provider for each in endpoints.values()), experiment))
    doubts += [
        f"{name} looks like a secret, so the run cannot be bundled; {IF_IT_IS_PUBLIC}"
        for name in written.values()
    ]
    doubts += unmask_values_in(files - other_files, written, catalog.secrets)
    if experiment.sample and len(tasks) < experiment.sample.tasks:
        doubts.append(f"the sample of {experiment.sample.tasks:,} is all of the {len(tasks):,} tasks")
    tasks = _without_skipped(tasks, experiment, document)
    tasks = tuple(
        _with_models(task, endpoints, catalog) if task.graders or task.other_speakers else task
        for task in tasks
    )
    tasks = with_worded_prompts(tasks, agents, document)
    undrawn = draw.offered - {task.id for task in tasks}
    plan = Plan(
        experiment, tasks, endpoints, agents, modes, tuple(judges.values()), files=files, undrawn=undrawn
    )
    check_plan(plan, document)
    check_agents(plan, document)
    return replace(
        plan, doubts=tuple(dict.fromkeys([*doubts, *idle_in_plan(plan, document), *unused_by_agents(plan)]))
    )


def _without_skipped(tasks: tuple[Task, ...], experiment: Experiment, document: Document) -> tuple[Task, ...]:
    """Drops skipped tasks, after the sample and few-shot examples are drawn, so that no other task changes."""
    skipped, known = set(experiment.skip), [task.id for task in tasks] if experiment.skip else []
    # A sample reads only the rows that it draws.
    if not experiment.sample and (unknown := sorted(skipped.difference(known))):
        raise document.error(("skip",), f'no task "{unknown[0]}"; {suggest(unknown[0], known[:5000])}')
    if not (kept := tuple(task for task in tasks if task.id not in skipped)):
        raise document.error(("skip",), "this leaves no task; keep one")
    return kept


def overridden(experiment: Experiment, overrides: Overrides) -> Experiment:
    changes = {"mode": list(overrides.modes), "repetitions": overrides.trials}
    matrix = experiment.matrix.model_copy(update={key: value for key, value in changes.items() if value})
    sample = experiment.sample
    if overrides.sample:
        sample = Sample(tasks=overrides.sample, seed=sample.seed if sample else 0)
    return experiment.model_copy(update={"matrix": matrix, "sample": sample})


def _with_models(task: Task, endpoints: dict[str, Endpoint], catalog: Catalog) -> Task:
    """A grader's settings decide a grade, and a simulated user's an answer, so the task's hashes cover them."""

    def digests(names: Iterable[str], key: str) -> dict[str, str]:
        try:
            endpoints.update({name: catalog.endpoint(name) for name in names if name not in endpoints})
        except UsageError as error:
            raise UsageError(f"{task.origin}: {key}.model: {error}") from error
        return {name: digest_of(endpoints[name].behaviour()) for name in names}

    scorers = (replace(scorer, models=digests(scorer.models, "scorers")) for scorer in task.scorers)
    dialogue = task.dialogue and replace(task.dialogue, models=digests(task.dialogue.models, "user"))
    return replace(task, scorers=tuple(scorers), dialogue=dialogue)
