"""The labelling page in Chromium, and what it shares with the rating page."""

import pytest
from playwright.sync_api import expect

from tests.support.comparisons import preferences, run_pairs
from tests.support.labels import evidence_of, run_to_label
from tests.support.rating import press, served


def test_answers_are_labelled_by_keyboard_with_a_note_and_undo(project, page):
    def key():
        return "w" if "It is" in page.inner_text("#response") else "r"

    run_to_label(project, 2)
    with served(project, "label") as address:
        page.goto(str(address))
        page.get_by_label("Your name").fill("one")
        press(page, "Enter", tally="0 of 4 labelled")
        expect(page.locator("#guidance")).to_contain_text("Expected answer")
        press(page, "s", "Enter")
        expect(page.locator("#message")).to_have_text("Make a choice first.")
        press(page, "c", "n", *"why", "Enter", tally="1 of 4 labelled")
        press(page, "u", tally="0 of 4 labelled")
        expect(page.locator("input:checked")).to_have_value("cannot_tell")
        for done in range(1, 5):
            press(page, key(), "Enter", tally=f"{done} of 4 labelled")
        expect(page.get_by_text("Every answer is labelled")).to_be_visible()
    labels = evidence_of(project).labels
    assert [label.passed for label in labels] == ["alpha" in label.cell_id for label in labels]
    assert sorted(label.note for label in labels) == ["", "", "", "why"] and page.errors == []


@pytest.mark.parametrize(
    ("activity", "first", "rest", "done"), [("rate", "t", ["t"], "1 rated"), ("label", "w", [], "2 labelled")]
)
def test_a_half_made_answer_outlives_a_restart_of_the_server(project, page, activity, first, rest, done):
    run_pairs(project)
    with served(project, activity, port=None) as address:
        page.goto(str(address.with_query(rater="one")))
        press(page, tally=f"0 of {done}")
        press(page, first, "n", *"half", "Escape")
    press(page, *rest, "Enter")
    expect(page.locator("#message.problem")).to_contain_text("did not answer")
    with served(project, activity, port=None):
        press(page, "Enter", tally=f"1 of {done}")
        press(page, "u", tally=f"0 of {done}")
        press(page, "n", "End", *" made", "Escape")
    with served(project, activity, port=None):
        page.reload()
        expect(page.get_by_label("Note")).to_have_value("half made")
        press(page, "Enter", tally=f"1 of {done}")
    notes = [given["note"] for given in preferences(project)] + [
        label.note for label in evidence_of(project).labels
    ]
    assert notes == ["half made"]


def test_a_key_with_no_latin_letter_goes_by_its_place_and_any_other_by_its_letter(project, page):
    run_pairs(project)
    with served(project) as address:
        page.goto(str(address.with_query(rater="one")))
        press(page, tally="0 of 1 rated")
        russian, greek, french = ("ф", "KeyA"), ("τ", "KeyT"), ('"', "Digit3")
        for (key, code), pick in [(russian, "A"), (greek, "tie"), (french, "B"), (("a", "KeyQ"), "A")]:
            for pressed in ({"key": key, "code": code}, {"key": "л", "code": "KeyK"}):
                page.dispatch_event("main", "keydown", pressed)
            expect(page.locator("input:checked")).to_have_value(pick)
