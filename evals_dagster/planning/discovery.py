"""Finds experiment files."""

import re
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.project import Project
from evals_dagster.spec.document import Document
from evals_dagster.spec.files import shown

_NAMES = ("experiment.yaml", "experiment.yml")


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


def experiment_file(path: Path) -> Path:
    """`path` names the file or its directory."""
    candidates = [path / name for name in _NAMES] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.is_file():
            return candidate.absolute()
    raise UsageError(
        f"no experiment at {shown(candidates[0])}; check the path, or start one with `evals init`"
    )


def find_experiment(name: Path, project: Project) -> Path:
    """`name` is an experiment's file or directory, or the id of one of the project's experiments."""
    try:
        return experiment_file(name)
    except UsageError:
        found = [path for path in experiment_files(project) if _id_of(path) == str(name)]
        if not found:
            raise
    if len(found) > 1:
        raise UsageError(f'{" and ".join(map(shown, found))} have the id "{name}"; give the path of one')
    return found[0]


def experiment_name(path: Path) -> str:
    """For a file that may not load, and so has no id."""
    return path.parent.name if path.name in _NAMES else path.stem


def _id_of(path: Path) -> str:
    try:
        return str(Document.read(path).data["id"])
    except (UsageError, KeyError, TypeError):
        return experiment_name(path)


def _is_an_experiment(path: Path) -> bool:
    """By its keys and without parsing it, so that one with a mistake is shown as broken and not overlooked."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.SPEC_BYTES)
    except OSError:
        return False
    return all(re.search(rf"(?im)^[\"']?{key}[\"']?\s*:", text) for key in ("matrix", "task"))
