"""Tells one build of evals from another, which its version does not: a checkout changes, and so do libraries."""

import os
import platform
import site
from functools import cache
from hashlib import sha256
from pathlib import Path

from evals_dagster.plugins import installed_plugins


@cache
def source_digest() -> str:
    """Of every file of this package, wherever it is installed."""
    package, digest = Path(__file__).parent, sha256()
    for directory, subdirectories, names in os.walk(package):
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for name in sorted(names):
            digest.update(name.encode() + b"\0" + Path(directory, name).read_bytes())
    return f"sha256:{digest.hexdigest()}"


@cache
def build_digest() -> str:
    """Of all that can change how a report is drawn: this package, Python, and what is installed beside them."""
    packages = [path.name for each in site.getsitepackages() for path in Path(each).glob("*.dist-info")]
    plugins = [path for group in installed_plugins().values() for path in group.values()]
    parts = [source_digest(), platform.python_version(), platform.machine(), *sorted(packages + plugins)]
    return "sha256:" + sha256("\n".join(parts).encode()).hexdigest()
