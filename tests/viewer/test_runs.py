"""The view's pages on runs, read over HTTP."""

import json
import shutil
import threading

import pytest

from evals_dagster.labelling.queue import queue_of
from evals_dagster.report.model import Reduction
from evals_dagster.report.sections import result_sections
from evals_dagster.spec.addresses import cell_path
from evals_dagster.viewer.index import run_index, summary
from evals_dagster.views import blocks
from tests.explaining.test_command import explain, with_failures
from tests.report.runs import copy_of, number_in, report, shared_project, verdict
from tests.support.conversations import USER, add, counting, playing
from tests.support.labels import evidence_of, give, run_to_label
from tests.support.model_server import Fault, Say
from tests.support.rating import fetch
from tests.support.view import RUN, view, viewing  # noqa: F401
from tests.support.views import PNG, give_view
from tests.support.waiting import eventually

LONG = "A long answer. " * 20_000 + "Straße."


def cell_id(number, model="alpha"):
    return f"sum-{number}-p-{model}-off-default-r1"


def script(call):
    if call.model == "arbiter":
        return verdict("A", "My reason.")
    number = number_in(call)
    if call.model == "beta":
        return Say(str(number), output=10 * number)
    return {0: LONG, 1: "<script>7</script>", 2: Fault(), 3: ""}.get(number, str(number))


def write_rows(project, count):
    rows = [{"n": n, "parity": "odd" if n % 2 else "even"} for n in range(count)]
    project.write("tasks/sum/rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    match = {"type": "exact", "expected": "{{n}}"}
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=match, groups={"parity": "{{parity}}"})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        write_rows(project, 6)
        priced = [
            {"id": name, "price": {"input": 1000, "output": 1000}} for name in ("alpha", "beta", "arbiter")
        ]
        project.models(retries=0, models=priced)
        project.experiment(judged=True)
        project.server.script = script
        project("run", code=1)
        project("judge")
        project("reduce")
        with viewing(project) as project.view:
            yield project


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("status=fail", [cell_id(1), cell_id(2), cell_id(4)]),
        ("status=invalid", [cell_id(3)]),
        ("cause=no_answer", [cell_id(4)]),
        ("status=fail&group=parity:+even", [cell_id(1)]),
        ("task=sum-2&variant=p/beta", [cell_id(2, "beta")]),
        ("q=STRASSE", [cell_id(1)]),
        ("q=say+5", [cell_id(6), cell_id(6, "beta")]),
        ("q=scripted+fault", [cell_id(3)]),
        ("q=%25", []),
        ("q='+OR+1+--", []),
        ("metric=tokens&min=40&max=50&sort=highest", [cell_id(5, "beta"), cell_id(4, "beta")]),
        ("metric=check&max=0&page=99", [cell_id(1), cell_id(2)]),
        ("variant=nobody", []),
    ],
)
def test_an_address_filters_searches_and_sorts_the_cells(run, query, expected):
    assert [cell["id"] for cell in run.view.cells(query)] == expected


def test_a_cell_is_whole_with_what_was_read_and_its_votes(run):
    shown = run.view.cell(cell_id(1))
    assert ["answer", "Answer", LONG] in shown["content"]["outcome"] and LONG not in report(
        run, "report.html"
    )
    assert shown["cell"]["cause"] == "the answer failed its check"
    assert ["expected", "Expected", "0"] in shown["content"]["grades"]
    (vote,) = run.view.cell(cell_id(5))["content"]["votes"]
    assert (vote["other"]["id"], vote["reasons"][0][2]) == (cell_id(5, "beta"), "My reason.")
    assert "<script>7" not in run.view.html(f"{RUN}/cells/{cell_id(2)}")


def test_the_arrows_keep_to_the_filter_unless_it_leaves_the_cell_out(run):
    within = run.view.html(f"{RUN}/cells/{cell_id(2)}?status=fail")
    assert f'rel="next" href="{cell_path("exp", "default", cell_id(4))}?status=fail"' in within
    assert f'rel="next" href="{RUN}/cells/{cell_id(6)}"' in run.view.html(
        f"{RUN}/cells/{cell_id(5, 'beta')}?status=fail"
    )


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(summary, "MOST_CELLS_ANALYSED", 0)
    return request.param


