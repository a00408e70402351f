"""The owner's side of labelling, and the way from a cell to Dagster."""

import re
from urllib.parse import urlencode

import pytest
from yarl import URL

from evals_dagster.labelling.queue import queue_of, random_sample
from evals_dagster.project import Project
from evals_dagster.viewer.app import serving
from tests.support.labels import evidence_of, give, run_to_label
from tests.support.rating import Rater, fetch, in_thread

RUN = "/experiments/exp/runs/default"


@pytest.fixture
def owner(project):
    run_to_label(project, 1)
    with in_thread(serving(Project(project.directory), 0)) as view:

        def ask(path, **form):
            body = urlencode(form).encode() if form else None
            return fetch(view.url(RUN + path), body, Authorization=f"Bearer {view.token}")[:2]

        yield ask


def test_the_run_lists_an_address_for_each_activity(owner):
    addresses = re.findall(r'readonly value="(.*?)"', owner("/raters")[1])
    label, again, rate = (Rater(URL(address)) for address in addresses)
    label.rate("right")
    assert [each.tally for each in (label, again, rate)] == [
        "1 of 2 labelled",
        "0 of 2 labelled",
        "0 of 1 rated",
    ]
    assert "1 of 2 are labelled" in owner("/raters")[1]


def test_a_label_on_a_chosen_cell_is_kept_but_enters_no_estimate(project, owner):
    evidence = evidence_of(project)
    cell = next(queue_of(evidence))
    path, form = (
        f"/cells/{cell.id}/label",
        {"rater": "Ann", "answer": evidence.answers[cell.id], "value": "wrong"},
    )
    for change, remedy in [
        ({"answer": "older"}, "has been replaced"),
        ({"value": "maybe"}, "choose right"),
        ({"rater": " "}, "1 to 100"),
    ]:
        status, text = owner(path, **form | change)
        assert status == 422 and remedy in text
    assert form["answer"] in owner(f"/cells/{cell.id}")[1]
    status, shown = owner(path, **form, note="<b>Off</b>")
    assert status == 200 and "&lt;b&gt;Off&lt;/b&gt;</q>" in shown and 'value="Ann"' in shown
    evidence = evidence_of(project)
    assert [(label.value, label.source) for label in evidence.labels] == [("wrong", "chosen")]
    assert random_sample(evidence, "person") == {}
    owner(path, **form | {"value": ""})
    assert evidence_of(project).labels == []

    give(project, [cell], "right", rater="ann")
    assert "labelled this answer blind" in owner(path, **form)[1]
    assert [label.value for label in evidence_of(project).labels] == ["right"]


def test_the_link_to_dagster_says_how_to_start_it(owner):
    assert "start it with `evals ui`" in re.sub("</?code>", "`", owner("/cells/any/lineage")[1])
