"""Reads the files that a scorer needs from beside its task."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from evals_dagster.errors import UsageError
from evals_dagster.spec.file_reader import read_file, read_tree
from evals_dagster.spec.files import NO_FILES, Tree, shown
from evals_dagster.spec.shared_files import once

# An evaluator may lie beside these, which hold references, keys and other models' answers.
_PROJECT_FILES = {
    "task.yaml",
    "task.yml",
    "experiment.yaml",
    "models.yaml",
    "huggingface.lock",
    "runs",
    "experiments",
}


@once
def files_beside(path: Path, directory: Path, withheld: tuple[Path, ...]) -> Tree:
    home = path.parent.resolve()
    # An experiment that holds its task has its lock beside it, which must not change the hash that it locks.
    secret = {each.resolve() for file in withheld for each in (file, file.parent / f"{file.stem}.lock.json")}
    files = Tree({path.name: read_file(path)})
    for entry in sorted(home.iterdir()):
        of_the_project = entry.name in _PROJECT_FILES and directory.resolve().is_relative_to(home)
        if not (of_the_project or entry.name.startswith((".", "__pycache__")) or entry in secret):
            files |= _read(entry, entry.name) if entry.is_file() or entry.is_dir() else NO_FILES
    return Tree({name: file for name, file in files.files.items() if home / name not in secret})


@once
def files_named_in(directory: Path, command: str) -> Tree:
    """The files of the task that a command mentions. A directory counts only if written with a slash."""
    files = NO_FILES
    for word in sorted(set(re.findall(r"[\w./@+-]+", command))):
        name = os.path.normpath(word)
        if len(name) > 200 or name.startswith(("/", ".")) or name in _PROJECT_FILES:
            continue
        if (directory / name).is_file() or ("/" in word and (directory / name).is_dir()):
            files |= _read(directory / name, name)
    return files


def listed_files(names: Iterable[str], directory: Path, program: str | None = None) -> Tree:
    """`program` is taken too, under its bare name."""
    files = NO_FILES
    for name in map(os.path.normpath, names):
        if name == "." or name.startswith(("/", "../")) or name == "..":
            raise UsageError(f"{name} is not inside {shown(directory)}; move it there, or link to it")
        files |= _read(directory / name, name)
    return files | Tree({Path(program).name: read_file(directory / program)}) if program else files


def _read(path: Path, name: str) -> Tree:
    return read_tree(path).under(name) if path.is_dir() else Tree({name: read_file(path)})
