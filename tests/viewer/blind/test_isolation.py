"""A rater's address opens its own page, and nothing else of the view."""

import re
from collections import defaultdict

import pytest
from yarl import URL

from evals_dagster.project import Project
from evals_dagster.viewer.app import application, serving
from evals_dagster.viewer.blind.invitations import PREFIX, Invitation
from evals_dagster.web.view_address import running_view
from tests.support.comparisons import run_pairs
from tests.support.rating import Rater, fetch, in_thread, served
from tests.support.views import every_block, give_view

TELLING = ("alpha", "beta", "sum-", "7919", "private-", "sha256", "/experiments")
PARTS = {
    "number": "0",
    "name": "result.json",
    "experiment": "exp",
    "run": "default",
    "cell": "sum-p-alpha-off-default-r1",
}


@pytest.mark.parametrize("activity", ["rate", "label"])
def test_no_route_tells_a_rater_a_variant_or_a_grade(project, monkeypatch, activity):
    """It walks the application's own table of routes, so it covers each that is added."""
    give_view(monkeypatch, lambda task, answer, files: every_block(answer.text))
    run_pairs(project, alpha="I am alpha.", beta="I am beta.")
    routes = list(application(Project(project.directory), "token").router.routes())
    with served(project, activity) as address:
        rater, origin, secret = Rater(address), str(address.origin()), address.parts[2]
        owner = running_view(Project(project.directory)).token
        sent, refused = [rater.html, str(address)], 0
        for route in routes:
            path = route.resource.canonical.format_map(defaultdict(lambda: "x", PARTS, secret=secret))
            options = {"method": route.method.replace("*", "GET"), "Origin": origin}
            if path.startswith(PREFIX):
                _, text, headers = fetch(origin + path, **options)
                assert "Set-Cookie" not in headers
                assert fetch(origin + path.replace(secret, secret[::-1]), **options)[0] == 403
                sent.append(text)
                continue
            for held in (secret, rater.token):
                tries = [
                    fetch(origin + path, **options, Referer=str(address)),
                    fetch(f"{origin}{path}?token={held}", **options, Accept="text/html"),
                    fetch(origin + path, **options, Authorization=f"Bearer {held}"),
                    fetch(origin + path, **options, Cookie=f"evals-{address.port}={held}"),
                ]
                assert {status for status, *_ in tries} == {403}, path
                sent += [text for _, text, _ in tries]
            for way_out in ("", "/../..", "/%2e%2e/%2e%2e") if path != "/" else ():
                status, text, _ = fetch(f"{origin}{PREFIX}/{secret}{way_out}{path}", **options)
                assert status in (403, 404, 405), path
                sent.append(text)
            refused += 1
        assert fetch(origin, Authorization=f"Bearer {owner}")[0] == 200
    assert refused >= 5 and re.search("<img.*<audio", rater.html, re.DOTALL)
    assert [word for word in (*TELLING, owner) if word in "".join(sent)] == []


def test_an_address_opens_one_activity_on_one_run_until_the_token_is_renewed(project):
    run_pairs(project)
    with served(project, "rate") as rating, served(project, "label") as labelling:
        pair = Rater(rating).token
        assert Rater(labelling).send("rate", token=pair, ballot={"picks": ["right"]})[0] == 400
    with in_thread(serving(Project(project.directory), 0, renew_token=True)) as view:
        assert fetch(view.url(rating.path))[0] == 403
        elsewhere = URL(view.url(Invitation("label", "exp", "secret-name").path(view.token)))
        body = b'{"action": "show", "rater": "one"}'
        status, text, _ = fetch(elsewhere / "move", body, Origin=str(elsewhere.origin()))
    assert status == 500 and "secret-name" not in text


def test_on_another_host_there_are_only_the_raters_pages_and_their_address_lasts(project):
    run_pairs(project)
    paths = []
    for _ in range(2):
        with in_thread(serving(Project(project.directory), 0, host="localhost")) as view:
            paths.append(Invitation("rate", "exp", "default").path(view.token))
            assert Rater(URL(view.url(paths[0]))).token
            assert fetch(view.sign_in_url())[0] == 404 and not running_view(Project(project.directory))
    assert paths[0] == paths[1]
