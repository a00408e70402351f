"""The owner's side of labelling and rating: the raters' addresses, and a label on a cell that they chose."""

import asyncio
import getpass
from contextlib import suppress
from typing import NamedTuple, cast, get_args

from aiohttp import web

from evals_dagster.analysis.scorer_audit import FEWEST_LABELS
from evals_dagster.errors import UsageError
from evals_dagster.labelling.saving import Mark, save_marks
from evals_dagster.records import Label, LabelRater, LabelValue, Result
from evals_dagster.records.labels import latest_labels
from evals_dagster.spec.names import rater_name
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import answer_digest
from evals_dagster.viewer.blind.invitations import ActivityName, Invitation
from evals_dagster.viewer.pages import RUN, TOKEN, in_thread, page
from evals_dagster.viewer.runs import current_index


class LabelBox(NamedTuple):
    answer: str
    """Its digest."""
    labels: list[Label]
    rater: str
    """The name to offer."""


def label_box_of(store: RunStore, result: Result | None) -> LabelBox | None:
    """For cell_labels.html. None if there is no answer to label."""
    if result is None or result.outcome.status == "invalid":
        return None
    digest, every = answer_digest(result), latest_labels(store.labels())
    own = [
        each
        for each in every
        if each.value and (each.cell_id, each.answer_digest) == (result.cell_id, digest)
    ]
    chosen = (each for each in every if (each.rater.kind, each.source) == ("person", "chosen"))
    if last := max(chosen, key=lambda each: each.recorded_at, default=None):
        return LabelBox(digest, own, last.rater.id)
    with suppress(KeyError, OSError):  # An account may have no name.
        return LabelBox(digest, own, getpass.getuser())
    return LabelBox(digest, own, "")


def add_routes(app: web.Application) -> None:
    app.router.add_get(RUN + "/raters", _raters)
    app.router.add_post(RUN + "/cells/{cell}/label", _label)


@in_thread
def _raters(request: web.Request) -> web.Response:
    with current_index(request) as index:
        evidence = Evidence(index.plan.load(), index.store)
    run = request.match_info["experiment"], request.match_info["run"]
    urls = {
        activity: request.url.with_path(Invitation(activity, *run).path(request.config_dict[TOKEN]))
        for activity in get_args(ActivityName)
    }
    people = [label for label in evidence.labels if label.rater.kind == "person"]
    return page(
        request,
        "raters.html",
        urls=urls,
        fewest=FEWEST_LABELS,
        answers=len(evidence.answers),
        labelled=len({label.cell_id for label in people if label.source == "queue"}),
        pairs=evidence.plan.pair_count,
        rated=len({preference.pair_id for preference in evidence.preferences}),
    )


async def _label(request: web.Request) -> web.Response:
    form = {name: str(value) for name, value in (await request.post()).items()}
    await asyncio.to_thread(_save, request, form)
    cell = request.rel_url.with_path(request.path.removesuffix("/label"), keep_query=True)
    raise web.HTTPSeeOther(cell.with_fragment("labels"))


def _save(request: web.Request, form: dict[str, str]) -> None:
    with current_index(request) as index:
        plan, cell_id = index.plan.load(), request.match_info["cell"]
    if cell_id not in plan.cells:
        raise web.HTTPNotFound(text=f'This run has no cell "{cell_id}".')
    evidence = Evidence(plan.only([plan.cells[cell_id]], []), index.store)
    rater, digest = LabelRater(id=rater_name(form.get("rater", ""))), form.get("answer", "")
    if (value := form.get("value")) not in ("", *get_args(LabelValue)):
        raise UsageError("choose right, wrong or cannot tell")
    if evidence.answers.get(cell_id) != digest:
        raise UsageError(
            "the label was not saved, since the answer has been replaced; go back, and reload the page"
        )
    last = evidence.store.last_label(rater, cell_id, digest)
    # It would stay in the random sample, and pull the estimate towards the grade that this page shows.
    if last and last.value and last.source == "queue":
        raise UsageError(
            f"{rater.id} labelled this answer blind, and that label cannot be changed on a page that shows the grade"
        )
    mark = Mark(cell_id, digest, cast(LabelValue, value) or None, form.get("note", ""), source="chosen")
    save_marks(evidence, rater, [mark])
