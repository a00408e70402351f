"""What the labelling page sends, stores and refuses."""

import re

import pytest
from yarl import URL

from evals_dagster.labelling import session
from evals_dagster.labelling.queue import random_sample
from tests.support.labels import evidence_of, run_to_label
from tests.support.rating import Rater, command, served


def given(project):
    return sorted((label.rater.id, label.value, label.note) for label in evidence_of(project).labels)


def test_raters_at_once_get_different_answers_and_leave_no_gap(project, either_store):
    run_to_label(project, 2)
    with served(project, "label") as address:
        raters = [Rater(address, name) for name in ("one", "two")]
        for _ in range(2):
            for rater in raters:
                rater.rate("right")
        assert raters[1].tally == "4 of 4 labelled" and "Every answer is labelled" in raters[1].html
    evidence = evidence_of(project)
    assert len(evidence.labels) == sum(map(len, random_sample(evidence, "person").values())) == 4
    with served(project, "label-again") as address:
        assert [Rater(address, name).tally for name in ("one", "new")] == [
            "2 of 4 labelled",
            "0 of 4 labelled",
        ]


def test_an_answer_that_a_rater_left_open_goes_to_the_others(project, monkeypatch):
    def shown(rater):
        return re.search(r"<main.*</main>", rater.html, re.DOTALL)[0]

    run_to_label(project, 2)
    monkeypatch.setattr(session, "_SECONDS_RESERVED", 0)
    with served(project, "label") as address:
        assert shown(Rater(address, "gone")) == shown(Rater(address, "here"))


def test_a_label_is_saved_after_a_restart_and_comes_back_on_undo(project):
    run_to_label(project, 1)
    with served(project, "label", port=None) as address:
        rater = Rater(address)
    with served(project, "label", port=None):
        rater.rate("cannot_tell", note="Unclear.")
        assert given(project) == [("one", "cannot_tell", "Unclear.")]
        for _ in range(2):
            rater.move("undo", id="sent twice")
        assert (given(project), rater.tally) == ([], "0 of 2 labelled")
        rater.rate("wrong", note="Mine.")
        rater.move("undo")
        assert 'value="wrong" checked' in rater.html and ">Mine.</textarea>" in rater.html


def test_bad_moves_and_replaced_answers_store_nothing(project):
    run_to_label(project, 1)
    with served(project, "label") as address:
        rater = Rater(address)
        for action, change, remedy in [
            ("skip", {}, "no answer can be skipped"),
            ("rate", {"token": "guess"}, "reload the page"),
            ("rate", {"rater": "two"}, "not shown to this rater"),
            ("rate", {"ballot": {"picks": ["A"]}}, "choose one of"),
            ("rate", {"ballot": {"picks": ["right", "right"]}}, "choose one of"),
            ("rate", {"ballot": {"picks": ["right"], "note": "x" * 10_001}}, "shorten it"),
        ]:
            status, text = rater.send(
                action, **{"token": rater.token, "ballot": {"picks": ["right"]}} | change
            )
            assert status == 400 and remedy in text
        project.server.script = lambda call: "A new answer."
        project("run", "--rerun")
        rater.rate("right")
        assert "not saved" in rater.message and "A new answer." in rater.html
    assert given(project) == []


@pytest.mark.system
def test_the_command_opens_the_page_and_dagster_records_its_labels(project):
    run_to_label(project, 1)
    assert "--port does not go with --next" in project("label", "--next", 1, "--port", 0, code=2).err
    with command(project, "--rater", "one", name="label") as address:
        Rater(URL(address).with_query(None)).rate("wrong")
    (label,) = evidence_of(project).labels
    assert [record.partition for record in project.records("labels")] == [label.cell_id]
