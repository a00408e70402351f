"""Runs Dagster's UI behind a guard, with the daemon beside it.

`dagster dev` would open the UI's port to every page in the user's browser. So this process serves the UI's
application itself, on the only port that there is. The code server listens on a Unix socket.
"""

import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import dagster as dg
import uvicorn
import yaml
from dagster_webserver.webserver import DagsterWebserver
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from evals_dagster.assets.graph import LAUNCHED_BY_TAG, PASS_RATES_TAG, PROGRESS_TAG, RETRY_TAG
from evals_dagster.assets.metadata import VIEW_PATH
from evals_dagster.errors import EvalsError
from evals_dagster.project import CODE_LOCATION, Project
from evals_dagster.resources.internals import (
    code_servers,
    configure_ui_logging,
    omit_on_reexecution,
    ui_workspace,
)
from evals_dagster.store.atomic import write_atomically
from evals_dagster.store.run_store import RunStore
from evals_dagster.web.asgi_guard import guarded
from evals_dagster.web.guard import Guard
from evals_dagster.web.view_address import ViewAddress

REPORTS_PATH = "/evals/reports"
_LOG_LEVEL = "warning"
_STOP_SECONDS = 60


def serve_ui(
    project: Project, listener: socket.socket, guard: Guard, view: ViewAddress, *, with_daemon: bool
) -> None:
    """Until an interrupt. DAGSTER_HOME names the instance."""
    configure_ui_logging(_LOG_LEVEL)
    workspace = _write_workspace(project)
    with ExitStack() as stack:
        instance = stack.enter_context(dg.DagsterInstance.get())
        daemon = None
        if with_daemon:
            workspace = stack.enter_context(_shared_code_server(instance, workspace))
            daemon = stack.enter_context(_daemon(workspace))
        # They tell of the run that was re-executed. A launch by hand also starts the count of retries anew.
        omit_on_reexecution(instance, (PROGRESS_TAG, PASS_RATES_TAG, RETRY_TAG, LAUNCHED_BY_TAG))
        instance.optimize_for_webserver(statement_timeout=15_000, pool_recycle=3600, max_overflow=20)
        context = ui_workspace(instance, workspace, _LOG_LEVEL)
        app = _application(stack.enter_context(context), project, guard, view)
        server = uvicorn.Server(uvicorn.Config(app, log_level=_LOG_LEVEL, timeout_graceful_shutdown=2))
        if daemon:
            _when_ended(daemon, lambda: setattr(server, "should_exit", True))
        server.run([listener])
        if daemon and daemon.poll():
            raise EvalsError(f"Dagster's daemon ended with code {daemon.returncode}; see its output above")


def report_route(runs: Path) -> Route:
    """A browser follows no link from the UI to a file, so the UI serves each run's report.html."""

    def report(request: Request) -> Response:
        experiment, _, run_id = request.path_params["run"].rpartition("/")
        with suppress(ValueError, EvalsError):
            if page := RunStore.at(runs, experiment, run_id).published.report("report.html"):
                # The sandbox gives the page an origin of its own, from which it cannot use the UI.
                policy = "sandbox allow-scripts allow-downloads allow-modals allow-popups"
                return HTMLResponse(
                    page, headers={"Cache-Control": "no-store", "Content-Security-Policy": policy}
                )
        return PlainTextResponse("There is no such report.", 404)

    return Route(REPORTS_PATH + "/{run:path}", report)


def _view_route(view: ViewAddress) -> Route:
    """Follows a record's link. Whoever may use the UI, which can run code, may also read the view."""

    def to_view(request: Request) -> Response:
        url = view.sign_in_url("/" + quote(request.path_params["path"]))
        return RedirectResponse(url, 303, {"Cache-Control": "no-store"})

    return Route(VIEW_PATH + "/{path:path}", to_view)


class _Webserver(DagsterWebserver[Any, Any]):
    """Adds one script to Dagster's page."""

    def index_html_endpoint(self, request: Request) -> Response:
        page = super().index_html_endpoint(request)
        (nonce,) = re.findall(r"'nonce-(\w+)'", page.headers["content-security-policy"])
        script = files("evals_dagster.launch").joinpath("partition_error.js").read_text(encoding="utf-8")
        del page.headers["content-length"]
        html = page.body.decode().replace("</body>", f'<script nonce="{nonce}">{script}</script></body>')
        return HTMLResponse(html, headers=page.headers)


def _application(context: Any, project: Project, guard: Guard, view: ViewAddress) -> ASGIApp:
    app = _Webserver(context, live_data_poll_rate=2000).create_asgi_app()
    app.router.routes[:0] = report_route(project.runs), _view_route(view)
    # Dagster runs a mutation that comes in the query of a GET.
    return guarded(app, guard, acts_on_get=lambda path: path.rstrip("/") == "/graphql")


def _write_workspace(project: Project) -> Path:
    location = {
        "module_name": "evals_dagster.definitions",
        "location_name": CODE_LOCATION,
        "working_directory": str(project.directory),
    }
    workspace = project.dagster_home / "evals-workspace.yaml"
    write_atomically(workspace, yaml.safe_dump({"load_from": [{"python_module": location}]}).encode())
    return workspace


@contextmanager
def _shared_code_server(instance: dg.DagsterInstance, workspace: Path) -> Iterator[Path]:
    """Yields a workspace that names it. With one code server, a reload in the UI reaches the daemon too."""
    with (
        code_servers(instance, workspace, _LOG_LEVEL) as servers,
        tempfile.TemporaryDirectory(prefix="evals-ui-") as directory,
    ):
        shared = Path(directory, "workspace.yaml")
        shared.write_text(yaml.safe_dump({"load_from": servers}))
        yield shared


@contextmanager
def _daemon(workspace: Path) -> Iterator["subprocess.Popen[bytes]"]:
    options = [
        "--workspace",
        str(workspace),
        "--log-level",
        _LOG_LEVEL,
        "--code-server-log-level",
        _LOG_LEVEL,
    ]
    process = subprocess.Popen([sys.executable, "-m", "dagster._daemon", "run", *options])
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        process.kill()


def _when_ended(process: "subprocess.Popen[bytes]", act: Callable[[], None]) -> None:
    def wait() -> None:
        process.wait()
        act()

    threading.Thread(target=wait, daemon=True).start()
