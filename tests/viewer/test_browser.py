"""The view in Chromium."""

import re
import signal
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.report.runs import number_in
from tests.support.browser import open_page
from tests.support.model_server import Say
from tests.support.view import RUN, viewing

PATIENCE = {"timeout": 60_000}
MARKUP = "</script><img src=a.png onerror='window.ran = true'>"


@contextmanager
def view_command(project):
    with project.spawn("view") as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=60)[0]
    assert process.returncode == 0 and "Traceback" not in said


def test_an_open_page_follows_a_run_that_another_process_makes(project, page):
    project.dataset(3)
    project.models(concurrency=1, models=[{"id": "alpha", "price": {"input": 1000, "output": 1000}}])
    replies = threading.Semaphore(0)
    project.server.script = lambda call: replies.acquire(timeout=120) and Say(str(number_in(call) % 2))
    with viewing(project) as view, project.spawn("all", "experiments/exp") as command:
        try:
            page.goto(view.address.sign_in_url())
            page.get_by_role("link", name="default").click(**PATIENCE)
            expect(page.locator("h1 .pill")).to_have_text("running", **PATIENCE)
            expect(page.locator("#list .pill").first).to_have_text("running")
            replies.release()
            expect(page.locator("#rates .value")).to_contain_text("100%", **PATIENCE)
            expect(page.locator("#rates figcaption")).to_contain_text("so far")
            expect(page.locator("#cost")).to_contain_text("$0.0150")
            replies.release(2)
            expect(page.locator("#rates .value")).to_contain_text("67%", **PATIENCE)
            expect(page.locator("#answer")).to_contain_text("Report", **PATIENCE)
            expect(page.locator("h1 .pill")).to_have_text("finished")
            assert command.wait(120) == 0
        finally:
            replies.release(3)
            command.kill()
        page.get_by_role("link", name="Report", exact=True).click()
        expect(page.locator("#pass-rates .intervals .value")).to_have_text("67%")
        assert page.errors == []


def test_an_open_tab_goes_on_after_a_restart_of_the_server(project, page):
    project("run")
    with view_command(project) as address:
        page.goto(address.replace("/?", f"{RUN}/cells?"))
        expect(page.locator("#list .pill")).to_have_text("fail")
        assert f"{address} (already running)" in project.evals("view").out
    expect(page.locator("#connection")).to_be_visible(**PATIENCE)
    project.server.script = lambda call: "4"
    project("run", "--rerun")
    with view_command(project) as again:
        expect(page.locator("#list .pill")).to_have_text("pass", **PATIENCE)
        expect(page.locator("#connection")).to_be_hidden()
        assert again == address and "token" not in page.url


def test_filters_have_addresses_and_work_by_keyboard_on_a_dark_phone(project, browser):
    project.dataset(4)
    project.server.script = lambda call: {1: MARKUP, 2: "A needle."}.get(
        number_in(call), str(number_in(call))
    )
    project("all")
    project("run", "--run-id", "second")
    page = open_page(browser, viewport={"width": 360, "height": 700}, color_scheme="dark")
    with viewing(project) as view:
        page.goto(view.address.sign_in_url(f"{RUN}/cells"))
        page.select_option("#status", "fail")
        expect(page.locator("#list td.task")).to_have_text(["sum-2", "sum-3"])
        page.keyboard.press("/")
        page.keyboard.type("needle")
        expect(page.locator("#list td.task")).to_have_text(["sum-3"])
        assert page.url.endswith("/cells?q=needle&status=fail")
        page.go_back()
        expect(page.locator("#list td.task")).to_have_text(["sum-2", "sum-3"])
        expect(page.locator("#search")).to_have_value("")

        for key in ("j", "Enter"):
            page.keyboard.press(key)
        expect(page.locator(".compared pre")).to_have_text([MARKUP, "1"])
        page.keyboard.press("ArrowRight")
        expect(page.locator(".answer pre")).to_have_text("A needle.")
        page.keyboard.press("Escape")
        expect(page.locator("#status")).to_have_value("fail")

        cell = f"{RUN}/cells/sum-2-p-alpha-off-default-r1"
        for path in ("/", RUN, f"{RUN}/tasks", f"{RUN}/cells", cell, f"{RUN}/report", "/experiments/exp"):
            page.goto(view.address.url(path))
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
            assert page.evaluate("window.ran") is None
        expect(page.locator("#trend figure").first.locator("circle")).to_have_count(2)
        assert all(url.startswith(view.address.url()) for url in page.requested) and page.errors == []


def test_a_warning_is_laid_out_alike_in_the_view_and_in_the_file(project, page):
    project("run")
    project.task(prompt="What is 3 + 1?")
    project("all")
    shown = []
    with viewing(project) as view:
        for url in (
            view.address.sign_in_url(f"{RUN}/report"),
            (project.run_directory() / "report.html").as_uri(),
        ):
            page.goto(url)
            warning = page.locator("#warnings li", has_text="2 versions")
            shown.append(warning.evaluate("item => getComputedStyle(item).display"))
    assert shown == ["list-item", "list-item"]
