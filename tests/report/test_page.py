"""report.html in Chromium, and report.md as a forge renders it."""

import json
import re

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from evals_dagster.report.writing import render_reports, write_reports
from evals_dagster.spec.digest import digest_bytes
from tests.report.runs import copy_of, edit_results, evidence_of, number_in, report, shared_project, verdict
from tests.support.browser import open_page
from tests.support.model_server import Fault

MARKUP = (
    "</script><script>window.ran = true</script> <img src=a.png onerror='window.ran = true'> "
    "![b](b.png) [c](c.html) <!-- | @someone #12 www.example.test \x1b[2J"
)
PATCH = b"diff --git a/cart.py b/cart.py\n--- a/cart.py\n+++ b/cart.py\n@@ -1 +1 @@\n-total = 0\n+total = 1\n"


def script(call):
    if call.model == "arbiter":
        return verdict("A", f"My reason. {MARKUP}")
    number = number_in(call)
    if call.model == "beta":
        return str(number)
    return {0: MARKUP, 1: "A needle.", 2: Fault(body=json.dumps({"error": {"message": MARKUP}}))}.get(
        number, "no"
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        project.dataset(22)
        priced = [{"id": name, "price": {"input": 3, "output": 15}} for name in ("alpha", "beta", "arbiter")]
        project.models(retries=0, models=priced)
        project.experiment({"agent": ["a|<b>"]}, judged=True, question=f"Why? {MARKUP}")
        project.server.script = script
        project("run", code=1)
        project("judge")
        project.printed = project("reduce").out
        yield project


def address(project, fragment=""):
    return (project.run_directory() / "report.html").as_uri() + fragment


def test_the_page_plots_filters_searches_and_opens_cells(run, page):
    page.goto(address(run))
    expect(page.locator("#answer")).to_have_text(
        "On the 21 of 22 tasks that both finished, p/beta passes more often than p/alpha. "
        "p/alpha has no result on 1 task."
    )
    expect(page.locator("#warnings")).to_contain_text("Judge j picks by position")
    captions = [
        "Pass rate, with its 95%",
        "against tokens",
        "against cost",
        "Win rate, as rated by j (flagged)",
    ]
    expect(page.locator("figure:has(svg circle) figcaption")).to_contain_text(captions)

    expect(page.locator("#grid tbody tr")).to_have_count(20)
    page.click("#more-tasks")
    expect(page.locator("#grid tbody tr")).to_have_count(22)
    page.select_option("#status", "fail")
    expect(page.locator("#found")).to_have_text("21 of 44 cells")
    page.fill("#search", "NEEDLE.")
    expect(page.locator("#found")).to_have_text("1 of 44 cells")

    page.click("#list tbody tr")
    viewer = page.locator("dialog")
    expect(viewer.locator(".task pre")).to_have_text("Say 1")
    expect(viewer.locator(".compared .block")).to_have_text(["Read from the answerA needle.", "Expected1"])
    expect(viewer.locator(".cause")).to_have_text("the answer failed its check")
    expect(viewer.locator(".answer pre")).to_have_text("A needle.")
    expect(viewer.locator(".failed summary")).to_have_text("Check failed")
    expect(viewer.locator("blockquote")).to_contain_text(["My reason.", "My reason."])
    viewer.locator(".vote a").click()
    expect(viewer.locator(".answer pre")).to_have_text("1")
    page.keyboard.press("Escape")
    expect(viewer).to_be_hidden()

    page.fill("#search", "")
    page.click("#list tbody tr")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-title")).to_have_text("fail sum-2")
    page.reload()
    expect(page.locator("#viewer-title")).to_have_text("fail sum-2")
    assert page.errors == []


def test_close_leaves_the_viewer_and_arrows_work_outside_the_filter(run, page):
    page.goto(address(run))
    page.select_option("#cause", "the answer failed its check")
    for number in (4, 5):
        page.evaluate(f"location.hash = 'cell=sum-{number}-p-beta-off-a-b-r1'")
        expect(page.locator("#viewer-title")).to_have_text(f"pass sum-{number}")
    page.click("#next")
    expect(page.locator("#viewer-title")).to_have_text("fail sum-6")
    page.click("#close")
    page.wait_for_url(address(run))
    expect(page.locator("dialog")).to_be_hidden()


def test_a_models_markup_stays_text_and_fetches_nothing(run, page):
    page.goto(address(run, "#cell=sum-1-p-alpha-off-a-b-r1"))
    assert page.text_content("dialog .answer pre") == MARKUP
    assert MARKUP in page.text_content("dialog blockquote")
    assert "<img src=a.png" in page.text_content("#failures") and "<img src=a.png" in page.text_content("h1")
    assert page.locator("img, b, a:not([href^='#'])").count() == 0
    assert page.evaluate("window.ran") is None
    assert [url.partition("#")[0] for url in page.requested] == [address(run)]
    assert page.errors == []

    page.evaluate(
        """() => document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}))"""
    )
    assert page.evaluate("window.ran") is None, "the content security policy admits a script of another's"


def test_markup_stays_text_in_markdown_and_in_the_terminal(run):
    rendered = MarkdownIt("commonmark").enable("table").render(report(run))
    ours = {"details", "summary", "blockquote", "strong", "code", "p", "ul", "li", "h1", "h2", "h3"}
    assert set(re.findall(r"<([\w!]+)", rendered)) <= ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert re.search(r"<td>[^<]*!\[b\]\(b\.png\) \[c\]\(c\.html\) &lt;!-- \| @", rendered)
    assert not re.search(r"@someone|#12|www\.example|\x1b", rendered)
    assert "<script>" in run.printed and "\x1b" not in run.printed


def add_to_cell(project, cell_id, patch=None, messages=()):
    """Gives a cell what a run with tools leaves, without the container that such a run needs."""
    directory = project.run_directory() / "cells" / cell_id
    step = json.loads((directory / "transcript.jsonl").read_text())
    step["reply"]["messages"][:0] = messages
    (directory / "transcript.jsonl").write_text(json.dumps(step) + "\n")
    if patch:
        (directory / "patch.diff").write_bytes(patch)
        edit_results(project, lambda r: r["artifacts"].update({"patch.diff": digest_bytes(patch)}), cell_id)


def test_tool_calls_and_a_diff_show_on_a_phone_without_widening_the_page(run, browser, tmp_path):
    copy, cell_id = copy_of(run, tmp_path), "sum-4-p-beta-off-a-b-r1"
    call = {
        "role": "assistant",
        "reasoning": "Look first.",
        "tool_calls": [{"name": "bash", "arguments": "ls"}],
    }
    add_to_cell(copy, cell_id, PATCH, [call, {"role": "tool", "text": "x" * 500}])
    write_reports(evidence_of(copy))
    page = open_page(browser, viewport={"width": 360, "height": 700})
    page.goto(address(copy, f"#cell={cell_id}"))
    expect(page.locator(".changed .added code")).to_have_text("total = 1")
    expect(page.locator(".call")).to_have_text("Tool call: bashls")
    expect(page.locator(".reasoning pre")).to_have_text("Look first.")
    assert (
        max(page.locator(part).evaluate("(e) => e.scrollWidth") for part in ("html", "#viewer-body")) <= 360
    )
    assert page.errors == []


def test_a_run_with_no_cell_opens(run, page, tmp_path):
    (tmp_path / "empty.html").write_bytes(render_reports(evidence_of(run, "never-run"))["report.html"])
    page.goto((tmp_path / "empty.html").as_uri())
    page.locator("#grid td a").first.click()
    expect(page.locator("dialog")).to_contain_text("no current result")
    assert page.errors == []


def test_long_transcripts_are_cut_to_keep_the_page_small_and_say_so(run, tmp_path):
    copy = copy_of(run, tmp_path)
    for cell_id in (name for name in copy.results() if "beta" in name):
        add_to_cell(
            copy, cell_id, messages=[{"role": "tool", "text": f"{cell_id} {n} " * 2000} for n in range(10)]
        )
    page = render_reports(evidence_of(copy))["report.html"]
    assert len(page) < 1_700_000
    assert page.count(b"cut from this report") == 220
    assert b"cut from this report" not in report(run, "report.html").encode()
