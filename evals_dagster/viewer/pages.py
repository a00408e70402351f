"""What the modules that add pages to the view share."""

import asyncio
import functools
import math
import mimetypes
import zlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from evals_dagster.analysis import wording
from evals_dagster.printable import duration
from evals_dagster.project import Project
from evals_dagster.report.standalone import data_script
from evals_dagster.report.tables import templates
from evals_dagster.spec import addresses
from evals_dagster.store.run_store import RunStore
from evals_dagster.web.guard import Guard

PROJECT = web.AppKey("project", Project)
TOKEN = web.AppKey("token", str)
OWN_GUARD = web.AppKey("own_guard", Guard)
"""Set on a sub-application, it stands in place of the view's guard for that application's routes."""

EXPERIMENT = "/experiments/{experiment}"
RUN = EXPERIMENT + "/runs/{run}"

# The view shares its templates, styles and scripts with report.html.
_PACKAGES = ("evals_dagster.viewer", "evals_dagster.report", "evals_dagster.views")


def in_thread(handler: Callable[[web.Request], web.StreamResponse]) -> Handler:
    """For a handler that reads the store, which would stall the other requests."""

    @functools.wraps(handler)
    async def run(request: web.Request) -> web.StreamResponse:
        return await asyncio.to_thread(handler, request)

    return run


def store_of(request: web.Request) -> RunStore:
    """Of a route under RUN."""
    experiment, run_id = request.match_info["experiment"], request.match_info["run"]
    store = RunStore.at(request.config_dict[PROJECT].runs, experiment, run_id)
    if not store.files.list(""):
        raise web.HTTPNotFound(text=f'"{experiment}" has no run "{run_id}".')
    return store


def page(request: web.Request, template: str, *, status: int = 200, **context: object) -> web.Response:
    """The template also gets `request`, `project`, and the route's `experiment` and `run_id`, or None."""
    known = {
        "request": request,
        "project": request.config_dict[PROJECT],
        "experiment": request.match_info.get("experiment"),
        "run_id": request.match_info.get("run"),
    }
    html = _templates().get_template(template).render(known | context)
    return web.Response(
        body=html.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
    )


class Paging(NamedTuple):
    items: list[Any]
    number: int
    pages: int
    total: int


def page_of(request: web.Request, items: Sequence[Any], size: int) -> Paging:
    """The one that `?page=` names, or else the nearest."""
    pages, asked = max(math.ceil(len(items) / size), 1), request.query.get("page", "")[:9]
    number = min(max(int(asked), 1), pages) if asked.isdecimal() else 1
    return Paging(list(items[(number - 1) * size : number * size]), number, pages, len(items))


def download(data: bytes) -> web.Response:
    """A stored file is saved and never shown, since a script in it would run as the view's own."""
    headers = {"Content-Disposition": "attachment", "Content-Security-Policy": "sandbox"}
    return web.Response(body=data, content_type="application/octet-stream", headers=headers)


def error_page(request: web.Request, status: int, message: str) -> web.Response:
    return page(request, "error.html", status=status, is_missing=status == 404, message=message)


async def static_file(request: web.Request) -> web.Response:
    """For a route that ends in `{name:.+}`."""
    name = request.match_info["name"]
    if (data := _static_files().get(name)) is None:
        raise web.HTTPNotFound
    headers = {"ETag": f'"{zlib.crc32(data)}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    return web.Response(
        body=data, content_type=mimetypes.guess_type(name)[0], charset="utf-8", headers=headers
    )


@functools.cache
def _static_files() -> dict[str, bytes]:
    folders = [files(package) / "static" for package in _PACKAGES]
    folders.append(files("evals_dagster.report") / "static" / "vendor")
    return {file.name: file.read_bytes() for folder in folders for file in folder.iterdir() if file.is_file()}


@functools.cache
def _templates() -> jinja2.Environment:
    environment = templates().overlay(loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, _PACKAGES)]))
    environment.globals = {**environment.globals, "addresses": addresses, "wording": wording}
    environment.filters = environment.filters | {
        "data": data_script,
        "duration": duration,
        "iso_time": lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds"),
    }
    return environment
