"""The paths of the view's pages. Dagster's records and users' bookmarks hold them, so they must not change."""

from urllib.parse import quote

from evals_dagster.spec.names import directory_name


def experiment_path(experiment_id: str) -> str:
    return f"/experiments/{directory_name(experiment_id)}"


def run_path(experiment_id: str, run_id: str) -> str:
    return f"{experiment_path(experiment_id)}/runs/{run_id}"


def cell_path(experiment_id: str, run_id: str, cell_id: str) -> str:
    return f"{run_path(experiment_id, run_id)}/cells/{quote(cell_id, safe='')}"
