"""`evals gate` and `evals compare`."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.report.runs import copy_of, number_in, report, right_below, shared_project
from tests.support.model_server import Fault

AGENTS = {"agents": {"old": "old.md", "new": "new.md"}, "matrix": {"agent": ["old", "new"]}}
MODE = """
async def hinted(session):
    return await session.attempt("Think.")
"""


def by_instructions(call):
    """The instructions say how many of the questions the model gets right."""
    return right_below(alpha=int(call.body["messages"][0]["content"].split()[-1]))(call)


@pytest.fixture(scope="module")
def prompts(tmp_path_factory):
    """Two prompts on a CSV of questions. The run `main` was made when `new` had other instructions."""
    with shared_project(tmp_path_factory) as project:
        project.write("tasks/sum/rows.csv", "n\n" + "".join(f"{n}\n" for n in range(20)))
        project.task(dataset="rows.csv", prompt="Say {{n}}", match={"type": "exact", "expected": "{{n}}"})
        project.experiment(**AGENTS)
        project.server.script = by_instructions
        project.write("experiments/exp/old.md", "Know 2")
        project.write("experiments/exp/new.md", "Know 20")
        project("run", "--run-id", "main")
        project.write("experiments/exp/new.md", "Know 12")
        project("run")
        yield project


@pytest.mark.parametrize(
    ("arguments", "code", "printed"),
    [
        ("--better new old", 0, "60% against 10%, +50.0 points"),
        ("--better old new", 1, "FAIL  old is better than new"),
        ("--no-worse agent=new agent=old", 0, "PASS  new is not significantly worse than old"),
        ("--no-worse old new", 1, "10% against 60%, -50.0 points"),
        ("--no-worse new old --filter task=sum-1,sum-2", 1, "on 2 tasks. Too few results to tell."),
        ("--no-worse old new --filter task=sum-3,sum-4,sum-5", 1, "0% against 100%"),
        ("--baseline main --filter agent=new --filter task=sum-18,sum-19", 1, "Too few results to tell."),
        ("--no-worse new old --filter task=sum-1[3-9]", 0, "on 7 tasks. A loss of up to"),
        (
            "--no-worse new old --filter task=sum-1,sum-2 --margin 0.1",
            1,
            "FAIL  new is shown to lose less than 10 points to old",
        ),
        ("--min-pass-rate 0.6", 1, "FAIL  old passes at least 60%"),
        ("--min-pass-rate 0.6 --filter agent=new", 0, "passed all 2 checks"),
        ("--min-pass-rate 0.61 --filter agent=new", 1, "60.0%"),
        ("--baseline main", 1, "FAIL  new is not significantly worse than the run main"),
        (
            "--baseline runs/exp/main --filter agent=old",
            0,
            "PASS  old is not significantly worse than the run main",
        ),
        ("--baseline main --filter agent=old", 0, "Nothing else differs."),
        ("--baseline main --filter agent=old --margin 0.01", 1, "FAIL  old is shown to lose less"),
        ("--baseline main --filter agent=old --margin 0.15", 1, "A loss of up to 16.1 points"),
        ("--baseline main --filter agent=old --margin 0.17", 0, "PASS  old is shown to lose less"),
        ("--no-worse new old --margin 0.01", 0, "PASS  new is shown to lose less"),
        ("", 2, "nothing to check"),
        ("--strict --min-pass-rate 0", 2, "leave out --strict"),
        ("--mode fusion", 2, "no such mode"),
        ("--better nwe old", 2, 'did you mean "new"'),
        ("--better new p/alpha", 2, "two different levels of one axis"),
        ("--better new old --by judges", 2, "no such rater"),
        ("--min-pass-rate 80", 2, "such as 0.8"),
        ("--min-pass-rate nan", 2, "such as 0.8"),
        ("--min-pass-rate 0 --margin 0.1", 2, "--margin applies only to"),
        ("--min-pass-rate 0 --filter repetition=1", 2, "counts every repetition"),
        ("--baseline default", 2, "compared with itself"),
        ("--baseline mian", 2, 'did you mean "main"'),
        ("--min-pass-rate 0 --run-id absent", 2, "holds no cells"),
    ],
)
def test_the_gate_exits_0_only_if_the_claim_holds(prompts, arguments, code, printed):
    assert printed in prompts("gate", *arguments.split(), code=code).text


def test_junit_has_a_case_for_each_claim(prompts, tmp_path):
    prompts("gate", "--min-pass-rate", "0.5", "--junit", tmp_path / "new/gate.xml", code=1)
    suite = ElementTree.parse(tmp_path / "new/gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == [
        "old passes at least 50%"
    ]


def test_missing_invalid_and_stub_cells_never_pass_silently(prompts, tmp_path, monkeypatch):
    copy, claim = copy_of(prompts, tmp_path), ("--better", "new", "old")
    shutil.rmtree(copy.run_directory() / "cells/sum-1-p-alpha-off-old-r1")
    assert "1 missing" in copy("gate", *claim, code=1).out
    assert "INCOMPLETE" in copy("gate", *claim, "--allow-incomplete").out
    copy("run", "--stub")
    assert "1 stub" in copy("gate", *claim, "--allow-incomplete", code=1).out
    assert (
        "STUB"
        in copy("gate", "--run-id", "main", "--filter", "agent=old", "--baseline", "default", code=1).out
    )
    copy.models(retries=0)
    monkeypatch.setattr(copy.server, "script", lambda call: Fault())
    copy("run", code=1)
    assert "1 invalid" in copy("gate", *claim, code=1).out


def test_a_baseline_of_a_few_tasks_does_not_wave_a_run_through(prompts, tmp_path):
    copy = copy_of(prompts, tmp_path)
    for cell in copy.run_directory("main").glob("cells/sum-??-*"):
        shutil.rmtree(cell)
    assert "fewer than half" in copy("gate", "--baseline", "main", code=1).out


def test_compare_reads_a_run_of_an_earlier_prompt_and_says_what_differs(prompts):
    compared = json.loads(prompts("compare", "main", "--format", "json").out)
    new, old = compared["variants"]
    assert (new["agent"], new["delta"], new["baseline_better"], old["delta"]) == ("new", -0.4, True, 0)
    assert sorted(flip["task"] for flip in new["flips"]) == [f"sum-{n}" for n in range(13, 21)]
    assert compared["notes"] == ["The agent's instructions differ on 20 tasks."]
    assert prompts("compare", "default", "main").out.startswith("main is better than default for new.")
    markdown = prompts("compare", "main", "--format", "markdown").out
    assert "**default is worse than main for new.**" in markdown
    assert "| sum-13 | new | 100% | 0% |" in markdown


def test_compare_sets_a_changed_model_against_the_one_it_replaced(project, server):
    project.dataset(8)
    server.script = right_below(alpha=8, beta=0)
    project("run", "--run-id", "before")
    project.experiment({"model": ["p/beta"]})
    project("run")
    printed = project("compare", "before").out
    assert printed.startswith("default is worse than before for p/beta.")
    assert "p/beta is compared with p/alpha" in printed


@pytest.mark.system
def test_a_mode_passes_only_when_justified_and_the_report_gives_the_same_verdicts(project, server):
    project.dataset(12)
    project.write("experiments/exp/hinted.py", MODE)
    matrix = {"mode": ["hinted", "fusion"], "baseline_repetitions": 5}
    project.experiment(matrix, modes={"hinted": {"use": "hinted.py:hinted"}})
    server.script = lambda call: (
        str(number_in(call)) if "Think" in call.prompt or not number_in(call) else "no"
    )
    project("run")
    project("reduce")
    project("gate", "--mode", "hinted")
    assert "FAIL  fusion beats Solo" in project("gate", code=1).out
    assert "Set repetitions: 3" in project("gate", "--mode", "hinted", "--strict", code=1).out

    fusion, hinted = project.reduction()["compute_matched"]
    figures = ("pass_rate", "k", "solo_at_k", "solo_at_k_plugin", "delta", "verdict", "verdict_vs_retry")
    assert [hinted[key] for key in figures] == [
        1,
        1,
        0.083333,
        0.083333,
        0.916667,
        "justified",
        "inconclusive",
    ]
    assert fusion["verdict"] == "inconclusive"
    assert project.reduction()["answer"] == (
        "At equal tokens, hinted beats Solo; fusion is not shown to beat Solo. "
        "A Solo that simply retries until it passes may do as well as hinted."
    )
    assert len(project.reduction()["capabilities"][1]["solved_alone"]) == 11
    assert "inflates the lift" in report(project)
    opening, _, body = report(project).partition("Experiment exp")
    assert "| hinted | 100% | 1.0 | 8% | +91.7 (" in opening
    assert body.index("## Compute-matched") < body.index("## Pass rates") and "not_justified" not in body

    shutil.rmtree(project.run_directory() / "cells/sum-1-p-alpha-off-default-r1")
    assert "1 missing" in project("gate", "--filter", "mode=hinted", code=1).out


def test_a_loosened_check_does_not_hide_a_loss_from_the_baseline(prompts, tmp_path):
    copy = copy_of(prompts, tmp_path)
    copy.task(dataset="rows.csv", prompt="Say {{n}}", match={"type": "regex", "expected": "."})
    copy("grade")
    assert "scored by other checks" in copy("gate", "--baseline", "main", code=1).out
    copy("gate", "--baseline", "main", "--allow-incomplete")


@pytest.mark.parametrize("change", ["nothing", "version", "data"])
def test_a_baseline_must_have_been_scored_by_the_same_version_and_data(project, monkeypatch, change):
    scorer = "from pathlib import Path\ndef score(output, row):\n"
    scorer += "    return output in Path(__file__).with_name('right.txt').read_text()\n"
    project.write("tasks/sum/score.py", scorer)
    project.write("tasks/sum/right.txt", "4")
    project.task(scorers=[{"type": "python", "use": "score.py:score"}])
    project("run", "--run-id", "main")
    if change == "version":
        monkeypatch.setattr("evals_dagster.scorers.match.Match.version", 99)
    if change == "data":
        project.write("tasks/sum/right.txt", "4 or 5")
    project("run")
    is_changed = change != "nothing"
    assert ("scored by other checks" in project("gate", "--baseline", "main", code=None).out) == is_changed
    assert ("The checks differ" in project("compare", "main", "default").out) == is_changed


def test_a_prompt_that_was_never_sent_cannot_pass(prompts, tmp_path):
    copy = copy_of(prompts, tmp_path)
    copy.experiment(**AGENTS | {"agents": {"old": "old.md", "newer": "new.md"}})
    assert '"newer" were never sent' in copy("gate", "--no-worse", "new", "old", code=2).err
