"""The view's application, and the server that runs it."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace

from aiohttp import web
from aiohttp.typedefs import Handler

from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.project import Project
from evals_dagster.viewer import (
    cell_pages,
    comparison_pages,
    dagster_pages,
    label_pages,
    project_pages,
    run_pages,
)
from evals_dagster.viewer.blind import routes as blind_routes
from evals_dagster.viewer.blind.activities import StartActivity
from evals_dagster.viewer.blind.invitations import Invitation
from evals_dagster.viewer.pages import OWN_GUARD, PROJECT, TOKEN, error_page, static_file
from evals_dagster.web import aiohttp_guard
from evals_dagster.web.guard import Guard, new_token
from evals_dagster.web.view_address import HOST, ViewAddress, announced, running_view, view_address

# Each has `add_routes(app)`.
PAGE_MODULES = (
    project_pages,
    run_pages,
    comparison_pages,
    cell_pages,
    dagster_pages,
    label_pages,
)  # fmt: skip

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PORTS_TRIED = 10
_Prepared = Mapping[Invitation, StartActivity]
_log = logging.getLogger(__name__)


def application(
    project: Project, token: str, prepared: _Prepared | None = None, host_name: str = HOST
) -> web.Application:
    """Under another name than the view's own host, it has the raters' pages alone."""
    guard = Guard(token, remedy="Open the whole address that `evals view` prints.")

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        in_charge = request.match_info.apps[-1].get(OWN_GUARD, guard)
        return await aiohttp_guard.middleware(in_charge)(request, handler)

    app = web.Application(middlewares=[check, _show_errors])
    app[PROJECT], app[TOKEN] = project, token
    app.on_response_prepare.append(_add_headers)
    blind_routes.add_routes(app, prepared or {}, host_name)
    if host_name == HOST:
        app.router.add_get("/static/{name:.+}", static_file)
        for module in PAGE_MODULES:
            module.add_routes(app)
    return app


@asynccontextmanager
async def serving(
    project: Project,
    port: int | None = None,
    *,
    renew_token: bool = False,
    host: str = HOST,
    prepared: _Prepared | None = None,
) -> AsyncIterator[ViewAddress]:
    """By default on the port where the project's view last ran, or on the next free one, which a restart gets too.

    It is the view that other commands find, unless one is running already or this is on another host.
    """
    saved, is_first = view_address(project), not running_view(project)
    if renew_token:
        saved = replace(saved, token=new_token())
    ports = [*range(saved.port, min(saved.port + _PORTS_TRIED, 2**16)), 0] if port is None else [port]
    with _listen(host, ports) as listener:
        address = replace(saved, port=listener.getsockname()[1])
        app = application(project, address.token, prepared, name_of(host))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            if is_first and host != HOST:
                with announced(project, saved):  # Only to save the token, on which raters' addresses rest.
                    pass
            with announced(project, address) if is_first and host == HOST else nullcontext():
                yield address
        finally:
            await runner.cleanup()


def name_of(host: str) -> str:
    """By which a browser reaches a server that listens there."""
    return socket.gethostname() if host in ("0.0.0.0", "::") else host


def _listen(host: str, ports: Sequence[int]) -> socket.socket:
    """On the first of the ports that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports[:-1]:
        with suppress(OSError, TypeError):
            return socket.create_server((host, port), family=family)
    try:
        return socket.create_server((host, ports[-1]), family=family)
    except (OSError, TypeError) as error:  # A TypeError is a name that cannot be encoded.
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "unknown host"
        options = "--port" if host == HOST else "--port or --host"
        raise UsageError(
            f"cannot listen on {host} port {ports[0]} ({reason}); choose another {options}"
        ) from None


@web.middleware
async def _show_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    if OWN_GUARD in request.match_info.apps[-1]:
        return await handler(request)  # An error's text could tell a rater too much.
    try:
        return await handler(request)
    except web.HTTPNotFound as error:
        status, message = 404, (error.text or "").replace("404: Not Found", "Check the address.")
    except web.HTTPException:
        raise
    except (EvalsError, OSError) as error:
        status, message = 422, str(error)
    except Exception as error:
        _log.exception("%s could not be shown", request.path)
        status, message = 500, f"{type(error).__name__}: {error}"
    return await asyncio.to_thread(error_page, request, status, message)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
