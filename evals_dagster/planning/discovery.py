"""Finds experiment files."""

import re
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.project import Project
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import field_name
from evals_dagster.spec.files import shown

_NAMES = ("experiment.yaml", "experiment.yml")
_USUAL_REMEDY = "check the path, or start one with `evals init`"


def experiment_files(project: Project) -> list[Path]:
    """Each experiments/NAME/experiment.yaml, and each experiment file in experiments/ or beside it."""
    nested = {
        path.parent for name in _NAMES for path in project.experiments.glob(f"*/{name}") if path.is_file()
    }
    loose = (
        path.absolute()
        for directory in (project.experiments, project.directory)
        for path in sorted([*directory.glob("*.yaml"), *directory.glob("*.yml")])
        if _is_an_experiment(path)
    )
    return [*map(experiment_file, sorted(nested)), *loose]


def file_at(path: Path) -> Path | None:
    """`path` names an experiment's file or its directory."""
    candidates = [path / name for name in _NAMES] if path.is_dir() else [path]
    return next((each.absolute() for each in candidates if each.is_file()), None)


def experiment_file(path: Path) -> Path:
    if file := file_at(path):
        return file
    raise _not_found(path, _USUAL_REMEDY)


def find_experiment(name: Path, project: Project) -> Path:
    """`name` is an experiment's file or directory, or the id of one of the project's experiments."""
    if file := file_at(name):
        return file
    ids = {path: _id_of(path) for path in experiment_files(project)}
    found = [path for path, own in ids.items() if (own or experiment_name(path)) == str(name)]
    if len(found) > 1:
        raise UsageError(f'{" and ".join(map(shown, found))} have the id "{name}"; give the path of one')
    if found:
        return found[0]
    if len(name.parts) != 1 or name.suffix in (".yaml", ".yml") or not ids:
        raise _not_found(name, _USUAL_REMEDY)
    remedy = suggest(str(name), filter(None, ids.values()))
    if unread := [shown(path) for path, own in ids.items() if not own]:
        remedy += f" (no id can be read from {', '.join(unread)}; `evals validate` with that path says why)"
    raise _not_found(name, remedy)


def _not_found(path: Path, remedy: str) -> UsageError:
    return UsageError(f"no experiment at {shown(path / _NAMES[0] if path.is_dir() else path)}; {remedy}")


def experiment_name(path: Path) -> str:
    """For a file that may not load, and so has no id."""
    return path.parent.name if path.name in _NAMES else path.stem


def _id_of(path: Path) -> str | None:
    """Found even if another key has a mistake."""
    try:
        keys = Document.read(path).data.items()
    except (UsageError, AttributeError):
        return None
    return next((str(value) for key, value in keys if field_name(key) == "id"), None)


def _is_an_experiment(path: Path) -> bool:
    """By its keys and without parsing it, so that one with a mistake is shown as broken and not overlooked."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.SPEC_BYTES)
    except OSError:
        return False
    return all(re.search(rf"(?im)^[\"']?{key}[\"']?\s*:", text) for key in ("matrix", "task"))
