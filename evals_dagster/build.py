"""Tells one build of evals from another, which its version does not: a checkout changes, and so do libraries."""

import os
import platform
import site
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from evals_dagster.plugins import installed_plugins
from evals_dagster.store.atomic import read_whole


@cache
def source_digest() -> str:
    """Of every file of this package, wherever it is installed."""
    digest = sha256()
    for directory, subdirectories, names in os.walk(Path(__file__).parent):
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for name in sorted(names):
            with suppress(FileNotFoundError):  # An editor may leave a link to nowhere, as its lock.
                digest.update(name.encode() + b"\0" + read_whole(f"{directory}/{name}"))
    return f"sha256:{digest.hexdigest()}"


@cache
def _packages() -> list[str]:
    return [path.name for each in site.getsitepackages() for path in Path(each).glob("*.dist-info")]


def build_digest() -> str:
    """Of all that can change how a report is drawn: this package, Python, and what is installed beside them."""
    plugins = [path for group in installed_plugins().values() for path in group.values()]
    parts = [source_digest(), platform.python_version(), platform.machine(), *sorted(_packages() + plugins)]
    return "sha256:" + sha256("\n".join(parts).encode()).hexdigest()
