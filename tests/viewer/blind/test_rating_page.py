"""The rating page in Chromium."""

from contextlib import asynccontextmanager

from aiohttp import web
from playwright.sync_api import expect

from tests.support.browser import open_page
from tests.support.comparisons import answer_with, preferences, prefers, run_pairs, run_with_patches
from tests.support.containers import steps
from tests.support.model_server import Say
from tests.support.rating import Rater, command, fetch, in_thread, press, served

PATCH = """diff --git a/cart.py b/cart.py
--- a/cart.py
+++ b/cart.py
@@ -7,2 +7,2 @@
 def total(lines):
--- a comment
+    return "<b>CELL</b>"
"""
CLIPPED = """() => [...document.querySelectorAll("#screen *")].filter(
    (each) => getComputedStyle(each).overflowY !== "visible" && each.scrollHeight > each.clientHeight + 1
).length"""


@asynccontextmanager
async def other_site(asked):
    async def answer(request):
        asked.append(request.path)
        return web.Response(text="<!doctype html><title>Elsewhere</title>", content_type="text/html")

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()


def key_for(page, word):
    return "a" if word in page.inner_text("#response-A") else "b"


def test_ratings_by_keyboard_survive_a_reload_and_reach_dagster_and_the_report(project, page):
    run_pairs(project, tasks=4, judge=prefers("First"))
    project("judge")
    with command(project, "--rater", "one") as address:
        page.goto(address)
        press(page, tally="0 of 4 rated")
        press(page, *key_for(page, "First") * 2, "Enter", tally="1 of 4 rated")
        press(page, *key_for(page, "Second") * 2, "n", *"a slip", "Enter", tally="2 of 4 rated")

        page.reload()
        press(page, tally="2 of 4 rated")
        press(page, "u", tally="1 of 4 rated")
        expect(page.get_by_label("Note")).to_have_value("a slip")
        press(page, *key_for(page, "First") * 2, "Enter", tally="2 of 4 rated")

        press(page, "s", tally="2 of 4 rated, 1 skipped")
        press(page, "t", "Enter")
        expect(page.locator("#message")).to_contain_text("for overall first")
        page.reload()
        expect(page.locator("input:checked")).to_have_value("tie")
        press(page, key_for(page, "Second"), "Enter", tally="3 of 4 rated, 1 skipped")

        page.get_by_text("Show skipped pairs").click()
        press(page, tally="3 of 4 rated")
        press(page, *key_for(page, "First") * 2, "Enter")
        expect(page.get_by_text("Every pair is rated")).to_be_visible()

    assert page.errors == []
    assert [(p["metrics"]["fidelity"], p["overall_preference"], p["note"]) for p in preferences(project)] == [
        ("left", "left", ""),
        ("left", "left", "a slip"),
        ("tie", "right", ""),
        ("left", "left", ""),
    ]
    recorded = {record.partition: record.metadata for record in project.records("preferences")}
    assert {pair: metadata["one/overall"].value for pair, metadata in recorded.items()} == {
        given["pair_id"]: given["overall_preference"] for given in preferences(project)
    }
    project("reduce")
    assert project.reduction()["judges"][0]["human_agreement"] == 0.75
    page.goto((project.run_directory() / "report.html").as_uri())
    expect(page.locator("table", has_text="kappa").first).to_contain_text("75")


def test_a_models_markup_stays_text_and_fetches_nothing(project, page):
    asked = []
    with in_thread(other_site(asked)) as site:
        hostile = [
            "<script>window.ran = true</script>",
            f'<img src="{site}/tag.png" onerror="window.ran = true">',
            f"![picture]({site}/markdown.png)",
            "[link](javascript:window.ran=true)",
            f"[hidden]: {site}/reference",
            "&#67;laude </pre></article>",
        ]
        rich = '**bold**\n\n| n |\n| -: |\n| 1 |\n\n```py\nimport os\n```\n\n```"><script>\n<i>x</i>\n```'
        project.task(prompt="\n\n".join(hostile))
        run_pairs(project, alpha="\n\n".join([*hostile, rich]), beta="\n\n".join(hostile))
        with served(project) as address:
            page.goto(str(address.with_query(rater="<img src=x>")))
            expect(page.locator(".raw", has_text="**bold**")).to_be_visible()
            press(page, "r")
            expect(page.locator("main strong")).to_be_visible()
            for text in hostile:
                expect(page.locator(".prose", has_text=text)).to_have_count(3)
            expect(page.locator("main strong")).to_have_text("bold")
            expect(page.locator("main td")).to_have_css("text-align", "right")
            expect(page.locator("main .prose .kn")).to_have_text("import")

            assert page.locator("#screen :is(script, img, i), main a").count() == 0
            assert page.evaluate("window.ran") is None
    assert asked == page.errors == []
    assert all(url.startswith(str(address)) for url in page.requested)


