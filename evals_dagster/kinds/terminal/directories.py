"""Reads a task's directory as Harbor uses it: with `.git`, ignored files, empty directories and modes."""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.file_reader import read_file, read_tree
from evals_dagster.spec.files import CACHES, NO_FILES, File, Layout, Tree, shown

# What a checkout has, under either of the usual umasks.
_USUAL_MODES = (0o644, 0o664, 0o755, 0o775)


def read_as_it_is(directory: Path, ignores: Callable[[str], bool] = lambda path: False) -> Tree:
    """`ignores` applies to the layout alone, since the files are in the task's hash."""
    if not directory.is_dir():
        return NO_FILES
    tree = read_tree(directory)
    files, modes, directories, size = dict[str, File](), dict[str, int](), dict[str, int](), 0
    for path in _walk(directory):
        name, mode = path.relative_to(directory).as_posix(), path.lstat().st_mode
        if ignores(name):
            continue
        is_usual = stat.S_IMODE(mode) in _USUAL_MODES
        if stat.S_ISDIR(mode) and not (is_usual and any(path.iterdir())):
            directories[name] = 0o755 if is_usual else stat.S_IMODE(mode)
        if stat.S_ISREG(mode) and not is_usual:
            modes[name] = stat.S_IMODE(mode)
        if name not in tree.files and (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            is_link = stat.S_ISLNK(mode)
            files[name] = File(os.fsencode(path.readlink()), symlink=True) if is_link else read_file(path)
            size += files[name].size
        if size > limits.TREE_BYTES or len(files) > limits.TREE_FILES:
            raise UsageError(
                f"{shown(directory)} has over {limits.TREE_BYTES // limits.MIB} MiB or {limits.TREE_FILES:,} "
                "files in .git or ignored by git; remove them, or name them in .dockerignore"
            )
    return replace(tree, layout=Layout(files, modes, directories))


def _walk(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if path.name not in CACHES:
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _walk(path)
