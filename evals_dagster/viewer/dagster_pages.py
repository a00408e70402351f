"""Links from the view into Dagster's UI, whose address and token are known only while `evals ui` runs."""

from urllib.parse import urlencode

from aiohttp import web

from evals_dagster.errors import UsageError
from evals_dagster.spec.addresses import key_prefix
from evals_dagster.viewer.pages import PROJECT, RUN, in_thread
from evals_dagster.viewer.runs import current_index
from evals_dagster.web.tokens import token_for
from evals_dagster.web.view_address import dagster_url


def add_routes(app: web.Application) -> None:
    app.router.add_get(RUN + "/cells/{cell}/lineage", _lineage)


@in_thread
def _lineage(request: web.Request) -> web.Response:
    url = dagster_url(request.config_dict[PROJECT])
    if url is None or (token := token_for(url)) is None:
        raise UsageError("Dagster's UI is not running for this project; start it with `evals ui`, and reload")
    with current_index(request) as index:
        prefix = key_prefix(index.plan.load().id)
    query = urlencode({"view": "partitions", "partition": request.match_info["cell"], "token": token})
    raise web.HTTPSeeOther(
        f"{url}/assets/{prefix}/cell_outputs?{query}", headers={"Cache-Control": "no-store"}
    )
