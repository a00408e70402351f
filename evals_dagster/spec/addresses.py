"""The paths of the view's pages. Dagster's records and users' bookmarks hold them, so they must not change."""

import re
from urllib.parse import quote

from evals_dagster.spec.names import bounded, directory_name, slug


def experiment_path(experiment_id: str) -> str:
    return f"/experiments/{directory_name(experiment_id)}"


def run_path(experiment_id: str, run_id: str) -> str:
    return f"{experiment_path(experiment_id)}/runs/{run_id}"


def cell_path(experiment_id: str, run_id: str, cell_id: str) -> str:
    return f"{run_path(experiment_id, run_id)}/cells/{quote(cell_id, safe='')}"


def key_prefix(name: str) -> str:
    """The first part of the keys of an experiment's assets, and so of their paths in Dagster's UI."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name) else bounded(slug(name), name, taken=True)
