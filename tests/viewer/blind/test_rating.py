"""What the rating server sends, stores and refuses."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.comparisons import answer_with, preferences, run_pairs
from tests.support.rating import Rater, fetch, served


def test_nothing_that_is_sent_names_a_variant_or_tells_the_sides_apart(project):
    matrix = {"agent": ["terse", "chatty"]}
    experiment = {"question": "Is alpha better than beta?"}
    run_pairs(project, 2, matrix, experiment, alpha="I am alpha.", beta="I am beta.")
    with served(project) as address:
        rater, pages, sent = Rater(address), {}, [str(address), fetch(address)[1]]
        while rater.token:
            sent.append(rater.html)
            main = rater.html[rater.html.index("<main") :].replace(rater.token, "").replace("disabled", "")
            pages.setdefault(rater.task, set()).add(main)
            rater.rate("A", "A")

    assert len(sent) == 2 + 8
    for word in ("alpha", "beta", "terse", "chatty", "sum-", "left", "right", "sha256", "seed", "model="):
        assert word not in "".join(sent)
    # The pairs of a task differ in axis, variants and sides, and with equal outputs not in one byte.
    assert [len(distinct) for distinct in pages.values()] == [1, 1]
    assert {given["overall_preference"] for given in preferences(project)} == {"left", "right"}


def test_raters_work_at_once_on_several_servers_each_with_sides_of_their_own(project):
    def rate_all(address, name):
        rater = Rater(address, name)
        while rater.token:
            rater.prefer("Second")

    run_pairs(project, tasks=12)
    names = ["one", "two", "three"]
    with served(project) as first, served(project) as second, ThreadPoolExecutor() as threads:
        list(threads.map(rate_all, [first, first, second], names))

    by_rater = [preferences(project, name) for name in names]
    assert [given["overall_preference"] for own in by_rater for given in own] == ["right"] * 36
    assert len({tuple(given["pair_id"] for given in own) for own in by_rater}) == 1
    assert len({tuple(given["comparison"]["presented_order"][0] for given in own) for own in by_rater}) == 3
    assert len({given["comparison"]["blinding_seed"] for given in preferences(project)}) == 36


def test_a_rater_resumes_and_undoes_on_a_new_server_in_any_case_of_their_name(project):
    run_pairs(project, tasks=3)
    with served(project) as address:
        rater = Rater(address, "One")
        rater.rate("A", "A")
        second = rater.task
        rater.rate("tie", "B", note="Close.")
        third = rater.task
    with served(project) as address:
        rater = Rater(address, " one ")
        assert (rater.tally, rater.task) == ("2 of 3 rated", third)
        rater.skip()
        rater.move("undo")
        assert (rater.tally, rater.task) == ("2 of 3 rated", third)
        rater.move("undo")
        assert (rater.tally, rater.task) == ("1 of 3 rated", second)
        for kept in ('"pick-0" value="tie" checked', '"pick-1" value="B" checked', ">Close.</textarea>"):
            assert kept in rater.html
        rater.rate("A", "A")
    assert [given["rater"]["id"] for given in preferences(project)] == ["One", "One"]
    assert len(list(project.run_directory().glob("history/preferences/One/*/*/record.json"))) == 1


def test_pairs_that_finish_or_change_meanwhile_are_offered(project):
    project.dataset(2)
    project.experiment(judged=True)
    answer_with(project)
    project("run", "--filter", "task=sum-1")
    with served(project) as address:
        rater = Rater(address)
        project("run")
        rater.prefer("First")
        assert rater.tally == "1 of 2 rated"
        rater.prefer("First")

        answer_with(project, alpha="A new answer.")
        project("run", "--rerun", "--filter", "task=sum-1")
        rater.move("show")
        assert rater.tally == "1 of 2 rated" and "A new answer." in rater.html


def test_strangers_and_bad_requests_are_refused_and_store_nothing(project):
    run_pairs(project)
    with served(project) as address:
        rater, show = Rater(address), b'{"action": "show", "rater": "one"}'
        origin, foreign = str(address.origin()), f"elsewhere.invalid:{address.port}"
        assert address.host == "127.0.0.1"
        assert "default-src 'none'" in fetch(address)[2]["Content-Security-Policy"]
        assert fetch(address, Host="localhost:9000")[0] == 200
        assert fetch(address.origin())[0] == 403
        assert fetch(address.with_path(f"/blind/{'0' * 64}/move"), show, Origin=origin)[0] == 403
        assert fetch(address / "move", show)[0] == 403
        assert fetch(address / "move", show, Origin="null")[0] == 403
        assert fetch(address / "move", show, Host=foreign, Origin=f"http://{foreign}")[0] == 403
        assert fetch(address / "move")[0] == 405
        assert fetch(address / "move", b"[" * 100_000, Origin=origin)[0] == 400
        assert fetch(address / "move", b" " * 300_000, Origin=origin)[0] == 413

        good = {"token": rater.token, "ballot": {"picks": ["A", "A"]}}
        for change, remedy in [
            ({"token": "guess"}, "reload the page"),
            ({"rater": "two"}, "not shown to this rater"),
            ({"rater": "x" * 101}, "1 to 100"),
            ({"rater": "\x1b[2J"}, "printable"),
            ({"ballot": {"picks": ["A"]}}, "each of the 2 questions"),
            ({"ballot": {"picks": ["A", "left"]}}, "'A', 'B' or 'tie'"),
            ({"ballot": {"picks": ["A", "A"], "note": "x" * 10_001}}, "shorten it"),
        ]:
            status, text = rater.send("rate", **good | change)
            assert status == 400 and remedy in text
        assert preferences(project) == []

        Rater(address, "../../up").rate("A", "A", note="\U0001f600" * 10_000)
        assert [given["rater"]["id"] for given in preferences(project)] == ["../../up"]


def test_a_damaged_cell_is_named_in_the_terminal_and_not_in_the_browser(project, caplog):
    run_pairs(project)
    with served(project) as address:
        rater = Rater(address)
        (project.run_directory() / "cells/sum-p-alpha-off-default-r1/output.md").write_text("Edited.")
        status, text = rater.send("show")
    assert status == 500 and "alpha" not in text
    assert "sum-p-alpha-off-default-r1" in caplog.text


def test_long_outputs_are_cut_and_the_preference_says_so(project):
    run_pairs(project, alpha="word " * 100_000)
    with served(project) as address:
        rater = Rater(address)
        assert "Long texts were cut" in rater.html
        rater.rate("A", "A")
    assert preferences(project)[0]["comparison"]["truncated"]


def test_a_new_browser_is_told_that_a_name_is_taken_and_no_answer_is_replaced_unasked(project):
    def reply(rater, action, **details):
        return json.loads(rater.send(action, **details)[1])

    run_pairs(project, tasks=2)
    with served(project) as address:
        first, second = Rater(address, "Ann"), Rater(address, "ann\u200c")
        first.move("join", browser="1")
        assert "in another browser" in reply(second, "join", browser="2")["question"]
        first.rate("A", "A", note="Private.")
        first.move("join", browser="1")
        assert reply(second, "join", browser="2") == {
            "question": "Ann already has 1 answer here.",
            "rater": "Ann",
        }

        other = {"token": second.token, "ballot": {"picks": ["B", "B"]}}
        assert "Not saved" in reply(second, "rate", **other)["question"]
        assert [given["note"] for given in preferences(project)] == ["Private."]
        second.move("rate", sure=True, **other)
        assert [given["note"] for given in preferences(project)] == [""]

        Rater(address, "علی\u200cقلی").rate("A", "A")
        assert preferences(project)[-1]["rater"]["id"] == "علی\u200cقلی"
        assert first.send("show", rater="\u200c")[0] == 400


def test_undone_answers_come_back_filled_in_and_a_move_sent_twice_is_made_once(project):
    run_pairs(project, tasks=3)
    with served(project) as address:
        rater = Rater(address)
        for note in ("first", "second", "third"):
            rater.rate("tie", "B", note=note)
        for move in ("1", "1", "2"):
            rater.move("undo", id=move)
        assert rater.tally == "1 of 3 rated"
    with served(project) as address:
        rater = Rater(address)
        for note in ("second", "third"):
            assert f">{note}</textarea>" in rater.html and '"pick-1" value="B" checked' in rater.html
            rater.rate("A", "A")


def test_after_an_edit_and_a_rerun_the_new_pairs_come_and_the_old_answers_are_said_not_to_count(project):
    run_pairs(project, tasks=2)
    with served(project) as address:
        rater = Rater(address)
        rater.rate("A", "A")
        project.task(dataset="rows.jsonl", prompt="Kindly Say {{n}}")
        project("run", "--filter", "model=p/alpha")
        rater.rate("A", "A")
        assert "not saved" in rater.message
        assert "has made their responses: 2." in rater.html and "answers are saved" not in rater.html
        project("run")
        rater.move("show")
        assert rater.tally == "0 of 2 rated" and "Kindly Say" in rater.html
        assert "no longer count, because their responses were changed: 1." in rater.html


def test_a_damaged_answer_is_named_and_its_pair_offered_again(project):
    run_pairs(project)
    with served(project) as address:
        rater = Rater(address)
        rater.rate("A", "A")
        (path,) = project.run_directory().glob("preferences/one/*.json")
        path.write_text("{")
        rater.move("show")
        assert "are damaged, so that their pairs are offered again: 1." in rater.html
        assert f"{path.name} is damaged" in project("prefer", "--terminal", input="q").err
        rater.rate("A", "A")
        assert "damaged" not in rater.html
