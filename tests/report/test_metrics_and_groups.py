"""A run with several scorers, groups and agents' settings, through the gate, `query` and the page."""

import csv
import gzip
import json

import pytest
from playwright.sync_api import expect

import evals_dagster
from tests.report.runs import copy_of, edit_results, number_in, report, shared_project
from tests.support.model_server import Fault, Say
from tests.support.project import EXPERIMENT

CHECKS = """
def length(output, row):
    return {"score": len(output), "reason": f"I counted {len(output)}."}
"""
SCORERS = [
    {"type": "number", "expected": "{{n}}"},
    {"type": "python", "name": "length", "use": "checks.py:length", "better": "lower", "required": False},
]
MANNERS = "".join(f"Rule {n}: be kind to whoever asks.\n" for n in range(30))


def script(call):
    """The warm agent says and spends more. It is right on all of `odd`, and the cold one on all of `even`."""
    number, is_warm = number_in(call), call.body.get("temperature") == 1
    text = f"{'Well, it is ' * is_warm}{number if number % 2 == is_warm else 99}"
    return Say(text, input=100, output=(50 + number) * is_warm)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        project.write("tasks/sum/checks.py", CHECKS)
        rows = [{"n": n, "kind": ["even", "odd"][n % 2]} for n in range(10, 26)]
        project.task(
            dataset=rows, prompt="Say {{n}}", match=None, scorers=SCORERS, groups={"parity": "{{kind}}"}
        )
        project.write("experiments/exp/cold.md", f"{MANNERS}Be brief.\n")
        project.write("experiments/exp/warm.md", f"{MANNERS}Be chatty.\n")
        agents = {"cold": "cold.md", "warm": {"instructions": "warm.md", "sampling": {"temperature": 1}}}
        project.experiment({"agent": list(agents)}, agents=agents)
        project.server.script = script
        project("run")
        project("reduce")
        yield project


def test_groups_show_what_the_whole_hides(run):
    found = run.reduction()
    assert [each["pass_rate"] for each in found["variants"]] == [0.5, 0.5]
    rates = [(g["group"], g["level"], g["agent"], g["tasks"], g["pass_rate"]) for g in found["groups"]]
    assert rates == [
        ("parity", "even", "cold", 8, 1),
        ("parity", "even", "warm", 8, 0),
        ("parity", "odd", "cold", 8, 0),
        ("parity", "odd", "warm", 8, 1),
    ]
    assert [each["metrics"]["length"]["value"] for each in found["groups"]] == [2, 14, 2, 14]
    gaps = [(d["level"], d["candidate"], d["delta"], d["significant"]) for d in found["group_differences"]]
    assert gaps == [("even", "warm", -1, True), ("odd", "warm", 1, True)]
    assert "| even | cold | 8 | 100% | 68% to 100% | 2.00 |" in report(run)
    assert "cold has lower length than warm." in found["answer"]


def test_the_report_says_what_differs_between_the_agents(run):
    assert run.reduction()["agents"] == [
        {"setting": "instructions", "values": {"cold": "Be brief.", "warm": "Be chatty."}},
        {"setting": "sampling.temperature", "values": {"cold": None, "warm": "1"}},
    ]
    assert "| sampling.temperature | cold | not set |" in report(run)


@pytest.mark.parametrize(
    ("arguments", "code", "printed"),
    [
        ("--no-worse warm cold --margin 0.6", 0, "Its cells were made"),
        ("--no-worse warm cold --group parity", 1, "FAIL  parity=even: warm is not significantly worse"),
        (
            "--min-pass-rate 1 --group parity=odd --filter agent=warm",
            0,
            "PASS  parity=odd: warm passes at least",
        ),
        ("--min-pass-rate 0.9 --group parity=odd --filter agent=warm --confident", 1, "68% to 100%"),
        ("--no-worse warm cold --metric tokens", 1, "168 against 100, +67.5 (95% interval"),
        ("--better cold warm --metric tokens --metric length", 0, "PASS  cold is better than warm in length"),
        ("--no-worse warm cold --metric tokens --margin 100", 0, "lose less than 100 to cold in tokens"),
        ("--no-worse warm cold --metric tokens --margin 67", 1, "is not ruled out"),
        ("--no-worse warm cold --metric tokens --relative-margin 0.8", 0, "less than 80% worse"),
        ("--no-worse warm cold --metric tokens --relative-margin 0.67", 1, "less than 67% worse"),
        ("--max length=13", 1, "FAIL  warm has length of at most 13"),
        ("--max length=14 --min number=50%", 0, "passed all 5 checks"),
        ("--max cost=1", 1, "There is no figure for cost"),
        ("--max lenght=3", 2, 'did you mean "length"'),
        ("--max length", 2, "METRIC=NUMBER"),
        ("--metric tokens --min-pass-rate 0", 2, "--metric decides"),
        ("--no-worse warm cold --relative-margin 0.1", 2, "needs --metric"),
        ("--no-worse warm cold --margin 5", 2, "a fraction"),
        ("--min-pass-rate 0 --group parity=od", 2, 'did you mean "odd"'),
        ("--min-pass-rate 0 --max-age soon", 2, "such as 30m"),
    ],
)
def test_the_gate_goes_by_metrics_and_groups(run, arguments, code, printed):
    assert printed in run("gate", *arguments.split(), code=code).text


