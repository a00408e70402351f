"""Builds a plan from the arguments of `evaluate`, by the same steps and checks as from a file."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.functions.live import name_of, register
from evals_dagster.kinds.transform.kind import TransformSpec
from evals_dagster.planning.endpoints import Catalog
from evals_dagster.planning.loading import build_plan, providers_file, with_task_defaults
from evals_dagster.planning.rows.from_python import plain_rows, plain_value
from evals_dagster.runners.python_settings import Settings
from evals_dagster.spec.document import Arguments, Document
from evals_dagster.spec.experiment import Experiment, Matrix
from evals_dagster.spec.file_reader import noting_reads
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Provider
from evals_dagster.spec.task import TaskSpec
from evals_dagster.spec.yaml_reader import KeyPath

_MATRIX_KEYS = Matrix.model_fields.keys() - {"model"}
_EXPERIMENT_KEYS = Experiment.model_fields.keys() - {"id", "matrix", "task", "providers"}
_ARGUMENTS: dict[KeyPath, str] = {
    ("matrix", "model"): "models",
    **{("matrix", key): key for key in _MATRIX_KEYS},
    ("matrix",): "models",
    ("dataset", "rows"): "rows",
    ("dataset", "file"): "rows",
    ("task", "figures"): "figures",
    ("task",): "rows",
}


@dataclass(frozen=True)
class Application:
    """A function to evaluate, with its settings. Give it to `evaluate` in `models`, in place of the bare function."""

    function: Callable[..., Any]
    """Your application, which is called for each answer."""
    name: str | None = None
    """Reports show it as the model `python/NAME`. Default: the function's own name."""
    version: str | None = None
    """If set, stored answers are reused until the function or the version changes."""
    output: str | None = None
    """If the function returns a structure, the path of the answer within it."""


def plan_from_python(
    rows: Any,
    experiment_id: str,
    models: Any,
    scorers: Any,
    concurrency: int,
    keys: Mapping[str, Any],
    project_directory: Path,
) -> Plan:
    """`keys` are those of an experiment, of its matrix or of a task."""
    keys = {key: _with_uses(value, key) for key, value in keys.items() if value is not None}
    providers = keys.pop("providers", None)
    _refuse_file_keys(keys)
    names, functions = _models(_listed(models), concurrency)
    matrix = {key: keys.pop(key) for key in _MATRIX_KEYS & keys.keys()} | {"model": names}
    settings = {key: keys.pop(key) for key in _EXPERIMENT_KEYS & keys.keys()}
    # The tasks stay out of the experiment, which a bundle holds as YAML. The bundle has them apart.
    document = _arguments({"id": experiment_id, "matrix": matrix, "task": experiment_id, **settings})
    experiment = document.parse(Experiment)
    keys |= {"dataset": _dataset(rows, keys.get("dataset", {})), "scorers": _scorers(_listed(scorers))}
    task = _arguments(with_task_defaults(keys, experiment.id))
    with noting_reads() as files:
        with document.blame("providers"):
            catalog = Catalog(_providers(providers, experiment, project_directory), functions)
        plan = build_plan(experiment, document, [task], catalog, project_directory, files)
    return replace(plan, is_from_python=True)


def _arguments(data: Any) -> Arguments:
    return Arguments(Path.cwd() / "<arguments>", data, {}, _ARGUMENTS)


def _refuse_file_keys(keys: Mapping[str, Any]) -> None:
    remedies = {
        "model": "write models=[...]",
        "matrix": "give its keys as arguments, as in models=[...], repetitions=2",
        "task": "give its keys as arguments, or run a file with `run`",
    }
    for key in keys:
        if key in remedies:
            raise UsageError(f"argument {key}: {remedies[key]}")
        # Another kind may have keys of its own, which its spec then checks.
        known = {*_MATRIX_KEYS, *_EXPERIMENT_KEYS, *TaskSpec.model_fields, *TransformSpec.model_fields}
        if key not in known and "kind" not in keys:
            raise UsageError(f"argument {key}: unknown; {suggest(key, known)}")


def _providers(given: Any, experiment: Experiment, project_directory: Path) -> Path | Document:
    if isinstance(given, str):
        return Path.cwd() / given
    default = providers_file(experiment, Path(), project_directory)
    return default if given is None and default.exists() else _arguments({"providers": given or {}})


def _dataset(rows: Any, settings: Any) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise UsageError('argument dataset: give settings, as in {"id": "qid"}, and the path as rows')
    if isinstance(rows, str | os.PathLike):
        return settings | {"file": os.fspath(rows)}
    return settings | {"rows": plain_rows(rows)}


def _models(given: list[Any], concurrency: int) -> tuple[list[Any], dict[str, Provider]]:
    """Each one's provider/model, and a provider for each that is a function."""
    names: list[Any] = []
    functions: dict[str, Provider] = {}
    for index, model in enumerate(given):
        application = Application(model) if callable(model) else model
        if isinstance(application, Application):
            place = f"models[{index}]"
            use = _registered(application.function, place)
            name = f"python/{application.name or name_of(application.function)}"
            model = name if application.name else _unused(name, functions)
            functions[model] = _provider_of(application, model, use, concurrency, index)
        elif not isinstance(model, str):
            raise UsageError(f'argument models[{index}]: give "provider/model" or a function')
        names.append(model)
    return names, functions


def _provider_of(application: Application, name: str, use: str, concurrency: int, index: int) -> Provider:
    keys = {
        "runner": "python",
        "use": use,
        "concurrency": concurrency,
        "models": [{"id": name.partition("/")[2]}],
        "version": None if application.version is None else str(application.version),
        "output": application.output,
    }
    arguments = replace(_arguments(keys), names={("concurrency",): "concurrency", (): f"models[{index}]"})
    return arguments.parse(Settings).defined_at(Path.cwd(), arguments.place())


def _scorers(given: list[Any]) -> list[Any]:
    """A function is a `python` scorer, which has the function's name unless it is given another."""
    scorers = [{"use": each} if callable(each) else each for each in given]
    names = {each["name"] for each in scorers if isinstance(each, dict) and isinstance(each.get("name"), str)}
    for index, scorer in enumerate(scorers):
        if isinstance(scorer, dict) and callable(scorer.get("use")):
            name = scorer.get("name") or _unused(name_of(scorer["use"]), names)
            scorer = {"type": "python", "name": name} | scorer
            names.add(str(name))
        scorers[index] = _with_uses(scorer, f"scorers[{index}]")
    return scorers


def _with_uses(value: Any, place: str, depth: int = 0) -> Any:
    """As JSON values, with each function or class replaced by its `use`."""
    if depth < limits.NESTING and isinstance(value, Mapping):
        return {str(key): _with_uses(item, f"{place}.{key}", depth + 1) for key, item in value.items()}
    if depth < limits.NESTING and isinstance(value, list | tuple):
        return [_with_uses(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value)]
    if callable(value):
        if not place.endswith(("use", "toolbox")):
            raise UsageError(
                f"argument {place}: a function can be a model, a scorer or a toolbox, but not this"
            )
        return _registered(value, place)
    try:
        return plain_value(value, depth)
    except ValueError as error:
        raise UsageError(f"argument {place}: {error}") from None


def _registered(function: Any, place: str) -> str:
    try:
        return register(function)
    except UsageError as error:
        raise UsageError(f"argument {place}: {error}") from error


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}-{number}" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def _listed(given: Any) -> list[Any]:
    is_one = isinstance(given, str | Mapping) or callable(given) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)
