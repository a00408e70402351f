"""What the pages of a run share: its index, and the stamp by which an open page learns of a change."""

import secrets
import time
from contextlib import AbstractContextManager
from typing import Any

from aiohttp import web

from evals_dagster.spec.addresses import cell_path, run_path
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore
from evals_dagster.viewer.index.plans import RunPlan
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.stored_report import report_stamp
from evals_dagster.viewer.pages import PROJECT, store_of

INDEXES = web.AppKey("indexes", dict[str, RunIndex])
SERVER_START = secrets.token_hex(4)
"""Part of every stamp, so that a page is drawn again after a restart."""


def index_for(request: web.Request, experiment: str, store: RunStore) -> RunIndex:
    index = RunIndex(request.config_dict[PROJECT], experiment, store)
    return request.config_dict[INDEXES].setdefault(store.files.address, index)


def current_index(request: web.Request) -> AbstractContextManager[RunIndex]:
    """Of a route under RUN."""
    return index_for(request, request.match_info["experiment"], store_of(request)).current()


def plan_of(request: web.Request) -> Plan:
    return RunPlan(request.config_dict[PROJECT], request.match_info["experiment"], store_of(request)).load()


def stamp_of(request: web.Request) -> str:
    """What RUN/stamp answers. It changes with any record of the run."""
    with current_index(request) as index:
        return index_stamp(index)


def index_stamp(index: RunIndex) -> str:
    activity, spent = index.activity, index.database.rows("SELECT * FROM spending")
    # The time left changes though no record does.
    clock = int(time.time() / 5) if activity.is_running else None
    return digest_of(
        SERVER_START,
        index.generation,
        repr(index.revision),
        sorted(activity.cells),
        clock,
        spent,
        report_stamp(index),
    )


def path_of(request: web.Request) -> str:
    return run_path(request.match_info["experiment"], request.match_info["run"])


def watching(request: web.Request, index: RunIndex) -> dict[str, Any]:
    """For the template of a page that follows the run."""
    index.load_plan_soon()
    return {"watch": f"{path_of(request)}/stamp", "stamp": index_stamp(index), "run_path": path_of(request)}


def linked(request: web.Request, cells: list[dict[str, Any]], query: str = "") -> list[dict[str, Any]]:
    experiment, run_id = request.match_info["experiment"], request.match_info["run"]
    for cell in cells:
        cell["href"] = cell_path(experiment, run_id, cell["id"]) + query
    return cells
