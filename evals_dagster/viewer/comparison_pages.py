"""Two variants, runs or versions side by side, and the list of a run's versions."""

from collections.abc import Sequence
from typing import Any

from aiohttp import web

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.side_by_side import ChangedTask, PromptDiff
from evals_dagster.errors import EvalsError
from evals_dagster.kinds.viewing import views_of
from evals_dagster.report.cell_blocks import TextBlock, grade_blocks, outcome_blocks, task_blocks
from evals_dagster.report.comparison import figure_tables, other_changes
from evals_dagster.report.tables import MOST_ROWS
from evals_dagster.spec.addresses import cell_path
from evals_dagster.spec.task import Task
from evals_dagster.store.versions import Versions, VersionStore
from evals_dagster.viewer.index.summary import MOST_CELLS_ANALYSED, status_of
from evals_dagster.viewer.pages import RUN, in_thread, page, page_of, store_of
from evals_dagster.viewer.runs import current_index, plan_of, watching
from evals_dagster.viewer.sides import Compared, Side, compare_sides, default_sides, run_choices
from evals_dagster.viewer.versions import listed_versions
from evals_dagster.views.blocks import Diff, View, attached
from evals_dagster.views.html import embed
from evals_dagster.views.patches import readable

_TASKS_ON_A_PAGE, _VERSIONS_ON_A_PAGE = 20, 30
_BYTES_FOR_VIEWS = 48_000_000


def add_routes(app: web.Application) -> None:
    app.router.add_get(RUN + "/versions", versions_page)
    app.router.add_get(RUN + "/compare", comparison_page)


@in_thread
def versions_page(request: web.Request) -> web.Response:
    with current_index(request) as index:
        run, status, following = index.store, status_of(index), watching(request, index)
    paging = page_of(request, range(Versions(run.files).current(), 0, -1), _VERSIONS_ON_A_PAGE)
    versions = listed_versions(index, status, paging.items)
    return page(request, "versions.html", versions=versions, paging=paging, **following)


@in_thread
def comparison_page(request: web.Request) -> web.Response:
    run, query = store_of(request), request.query
    following = {}
    if len(run.cell_ids()) <= MOST_CELLS_ANALYSED:  # A larger run cannot be compared whenever a cell ends.
        with current_index(request) as index:
            following = watching(request, index)
    plan, own = run.has("cells") and plan_of(request), Side(run.run_id)
    defaults = plan and default_sides(run, plan)
    if not plan or not (defaults or "before" in query):
        return page(request, "compare.html", found=None, **following)
    sides = {
        name: Side.named(query, name, default)
        for name, default in zip(("before", "after"), defaults or (own, own), strict=True)
    }
    compared = compare_sides(run, plan, sides["before"], sides["after"])
    found = compared.found
    outcome = query["tasks"] if query.get("tasks") in ("worse", "better") else None
    paging = page_of(request, found.that_got(outcome) if outcome else found.tasks, _TASKS_ON_A_PAGE)
    return page(
        request,
        "compare.html",
        found=found,
        sides=sides,
        runs=run_choices(run, sides.values()),
        variants=dict(zip(sides, compared.variants, strict=True)),
        tables=figure_tables(found),
        other_tables=other_changes(found, MOST_ROWS),
        diffs=embed(list(map(_diff_view, found.prompts)), _BYTES_FOR_VIEWS).html,
        outcome=outcome,
        paging=paging,
        answers=_answers(compared, paging.items),
        **following,
    )


def _diff_view(prompt: PromptDiff) -> View:
    return [Diff(f"+++ {prompt.part}\n{prompt.diff}\n")]


def _answers(compared: Compared, tasks: Sequence[ChangedTask]) -> dict[str, Any]:
    """For compare.js. A view is given by its number in `views`."""
    views: list[View] = []

    def side(run: Analysis, cell_id: str, value: str) -> dict[str, Any]:
        store, plan = run.evidence.store, run.evidence.plan
        try:
            blocks, view = _cell(run, cell_id)
        except EvalsError as error:
            blocks, view = [("error", "Error", str(error))], []
        views.append(view)
        # The cell's page shows it as it is now.
        href = None if isinstance(store, VersionStore) else cell_path(plan.id, store.run_id, cell_id)
        return {"value": value, "blocks": blocks, "view": len(views) - 1, "href": href}

    def pair(changed: ChangedTask) -> dict[str, Any]:
        task = _task_of(compared.after, changed.candidate_cell)
        views.append(attached(task.media_files) if task else [])
        return {
            "title": changed.task,
            "variant": changed.label if len(compared.after.tallies) > 1 else "",
            "outcome": changed.outcome,
            "blocks": list(task_blocks(task)) if task else [],
            "view": len(views) - 1,
            "sides": [
                side(compared.before, changed.baseline_cell, _worded(changed.metric, changed.baseline_value)),
                side(
                    compared.after, changed.candidate_cell, _worded(changed.metric, changed.candidate_value)
                ),
            ],
        }

    pairs = list(map(pair, tasks))
    embedded, found = embed(views, _BYTES_FOR_VIEWS), compared.found
    shown = [html if view else None for view, html in zip(views, embedded.html, strict=True)]
    return {
        "names": [found.baseline, found.candidate],
        "pairs": pairs,
        "views": shown,
        "media": embedded.media,
    }


def _worded(metric: str, value: float) -> str:
    if metric != w.PASS_RATE:
        return f"{metric} {w.figure(metric, value)}"
    return {0.0: "fail", 1.0: "pass"}.get(value) or f"{w.percent(value)} pass"


def _task_of(run: Analysis, cell_id: str) -> Task | None:
    """None if the version's last command ran a sample without it."""
    cell = run.evidence.plan.cells.get(cell_id)
    return cell.task if cell else None


def _cell(run: Analysis, cell_id: str) -> tuple[list[TextBlock], View]:
    store, result = run.evidence.store, run.sample.outputs[cell_id]
    answer, task = store.answer(result), _task_of(run, cell_id)
    if task is None:
        return [("answer", "Answer", answer.text), *grade_blocks(store.grade(result))], []
    patch = [Diff(readable(answer.patch), title="Diff")] if answer.patch is not None else []
    blocks = [*outcome_blocks(task, result, answer), *grade_blocks(store.grade(result))]
    return blocks, [*views_of(store, [(task, result)])[0], *patch]
