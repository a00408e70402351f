"""What `evals prefer` and `evals label` share: they serve the view, and open it on a rater's page."""

import asyncio
import threading
import webbrowser
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evals_dagster.cli.arguments import Target
from evals_dagster.cli.progress import warn
from evals_dagster.errors import UsageError
from evals_dagster.web.view_address import HOST

if TYPE_CHECKING:
    from evals_dagster.viewer.blind.activities import StartActivity
    from evals_dagster.viewer.blind.invitations import ActivityName

_LOOPBACK = (HOST, "::1", "localhost")
_Command = TypeVar("_Command", bound=Callable[..., Any])


def page_options(command: _Command) -> _Command:
    """Adds the options that `serve_rater_page` takes."""
    options = (
        click.option(
            "--port",
            type=click.IntRange(0, 65535),
            help="The port to listen on. Default: that of `evals view`, or the next free one.",
        ),
        click.option(
            "--host",
            default=HOST,
            show_default=True,
            callback=lambda context, parameter, host: _checked_host(host),
            help="The address to listen on. Any but the default serves only the raters' pages, not the rest of the "
            "view.",
        ),
        click.option("--no-open", is_flag=True, help="Print the page's address without opening a browser."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def serve_rater_page(
    target: Target,
    activity: "ActivityName",
    start: "StartActivity",
    rater: str,
    *,
    port: int | None,
    host: str,
    no_open: bool,
) -> None:
    """Serves the rater's page until Ctrl-C."""
    from yarl import URL

    from evals_dagster.viewer.app import name_of, serving  # Slow to import.
    from evals_dagster.viewer.blind.invitations import Invitation

    invitation = Invitation.to(activity, target.plan.id, target.run_id)

    async def serve() -> None:
        async with serving(target.project, port, host=host, prepared={invitation: start}) as view:
            path = invitation.path(view.token)
            address = URL.build(scheme="http", host=name_of(host), port=view.port, path=path)
            own = str(address.with_query(rater=rater))
            if host not in _LOOPBACK:
                warn(
                    "the page is not encrypted, and anyone who has its address can read answers and rate them"
                )
            click.echo(
                f"{'Rate' if activity == 'rate' else 'Label'} as {rater}: {own}\nOther raters: {address}"
            )
            click.echo("Ctrl-C stops; every answer is already saved.")
            if not no_open:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[own], daemon=True).start()
            await asyncio.Event().wait()

    asyncio.run(serve())


def _checked_host(host: str) -> str:
    if not host.strip():
        raise UsageError(f"--host is empty; give an address, or leave it out to listen on {HOST}")
    return host
