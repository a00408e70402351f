"""report.html where it could mislead: in print, on a phone, and with cells that are no results."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from evals_dagster.records import Check, Reply
from evals_dagster.records.transcript import AttemptStep, CheckStep
from evals_dagster.report.details import details
from evals_dagster.report.standalone import data_pieces
from evals_dagster.report.writing import render_reports
from evals_dagster.views import blocks
from tests.report.imagined import imagined, matrix, name_of, number_of, page_of
from tests.report.runs import evidence_of, judges, verdict
from tests.support.browser import open_page
from tests.support.components import require_program
from tests.support.containers import steps
from tests.support.model_server import Say
from tests.support.views import PNG, every_block, give_view

LONG_NAMES = [f"organisation-foundation-instruct-model-2026-{letter}" for letter in "abcdefghijkl"]
WIDEST = """Math.max(
    ...[...document.querySelectorAll(".cards td, .intervals .name")].map((each) => each.getBoundingClientRect().right)
)"""
OVERPRINTED = """() => [...document.querySelectorAll(".axis, [aria-label='x-axis tick label']")].some((axis) => {
    const boxes = [...axis.children].map((label) => label.getBoundingClientRect()).filter((box) => box.width);
    return boxes.some((box, index) => index && box.left < boxes[index - 1].right);
})"""


def text_of(pdf):
    done = subprocess.run(
        [require_program("pdftotext"), "-layout", "-", "-"], input=pdf, capture_output=True, check=True
    )
    return done.stdout.decode()


def test_many_long_names_stay_in_view_on_a_phone_and_on_paper(project, browser):
    def outcome(cell):
        place = LONG_NAMES.index(name_of(cell))
        return {"status": number_of(cell) < 25 - 2 * place, "tokens": 10 * 3**place}

    page = open_page(browser, viewport={"width": 360, "height": 700})
    page.goto(page_of(matrix(project, 40, LONG_NAMES), outcome))
    assert max(page.evaluate("document.documentElement.scrollWidth"), page.evaluate(WIDEST)) <= 360
    assert not page.evaluate(OVERPRINTED)
    plot = page.locator("#pass-rates .intervals")
    expect(plot.locator(".name")).to_have_text([f"p/{name}" for name in LONG_NAMES])
    assert (
        len(set(plot.locator("circle").evaluate_all("(all) => all.map((e) => e.getAttribute('fill'))"))) == 12
    )
    rate = plot.locator(".value").first.inner_text()
    assert rate == page.locator("#pass-rates td[data-label='Pass rate']").first.inner_text() == "62%"

    printed = text_of(page.pdf(format="A4"))
    assert "Seconds" in printed and "Needs" in printed
    assert printed.partition("A square gives")[2].partition("Printed here")[0].count("sum-40") == 2
    assert "Printed here: 20 of 480 cells" in printed and "open it before printing" in printed
    expect(page.locator("#grid tbody tr")).to_have_count(20)
    assert page.errors == []


def test_stubs_unchecked_cells_and_a_flagged_judge_do_not_look_like_results(project, server, page):
    project.dataset(8)
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None)
    project.models(
        models=[{"id": n, "price": {"input": 9, "output": 9}} for n in ("alpha", "beta", "arbiter")]
    )
    project.experiment(judged=True, judges=judges(verbose="arbiter"))

    def script(call):
        if call.model == "arbiter":
            return verdict(
                "A" if "Long" in call.prompt.partition("Response B")[0] else "B", "An opinion on tone."
            )
        return (
            "Long, and then some more." if call.model == "beta" else "" if "0" in call.prompt else "4\u200b2"
        )

    server.script = script
    project("all")
    page.goto((project.run_directory() / "report.html").as_uri())
    expect(page.locator("#preferences .pill")).to_have_text("not counted")
    expect(page.locator("#grid a[href*='sum-1-p-alpha']")).to_have_text("no answer")
    page.fill("#search", "opinion on tone")
    expect(page.locator("#found")).to_have_text("16 of 16 cells")
    page.click("#grid a[href*='sum-2-p-alpha']")
    assert page.inner_text("dialog .answer pre") == "4U+200B2"
    expect(page.locator(".vote")).to_contain_text("flagged, so not counted")
    assert page.locator(".pill.good, .pill.bad, .chip.bad, #grid a[style]").count() == 0

    project.dataset(2)
    project("all", "--stub", "--run-id", "stubs")
    page.goto(
        (project.run_directory("stubs") / "report.html").as_uri() + "#cell=sum-1-p-alpha-off-default-r1"
    )
    expect(page.locator(".facts")).to_contain_text("no model was called")
    assert page.locator("dialog :is(.bad, .good, .failed), #grid a[style]").count() == 0
    assert "$" not in page.inner_text(".facts") + page.inner_text("#pass-rates")
    assert page.errors == []


def test_the_grid_explains_itself_and_the_viewer_keeps_to_the_history(project, page):
    plan = matrix(project, 3, "ab", repetitions=2, judges=judges(j="arbiter"))
    page.goto(page_of(plan, lambda cell: "unscored", lambda pair: ["left", "tie"][pair.left.repetition - 1]))
    expect(page.locator("#grid tbody tr").first.locator("a")).to_have_text(
        ["1 won, 1 tied", "1 tied, 1 lost"]
    )

    address = page_of(plan, lambda cell: cell.repetition == 1 or "invalid")
    page.goto("about:blank")
    page.goto(address)
    expect(page.locator("#tasks .lead")).to_contain_text("With a *, other repetitions are missing")
    page.locator("#grid td a").first.click()
    page.locator(".chip").last.click()
    expect(page.locator(".facts")).to_contain_text("p/b · repetition 2")
    page.click("#close")
    page.wait_for_url(address)
    page.go_back()
    assert page.url == "about:blank"

    page.goto(f"{address}#cell=no%20such")
    expect(page.locator("dialog")).to_contain_text("This report has no cell no such.")
    assert page.errors == []


def test_a_run_that_is_measured_and_not_passed_shows_and_sorts_by_its_first_metric(project, page):
    matrix(project, 3, "ab")
    scorers = [
        {"type": "contains", "expected": "x", "name": name, "required": False} for name in ("wer", "cer")
    ]
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None, scorers=scorers)

    def outcome(cell):
        errors = {"wer": (number_of(cell) + 1) / (10 if name_of(cell) == "a" else 4), "cer": 0.9}
        return {
            "status": "unscored",
            "metrics": {k: {"value": v, "better": "lower"} for k, v in errors.items()},
        }

    page.goto(page_of(project.plan(), outcome))
    expect(page.locator("#grid-key")).to_have_text("A number is the mean wer, where lower is better.")
    expect(page.locator("#grid td a")).to_have_text(["0.3", "0.75", "0.2", "0.5", "0.1", "0.25"])
    page.select_option("#sort", label="Highest wer first")
    expect(page.locator("#list td.value")).to_have_text(["0.75", "0.5", "0.3", "0.25", "0.2", "0.1"])


def test_pictures_stand_side_by_side_and_enlarge_and_a_talk_is_shown_once(project, server, page, monkeypatch):
    pictures = [blocks.Images([blocks.Media("a.png", PNG, name)], title=name) for name in ("Target", "Part")]
    talk = blocks.Conversation([blocks.Turn("user", "What is 2 + 2?"), blocks.Turn("assistant", "Five.")])
    give_view(monkeypatch, lambda *_: [*pictures, talk])
    server.script = lambda call: "Five."
    project("all")
    page.goto((project.run_directory() / "report.html").as_uri() + "#cell=sum-p-alpha-off-default-r1")
    target, part = (page.get_by_alt_text(name).bounding_box() for name in ("Target", "Part"))
    assert target["y"] == part["y"] < 800
    assert page.inner_text("#viewer-body").count("What is 2 + 2?") == 1
    page.get_by_alt_text("Part").click()
    assert page.locator(".enlarged img").bounding_box()["width"] > 1000
    page.keyboard.press("Escape")
    expect(page.locator("dialog[open]")).to_have_id("viewer")


def test_attempts_come_in_order_with_their_checks(project, monkeypatch):
    def attempt(number):
        return AttemptStep(generation_hash="", key="", number=number, model="m", prompt="", reply=Reply())

    def check(number):
        return CheckStep(generation_hash="", key="", attempt=number, check=Check(passed=True, score=1))

    evidence = imagined(project.plan(), lambda cell: True)
    monkeypatch.setattr(evidence.store, "transcript", lambda _: [attempt(2), attempt(1), check(2), check(1)])
    held = json.loads("".join(data_pieces(details(evidence))))
    titles = [held["texts"][number] for number in held["cells"][0][2][1::3]]
    assert [title for title in titles if title != "Prompt"] == [
        "Attempt 1",
        "Check of attempt 1 passed",
        "Attempt 2",
        "Check of attempt 2 passed",
    ]


def test_a_kinds_view_and_an_answers_data_are_shown(project, page, monkeypatch):
    project.write(
        "app.py", "def answer(prompt, row):\n    return {'text': '4', 'sources': ['<b>atlas</b>.pdf']}\n"
    )
    project.write(
        "models.yaml",
        {"providers": {"p": {"runner": "python", "use": "app.py:answer", "models": [{"id": "alpha"}]}}},
    )
    give_view(monkeypatch, lambda *_: every_block("<script>window.ran = 1</script>"))
    project("all")
    page.goto((project.run_directory() / "report.html").as_uri() + "#cell=sum-p-alpha-off-default-r1")
    expect(page.locator("dialog .data")).to_contain_text("<b>atlas</b>.pdf")
    expect(page.locator("dialog .turn-call")).to_contain_text("Tool call: find")
    expect(page.locator("dialog img").first).to_have_js_property("naturalWidth", 1)
    assert page.evaluate("window.ran") is None
    assert all(url.startswith(("file:", "data:")) for url in page.requested) and page.errors == []


def test_media_past_the_budget_are_left_out_and_the_page_says_so(project, monkeypatch):
    give_view(
        monkeypatch,
        lambda task, *_: [blocks.Images([blocks.Media("a.png", PNG + task.id.encode() * 400_000)])],
    )
    page = render_reports(imagined(matrix(project, 5, "a"), lambda cell: True))["report.html"]
    assert len(page) < 12_000_000
    assert b"pictures and recordings left out: 2" in page


@pytest.mark.system
def test_a_container_agents_diff_and_tool_calls_show_in_both_browsers_and_print_whole(
    project, server, engine, page, firefox
):
    edits = "echo 你好 > 说明.md && sed -i 1d notes.sql && seq 1000 1200"
    project.models(runner="pi-container")
    project.write("tasks/sum/fixture/notes.sql", "-- a comment\nselect 1;\n")
    project.task(kind="worktree", fixture="fixture", match=None, prompt="Tidy up.")
    server.script = steps(Say(tools=[("bash", {"command": edits})]), "All tidy now.")
    project("run")
    path = project.directory / "report.html"
    path.write_bytes(render_reports(evidence_of(project))["report.html"])
    address = path.as_uri() + "#cell=sum-p-alpha-off-default-r1"

    page.goto(address)
    expect(page.locator(".changed .removed code")).to_have_text("-- a comment")
    expect(page.locator(".changed .added code")).to_have_text("你好")
    expect(page.locator(".changed .path")).to_have_text(["notes.sql", "说明.md"])
    expect(page.locator(".call")).to_contain_text(f"command: {edits}")

    firefox.resize(360, 700)
    firefox.goto(address)
    firefox.wait_for("document.querySelector('dialog[open] .call')")
    assert [text.strip() for text in firefox.texts(".changed .added code")] == ["你好"]
    assert firefox.evaluate("document.querySelector('#viewer-body').scrollWidth") <= 360
    for printed in map(text_of, (page.pdf(format="A4"), firefox.pdf())):
        assert [printed.count(text) for text in ("Transcript", "1100", "1199", "All tidy now.")] == [
            1,
            1,
            1,
            2,
        ]
    firefox.press("Escape")
    firefox.wait_for("!document.querySelector('dialog[open]')")
    assert firefox.evaluate(WIDEST) <= 360 and firefox.texts("#metrics .intervals .value") != []
    assert (page.errors, firefox.errors) == ([], [])
