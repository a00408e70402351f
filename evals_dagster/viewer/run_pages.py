"""A run's overview, its grid of tasks, its list of cells and its report."""

from dataclasses import replace
from typing import Any

from aiohttp import web

from evals_dagster.analysis.causes import describe
from evals_dagster.report.appendix import closing_sections
from evals_dagster.report.page import LISTED_ROWS
from evals_dagster.report.plots import plots
from evals_dagster.report.sections import opening_table, result_sections
from evals_dagster.stats.records import SPENT
from evals_dagster.viewer.figures import headline_plot
from evals_dagster.viewer.index import queries
from evals_dagster.viewer.index.queries import CellFilter
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.summary import status_of, time_left
from evals_dagster.viewer.pages import RUN, download, in_thread, page, page_of, store_of
from evals_dagster.viewer.runs import current_index, linked, stamp_of, watching
from evals_dagster.viewer.versions import listed_versions

CELLS_ON_A_PAGE = 50
_MOST_CELLS_IN_A_GRID = 2000
_RUNNING_SHOWN, _LATEST_SHOWN, _ERRORS_SHOWN = 5, 10, 4
_ERRORS = """
SELECT why, count(*), min(id) FROM cells JOIN excerpts USING (position)
WHERE status IN ('invalid', 'damaged') GROUP BY why ORDER BY 2 DESC, 1 LIMIT ?
"""


def add_routes(app: web.Application) -> None:
    app.router.add_get(RUN, overview)
    app.router.add_get(RUN + "/stamp", stamp)
    app.router.add_get(RUN + "/tasks", tasks_page)
    app.router.add_get(RUN + "/cells", cells_page)
    app.router.add_get(RUN + "/report", report_page)
    app.router.add_get(RUN + "/report.html", report_file)


@in_thread
def stamp(request: web.Request) -> web.Response:
    return web.Response(text=stamp_of(request))


@in_thread
def overview(request: web.Request) -> web.Response:
    with current_index(request) as index:
        status, database = status_of(index), index.database
        running = queries.matching(index, CellFilter(status="running")) if index.activity.cells else []
        newest = "SELECT position FROM cells WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT ?"
        latest = dict.fromkeys([*running[:_RUNNING_SHOWN], *database.column(newest, [_LATEST_SHOWN])])
        return page(
            request,
            "run.html",
            run=status,
            plot=headline_plot(status),
            seconds_left=time_left(index),
            running=len(running),
            causes=[(cause, describe(cause), count) for cause, count in queries.cause_counts(index)],
            errors=database.rows(_ERRORS, [_ERRORS_SHOWN]),
            versions=listed_versions(index, status),
            latest=_list(request, index, list(latest), CellFilter(sort="newest")),
            **watching(request, index),
        )


@in_thread
def tasks_page(request: web.Request) -> web.Response:
    order = request.query.get("order", "spread")
    with current_index(request) as index:
        status, database = status_of(index), index.database
        tasks = queries.ordered_tasks(index, order)
        fitting = _MOST_CELLS_IN_A_GRID * len(tasks) // status.statuses.total()
        paging = page_of(request, tasks, min(max(fitting, 1), CELLS_ON_A_PAGE))
        suspects = {each.task: each.why for each in status.report.suspects} if status.report else {}
        rows = [
            task | {"cells": linked(request, task["cells"]), "suspect": suspects.get(task["id"])}
            for task in queries.tasks_at(index, paging.items)
        ]
        metric = None
        if name := status.metric:
            (extent,) = database.rows("SELECT min(value), max(value) FROM metrics WHERE name = ?", [name])
            metric = {"name": name, "better": database.fact("metrics")[name], "extent": extent}
        grid = {"tasks": rows, "variants": _labels(index), "metric": metric}
        return page(
            request,
            "tasks.html",
            run=status,
            grid=grid,
            order=order,
            paging=paging,
            **watching(request, index),
        )


@in_thread
def cells_page(request: web.Request) -> web.Response:
    chosen = CellFilter.of(request.query)
    with current_index(request) as index:
        status, database = status_of(index), index.database
        paging = page_of(request, queries.matching(index, chosen), CELLS_ON_A_PAGE)
        marks = "SELECT total(retries > 0), total(refused) FROM cells"
        ((retried, refused),) = index.remembered("marks", None, lambda: database.rows(marks))
        counts = {
            **status.statuses,
            "running": len(index.activity.cells),
            "retried": retried,
            "refused": refused,
        }
        choices = {
            "status": [(name, f"{name} ({n:,.0f})") for name, n in sorted(counts.items()) if n],
            "variant": [(label, label) for label in _labels(index)],
            "cause": [(name, f"{describe(name)} ({n:,})") for name, n in queries.cause_counts(index)],
            "group": database.rows("SELECT DISTINCT name, name FROM groups ORDER BY 1"),
            "metric": [(name, name) for name in (*sorted(database.fact("metrics")), *SPENT)],
        }
        return page(
            request,
            "cells.html",
            run=status,
            chosen=replace(chosen, metric=queries.shown_metric(index, chosen)),
            is_filtered=bool(chosen.query()),
            default_metric=queries.shown_metric(index, CellFilter()),
            choices=choices,
            paging=paging,
            cells=_list(request, index, paging.items, chosen),
            **watching(request, index),
        )


@in_thread
def report_page(request: web.Request) -> web.Response:
    with current_index(request) as index:
        status, context = status_of(index), watching(request, index)
    if reduction := status.report:
        # The failures rest on every cell, and the other tabs show them.
        closing = [each for each in closing_sections(reduction, LISTED_ROWS) if each.id != "failures"]
        context |= {
            "opening": opening_table(reduction),
            "sections": [*result_sections(reduction), *closing],
            "plotted": {
                "stub": reduction.stub,
                "variants": [v.label for v in reduction.variants],
                "plots": plots(reduction),
            },
        }
    return page(
        request,
        "run_report.html",
        run=status,
        reduction=reduction,
        has_file=index.store.has("report.html"),
        **context,
    )


@in_thread
def report_file(request: web.Request) -> web.Response:
    if (data := store_of(request).published.report("report.html")) is None:
        raise web.HTTPNotFound(text="This run has no report yet; `evals reduce` writes it.")
    return download(data)


def _labels(index: RunIndex) -> list[str]:
    return [variant["label"] for variant in index.database.fact("variants")]


def _list(request: web.Request, index: RunIndex, positions: list[int], chosen: CellFilter) -> dict[str, Any]:
    metric = queries.shown_metric(index, chosen)
    cells = queries.cells_at(index, positions, None if metric in ("tokens", "seconds") else metric)
    return {"cells": linked(request, cells, chosen.query()), "metric": {"name": metric}}