def test_the_figures_of_a_run_without_a_report_are_those_that_its_report_gets(run, tmp_path, size):
    copy = copy_of(run, tmp_path)
    (copy.run_directory() / "results.json").unlink()
    with viewing(copy) as served:
        live, overview = served.rates(), served.html(RUN)
        assert 'id="answer"' not in overview
    reported = [[each["pass_rate"], *each["ci"]] for each in run.reduction()["variants"]]
    assert list(live) == ["p/alpha (without 1 invalid cell)", "p/beta"]
    assert list(live.values()) == [pytest.approx(each, abs=1e-5) for each in reported]
    assert f"${run.server.tokens_served / 1000:.4f}" in overview and "scripted fault" in overview


def test_new_labels_correct_the_rates_at_once_or_the_page_says_that_they_do_not(project, view, size):  # noqa: F811
    run_to_label(project, 6)
    project("reduce")
    give(project, list(queue_of(evidence_of(project))), rater="p/arbiter", kind="model")
    (plot,) = view.drawn(RUN, "plot")
    assert "has changed since" in view.html(RUN)
    project("reduce")
    (reported,) = view.drawn(RUN, "plot")
    assert "corrected by model labels from p/arbiter" in reported["caption"] and not reported["note"]
    rows = [(row["label"], row["value"]) for row in reported["rows"]]
    assert rows[2:] == [("p/beta", 1), ("p/beta, by the scorer alone", 0)]
    if size == "small":
        assert plot == reported
    else:
        assert plot["rows"][1]["value"] == 0 and "do not allow for the labels" in plot["note"]
    assert "The scorer&#39;s result" in view.html(f"{RUN}/versions")


def test_the_trend_names_the_changes_that_the_command_does_and_needs_no_report(project, view):  # noqa: F811
    project.dataset(3)
    project("run", "--run-id", "first")
    project.task(dataset="rows.jsonl", prompt="Write {{n}}", match={"type": "contains", "expected": "{{n}}"})
    project("run", "--run-id", "second", "--sample", "2")
    project("run", "--run-id", "third", "--sample", "2")
    page = view.html("/experiments/exp")
    points = json.loads(page.partition('id="trend"')[2].partition('json">')[2].partition("</script>")[0])
    listed = [each["changed"] for each in json.loads(project("runs", "--format", "json").out)]
    assert (
        [each["changed"] for each in points]
        == listed
        == [[], ["tasks", "prompts or settings", "scorers"], []]
    )
    assert all(each["metrics"]["tokens"]["value"] for each in points)


def test_a_list_says_only_what_the_scorer_read(project, view):  # noqa: F811
    project.server.script = lambda call: "I make it 5."
    project("run")
    assert view.cells()[0]["why"] == "expected 4"
    project.task(match={"type": "number", "expected": "4"})
    project("run")
    assert view.cells()[0]["why"] == "read 5; expected 4"


def test_a_cell_shows_what_a_model_found_in_it_until_its_answer_changes(project, either_store, view):  # noqa: F811
    def findings(number):
        return [each[1:] for each in view.cell(cell_id(number))["content"]["grades"] if each[0] == "finding"]

    with_failures(project)
    project("run")
    explain(project)
    title = "Cause: arithmetic slip (model-labelled, by p/arbiter)"
    assert findings(2) == [[title, 'It adds wrongly.\nIt quotes: "I make it"']]
    assert findings(1) == findings(3) == []
    project("reduce")
    assert title in view.fetch(f"{RUN}/report.html")[1]
    with_failures(project, "I make it 98.")
    project("run", "--rerun")
    assert findings(2) == []


def test_the_report_has_the_sections_of_the_file(run):
    page, file = run.view.html(f"{RUN}/report"), report(run, "report.html")
    for section in result_sections(Reduction.model_validate(run.reduction())):
        start = f'<section id="{section.id}">'
        drawn = [html.partition(start)[2].partition("</section>")[0] for html in (page, file)]
        assert drawn[0] and drawn[0].replace(f"{RUN}/cells/", "#cell=") == drawn[1]
    status, saved, headers = run.view.fetch(f"{RUN}/report.html")
    assert (status, saved, headers["Content-Disposition"]) == (200, file, "attachment")