def test_a_gate_says_how_old_its_cells_are_and_can_refuse_old_ones(run, tmp_path):
    copy = copy_of(run, tmp_path)
    edit_results(copy, lambda result: result["run"].update(started_at="2001-01-01T00:00:00Z"), "sum-1-*")
    printed = copy("gate", "--min-pass-rate", "0", "--max-age", "7d", code=1).out
    assert " days ago." in printed and "FAIL  no cell is older than 7 days\n      2 of them" in printed


def test_a_slower_run_fails_against_its_baseline_and_compare_shows_it(run, tmp_path):
    copy = copy_of(run, tmp_path)
    copy.run_directory().rename(copy.run_directory("main"))
    copy_of(run, tmp_path)
    slow = ("gate", "--baseline", "main", "--metric", "seconds")
    copy(*slow)
    edit_results(copy, lambda r: r["execution"]["session"].update(wall_clock_seconds=600), "*-warm-*")
    printed = copy(*slow, code=1).out
    assert (
        "PASS  cold is not" in printed
        and "FAIL  warm is not significantly worse than the run main in seconds" in printed
    )
    changes = json.loads(copy("compare", "main", "--format", "json").out)["metrics"]
    assert [(each["metric"], each["agent"]) for each in changes if each["significant"]] == [
        ("seconds", "warm")
    ]


def test_query_and_load_frames_have_metrics_and_groups(run, monkeypatch):
    sql = """SELECT groups->>'parity' AS parity, avg(value) AS length FROM metrics JOIN cells USING (cell_id)
             WHERE metric = 'length' AND passed GROUP BY ALL ORDER BY ALL"""
    assert json.loads(run("query", sql, "--format", "json").out) == [
        {"parity": "even", "length": 2},
        {"parity": "odd", "length": 14},
    ]
    monkeypatch.chdir(run.directory)
    monkeypatch.delenv("EVALS_PROJECT", raising=False)
    frames = evals_dagster.load_frames(EXPERIMENT)
    assert frames.cells.groupby(["group_parity", "agent"])["passed"].mean().tolist() == [1, 0, 0, 1]
    assert frames.metrics.groupby("metric")["value"].mean()["length"] == 8


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("x.jsonl", lambda data: json.loads(data.splitlines()[0])),
        ("X.NDJSON.GZ", lambda data: json.loads(gzip.decompress(data).splitlines()[0])),
        ("x.json", lambda data: json.loads(data)[0]),
        ("x.tsv", lambda data: next(csv.DictReader(data.decode().splitlines(), delimiter="\t"))),
    ],
)
def test_query_writes_the_format_that_the_file_is_named_for(run, tmp_path, name, read):
    run("query", "SELECT 'é, \"x\"' AS said, agent FROM cells", "-o", tmp_path / name)
    assert read((tmp_path / name).read_bytes()) == {"said": 'é, "x"', "agent": "cold"}


def test_json_keeps_types_and_an_unknown_ending_is_refused(run, tmp_path):
    sql = "SELECT metric_values, passed, 1.5 AS n, 'nan'::DOUBLE AS n, cost_usd FROM cells LIMIT 1"
    found = json.loads(run("query", sql, "--format", "jsonl").out)
    assert list(found.values()) == [{"number": 1, "length": 2}, True, 1.5, None, None]
    assert "no format has the ending .xlsx" in run("query", sql, "-o", tmp_path / "x.xlsx", code=2).err


def test_total_spending_is_the_servers_own_count_by_role_and_at_todays_price(project, server):
    project.task(match=None, scorers=[{"type": "rubric", "model": "p/arbiter", "criteria": "It is right."}])
    project.models(retries=0)
    server.script = lambda call: Fault() if call.model == "arbiter" else "4"
    project("run", code=1)
    server.script = lambda call: (
        '{"pass": true, "score": 1, "rationale": "Yes."}' if call.model == "arbiter" else "4"
    )
    project("run")
    project("run", "--rerun")
    project.models(
        models=[{"id": name, "price": {"input": 1000, "output": 1000}} for name in ("alpha", "arbiter")]
    )
    project("reduce")
    made, answered = project.reduction()["provenance"], len(server.calls) - 1
    total = made["total_spending"]
    assert (total["records"], total["tokens"], total["cost_usd"]) == (
        answered,
        15 * answered,
        0.015 * answered,
    )
    assert [(each["role"], each["spending"]["records"]) for each in made["paid"]] == [
        ("agent", 2),
        ("grader", 2),
    ]
    assert made["cell_spending"]["cost_usd"] == 0.015
    assert r"| Graders | p/arbiter | 2 calls, 30 tokens, \$0.0300 |" in report(project)


def test_the_page_plots_metrics_and_groups_and_shows_each_scorer(run, page):
    page.goto((run.run_directory() / "report.html").as_uri())
    expect(page.locator("#metrics .intervals .value")).to_have_text(["2.00", "14"])
    page.select_option("#metrics select", "tokens")
    expect(page.locator("#metrics .intervals .value")).to_have_text(["100", "168"])
    expect(page.locator("#groups .intervals .name")).to_have_text(
        ["even: cold", "even: warm", "odd: cold", "odd: warm"]
    )
    page.fill("#search", "parity: odd")
    expect(page.locator("#found")).to_have_text("16 of 32 cells")
    page.click("#list tbody tr")
    expect(page.locator("dialog .failed summary")).to_have_text("number failed")
    expect(page.locator("dialog .block", has_text="length (python)")).to_contain_text("I counted 2.")
    assert page.errors == []
