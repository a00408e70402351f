"""The view's application, and the server that runs it."""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from aiohttp import web
from aiohttp.typedefs import Handler

from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.project import Project
from evals_dagster.viewer import project_pages
from evals_dagster.viewer.pages import OWN_GUARD, PROJECT, TOKEN, error_page, static_file
from evals_dagster.web import aiohttp_guard
from evals_dagster.web.guard import Guard, new_token
from evals_dagster.web.view_address import HOST, ViewAddress, announced, view_address

# Each has `add_routes(app)`.
PAGE_MODULES = (
    project_pages,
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
_log = logging.getLogger(__name__)


def application(project: Project, token: str) -> web.Application:
    guard = Guard(token, remedy="Open the whole address that `evals view` prints.")

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        in_charge = request.match_info.apps[-1].get(OWN_GUARD, guard)
        return await aiohttp_guard.middleware(in_charge)(request, handler)

    app = web.Application(middlewares=[check, _show_errors])
    app[PROJECT], app[TOKEN] = project, token
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/static/{name:.+}", static_file)
    for module in PAGE_MODULES:
        module.add_routes(app)
    return app


@asynccontextmanager
async def serving(
    project: Project, port: int | None = None, *, renew_token: bool = False
) -> AsyncIterator[ViewAddress]:
    """By default on the port where the project's view last ran, or on any other if that is taken."""
    address = view_address(project)
    with _listen(address.port if port is None else port, or_any=port is None) as listener:
        address = replace(
            address, port=listener.getsockname()[1], token=new_token() if renew_token else address.token
        )
        runner = web.AppRunner(application(project, address.token), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            with announced(project, address):
                yield address
        finally:
            await runner.cleanup()


def _listen(port: int, *, or_any: bool) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        if or_any and error.errno == errno.EADDRINUSE:
            return socket.create_server((HOST, 0))
        raise UsageError(
            f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        ) from None


@web.middleware
async def _show_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    if OWN_GUARD in request.match_info.apps[-1]:
        return await handler(request)  # An error's text could tell a rater too much.
    try:
        return await handler(request)
    except web.HTTPNotFound as error:
        status, message = 404, error.text or ""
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
