"""Loads the user's function inside a worker process."""

import base64
import hashlib
import importlib.util
import inspect
import pickle
import pkgutil
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from evals_dagster.errors import UsageError, suggest
from evals_dagster.functions.paths import is_library, shown


class Imported(NamedTuple):
    function: Any
    files: dict[str, str]
    """The paths of its source. Its own file is under "", and each module from beside that under its name."""

    def description(self, **more: Any) -> dict[str, Any]:
        """The digests show an edit that was made between the starts of two processes."""
        digests = [hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in self.files.values()]
        return {"files": self.files, "digests": digests, **more}


class CannotImport(UsageError):
    """Its module raised. That may be the machine's doing, such as a missing library or key."""


def import_function(use: str, directory: str, pickled: str | None) -> Imported:
    """`use` is `file.py:name` from `directory`, or `package.module:name`, or only names what is `pickled`."""
    module_name, name = split_use(use)
    path = Path(directory, module_name)
    home = path.parent if module_name.endswith(".py") else Path(directory)
    sys.path.append(str(home))  # Last, so that no file there shadows a library.
    # Python would take a cached helper for one that was edited within the same second.
    sys.dont_write_bytecode = True
    try:
        if pickled:
            return Imported(_unpickled(pickled), {})
        if not module_name.endswith(".py"):
            function = pkgutil.resolve_name(use)
            has_source = inspect.isfunction(function) or inspect.isclass(function)
            return Imported(function, {"": inspect.getfile(function)} if has_source else {})
        module = _run_as_module(path)
    except BaseException as error:  # Importing runs the user's code, which can raise anything.
        remedy = "" if pickled or module_name.endswith(".py") else "; write it as package.module:name"
        raise CannotImport(f'cannot load "{use}": {at_own_line(error, home)}{remedy}') from error
    function = defined_in(vars(module), name, path)
    helpers = {key: file for key, file in modules_in(home).items() if file.endswith(".py")}
    helpers.pop(module.__name__, None)
    return Imported(function, {"": str(path), **helpers})


def split_use(use: str) -> tuple[str, str]:
    module, _, name = use.rpartition(":")
    if name.endswith(".py"):
        raise UsageError(f'"{use}" names no function; write it as {use}:{Path(name).stem}')
    return module, name


def defined_in(names: dict[str, Any], name: str, path: Path) -> Any:
    if name not in names:
        own = [key for key, value in names.items() if getattr(value, "__module__", "") == names["__name__"]]
        raise UsageError(f'{shown(path)} defines no "{name}"; {suggest(name, own)}')
    return names[name]


def _unpickled(pickled: str) -> Any:
    function, module_values = pickle.loads(base64.b64decode(pickled))
    for (module, name), value in module_values.items():
        setattr(importlib.import_module(module), name, value)
    return function


def _run_as_module(path: Path) -> Any:
    """Under its own name where that is free, so that its functions can be pickled for a pool of processes."""
    name = path.stem.replace(".", "_")
    found = importlib.util.find_spec(name) if name not in sys.modules else None
    if not (found and found.origin and Path(found.origin).resolve() == path.resolve()):
        name = f"_evals_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def modules_in(directory: Path) -> dict[str, str]:
    """The files of the modules that were imported from there, by name, in order."""
    files = {name: _file_of(each) for name, each in list(sys.modules.items())}
    tops = {name: name.partition(".")[0] for name in files}
    own = {tops[name] for name, file in files.items() if file.startswith(f"{directory}/{tops[name]}")}
    return {name: files[name] for name in sorted(files) if tops[name] in own - {"evals_dagster"}}


def at_own_line(error: BaseException, directory: Path) -> str:
    """The error, at the last line that it passed under `directory`: the user's, not a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if Path(f.filename).is_relative_to(directory) and not is_library(f.filename)]
    place = f" at {shown(Path(own[-1].filename))}:{own[-1].lineno}" if own else ""
    return f"{type(error).__name__}{place}: {error}"


def _file_of(module: object) -> str:
    if type(module) is ModuleType:
        return str(vars(module).get("__file__", ""))
    # Ten times slower, but it does not make a lazy module load.
    return str(inspect.getattr_static(module, "__file__", ""))
