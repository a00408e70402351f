"""The comparison page, and a run's versions."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.edits import answer, edit, run_edit, start
from tests.support.view import RUN, viewing

PATIENCE = {"timeout": 60_000}
MARKUP = "</script><img src=a.png onerror='window.ran = true'>"


def pairs(html):
    found = json.loads(re.search(r'id="pairs"><script[^>]*>(.*?)</script>', html)[1])
    return [
        (pair["title"], pair["outcome"], *(side["blocks"][0][2] for side in pair["sides"]))
        for pair in found["pairs"]
    ]


def test_it_compares_the_first_two_variants_or_the_runs_that_the_address_names(project):
    start(project, rows=2, model=["p/alpha", "p/beta"])
    project.server.script = lambda call: answer(call) if call.model == "alpha" else "1"
    run_edit(project, 0, 1)
    run_edit(project, 0, 2, "--run-id", "main")
    with viewing(project) as view:
        html = view.html(f"{RUN}/compare")
        assert "Compare p/beta with p/alpha" in html and "has one variant" not in html
        assert pairs(html) == [("sum-0", "worse", "0", "1"), ("sum-1", "better", "unsure of 0-1", "1")]
        html = view.html(f"{RUN}/compare?before=main&after=default")
        assert pairs(html) == [("sum-1", "worse", "1", "unsure of 0-1")]
        for query, status in (
            ("before=../exp/main", 404),
            (f"before={project.run_directory('main')}", 404),
            ("before=default@x", 404),
            ("before=default@2", 422),
            ("before=main&before_variant=none", 404),
        ):
            assert view.fetch(f"{RUN}/compare?{query}")[0] == status, query


def test_the_answer_on_two_variants_names_each_once(project):
    project.dataset(12)
    project.experiment({"model": ["p/alpha", "p/beta"]})
    project.server.script = lambda call: call.prompt.split()[-1] if call.model == "beta" else "no"
    project("run")
    with viewing(project) as view:
        assert "p/beta is better than p/alpha for the pass rate." in view.html(f"{RUN}/compare")


def test_measured_tasks_are_compared_by_the_metric_that_leads_the_other_pages(project):
    project.experiment({"model": ["p/alpha", "p/beta"]})
    scorers = [
        {"type": "levenshtein", "name": name, "expected": expected, "required": False}
        for name, expected in (("main", "aa"), ("another", "bb"))
    ]
    project.task(match=None, scorers=scorers)
    project.server.script = lambda call: call.model[0] * 2
    project("run")
    with viewing(project) as view:
        assert view.drawn(RUN, "plot")[0]["metric"] == "main"
        assert pairs(view.html(f"{RUN}/compare")) == [("sum", "worse", "aa", "bb")]


def test_a_run_with_one_variant_and_no_edit_has_nothing_to_compare(project):
    project("run")
    with viewing(project) as view:
        assert "Nothing to compare yet" in view.html(f"{RUN}/compare")
        assert "1 version<" in view.html(f"{RUN}/versions")


@pytest.mark.system
def test_versions_are_listed_compared_and_followed_in_a_browser(project, page):
    start(project, rows=24)
    project.server.script = lambda call: answer(call).replace("unsure", MARKUP)
    run_edit(project, 0, 21)
    run_edit(project, 21, 24)
    with viewing(project) as view:
        page.goto(view.address.sign_in_url(RUN))
        expect(page.locator("#versions tbody tr")).to_contain_text(["12%", "88%"], **PATIENCE)
        expect(page.locator("#versions svg circle")).to_have_count(2)
        page.get_by_role("link", name="Against version 1").click()
        expect(page.locator("#answer")).to_contain_text("Version 2 is worse than version 1", **PATIENCE)
        expect(page.locator("#differences")).to_contain_text("\N{MINUS SIGN}75.0")
        expect(page.locator("#prompts tr.added")).to_contain_text("Know 21 to 24.")
        expect(page.locator(".pair")).to_have_count(20)

        page.get_by_role("link", name="3 better").click()
        expect(page.locator(".pair h3")).to_contain_text(["sum-21", "sum-22", "sum-23"], **PATIENCE)
        before, after = page.locator(".pair").first.locator(".answer pre").all()
        assert (before.inner_text(), after.inner_text()) == (f"{MARKUP} of 0-21", "21")
        assert before.bounding_box()["y"] == after.bounding_box()["y"]
        page.go_back()
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".pair")).to_have_count(4, **PATIENCE)

        page.get_by_role("link", name="Compare", exact=True).click()
        edit(project, 20, 24)
        project("run")
        expect(page.locator("h1")).to_have_text("Compare version 3 with version 2", **PATIENCE)
        expect(page.locator(".pair h3")).to_contain_text(["sum-20"], **PATIENCE)
        page.get_by_label("Before: run or version").select_option("default@1")
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("h1")).to_have_text("Compare version 3 with version 1", **PATIENCE)
        assert page.evaluate("window.ran") is None and not page.errors
