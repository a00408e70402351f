"""Reads files and directories from the disk, within limits."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.files import CACHES, File, Tree, shown
from evals_dagster.spec.shared_files import once

_LITTER = {".git", *CACHES}
_HELD_BYTES = 256 * 1024

_noted = ContextVar[set[Path] | None]("noted", default=None)


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """Yields the paths of the files that are read meanwhile."""
    token = _noted.set(paths := set[Path]())
    try:
        yield paths
    finally:
        _noted.reset(token)


class _LargeFile(File):
    """Lets go of its data, and reads it again whenever it is asked for."""

    def __getattr__(self, name: str) -> bytes:
        if name != "data":
            raise AttributeError(name)
        path = vars(self)["path"]
        if digest_bytes(data := _read(path, limits.TREE_BYTES)) != self.digest:
            raise UsageError(
                f"{shown(path)} has changed since the experiment was read; run the command again"
            )
        return data


@once
def read_bytes(path: Path, limit: int = limits.INPUT_BYTES) -> bytes:
    return _read(path, limit)


def _read(path: Path, limit: int) -> bytes:
    if (noted := _noted.get()) is not None:
        noted.add(path)
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            data = b"" if too_large else file.read(limit + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"cannot read {shown(path)} ({reason}); check the path") from error
    if too_large or len(data) > limit:
        raise UsageError(f"{shown(path)} is over the limit of {limit // limits.MIB} MiB; split it")
    return data


@once
def read_text(path: Path, limit: int = limits.INPUT_BYTES) -> str:
    return text_of(read_bytes(path, limit), shown(path))


def text_of(data: bytes, name: str, encoding: str = "utf-8", other_remedy: str = "") -> str:
    try:
        text = data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UsageError(
            f"{name}:{line}: this is not {encoding.upper()} text; "
            f"save it as UTF-8 (in Excel, as CSV UTF-8){other_remedy}"
        ) from error
    if "\0" in text:
        raise UsageError(
            f"{name}: holds NUL bytes, as binary and UTF-16 files do; save it as UTF-8{other_remedy}"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


@once
def read_file(path: Path, limit: int = limits.INPUT_BYTES) -> File:
    data, executable = _read(path, limit), bool(path.stat().st_mode & 0o100)
    if len(data) <= _HELD_BYTES:
        return File(data, executable)
    file = _LargeFile(data, executable)
    vars(file).update(path=path.absolute(), size=file.size, digest=file.digest)
    del vars(file)["data"]
    return file


@once
def read_tree(directory: Path) -> Tree:
    """A directory's files. Of a git checkout, only those that git does not ignore."""
    if not directory.is_dir():
        raise UsageError(f"{shown(directory)} is not a directory; check the path")
    files, size = {}, 0
    for path in _checkout_paths(directory) if (directory / ".git").exists() else _walk(directory):
        if path.is_symlink():
            file = File(os.fsencode(path.readlink()), symlink=True)
        elif path.is_file():
            file = read_file(path)
        else:
            continue
        files[path.relative_to(directory).as_posix()] = file
        size += file.size
        if size > limits.TREE_BYTES or len(files) > limits.TREE_FILES:
            raise UsageError(
                f"{shown(directory)} is over the limit of {limits.TREE_BYTES // limits.MIB} MiB or "
                f"{limits.TREE_FILES:,} files; leave out build products and dependencies"
            )
    return Tree(dict(sorted(files.items())))


def _walk(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if path.name in _LITTER:
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        else:
            yield path


def _checkout_paths(directory: Path) -> Iterator[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=directory, capture_output=True, check=False)
    if listing.returncode:
        raise UsageError(f"git cannot list {shown(directory)}: {os.fsdecode(listing.stderr).strip()}")
    return (directory / os.fsdecode(name) for name in listing.stdout.split(b"\0") if name)
