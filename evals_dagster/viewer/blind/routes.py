"""A rater's routes. Nothing that they send names a variant or a grade, and no error's text reaches the rater."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping
from functools import partial

from aiohttp import web
from pydantic import ValidationError

from evals_dagster.errors import EvalsError, RaterError
from evals_dagster.judging.rating.pairs import RateablePairs
from evals_dagster.printable import visible
from evals_dagster.provenance.as_run import plan_as_run
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore
from evals_dagster.viewer.blind import screen
from evals_dagster.viewer.blind.activities import Labelling, Rating, StartActivity
from evals_dagster.viewer.blind.invitations import PREFIX, Invitation
from evals_dagster.viewer.blind.moves import Move, Raters
from evals_dagster.viewer.pages import OWN_GUARD, PROJECT, TOKEN
from evals_dagster.web.guard import Guard

REQUEST_BYTES = 256 * 1024
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


def add_routes(app: web.Application, prepared: Mapping[Invitation, StartActivity], host_name: str) -> None:
    """A command prepares the activity on its own plan. Any other run is opened under the plan that it keeps."""
    blind = web.Application()
    blind[OWN_GUARD] = Guard(None, (host_name,), browsers_only=True)  # Each route checks the invitation.
    blind.on_response_prepare.append(_add_headers)
    blind.router.add_get("/{secret}", _add_slash)
    blind.router.add_get("/{secret}/", _frame)
    blind.router.add_get("/{secret}/rating.css", partial(_file, "text/css", screen.stylesheet))
    blind.router.add_get("/{secret}/rating.js", partial(_file, "text/javascript", screen.script))
    blind.router.add_post("/{secret}/move", partial(_move, _Activities(app, prepared)))
    app.add_subapp(PREFIX, blind)


class _Activities:
    """Opens each when its first rater comes."""

    def __init__(self, app: web.Application, prepared: Mapping[Invitation, StartActivity]) -> None:
        self._runs, self._token, self._prepared = app[PROJECT].runs, app[TOKEN], prepared
        self._raters: dict[Invitation, Raters] = {}
        self._lock = threading.Lock()

    def reply_to(self, invitation: Invitation, move: Move) -> dict[str, object]:
        with self._lock:
            if invitation not in self._raters:
                start = self._prepared.get(invitation) or self._open(invitation)
                self._raters[invitation] = Raters(start, invitation.key(self._token))
        return self._raters[invitation].reply_to(move)

    def _open(self, invitation: Invitation) -> StartActivity:
        store = RunStore.at(self._runs, invitation.experiment, invitation.run_id)
        replan = partial(_kept_plan, store)
        if invitation.activity == "rate":
            return Rating.of(RateablePairs(replan(), store, replan))
        return Labelling.of(replan(), store, replan, overlap=invitation.activity == "label-again")


def _kept_plan(store: RunStore) -> Plan:
    if (plan := plan_as_run(store)) is None:
        raise EvalsError(f"{store} keeps no plan; open it with `evals prefer` or `evals label`")
    return plan


def _invitation(request: web.Request) -> Invitation:
    if invitation := Invitation.unsealed(request.match_info["secret"], request.config_dict[TOKEN]):
        return invitation
    raise web.HTTPForbidden(
        text="This address is incomplete, or no longer valid. Ask its sender for a new one."
    )


async def _frame(request: web.Request) -> web.Response:
    wording = Rating.wording if _invitation(request).activity == "rate" else Labelling.wording
    return web.Response(text=screen.frame(wording), content_type="text/html")


async def _file(content_type: str, text: Callable[[], str], request: web.Request) -> web.Response:
    _invitation(request)
    return web.Response(text=text(), content_type=content_type)


async def _add_slash(request: web.Request) -> web.Response:
    _invitation(request)
    raise web.HTTPFound(request.rel_url.with_path(f"{request.path}/", keep_query=True))


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _move(activities: _Activities, request: web.Request) -> web.Response:
    invitation = _invitation(request)
    try:
        move = Move.model_validate_json(await request.clone(client_max_size=REQUEST_BYTES).read())
        return web.json_response(await asyncio.to_thread(activities.reply_to, invitation, move))
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except RaterError as error:
        raise web.HTTPBadRequest(text=str(error)) from error
    except (EvalsError, OSError) as error:
        # The message holds a path, and so the id of a cell.
        _log.warning("warning: %s", visible(str(error)))
        raise web.HTTPInternalServerError(
            text="The run's files could not be read or written. The server's terminal says why."
        ) from error
