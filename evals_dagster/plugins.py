"""Finds runners, modes, task kinds, scorers and sandboxes by name: ours, or another package's entry point."""

import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Generic, TypeVar, cast

from evals_dagster.errors import UsageError, suggest

T = TypeVar("T")

KIND_FOLDERS = ("transform", "worktree", "code", "conversation", "terminal", "speech", "cad", "forge")
"""The built-in kinds, under kinds/. Nothing else outside its folder refers to one."""


def provided_by_kinds(group: str) -> dict[str, str]:
    """Import paths by name, from the `ENTRY_POINTS` in each folder's __init__.py, which imports nothing."""
    packages = [import_module(f"evals_dagster.kinds.{folder}") for folder in KIND_FOLDERS]
    return {
        name: f"{package.__name__}.{path}"
        for package in packages
        for name, path in package.ENTRY_POINTS.get(group, {}).items()
    }


@dataclass(frozen=True)
class Registry(Generic[T]):
    noun: str
    entry_point_group: str
    built_in: Mapping[str, str]
    """Import paths, so that nothing is imported until it is used."""

    def paths(self) -> dict[str, str]:
        return self._of_plugins() | dict(self.built_in)

    def load(self, name: str) -> T:
        plugin = self._of_plugins().get(name)
        if plugin and name in self.built_in:
            raise UsageError(
                f'the {self.noun} "{name}" is built in, and the plugin {plugin} has that name too; '
                f"rename its entry point in {self.entry_point_group}, or uninstall it"
            )
        path = plugin or self.built_in.get(name)
        if path is None:
            raise UsageError(f'no {self.noun} "{name}"; {suggest(name, self.paths())}')
        return cast(T, load_object(path))

    def _of_plugins(self) -> dict[str, str]:
        return installed_plugins().get(self.entry_point_group, {})


def installed_plugins() -> dict[str, dict[str, str]]:
    """Import paths, by entry point group and name."""
    return _entry_points(tuple(sys.path))


@lru_cache(maxsize=8)
def _entry_points(search_path: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """One scan of the installed packages serves every registry."""
    from importlib.metadata import entry_points  # Slow to import, and `evals --help` does not need it.

    found = entry_points()
    groups = (group for group in found.groups if group.startswith("evals_dagster."))
    return {group: {point.name: point.value for point in found.select(group=group)} for group in groups}


def load_object(path: str) -> object:
    module, _, name = path.partition(":")
    if (loaded := sys.modules.get(module)) and name in vars(loaded):  # Asked several times for each cell.
        return getattr(loaded, name)
    try:
        return pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:  # Importing runs the user's code, which can raise anything.
        raise UsageError(f'cannot import "{path}" ({error!r}); write it as package.module:name') from error
