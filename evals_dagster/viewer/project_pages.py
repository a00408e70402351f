"""The project's experiments, and an experiment's runs with their trend."""

import time
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from evals_dagster.analysis.history import Setup, changes_along
from evals_dagster.errors import EvalsError
from evals_dagster.planning.discovery import experiment_files, experiment_name
from evals_dagster.report.trend import trend_points
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.files import shown
from evals_dagster.spec.names import directory_name
from evals_dagster.store.locations import stored_experiments
from evals_dagster.store.run_store import RunStore
from evals_dagster.viewer.figures import headline_plot
from evals_dagster.viewer.index.queries import setup_of
from evals_dagster.viewer.index.run_index import READING_SECONDS, RunIndex
from evals_dagster.viewer.index.summary import RunStatus, status_of
from evals_dagster.viewer.pages import EXPERIMENT, PROJECT, in_thread, page, page_of
from evals_dagster.viewer.runs import INDEXES, SERVER_START, index_for

_RUNS_ON_A_PAGE = 50
_PAUSE_MS = 1000


@dataclass
class ListedRun:
    run_id: str
    status: RunStatus | None = None
    plot: dict[str, Any] | None = None
    error: str = ""
    changed: list[str] = field(default_factory=list)
    """What sets it apart from the run before it."""


@dataclass
class ListedExperiment:
    name: str
    file: str | None = None
    """None for one that was defined in Python, or whose file is gone."""
    question: str | None = None
    error: str = ""
    run_count: int = 0
    last_change: float = 0
    runs: list[ListedRun] = field(default_factory=list)


def add_routes(app: web.Application) -> None:
    app[INDEXES] = {}
    app.router.add_get("/", project_page)
    app.router.add_get(EXPERIMENT, experiment_page)


@in_thread
def project_page(request: web.Request) -> web.Response:
    experiments, deadline = _experiments(request), time.monotonic() + READING_SECONDS
    for each in experiments.values():
        if stores := _stores(request, each):
            each.last_change = stores[0].last_change()
            each.runs = [_listed(request, each.name, stores[0], deadline)]
    listed = sorted(experiments.values(), key=lambda each: (-each.last_change, each.name))
    return _live_page(request, "project.html", experiments=listed)


@in_thread
def experiment_page(request: web.Request) -> web.Response:
    name, deadline = request.match_info["experiment"], time.monotonic() + READING_SECONDS
    if (found := _experiments(request).get(name)) is None:
        raise web.HTTPNotFound(text=f'This project has no experiment "{name}".')
    stores = page_of(request, _stores(request, found), _RUNS_ON_A_PAGE)
    found.runs = [_listed(request, name, store, deadline) for store in stores.items]
    read = [(run, run.status) for run in reversed(found.runs) if run.status]
    indexes = [
        index_for(request, name, store)
        for store, run in zip(stores.items, found.runs, strict=True)
        if run.status
    ]
    changes = _changes(indexes[::-1], deadline)
    for run in found.runs:
        run.changed = changes.get(run.run_id, [])
    points = trend_points((run.run_id, _day(status), run.changed, status.variants) for run, status in read)
    return _live_page(
        request, "experiment.html", listed=found, points=points, paging=stores._replace(items=[])
    )


def _live_page(request: web.Request, template: str, **context: Any) -> web.Response:
    """Such a page is cheap to make, so its stamp is a digest of all that it shows."""
    stamp = digest_of(SERVER_START, repr(context))
    if "stamp" in request.query:
        return web.Response(text=stamp)
    return page(
        request,
        template,
        watch=request.rel_url.update_query(stamp=""),
        stamp=stamp,
        pause=_PAUSE_MS,
        **context,
    )


def _experiments(request: web.Request) -> dict[str, ListedExperiment]:
    project = request.app[PROJECT]
    found = {name: ListedExperiment(name) for name in stored_experiments(project.runs)}
    for path in experiment_files(project):
        try:
            written = Document.read(path).parse(Experiment)
            listed = ListedExperiment(directory_name(written.id), shown(path), written.question)
        except (EvalsError, OSError) as error:
            listed = ListedExperiment(directory_name(experiment_name(path)), shown(path), error=str(error))
        found[listed.name] = listed
    return found


def _stores(request: web.Request, experiment: ListedExperiment) -> list[RunStore]:
    """The latest first."""
    try:
        stores = RunStore.all_of(request.app[PROJECT].runs, experiment.name)
        kept = (index_for(request, experiment.name, store).store for store in stores)
        found = sorted(kept, key=lambda store: -store.last_change(of_cells=True))
    except (EvalsError, OSError) as error:
        experiment.error, found = str(error), []
    experiment.run_count = len(found)
    return found


def _listed(request: web.Request, experiment: str, store: RunStore, deadline: float) -> ListedRun:
    try:
        with index_for(request, experiment, store).current(deadline) as index:
            status = status_of(index)
    except (EvalsError, OSError) as error:
        return ListedRun(store.run_id, error=str(error))
    return ListedRun(store.run_id, status, headline_plot(status))


def _changes(indexes: list[RunIndex], deadline: float) -> dict[str, list[str]]:
    """By run id, for runs that are given oldest first. It reads every cell's row, so it is kept until one changes."""

    def setup(index: RunIndex) -> Setup:
        with index.current(deadline):
            return setup_of(index)

    def compare() -> dict[str, list[str]]:
        return dict(
            zip((each.store.run_id for each in indexes), changes_along(map(setup, indexes)), strict=True)
        )

    if len(indexes) < 2:
        return {}
    return indexes[-1].remembered("changes", tuple(each.generation for each in indexes), compare)


def _day(status: RunStatus) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(status.finished_at))