def test_reading_changes_no_file_of_the_run_and_needs_the_token(run):
    def files():
        return {path: path.stat().st_mtime_ns for path in run.run_directory().rglob("*")}

    before, cell = files(), f"{RUN}/cells/{cell_id(1)}"
    pages = ["/", "/experiments/exp", RUN, f"{RUN}/tasks", f"{RUN}/stamp", cell, f"{cell}/files/output.md"]
    for path in pages:
        assert (run.view.fetch(path)[0], fetch(run.view.address.url(path))[0]) == (200, 403)
    assert files() == before


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/experiments/other", 404, "no experiment"),
        ("/experiments/exp/runs/monday", 404, "has no run"),
        (f"{RUN}/cells/nothing", 404, "has no cell"),
        (f"{RUN}/cells/{cell_id(1)}/files/..%2F..%2Fresults.json", 404, "has no file"),
        (f"{RUN}/cells?min=many", 422, "is not a number"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(run, path, status, said):
    got, text, _ = run.view.fetch(path)
    assert got == status and said in text


def test_what_is_damaged_shows_its_error_and_the_rest_works(run, tmp_path):
    copy = copy_of(run, tmp_path)
    cells = copy.run_directory() / "cells"
    (cells / cell_id(5) / "result.json").write_text("{")
    (cells / cell_id(6) / "output.md").write_text("forged")
    copy.write("experiments/broken/experiment.yaml", "id: [")
    copy.write("runs/.index/exp/default/view.sqlite", "no database" * 100)
    copy.write("runs/exp/lost/plans/latest.json", (copy.run_directory() / "plans/latest.json").read_text())
    with viewing(copy) as served:
        assert [cell["id"] for cell in served.cells("status=damaged")] == [cell_id(5), cell_id(6)]
        assert "cannot be read" in served.cell(cell_id(5))["content"]["outcome"][0][2]
        assert "was changed after the cell ran" in served.cell(cell_id(6))["content"]["outcome"][0][2]
        assert "broken/experiment.yaml:" in served.html("/") and len(served.rates("/")) == 2
        assert "keeps cannot be read" in served.html("/experiments/exp")
        assert "has changed since this report" in served.html(f"{RUN}/report")


def test_an_open_view_follows_edits_grading_and_deletion(project, either_store, view):  # noqa: F811
    def statuses():
        return [cell["status"] for cell in view.cells()]

    project.dataset(2)
    project.server.script = lambda call: "1" if call.prompt.startswith("Say") else str(number_in(call))
    project("run", "--no-grade")
    assert statuses() == ["ungraded", "ungraded"]
    stamp = view.fetch(f"{RUN}/stamp")[1]
    project("grade")
    assert view.fetch(f"{RUN}/stamp")[1] != stamp and eventually(lambda: statuses() == ["fail", "pass"])
    project("run", "--run-id", "before")
    project.task(dataset="rows.jsonl", prompt="Write {{n}}", match={"type": "exact", "expected": "{{n}}"})
    project("run")
    assert statuses() == ["pass", "pass"] and view.rates("/")["p/alpha"][0] == 1
    assert "Changed: prompts or settings" in view.html("/experiments/exp")
    if either_store == "directory":
        shutil.rmtree(project.directory / "runs")
        project.server.script = lambda call: "0"
        project("run")
        assert statuses() == ["pass", "fail"]


def test_a_large_run_is_read_over_several_requests_and_shows_no_rate_meanwhile(run, tmp_path, monkeypatch):
    monkeypatch.setattr(run_index, "READING_SECONDS", 0)
    copy = copy_of(run, tmp_path)
    shutil.rmtree(copy.directory / "runs/.index", ignore_errors=True)
    with viewing(copy) as served:
        first = served.fetch(RUN)[1]
        assert "1 of 12 cells" in first and 'data-draw="plot"' not in first
        assert served.rates() == run.view.rates()


def test_a_metric_stands_for_a_run_that_is_not_passed_as_in_its_report(project, view, size):  # noqa: F811
    project.dataset(4)
    scorer = {"type": "levenshtein", "expected": "{{n}}00", "required": False}
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None, scorers=[scorer])
    project.server.script = lambda call: ["000", "10", "", "3"][number_in(call)]
    project("run")
    live = view.rates()["p/alpha"]
    (grid,) = view.drawn(f"{RUN}/tasks?order=hardest", "grid")
    assert [task["id"] for task in grid["tasks"]] == ["sum-3", "sum-4", "sum-2", "sum-1"]
    project("reduce")
    metric = project.reduction()["variants"][0]["metrics"]["levenshtein"]
    assert live == pytest.approx([metric["value"], *metric["ci"]], abs=1e-5)


