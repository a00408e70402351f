import stat

import pytest

from evals_dagster.errors import UsageError
from evals_dagster.web.guard import Guard, Visit
from evals_dagster.web.tokens import chosen_token, shared_token, token_for

TOKEN = "made-up-token-0123456789"
GUARD = Guard(TOKEN, ("Evals.test",))
OWN, KEY = "http://127.0.0.1:3000", {"authorization": f"token {TOKEN}"}


def answer(method="GET", target="/", guard=GUARD, may_act=False, **headers):
    path, _, query = target.partition("?")
    headers = {"host": "127.0.0.1:3000"} | {name.replace("_", "-"): value for name, value in headers.items()}
    return guard.check(Visit(method, path, query, headers, may_act))


def cookie():
    return answer(target=f"/?token={TOKEN}", accept="text/html").headers["Set-Cookie"].partition(";")[0]


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:9", "[::1]:3000", "[::1]", "10.0.0.7:80", "evals.test:443"]
)
def test_it_answers_to_its_own_names_on_any_port(host):
    assert answer(host=host, **KEY) is None


@pytest.mark.parametrize(
    "host", ["other.test:3000", "localhost.other.test", "127.0.0.1.other.test", "", "[", "é"]
)
def test_another_name_is_refused_even_with_the_token(host):
    assert answer(host=host, origin=f"http://{host}", **KEY).status == 403


def test_a_program_that_names_no_host_needs_only_the_token():
    """As a shell script that speaks HTTP/1.0 does. A browser always names one."""
    assert GUARD.check(Visit("POST", "/", "", KEY)) is None
    assert GUARD.check(Visit("POST", "/", "", {})).status == 403
    assert GUARD.check(Visit("POST", "/", "", KEY | {"origin": "http://other.test"})).status == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.test"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:8000"},
        {"origin": f"{OWN}.other.test"},
        {"sec_fetch_site": "cross-site", "sec_fetch_dest": "image"},
        {"sec_fetch_site": "same-site", "sec_fetch_dest": "iframe"},
    ],
)
def test_another_sites_page_is_refused_even_with_the_token(headers):
    assert answer(**KEY, **headers).status == answer(cookie=cookie(), **headers).status == 403


def test_a_program_needs_the_whole_token_in_a_header_or_the_query():
    assert answer("POST", authorization=f"Bearer {TOKEN}") is answer("POST", f"/x?a=1&token={TOKEN}") is None
    for wrong in ("", TOKEN[:-1], f"{TOKEN}0", "é\udcff"):
        assert (
            answer(authorization=f"token {wrong}").status == answer(target=f"/?token={wrong}").status == 403
        )
    assert answer(cookie=f"evals-3000={TOKEN}").status == 403


def test_a_browser_trades_the_token_for_a_cookie_and_stays_on_this_server():
    signed = answer(target=f"//other.test/runs?token={TOKEN}&view=a%20b", accept="text/html")
    assert (signed.status, signed.headers["Location"]) == (303, "/other.test/runs?view=a+b")
    assert TOKEN not in str(signed.headers) and "HttpOnly" in signed.headers["Set-Cookie"]
    assert answer(cookie=f"a=b; {cookie()}") is None
    assert answer(cookie=cookie(), guard=Guard(f"{TOKEN}-2")).status == 403


def test_a_cookie_lets_a_link_open_a_page_and_only_the_servers_own_pages_change_anything():
    link = {"cookie": cookie(), "sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}
    assert answer(**link) is None
    assert answer(may_act=True, **link).status == 403
    assert answer("POST", cookie=cookie()).status == answer(may_act=True, cookie=cookie()).status == 403
    assert answer("POST", cookie=cookie(), origin=OWN) is None


def test_a_token_in_the_path_is_the_only_one_that_counts_there():
    guard = Guard(TOKEN, in_path=True)
    assert answer("POST", f"/{TOKEN}/v1", guard) is None
    assert answer("POST", "/v1", guard, **KEY).status == answer("POST", f"/{TOKEN}x/v1", guard).status == 403


def test_a_private_port_needs_no_token_but_checks_the_rest():
    assert answer("POST", guard=Guard(None)) is None
    assert answer(guard=Guard(None), origin="http://other.test").status == 403


def test_the_token_is_found_by_its_user_and_sent_to_no_other_server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("EVALS_UI_TOKEN", raising=False)
    with shared_token(TOKEN, "127.0.0.1", 3000):
        (file,) = tmp_path.glob("evals/tokens/*")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert token_for(OWN) == token_for("http://localhost:3000/") == TOKEN
        assert token_for("http://other.test:3000") is token_for("http://127.0.0.1:3001") is None
        assert token_for(f"{OWN}/?token=typed") == "typed"
    assert token_for(OWN) is None
    monkeypatch.setenv("EVALS_UI_TOKEN", TOKEN)
    assert token_for(OWN) == chosen_token() == TOKEN != chosen_token()
    monkeypatch.setenv("EVALS_UI_TOKEN", "short")
    with pytest.raises(UsageError, match="16 or more"):
        chosen_token()
