"""What few experiments need: the optional extras of pyproject.toml, which hold heavy libraries, and programs."""

import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from evals_dagster.errors import UsageError


class Extra(NamedTuple):
    needed_for: str
    modules: tuple[str, ...]


class HostProgram(NamedTuple):
    name: str
    needed_for: str
    find: Callable[[], str]
    """Gives its path, or raises a UsageError that holds the remedy."""


_MESH = ("trimesh", "manifold3d", "rtree", "PIL")
EXTRAS = {
    "cloud": Extra("runs in a bucket, and containers on Kubernetes", ("obstore", "kubernetes")),
    "local": Extra("the runner local", ("xllamacpp", "gguf")),
    "embeddings": Extra("embeddings by the runner local", ("onnxruntime", "tokenizers")),
    "text": Extra("the scorers rouge, bleu and chrf", ("nltk", "rouge_score", "sacrebleu")),
    "audio": Extra(
        "tasks of kind transcription", ("av", "jiwer", "meeteval", "pyannote.metrics", "whisper_normalizer")
    ),
    "mesh": Extra("tasks of kind cad in OpenSCAD, with STL targets", _MESH),
    "cad": Extra("all tasks of kind cad", (*_MESH, "cadquery", "build123d")),
}


def missing_from(extra: str | None) -> list[str]:
    return [module for module in EXTRAS[extra].modules if not _is_installed(module)] if extra else []


def require(extra: str | None) -> None:
    if missing := missing_from(extra):
        raise UsageError(
            f'the extra "{extra}" is not installed (missing: {", ".join(missing)}); '
            f'run `pip install ".[{extra}]"` in your clone of evals-dagster, '
            f'or `pip install "evals-dagster[{extra}] @ URL"` with the URL of the wheel or repository'
        )


def find_program(name: str, install_command: str) -> str:
    if found := shutil.which(Path(name).expanduser()):
        return found
    raise UsageError(f"{name} is not on PATH; run `{install_command}`")


@cache
def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # The package that would hold it is absent too.
        return False