def test_another_site_can_neither_read_pairs_nor_rate_even_with_the_address_and_a_token(project, page):
    run_pairs(project)
    attempts = """async ([address, body]) => {
        const outcome = (promise) => promise.then((response) => response.type, () => "refused");
        const frame = Object.assign(document.createElement("iframe"), { src: address + "?rater=one" });
        await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
        return [
            await outcome(fetch(address)),
            await outcome(fetch(address + "move", { method: "POST", body })),
            await outcome(fetch(address + "move", { method: "POST", body, mode: "no-cors" })),
        ];
    }"""
    with in_thread(other_site([])) as site, served(project) as address:
        token = Rater(address).token
        body = f'{{"action": "rate", "rater": "one", "token": "{token}", "ballot": {{"picks": ["A", "A"]}}}}'
        page.goto(site)
        assert page.evaluate(attempts, [str(address), body]) == ["refused"] * 3
        assert "Blind rating" not in page.frames[1].content()
        assert preferences(project) == []

        page.goto(str(address))
        page.evaluate("(body) => fetch('move', { method: 'POST', body })", body)
        assert len(preferences(project)) == 1


def test_a_rater_joins_by_name_and_rates_a_diff_by_touch_on_a_phone(project, browser):
    run_with_patches(project, PATCH + "@@ -20,0 +20 @@\n" + " kept\n" * 300, "")
    page = open_page(browser, viewport={"width": 360, "height": 700}, has_touch=True)
    with served(project) as address:
        page.goto(str(address).rstrip("/"))
        page.get_by_label("Your name").fill("two")
        press(page, "Enter", tally="0 of 1 rated")

        expect(page.locator("tr.removed td")).to_have_text(["8", "", "-- a comment"])
        expect(page.locator("tr.added td")).to_have_text(["", "8", '    return "<b>[masked]</b>"'])
        expect(page.locator("tr.added .k")).to_have_text("return")
        expect(page.get_by_text("No file was changed")).to_be_visible()
        expect(page.get_by_text("These are stub outputs")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.get_by_role("button", name="Rate", exact=True).tap()
        expect(page.get_by_role("button", name="Save")).to_be_in_viewport()
        for choice in page.get_by_label("Tie").all():
            choice.tap()
        page.get_by_label("Note").tap()
        press(page, "a", "Enter", "b")
        page.get_by_role("button", name="Save").tap()
        press(page, tally="1 of 1 rated")
    (given,) = preferences(project, "two")
    assert (given["overall_preference"], given["stub"], given["note"]) == ("tie", True, "a\nb")


def test_the_page_says_when_an_answer_was_not_saved(project, page):
    run_pairs(project)
    with served(project) as address:
        page.goto(str(address.with_query(rater="one")))
        press(page, tally="0 of 1 rated")
        answer_with(project, alpha="A new answer.")
        project("run", "--rerun")
        press(page, "a", "a", "Enter")
        expect(page.locator("#message.problem")).to_contain_text("replaced while you read")
        expect(page.locator("main")).to_contain_text("A new answer.")
        expect(page.locator("input:checked")).to_have_count(0)
    press(page, "b", "b", "Enter")
    expect(page.locator("#message.problem")).to_contain_text("may or may not be saved")
    expect(page.locator("input:checked")).to_have_count(2)
    assert preferences(project) == []


def test_clicks_keys_lost_replies_and_a_colleague_cost_no_answer(project, browser, page):
    code = "class A:\n    def __init__(self):\n        return 2*3*4 + x_1_2"
    run_pairs(project, tasks=4, alpha=f"```py\n{code}\n```" + "\nMore." * 80, beta=code)
    with served(project) as address:
        page.goto(own := str(address.with_query(rater="Ann")))
        press(page, tally="0 of 4 rated")
        assert page.url == str(address)
        assert all(code in page.inner_text(f"#response-{letter}") for letter in "AB")

        page.get_by_label("Tie").first.click()
        press(page, "ArrowDown")
        page.wait_for_function("() => scrollY > 0")
        expect(page.locator("input:checked")).to_have_value("tie")
        press(page, "n", *"mine", "Enter", "a")
        expect(page.get_by_label("Note")).to_have_value("mine")

        def lose_the_reply(route):
            fetch(route.request.url, route.request.post_data_buffer, Origin=str(address.origin()))
            route.abort()

        page.route("**/move", lose_the_reply, times=1)
        press(page, "Enter", tally="1 of 4 rated")
        expect(page.locator("#message")).to_have_text("Saved.")

        held = []
        page.route("**/move", lambda route: held.append(route), times=1)
        press(page, "b", "b", "Enter")
        expect(page.locator("#message")).to_have_text("Saving…")
        page.get_by_label("Tie").first.click(force=True)
        press(page, "n", "t")
        expect(page.locator("input:checked[value=B]")).to_have_count(2)
        expect(page.locator("textarea")).to_have_value("")
        held[0].continue_()
        press(page, tally="2 of 4 rated")

        for name, tally in (("Undo", "1 of 4 rated"), ("Skip", "1 of 4 rated, 1 skipped")):
            page.get_by_role("button", name=name).hover()
            for count in (1, 2):
                page.mouse.down(click_count=count)
                page.mouse.up(click_count=count)
                expect(page.locator("body")).to_have_attribute("aria-busy", "false")
                press(page, tally=tally)

        colleague = open_page(browser)
        colleague.goto(page.url)
        expect(colleague.get_by_label("Your name")).to_be_visible()
        colleague.goto(own)
        expect(colleague.get_by_text("Ann already has 1 answer here.")).to_be_visible()
        colleague.get_by_label("Your name").fill("Bo")
        press(colleague, "Enter", tally="0 of 4 rated")
        colleague.get_by_role("button", name="Bo").click()
        colleague.get_by_label("Your name").fill("ann")
        press(colleague, "Enter")
        colleague.get_by_role("button", name="I am Ann").click()
        press(colleague, tally="1 of 4 rated, 1 skipped")

        at_home = open_page(browser)
        at_home.goto(page.url)
        for name in ("Ann", "ann"):
            at_home.get_by_label("Your name").fill(name)
            press(at_home, "Enter")
            if name == "Ann":
                expect(at_home.get_by_text("Ann already has 1 answer here.")).to_be_visible()
        press(at_home, tally="1 of 4 rated, 1 skipped")
    assert [(given["rater"]["id"], given["note"]) for given in preferences(project)] == [("Ann", "mine")]


def test_a_container_agents_diff_is_readable_on_screen_and_in_print_and_firefox_rates_it(
    project, engine, page, firefox
):
    edits = (
        "mkdir -p 'docs/plan b' && echo x > 'docs/plan b/x.md' && echo 你好 > 说明.md && ln -s cart.py link "
        "&& sed -i 's/$/\\r/' cart.py && seq 200 > long.txt"
    )
    project.models(runner="pi-container")
    project.write("tasks/sum/fixture/cart.py", "x = 1\n")
    project.task(kind="worktree", fixture="fixture", match=None, prompt="Mend the cart.\n" * 40)
    run_pairs(project, alpha=steps(Say(tools=[("bash", {"command": edits})]), "Done."), beta="Nothing to do.")
    paths = ["cart.py", "docs/plan b/x.md", "link", "long.txt", "说明.md"]
    with served(project) as address:
        page.goto(str(address.with_query(rater="one")))
        expect(page.locator(".path")).to_have_text(paths)
        expect(page.locator(".changed", has_text="new link").locator("tr.added")).to_contain_text("cart.py")
        expect(page.locator(".changed").first.locator("code").last).to_have_text("x = 1 [CRLF]")
        assert "bash" not in page.inner_text("main"), "an agent's tool calls would tell which agent it is"

        page.emulate_media(media="print", color_scheme="dark")
        assert page.evaluate(CLIPPED) == 0
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
        expect(page.locator("#ballot")).to_have_css("position", "static")

        firefox.resize(360, 700)
        firefox.goto(address.with_query(rater="two"))
        firefox.wait_for("document.querySelector('#ballot')")
        assert firefox.texts(".path") == paths
        assert firefox.evaluate("document.documentElement.scrollWidth <= innerWidth")
        firefox.click("[data-to=ballot]")
        firefox.click("[value=tie]")
        firefox.press("b", "n", *"ok", "Enter")
        firefox.wait_for("document.body.innerText.includes('Every pair is rated')")
    assert firefox.errors == []
    assert [(given["metrics"], given["note"]) for given in preferences(project)] == [
        ({"fidelity": "tie"}, "ok")
    ]
