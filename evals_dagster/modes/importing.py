"""Imports a mode of the user's own into the harness's process, with the source that hashes cover."""

import importlib
import inspect
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.functions.importing import at_own_line, defined_in, modules_in, split_use
from evals_dagster.plugins import load_object
from evals_dagster.spec.file_reader import read_text


def import_mode(directory: Path, use: str, project: Path) -> tuple[Any, str]:
    """`use` is `file.py:name` from `directory`, or `package.module:name`, which may lie there or in the project."""
    module, name = split_use(use)
    if not module.endswith(".py"):
        sys.path += [str(place) for place in (directory, project) if str(place) not in sys.path]
        function = load_object(use)
        return function, source_of(function)
    path = directory / module
    source = read_text(path)
    try:
        with _importing_beside(path.parent) as helpers:
            defined = runpy.run_path(str(path))
    except (Exception, SystemExit) as error:  # Importing runs the user's code, which can raise anything.
        raise UsageError(f'cannot load "{use}": {at_own_line(error, path.parent)}') from error
    function = defined_in(defined, name, path)
    return function, source + "".join(f"\n# {key}\n{read_text(file)}" for key, file in helpers.items())


def source_of(function: object) -> str:
    if inspect.isfunction(function) or inspect.isclass(function):
        return read_text(Path(inspect.getfile(function)))
    return ""


@contextmanager
def _importing_beside(directory: Path) -> Iterator[dict[str, Path]]:
    """Yields the modules that were imported from there, by name, once the block has ended.

    They are then forgotten, since two experiments in one process may each have a helper of the same name.
    """
    helpers: dict[str, Path] = {}
    hidden = _forget_modules_in(directory)
    importlib.invalidate_caches()
    sys.path.append(str(directory))  # Last, so that no file there shadows a library.
    # Python would take a cached helper for one that was edited within the same second.
    cached, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield helpers
    finally:
        sys.dont_write_bytecode = cached
        sys.path.remove(str(directory))
        helpers.update(
            {name: Path(file) for name, file in modules_in(directory).items() if file.endswith(".py")}
        )
        _forget_modules_in(directory)
        sys.modules.update(hidden)


def _forget_modules_in(directory: Path) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in modules_in(directory)}
