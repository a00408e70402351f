"""One cell in full, while it runs and after, with its pictures, sound and files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from evals_dagster.errors import EvalsError
from evals_dagster.kinds.viewing import views_of
from evals_dagster.models.replay import messages_in
from evals_dagster.records import Preference, Result, Verdict
from evals_dagster.report import cell_blocks
from evals_dagster.report.cell_blocks import TextBlock
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import PATCH, RESULT, RunStore
from evals_dagster.store.standing import explained_digest, is_current, material_digest
from evals_dagster.store.work import unfinished_calls
from evals_dagster.viewer.index import queries
from evals_dagster.viewer.index.queries import CellFilter
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.stored_report import report_stamp, stored_report
from evals_dagster.viewer.label_pages import label_box_of
from evals_dagster.viewer.pages import RUN, download, in_thread, page
from evals_dagster.viewer.run_pages import CELLS_ON_A_PAGE
from evals_dagster.viewer.runs import SERVER_START, current_index, linked, path_of
from evals_dagster.views.blocks import Diff, View, attached, media_in
from evals_dagster.views.html import in_full
from evals_dagster.views.patches import readable

CELL = RUN + "/cells/{cell}"
_WITH_A_GRADE = ("pass", "fail", "unscored", "no answer", "invalid")


@dataclass
class _Content:
    """As cell.js takes it."""

    task: list[TextBlock]
    siblings: list[dict[str, Any]]
    outcome: list[TextBlock] = field(default_factory=list)
    grades: list[TextBlock] = field(default_factory=list)
    transcript: list[TextBlock] = field(default_factory=list)
    views: dict[str, str] = field(default_factory=dict)
    media: list[str] = field(default_factory=list)
    votes: list[dict[str, Any]] = field(default_factory=list)


def add_routes(app: web.Application) -> None:
    app.router.add_get(CELL, cell_page)
    app.router.add_get(CELL + "/stamp", cell_stamp)
    app.router.add_get(CELL + r"/media/{number:\d{1,9}}", cell_media)
    app.router.add_get(CELL + "/files/{name:.+}", cell_file)


@in_thread
def cell_page(request: web.Request) -> web.Response:
    chosen = CellFilter.of(request.query)
    with current_index(request) as index:
        plan, cell = _cell_of(request, index)
        index.check_cell(cell.id)
        ((position, task),) = index.database.rows("SELECT position, task FROM cells WHERE id = ?", [cell.id])
        siblings = linked(request, queries.tasks_at(index, [task])[0]["cells"], chosen.query())
        place, report, stamp = (
            _place(request, index, position, chosen),
            stored_report(index).figures,
            _stamp(index, cell),
        )
    store, shown = index.store, next(each for each in siblings if each["id"] == cell.id)
    content, result = _Content(list(cell_blocks.task_blocks(cell.task)), siblings), None
    path = shown["href"].partition("?")[0]
    try:
        result = None if shown["status"] == "running" else _result(plan, store, cell)
        _add_views(content, path, _views(store, cell, result))
        if result:
            content.outcome = list(cell_blocks.outcome_blocks(cell.task, result, store.answer(result)))
            grade = store.grade(result) if shown["status"] in _WITH_A_GRADE else None
            explained = (
                each for each in store.explanations_of(cell.id) if each.digest == explained_digest(result)
            )
            content.grades = [*cell_blocks.grade_blocks(grade), *cell_blocks.finding_blocks(explained)]
            flagged = {judge.id for judge in report.judges if judge.flags} if report else set()
            content.votes = list(_votes(plan, store, cell, siblings, flagged))
    except (EvalsError, OSError) as error:
        shown["why"] = str(error)
    if shown["status"] == "damaged":
        content.outcome.insert(0, ("error", "This cell is damaged", shown["why"]))
    is_stored = result or shown["status"] == "damaged"
    content.transcript = list(
        cell_blocks.transcript_blocks(store.transcript(cell.id)) if is_stored else _so_far(store, cell)
    )
    return page(
        request,
        "cell.html",
        cell=shown,
        content=vars(content),
        files=[*sorted(result.artifacts), RESULT] if result else [],
        suspect=next((each for each in report.suspects if each.task == cell.task.id), None)
        if report
        else None,
        label_box=label_box_of(store, result) if result else None,
        cell_path=path,
        watch=f"{path}/stamp",
        stamp=stamp,
        **place,
    )


@in_thread
def cell_stamp(request: web.Request) -> web.Response:
    with current_index(request) as index:
        return web.Response(text=_stamp(index, _cell_of(request, index)[1]))


@in_thread
def cell_media(request: web.Request) -> web.Response:
    with current_index(request) as index:
        plan, cell = _cell_of(request, index)
    _, media = in_full(list(_views(index.store, cell, _result(plan, index.store, cell)).values()))
    if (number := int(request.match_info["number"])) >= len(media):
        raise web.HTTPNotFound
    data = media[number].content.data
    # A model may have made it, and an SVG can hold a script.
    headers = {"Content-Security-Policy": "sandbox; default-src 'none'", "Accept-Ranges": "bytes"}
    try:
        start, stop, _ = request.http_range.indices(len(data))
    except ValueError:
        raise web.HTTPRequestRangeNotSatisfiable from None
    if (
        is_part := "Range" in request.headers and start < stop
    ):  # A player seeks only if it can ask for a part.
        headers["Content-Range"], data = f"bytes {start}-{stop - 1}/{len(data)}", data[start:stop]
    return web.Response(
        body=data, status=206 if is_part else 200, content_type=media[number].type, headers=headers
    )


@in_thread
def cell_file(request: web.Request) -> web.Response:
    with current_index(request) as index:
        _, cell = _cell_of(request, index)
    store, name = index.store, request.match_info["name"]
    result = store.result(cell.id)
    if name == RESULT:
        data = store.files.get(f"cells/{cell.id}/{RESULT}")
    else:
        data = store.artifact(result, name) if result else None
    if data is None:
        raise web.HTTPNotFound(text=f'This cell has no file "{name}".')
    return download(data)


def _cell_of(request: web.Request, index: RunIndex) -> tuple[Plan, Cell]:
    plan, cell_id = index.plan.load(), request.match_info["cell"]
    if cell_id not in plan.cells:
        raise web.HTTPNotFound(
            text=f'This run has no cell "{cell_id}". The link may be to an earlier version.'
        )
    return plan, plan.cells[cell_id]


def _result(plan: Plan, store: RunStore, cell: Cell) -> Result | None:
    return Evidence(plan.only([cell], []), store).output_of(cell)


def _stamp(index: RunIndex, cell: Cell) -> str:
    store, is_running = index.store, cell.id in index.activity.cells
    steps = (
        len(store.unfinished_steps(cell.id)) + len(unfinished_calls(store.files, cell.id))
        if is_running
        else None
    )
    task = "SELECT status, digest FROM cells WHERE task = (SELECT task FROM cells WHERE id = ?)"
    return digest_of(
        SERVER_START,
        index.database.rows(task, [cell.id]),
        steps,
        repr(index.revision[1]),
        report_stamp(index),
    )


def _place(request: web.Request, index: RunIndex, position: int, chosen: CellFilter) -> dict[str, Any]:
    """Among the cells that the filter leaves or, if it leaves this one out, among all."""
    if position not in (order := queries.matching(index, chosen)):
        order = queries.matching(index, chosen := CellFilter())
    at = order.index(position)

    def link(to: int) -> str | None:
        cells = queries.cells_at(index, order[to : to + 1] if to >= 0 else [], None)
        return linked(request, cells, chosen.query())[0]["href"] if cells else None

    page_number = at // CELLS_ON_A_PAGE + 1
    return {
        "number": at + 1,
        "total": len(order),
        "previous": link(at - 1),
        "following": link(at + 1),
        "list_path": f"{path_of(request)}/cells{chosen.query(page=page_number if page_number > 1 else None)}",
    }


def _views(store: RunStore, cell: Cell, result: Result | None) -> dict[str, View]:
    own = views_of(store, [(cell.task, result)])[0] if result else []
    patch = store.artifact(result, PATCH) if result else None
    return {
        # Where the kind shows the task's pictures or recordings itself, they are not shown twice.
        "task": [] if any(media_in(own)) else attached(cell.task.media_files),
        "cell": own,
        "diff": [] if patch is None else [Diff(readable(patch), title="Diff")],
    }


def _add_views(content: _Content, path: str, views: dict[str, View]) -> None:
    html, media = in_full(list(views.values()))
    content.views = {name: text for name, text in zip(views, html, strict=True) if text}
    # The digest makes a page that is open fetch a picture that a new answer has replaced.
    content.media = [f"{path}/media/{n}?{short(each.content.digest)}" for n, each in enumerate(media)]


def _so_far(store: RunStore, cell: Cell) -> Iterator[TextBlock]:
    yield from cell_blocks.transcript_blocks(store.unfinished_steps(cell.id))
    if messages := messages_in(unfinished_calls(store.files, cell.id)):
        yield "attempt", "The agent's turns so far", "A tool's result appears with the reply that follows it."
        yield from cell_blocks.message_blocks(messages)


def _votes(
    plan: Plan, store: RunStore, cell: Cell, siblings: list[dict[str, Any]], flagged: set[str]
) -> Iterator[dict[str, Any]]:
    by_id = {each["id"]: each for each in siblings}
    for vote in _standing_votes(plan, store, cell):
        is_left = vote.comparison.left == cell.id
        yield cell_blocks.shown_vote(vote)._asdict() | {
            "other": by_id[vote.comparison.right if is_left else vote.comparison.left],
            "side": "left" if is_left else "right",
            "isFlagged": isinstance(vote, Verdict) and vote.judge.id in flagged,
        }


def _standing_votes(plan: Plan, store: RunStore, cell: Cell) -> Iterator[Verdict | Preference]:
    """It reads only the cell's own pairs, where `Evidence` would read the whole run."""
    if not (store.has("judgments") or store.has("preferences")):
        return
    preferences = list(store.preferences())
    for pair in (pair for pair in plan.pairs.values() if cell in (pair.left, pair.right)):
        left, right = _result(plan, store, pair.left), _result(plan, store, pair.right)
        if left and right:
            material = material_digest(plan, pair, left, right)
            verdicts = ((judge, store.verdict(judge.id, pair.id)) for judge in plan.judges)
            yield from (each for judge, each in verdicts if each and is_current(plan, judge, each, material))
            yield from (
                p for p in preferences if (p.pair_id, p.comparison.material_digest) == (pair.id, material)
            )
