"""The files that specs refer to, as they were when read: no later edit reaches a running experiment."""

import io
import os
import tarfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic_core import core_schema

from evals_dagster.spec.digest import digest_bytes, digest_of

T = TypeVar("T")

CACHES = {"__pycache__", ".DS_Store", ".pytest_cache", ".ruff_cache", ".mypy_cache"}

_SYMLINK, _EXECUTABLE, _REGULAR = 0o120000, 0o100755, 0o100644


@dataclass(frozen=True, eq=False)
class File:
    data: bytes
    executable: bool = False
    symlink: bool = False
    """If set, `data` is the link's target, which is never followed on the host."""

    @classmethod
    def with_mode(cls, mode: int, data: bytes) -> "File":
        return cls(data, executable=mode == _EXECUTABLE, symlink=mode == _SYMLINK)

    @property
    def mode(self) -> int:
        """As git has it."""
        return _SYMLINK if self.symlink else _EXECUTABLE if self.executable else _REGULAR

    @cached_property
    def size(self) -> int:
        return len(self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.mode, self.digest) == (other.mode, other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        return digest_bytes(self.data)


@dataclass(frozen=True)
class Layout:
    """What a directory has beyond its tree, by path. It goes into a container, and is in no tree's digest."""

    files: Mapping[str, File] = field(default_factory=dict)
    """Those under .git, and those that git ignores."""
    modes: Mapping[str, int] = field(default_factory=dict)
    """Of the files whose mode is unusual."""
    directories: Mapping[str, int] = field(default_factory=dict)
    """The modes of those that are empty, or whose mode is unusual."""

    @property
    def digest(self) -> str | None:
        is_plain = not (self.files or self.modes or self.directories)
        return None if is_plain else digest_of(Tree(self.files).digest, self.modes, self.directories)

    def moved(self, to: Callable[[str], str | None]) -> "Layout":
        """Without the paths for which `to` gives None."""

        def renamed(by_path: Mapping[str, T]) -> dict[str, T]:
            return {new: value for path, value in by_path.items() if (new := to(path))}

        return Layout(renamed(self.files), renamed(self.modes), renamed(self.directories))


_PLAIN = Layout()


@dataclass(frozen=True)
class Tree:
    """Files by relative POSIX path."""

    files: Mapping[str, File] = field(default_factory=dict)
    layout: Layout = field(default=_PLAIN, compare=False)

    @cached_property
    def digest(self) -> str:
        return digest_of({path: [f.digest, f.executable, f.symlink] for path, f in self.files.items()})

    @classmethod
    def of(cls, contents: Mapping[str, bytes]) -> "Tree":
        return cls({path: File(data) for path, data in contents.items()})

    def under(self, directory: str) -> "Tree":
        files = {f"{directory}/{path}": file for path, file in self.files.items()}
        return Tree(files, self.layout.moved(lambda path: f"{directory}/{path}"))

    def without(self, ignores: Callable[[str], object]) -> "Tree":
        files = {path: file for path, file in self.files.items() if not ignores(path)}
        return Tree(files, self.layout.moved(lambda path: None if ignores(path) else path))

    @property
    def is_empty(self) -> bool:
        return not (self.files or self.layout.files or self.layout.directories)

    def write_to(self, directory: Path) -> None:
        directory.mkdir()
        # Links go last, so that no file is written through one.
        for name, file in sorted(self.files.items(), key=lambda item: item[1].symlink):
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if file.symlink:
                path.symlink_to(os.fsdecode(file.data))
            else:
                path.write_bytes(file.data)
                path.chmod(0o755 if file.executable else 0o644)

    def archive(self) -> bytes:
        """A tar file."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
            self.add_to(archive, time.time())
        return buffer.getvalue()

    def add_to(self, archive: tarfile.TarFile, modified: float) -> None:
        for path, mode in self.layout.directories.items():
            entry = tarfile.TarInfo(path)
            entry.type, entry.mode, entry.mtime = tarfile.DIRTYPE, mode, int(modified)
            archive.addfile(entry)
        for path, file in {**self.layout.files, **self.files}.items():
            entry = tarfile.TarInfo(path)
            entry.mode = self.layout.modes.get(path, 0o755 if file.executable else 0o644)
            entry.mtime = int(modified)
            if file.symlink:
                entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(file.data)
            else:
                entry.size = file.size
            archive.addfile(entry, io.BytesIO(file.data))

    def __hash__(self) -> int:
        return hash(self.digest)

    def __or__(self, other: "Tree") -> "Tree":
        own, theirs = self.layout.moved(lambda path: None if path in other.files else path), other.layout
        layout = Layout(
            {**own.files, **theirs.files},
            {**own.modes, **theirs.modes},
            {**own.directories, **theirs.directories},
        )
        return Tree({**self.files, **other.files}, layout)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        """A record holds a tree's key. Its context, a function, gives the one for the other."""
        key = core_schema.plain_serializer_function_ser_schema(
            lambda tree, to: to.context(tree), info_arg=True
        )
        return core_schema.with_info_after_validator_function(
            lambda key, to: to.context(key), core_schema.str_schema(), serialization=key
        )


NO_FILES = Tree()


def shown(path: Path) -> str:
    """A path as the user would type it from where they stand."""
    absolute = Path(os.path.normpath(path.absolute()))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)
