"""The project's experiments."""

from aiohttp import web

from evals_dagster.planning.discovery import experiment_files, experiment_name
from evals_dagster.viewer.pages import PROJECT, in_thread, page


def add_routes(app: web.Application) -> None:
    app.router.add_get("/", project_page)


@in_thread
def project_page(request: web.Request) -> web.Response:
    return page(request, "project.html", names=map(experiment_name, experiment_files(request.app[PROJECT])))
