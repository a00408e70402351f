"""Judges with a known bias, as the report sees them."""

import json
import re

import pytest

from evals_dagster.report.writing import render_reports
from tests.report.runs import (
    copy_of,
    evidence_of,
    judges,
    number_in,
    picks_by,
    report,
    shared_project,
    verdict,
    warning_kinds,
)
from tests.support.model_server import Fault

TASKS = 24
PANEL = {"fair": "arbiter", "first": "primus", "verbose": "longus", "vain": "alpha", "garbled": "babel"}


def answer(call):
    """Beta is right on three tasks of four. Who is longer has nothing to do with that."""
    number, is_beta = number_in(call), call.model == "beta"
    quality = "sound" if (number % 4 > 0) == is_beta else "flawd"
    return f"{quality} {'tock' if is_beta else 'tick'}" + " and so on" * ((number // 4 % 2 == 0) == is_beta)


def script(call):
    if "Response A" not in call.prompt:
        return answer(call)
    if call.model in ("primus", "babel"):
        return verdict("A") if call.model == "primus" else "I cannot say."
    merits = {"arbiter": lambda text: "sound" in text, "longus": len, "alpha": lambda text: "tick" in text}
    return picks_by(call, merits[call.model])


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        project.dataset(TASKS)
        project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None)
        project.models(models=[{"id": name} for name in ("beta", *PANEL.values())])
        project.experiment(judged=True, judges=judges(**PANEL))
        project.server.script = script
        for stage in ("run", "judge", "reduce"):
            project(stage)
        yield project


def judge(project, name):
    return next(entry for entry in project.reduction()["judges"] if entry["id"] == name)


@pytest.mark.system
def test_each_biased_judge_is_flagged_for_its_own_fault_and_the_fair_one_is_not(panel):
    flags = {name: [flag["kind"] for flag in judge(panel, name)["flags"]] for name in PANEL}
    expected = {"first": "position", "verbose": "length", "vain": "self_preference", "garbled": "invalid"}
    assert flags == {"fair": []} | {name: [kind] for name, kind in expected.items()}
    for name in ("report.md", "report.html"):
        opening = report(panel, name).partition("No cell is scored")[0]
        assert re.findall(r"Judge (\w+) (?:picks|favours|gave)", opening) == list(expected)


def test_a_judge_that_always_answers_a_gives_all_ties_and_a_position_bias_of_100_percent(panel):
    rows = [row for row in panel.reduction()["win_rates"] if row["rater"] == "first"]
    assert [(row["wins"], row["ties"], row["losses"], row["win_rate"]) for row in rows] == [
        (0, TASKS, 0, 0.5)
    ] * 4
    assert (judge(panel, "first")["position_bias"], judge(panel, "first")["position_consistency"]) == (1, 0)
    assert f"| first | p/primus | {TASKS} | 0 | 0% | 100% | position |" in report(panel)


def test_invalid_verdicts_are_neither_ties_nor_losses(panel):
    assert (judge(panel, "garbled")["verdicts"], judge(panel, "garbled")["invalid"]) == (TASKS, TASKS)
    pooled = [row for row in panel.reduction()["win_rates"] if row["rater"] == "judges"]
    assert {row["wins"] + row["ties"] + row["losses"] for row in pooled} == {4 * TASKS}


def test_the_answer_rests_on_the_unflagged_judge_alone(panel):
    assert panel.reduction()["answer"] == (
        "Judge fair prefers p/beta to p/alpha. No conclusion is drawn from judges first, verbose, vain and garbled."
    )
    [fair] = [row for row in panel.reduction()["head_to_head"] if row["rater"] == "fair"]
    assert (fair["level"], fair["wins"], fair["losses"]) == ("p/beta", 18, 6)


@pytest.mark.system
def test_a_gate_on_votes_needs_an_unflagged_judge(panel):
    panel("gate", "--better", "p/beta", "p/alpha", "--by", "fair")
    panel("gate", "--no-worse", "p/beta", "p/alpha", "--by", "fair", "--margin", "0.01")
    assert "A win rate of 25%" in panel("gate", "--no-worse", "p/alpha", "p/beta", "--by", "fair", code=1).out
    assert "own model" in panel("gate", "--better", "p/alpha", "p/beta", "--by", "vain", code=1).out
    assert "No valid vote" in panel("gate", "--no-worse", "p/beta", "p/alpha", "--by", "human", code=1).out
    assert "no task is scored" in panel("gate", "--better", "p/beta", "p/alpha", code=2).err


def test_people_are_set_against_the_judges(panel, tmp_path):
    copy = copy_of(panel, tmp_path)
    copy("prefer", "--terminal", "--rater", "one", input="a\na\n" * 6 + "q\n")
    copy("reduce")
    given = [json.loads(path.read_text()) for path in copy.run_directory().glob("preferences/*/*.json")]
    fair = {v["pair_id"]: v["overall_preference"] for v in copy.verdicts() if v["judge"]["id"] == "fair"}
    agreed = sum(fair[preference["pair_id"]] == preference["overall_preference"] for preference in given)
    assert len(given) == 6
    assert judge(copy, "fair")["human_agreement"] == pytest.approx(agreed / 6, abs=1e-6)
    assert judge(copy, "first")["human_agreement"] == 0
    assert "### Agreement with people" in report(copy)
    assert (
        copy("query", "SELECT DISTINCT rater FROM preferences", "--format", "csv").out == '"rater"\n"one"\n'
    )


def test_an_unreachable_judge_is_not_blamed_and_masking_and_cuts_are_counted(project, server):
    project.dataset(2)
    project.models(retries=0)
    project.experiment(judged=True, judging={"max_characters": 200})
    server.script = lambda call: (
        "I am p/alpha. " * 40
        if call.model != "arbiter"
        else Fault()
        if "Say 0" in call.prompt
        else verdict("tie")
    )
    project("run")
    project("judge", code=1)
    reduction = json.loads(render_reports(evidence_of(project))["results.json"])
    [entry] = reduction["judges"]
    assert (entry["verdicts"], entry["invalid"], entry["unreachable"], entry["flags"]) == (1, 0, 1, [])
    assert warning_kinds(reduction) == ["missing_verdicts", "masked", "material_cut", "one_task"]


def test_four_votes_of_four_are_too_few_to_pass_the_gate(panel):
    few = ("--filter", "task=sum-2,sum-3,sum-4,sum-6")
    printed = panel("gate", "--better", "p/beta", "p/alpha", "--by", "fair", *few, code=1).out
    assert "FAIL  p/beta is better" in printed
    assert "could be chance" in printed
