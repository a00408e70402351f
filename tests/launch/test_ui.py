"""The real `evals ui`: who may use it, and what it serves beside Dagster's pages."""

import asyncio
import json
import re
import threading
from functools import partial
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import aiohttp
import psutil
import pytest

from evals_dagster.web.tokens import token_for
from tests.support.deployment import Experiments, deployed, honest
from tests.support.model_server import Fault, ModelServer
from tests.support.waiting import patiently

pytestmark = [pytest.mark.system, pytest.mark.timeout(900)]

LAUNCH = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "evals",
    repositoryName: "__repository__", jobName: "paid__all"}}) { __typename } }"""
BY_GET = f"/graphql?query={quote(LAUNCH)}"


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    server = ModelServer(honest)
    project = Experiments(tmp_path_factory.mktemp("ui"), server)
    project.add("paid")
    project.add("linked", rows=2)
    project.add("shown", rows=2, id="実験 1")
    project.evals("all", "experiments/shown")
    with deployed(project) as dagster:
        dagster.project = project
        yield dagster
    server.stop()


def status(ui, path, body=None, **headers):
    connection = HTTPConnection(ui.url.removeprefix("http://"), timeout=200)
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers)
    with connection.getresponse() as response:
        return response.status


def launched(ui):
    return ui.runs(pipelineName="paid__all")


def test_no_run_starts_without_the_token_or_under_another_sites_name(ui):
    key, body = {"Authorization": f"token {token_for(ui.url)}"}, json.dumps({"query": LAUNCH})
    foreign = [{"Origin": "http://other.test"}, {"Host": "other.test"}, {"Sec-Fetch-Site": "cross-site"}]
    for headers in [{}, *foreign, *(key | each for each in foreign)]:
        assert status(ui, BY_GET, **headers) == status(ui, "/graphql", body, **headers) == 403
    assert status(ui, "/") == status(ui, "/server_info") == 403
    assert launched(ui) == []


def test_a_websocket_is_guarded_too(ui):
    async def opens(**headers):
        async with aiohttp.ClientSession() as http:
            try:
                async with http.ws_connect(f"{ui.url}/graphql", protocols=["graphql-ws"], headers=headers):
                    return True
            except aiohttp.WSServerHandshakeError:
                return False

    key = {"Authorization": f"token {token_for(ui.url)}"}
    tries = [key, {}, key | {"Origin": "http://other.test"}]
    assert [asyncio.run(opens(**headers)) for headers in tries] == [True, False, False]


def test_it_serves_a_runs_report_and_no_other_file(ui):
    path, key = f"/evals/reports/{quote('実験 1')}/default", {"Authorization": f"token {token_for(ui.url)}"}
    assert ui.fetch(path) == next(ui.project.directory.glob("runs/*/default/report.html")).read_bytes()
    assert status(ui, path) == 403
    for other in (
        f"{path}/cells",
        "/evals/reports/paid/absent",
        "/evals/reports/%2E%2E/%2E",
        "/evals/reports/",
    ):
        assert status(ui, other, **key) == 404


def test_a_browser_works_from_the_printed_address_and_a_page_on_another_port_cannot_use_its_cookie(
    ui, page, tmp_path
):
    page.set_default_timeout(200_000)
    assert page.goto(ui.url).status == 403
    heard = []
    page.on("websocket", lambda socket: socket.on("framereceived", heard.append))
    page.goto(re.search(r"http\S+token=\w+", (ui.project.directory / "ui.log").read_text())[0])
    assert "token" not in page.url
    page.goto(f"{ui.url}/locations/evals/jobs")
    page.get_by_text("paid__all").first.wait_for()
    assert any("connection_ack" in str(frame) for frame in heard)

    page.errors.clear()
    page.goto(f"{ui.url}/evals/reports/{quote('実験 1')}/default")
    assert "実験" in page.title() and page.evaluate("origin") == "null" and page.errors == []

    target = ui.url + BY_GET
    (tmp_path / "index.html").write_text(
        f'<img src="{target}"><iframe src="{target}"></iframe><a href="{target}">Go</a>'
    )
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        post = "([url, body]) => fetch(url, {method: 'POST', body, mode: 'no-cors', credentials: 'include'})"
        page.evaluate(post, [target, LAUNCH])
        opening = """url => new Promise(done => Object.assign(
            new WebSocket(url, "graphql-ws"), {onopen: () => done(true), onerror: () => done(false)}))"""
        assert page.evaluate(opening, f"{ui.url.replace('http', 'ws')}/graphql") is False
        page.get_by_text("Go").click()
        page.get_by_text("does not answer the pages of other sites").wait_for()
        other.shutdown()
    assert launched(ui) == []


def test_a_cell_links_to_the_view_and_back_and_one_that_only_failed_shows_its_error(ui, page):
    ui.project.server.script = lambda call: (
        Fault(400, "<b>no luck</b>") if "1" in call.prompt else honest(call)
    )
    ui.project.evals("run", "experiments/linked", code=1)
    ui.project.server.script = honest
    page.set_default_timeout(200_000)
    view = re.search(r"view: (http\S+)/\?token=(\w+)", (ui.project.directory / "ui.log").read_text())
    cells = "/experiments/linked/runs/default/cells"

    page.goto(f"{view[1]}{cells}/linked-2-p-alpha-off-default-r1/lineage?token={view[2]}")
    assert page.url.startswith(f"{ui.url}/assets/linked/cell_outputs") and "token" not in page.url
    page.locator("td", has_text="<b>no luck</b>").wait_for()
    assert not page.get_by_text("No metadata entries").is_visible()

    page.context.clear_cookies(name=f"evals-{view[1].rpartition(':')[2]}")
    page.get_by_text("linked-1-p").first.click()
    page.get_by_text("linked says 0").wait_for()
    assert "no luck" not in page.inner_text("body")
    with page.expect_popup() as opened:
        page.get_by_text(f"/evals/view{cells}").click()
    opened.value.wait_for_url(f"{view[1]}{cells}/linked-1-p-alpha-off-default-r1")
    opened.value.get_by_text("Lineage in Dagster").wait_for()
    stored = b"".join(path.read_bytes() for path in ui.project.directory.glob(".dagster/history/**/*.db*"))
    assert b"/evals/view/" in stored and view[2].encode() not in stored


def test_submit_finds_the_token_by_itself_or_says_where_to_put_it(ui, tmp_path):
    submit, elsewhere = ("submit", "experiments/paid", "--url", ui.url), {"XDG_CACHE_HOME": str(tmp_path)}
    assert "set EVALS_UI_TOKEN" in ui.project.evals(*submit, env=elsewhere, code=2).err
    assert token_for(ui.url) not in ui.project.evals(*submit).text
    patiently(lambda: ui.project.outcomes("paid"))


def test_it_stops_with_all_that_it_started_and_forgets_the_token(project):
    with deployed(project) as dagster:
        started = psutil.Process(dagster.process.pid).children(recursive=True)
        dagster.process.terminate()
        assert dagster.process.wait(200) == 0
        assert psutil.wait_procs(started, 200)[1] == []
    assert token_for(dagster.url) is None
