"""Finds the project's files that a module imports, by reading them. Nothing is run."""

import ast
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from evals_dagster.functions.paths import is_library
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.spec.file_reader import read_bytes

_NOT_SOURCE = {"runs", "node_modules", "__pycache__", "site-packages", "venv"}
_SEARCH_DEPTH = 3


def code_digest(directory: Path, use: str) -> str | None:
    """Covers the module of `file.py:name` or `package.module:name`, and all of the project that it may import."""
    module = use.rpartition(":")[0] or use
    if module.endswith(".py"):
        path = directory / module
        sources = _Sources([path.parent], project=directory)
        sources.add_file("", path, package="")
    else:
        sources = _Sources([directory], project=directory, own_package=module.partition(".")[0])
        sources.add_module(module)
    return digest_of(sources.digests) if sources.digests else None


def modules_digest(modules: Iterable[str]) -> str:
    sources = _Sources([])
    for module in modules:
        sources.add_module(module)
    return digest_of(sources.digests)


def file_of(module: str) -> str | None:
    """The file from which a new process would import it."""
    specs = list(_Sources([]).specs(module))
    return specs[-1].origin if specs and specs[-1].name == module else None


class _Sources:
    def __init__(self, homes: Sequence[Path], project: Path | None = None, own_package: str = "") -> None:
        self.digests: dict[str, str] = {}
        self._path = [*sys.path, *map(str, homes)]
        self._project, self._own_package = project, own_package
        self._seen: set[str] = {""}
        self._directories: list[str] | None = None
        importlib.invalidate_caches()

    def add_module(self, name: str) -> None:
        waiting = [name]
        while waiting:
            if (name := waiting.pop()) in self._seen or name.partition(".")[0] in sys.builtin_module_names:
                continue
            self._seen.add(name)
            for spec in self.specs(name):
                if not (spec.origin and spec.has_location) or spec.name in self.digests:
                    continue
                if is_library(spec.origin) and name.partition(".")[0] != self._own_package:
                    break
                waiting += self._read(spec.name, Path(spec.origin), spec.parent or "")

    def add_file(self, name: str, path: Path, package: str) -> None:
        for imported in self._read(name, path, package):
            self.add_module(imported)

    def specs(self, name: str) -> Iterator[ModuleSpec]:
        """Of its packages and then of itself, as far as they exist."""
        top, *parts = name.split(".")
        spec = self._top_level(top)
        while spec:
            yield spec
            if not (parts and spec.submodule_search_locations):
                return
            parent, part = spec.name, parts.pop(0)
            # By its last name alone, since a namespace package would look for its parent in sys.modules.
            if spec := PathFinder.find_spec(part, list(spec.submodule_search_locations)):
                spec.name = f"{parent}.{part}"

    def _top_level(self, name: str) -> ModuleSpec | None:
        if spec := PathFinder.find_spec(name, self._path):
            return spec
        for finder in sys.meta_path:  # Such as that of an editable installation.
            with suppress(ImportError, AttributeError):
                if "editable" in repr(finder).lower() and (spec := finder.find_spec(name, None)):
                    return spec
        if self._project is None or name in sys.stdlib_module_names:
            return None
        # The module may put a directory of the project on sys.path before it imports from there.
        if self._directories is None:
            self._directories = list(map(str, _directories(self._project, _SEARCH_DEPTH)))
        return PathFinder.find_spec(name, self._directories)

    def _read(self, name: str, path: Path, package: str) -> list[str]:
        """Returns the modules that it imports."""
        source = read_bytes(path) if path.suffix == ".py" else path.read_bytes()
        self.digests[name] = digest_bytes(source.replace(b"\r\n", b"\n"))
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(_imports(ast.parse(source), package))
        except (SyntaxError, ValueError, RecursionError):  # Importing it will say so.
            return []


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module=module, names=names, level=level) if package or not level:
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (f"{base}.{each.name}" for each in names)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(module)), *_],
            ) if not module.startswith("."):
                yield module


def _directories(directory: Path, depth: int) -> Iterator[Path]:
    yield directory
    with suppress(OSError):
        for each in sorted(directory.iterdir()) if depth else ():
            if not each.name.startswith(".") and each.name not in _NOT_SOURCE and each.is_dir():
                yield from _directories(each, depth - 1)