def test_cells_that_a_stopping_rule_skipped_are_not_waited_for(project, view):  # noqa: F811
    project.dataset(40)
    project.experiment({"model": ["p/alpha", "p/beta"]}, stop={})
    project.server.script = lambda call: str(number_in(call)) if call.model == "alpha" else "no"
    project("run")
    assert view.cells("status=skipped") and not view.cells("status=missing")
    assert ">finished<" in view.html(RUN)


def test_a_suspect_task_is_marked_and_can_be_filtered_for(project, view):  # noqa: F811
    project.dataset(8)
    project.experiment({"model": ["p/alpha", "p/beta", "p/arbiter"]})
    project.server.script = lambda call: str(number_in(call)).replace("5", "50")
    project("all")
    assert {cell["task"] for cell in view.cells("suspects=on")} == {"sum-6"}
    assert "This task may be broken" in view.html(f"{RUN}/cells/{cell_id(6)}")


def test_pictures_and_sound_are_served_whole_or_in_part(project, view, monkeypatch):  # noqa: F811
    sound = b"RIFF" + b"0123456789" * 1_500_000
    media = [blocks.Audio([blocks.Media("a.wav", sound)]), blocks.Images([blocks.Media("b.png", PNG)])]
    give_view(monkeypatch, lambda *_: media)
    project("run")
    address = view.cell("sum-p-alpha-off-default-r1")["content"]["media"][0]
    assert view.fetch(address)[1].encode() == sound
    status, part, headers = view.fetch(address, Range="bytes=4-6")
    assert (status, part, headers["Content-Range"]) == (206, "012", f"bytes 4-6/{len(sound)}")


@pytest.mark.system
def test_a_cell_that_is_going_shows_its_turns_until_its_command_is_killed(project, view):  # noqa: F811
    counting(project, user=USER | {"max_turns": 1})
    play, waiting = playing(add(1), "Added.", "Bye."), threading.Event()
    project.server.script = lambda call: (
        play(call) if call.model == "alpha" else waiting.set() or Say(delay=300)
    )
    name = "sum-p-alpha-off-default-r1"
    with project.spawn("run", "experiments/exp") as command:
        try:
            eventually(waiting.is_set)
            shown = view.cell(name)
        finally:
            command.kill()
    assert shown["cell"]["status"] == "running"
    assert ["call", "Tool call: add", "n: 1"] in shown["content"]["transcript"]
    assert eventually(lambda: ">unfinished<" in view.html(RUN))

    project.server.script = play
    project("run")
    assert "user.max_turns cut the conversation short" in view.cell(name)["content"]["views"]["cell"]


@pytest.mark.system
def test_a_run_that_another_machine_makes_in_a_bucket_is_followed(project, bucket, view, tmp_path):  # noqa: F811
    def statuses():
        return sorted(cell["status"] for cell in view.cells())

    project.dataset(2)
    project.models(concurrency=1)
    asked, replies = threading.Event(), threading.Semaphore(0)
    project.server.script = lambda call: (
        asked.set() or (replies.acquire(timeout=120) and str(number_in(call)))
    )
    elsewhere = copy_of(project, tmp_path / "elsewhere")
    with elsewhere.spawn("run", "experiments/exp") as command:
        try:
            eventually(asked.is_set)
            eventually(lambda: view.fetch(RUN)[0] == 200 and ">running<" in view.html(RUN))
            stamp = view.fetch(f"{RUN}/stamp")[1]
            replies.release()
            eventually(lambda: statuses().count("pass") == 1)
            assert view.fetch(f"{RUN}/stamp")[1] != stamp and "Pass rate so far" in view.html(RUN)
            assert view.rates()["p/alpha"][0] == 1 and ">running<" in view.html("/")
            replies.release()
            eventually(lambda: statuses() == ["pass", "pass"] and ">finished<" in view.html(RUN))
            assert command.wait(120) == 0
        finally:
            replies.release(2)
            command.kill()
