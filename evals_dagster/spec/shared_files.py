"""Reads a file once for all the rows of a dataset, and keeps the paths in rows inside the allowed directories."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from evals_dagster.errors import UsageError
from evals_dagster.spec.files import File, shown

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class SharedFiles:
    roots: list[Path]
    read: dict[object, Any] = field(default_factory=dict)
    from_row: tuple[str, ...] = ()
    """The texts that the present row was filled into, any of which may be a path."""
    bytes_in_rows: Mapping[str, File] = field(default_factory=dict)
    """By the text that stands for them in a row."""

    def check(self, path: Path) -> None:
        named = any(str(path).endswith(f"/{Path(text.strip())}".replace("//", "/")) for text in self.from_row)
        if named:
            self.require_inside(path)

    def require_inside(self, path: Path) -> None:
        if not any(map(Path(os.path.realpath(path)).is_relative_to, self.roots)):
            raise UsageError(
                f"{shown(path)} is outside the task's and the dataset's directories; move it there"
            )


_shared = ContextVar[SharedFiles | None]("shared", default=None)


def present_shared_files() -> SharedFiles | None:
    return _shared.get()


@contextmanager
def sharing(files: SharedFiles) -> Iterator[None]:
    """While a dataset's rows are resolved, each file is read once, and a row names none outside the roots."""
    token = _shared.set(files)
    try:
        yield
    finally:
        _shared.reset(token)


def once(read: Callable[Concatenate[Path, P], T]) -> Callable[Concatenate[Path, P], T]:
    """Shares among a dataset's rows what `read` makes of a path and of other hashable arguments."""

    @wraps(read)
    def shared(path: Path, /, *args: P.args, **options: P.kwargs) -> T:
        if (files := _shared.get()) is None:
            return read(path, *args, **options)
        if (key := (read, path, args, *options.items())) not in files.read:
            files.check(path)
            files.read[key] = read(path, *args, **options)
        return cast(T, files.read[key])

    return shared
