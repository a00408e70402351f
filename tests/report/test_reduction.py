"""What `evals reduce` says of whole, partial and unusual runs."""

import json
import shutil
import subprocess
import sys

import pytest
from scipy.stats import binomtest

from evals_dagster.report.writing import render_reports
from tests.report.runs import (
    REPORTS,
    copy_of,
    edit_results,
    evidence_of,
    number_in,
    report,
    right_below,
    shared_project,
    warning_kinds,
)
from tests.support.model_server import Fault, Say
from tests.support.project import EXPERIMENT, clean_environment

TWO_MODELS = {"model": ["p/alpha", "p/beta"]}
PRICED = [{"id": name, "price": {"input": 100, "output": 200}} for name in ("alpha", "beta")]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with shared_project(tmp_path_factory) as project:
        project.dataset(12)
        project.models(models=PRICED, base_url=f"{project.server.base_url}?tenant=private")
        project.experiment(TWO_MODELS | {"repetitions": 2}, question="Is beta better?")
        project.server.script = right_below(alpha=3, beta=11)
        project("run")
        project.printed = project("reduce").out
        yield project


def reduced(project, run_id="default"):
    return json.loads(render_reports(evidence_of(project, run_id))["results.json"])


def test_the_answer_opens_every_report(whole):
    answer = "p/beta passes more often than p/alpha."
    assert whole.reduction()["answer"] == answer
    assert report(whole).startswith(f"# Is beta better?\n\n**{answer}**")
    assert f'<p id="answer">{answer}</p>' in report(whole, "report.html")
    assert f"Is beta better?\n{answer}" in whole.printed
    assert "| p/alpha | 25% | 9% to 53% | 12 tasks | 24 |" in report(whole)


def test_rates_count_tasks_and_agree_with_scipy(whole):
    alpha, beta = whole.reduction()["variants"]
    assert alpha["ci"] == pytest.approx(binomtest(3, 12).proportion_ci(method="wilson"), abs=1e-6)
    assert (alpha["model"], alpha["tasks"], alpha["cells"], alpha["invalid"]) == ("p/alpha", 12, 24, 0)
    assert (beta["pass_rate"], beta["pass_at_k"]) == (0.916667, {"1": 0.916667, "2": 0.916667})
    assert (beta["mean_tokens"], beta["mean_cost_usd"]) == (15, 0.002)
    [difference] = whole.reduction()["differences"]
    assert (difference["delta"], difference["improved"], difference["regressed"]) == (0.666667, 8, 0)


def test_each_cell_has_its_status_and_scores(whole):
    listed = {cell["cell_id"]: (cell["status"], cell["scores"]) for cell in whole.reduction()["cells"]}
    stored = {name: (r["outcome"]["status"], r["outcome"]["scores"]) for name, r in whole.results().items()}
    assert listed == stored
    assert "| sum-1-p-alpha-off-default-r1 | pass | check 1/1 | 15 |" in report(whole)


def test_provenance_names_the_route_without_its_query_and_sums_the_cost(whole):
    made = whole.reduction()["provenance"]
    route = {"provider": "p", "runner": "api", "api": "openai-completions", "base_url": whole.server.base_url}
    assert made["routes"][0] == {"model": "p/alpha", "served": ["alpha"]} | route
    assert (made["cell_spending"]["tokens"], made["cell_spending"]["cost_usd"]) == (48 * 15, 0.096)
    assert made["machines"] and made["commands"] and made["harness_versions"]
    assert not any("private" in report(whole, name) for name in REPORTS)


@pytest.mark.system
def test_the_same_bytes_come_from_another_path_locale_time_zone_and_hash_seed(whole, tmp_path):
    copy = copy_of(whole, tmp_path)
    copy.run_directory().rename(copy.run_directory("renamed"))
    code = (
        "import pathlib, sys; from evals_dagster.report.writing import write_reports;"
        "from evals_dagster.planning.loading import load_plan; from evals_dagster.store.evidence import *;"
        "plan = load_plan(pathlib.Path(sys.argv[1]), pathlib.Path.cwd());"
        "write_reports(Evidence(plan, RunStore(pathlib.Path('runs/exp/renamed'))))"
    )
    for name in REPORTS:
        (copy.run_directory("renamed") / name).unlink()
    elsewhere = {"PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0", "TZ": "Asia/Tokyo", "USER": "other"}
    command = [sys.executable, "-c", code, EXPERIMENT]
    subprocess.run(command, cwd=copy.directory, env=clean_environment() | elsewhere, check=True)
    for name in REPORTS:
        assert (copy.run_directory("renamed") / name).read_bytes() == (
            whole.run_directory() / name
        ).read_bytes()
        assert str(whole.directory) not in report(whole, name)


def test_only_a_locked_repeated_and_complete_run_is_more_than_development_evidence(whole, tmp_path):
    unlocked = ["the experiment was not locked before its first cell ran"]
    assert whole.reduction()["claim_boundary"]["lacking"] == unlocked
    assert "**development evidence**" in report(whole)
    copy = copy_of(whole, tmp_path)
    copy("lock")
    assert reduced(copy)["claim_boundary"]["lacking"] == unlocked
    shutil.rmtree(copy.run_directory())
    copy("run")
    assert reduced(copy)["claim_boundary"]["level"] == "preregistered evidence"
    edit_results(copy, lambda result: result["run"].update(lock_digest="sha256:other"), "sum-1-*")
    shutil.rmtree(copy.run_directory() / "cells/sum-2-p-beta-off-default-r1")
    lacking = ["the cells ran under different locks", "it has 1 missing cell"]
    assert reduced(copy)["claim_boundary"] == {
        "level": "development evidence",
        "lacking": lacking,
        "lock_digest": None,
    }


def test_stale_cells_count_as_missing_and_no_cell_at_all_still_reduces(whole, tmp_path):
    copy = copy_of(whole, tmp_path)
    copy.models(models=[PRICED[0], {"id": "beta", "sampling": {"temperature": 0}}])
    half = reduced(copy)
    assert (half["counts"]["missing"], half["differences"], warning_kinds(half)) == (24, [], ["missing"])
    assert half["answer"] == "p/alpha passes 25% of the time. p/beta has no result."
    assert (half["variants"][1]["pass_rate"], half["variants"][1]["ci"]) == (None, None)
    assert reduced(copy, "never-run")["answer"] == "No finding yet: no cell has a result."


def test_weak_isolation_and_truncated_prompts_are_warned_of(whole, tmp_path):
    copy = copy_of(whole, tmp_path)
    edit_results(copy, lambda r: r["container"].update(isolation="host-shell", network="host"), "sum-1-*")
    edit_results(copy, lambda r: r["container"].update(isolation="container", network="bridge"), "sum-2-*")
    edit_results(copy, lambda r: r["outcome"].update(sandbox="host"), "sum-3-*")
    edit_results(copy, lambda r: r["execution"]["session"].update(prompt_truncated=True), "sum-4-*")
    assert warning_kinds(reduced(copy)) == ["weak_isolation", "weak_isolation", "network", "prompt_truncated"]
    assert whole.reduction()["warnings"] == []


def test_infrastructure_failures_stay_out_of_rates_and_retries_are_listed(project, server):
    project.dataset(4)
    project.models(retries=0)
    server.script = lambda call: [Fault(), Fault(), "", Say("3", input=None)][number_in(call)]
    project("run", code=1)
    server.script = lambda call: [Fault(), "1"][number_in(call)]
    project("run", code=1)
    project("reduce")
    reduction = project.reduction()
    [variant] = reduction["variants"]
    assert (variant["pass_rate"], variant["n"], variant["invalid"]) == (0.666667, 3, 1)
    assert (variant["mean_tokens"], variant["mean_cost_usd"]) == (None, None)
    assert warning_kinds(reduction) == ["invalid", "unknown_tokens", "agent_failures", "retries"]
    assert "| sum-2-p-alpha-off-default-r1 | 0 | 2 | pass |" in report(project)
    assert "| no answer was found | 1 | 1 |" in report(project)
    assert "scripted fault" in report(project)


def test_an_agent_that_fails_on_a_task_with_no_check_makes_no_pass_rate(project, server):
    project.task(match=None)
    project.experiment(TWO_MODELS)
    server.script = lambda call: "" if call.model == "alpha" else "Four."
    project("run")
    reduction = reduced(project)
    assert [variant["pass_rate"] for variant in reduction["variants"]] == [None, None]
    assert reduction["answer"] == "No finding yet: no cell is scored or compared."
    assert "agent_failures" in warning_kinds(reduction)


def test_one_task_is_said_to_be_one_and_an_undecided_comparison_says_what_it_needs(project, server):
    project.experiment(TWO_MODELS | {"repetitions": 5})
    flips = iter(["4", "5"] * 3)
    server.script = lambda call: "4" if call.model == "beta" else next(flips)
    project("run")
    reduction = reduced(project)
    assert reduction["answer"] == "There is no detectable difference in pass rate between p/beta and p/alpha."
    assert "more repetitions" in reduction["findings"][0]["support"]
    assert reduction["variants"][1]["ci"] == [0.565518, 1]
    assert warning_kinds(reduction) == ["one_task"]
    assert [(flaky["model"], flaky["passes"]) for flaky in reduction["flaky_tasks"]] == [("p/alpha", 3)]


def test_stubs_are_never_a_finding_and_never_mix_with_real_cells(project, server):
    project.dataset(3)
    project.task("says-stub", match={"type": "contains", "expected": "stub"})
    project.experiment(judged=True)
    printed = project("all", "--stub").out
    assert project.reduction()["stub"] and project.reduction()["answer"].startswith("No finding")
    assert report(project).startswith("# STUB RUN")
    assert "STUB RUN" in printed and "Pass rate" not in printed
    server.script = right_below(alpha=3)
    project("run", "--filter", "model=p/alpha", "--filter", "task=sum-*")
    mixed = reduced(project)
    assert [(variant["pass_rate"], variant["cells"]) for variant in mixed["variants"]] == [(1, 3), (None, 0)]
    assert (mixed["stub"], mixed["counts"]["stub"], mixed["win_rates"]) == (False, 5, [])
    assert warning_kinds(mixed)[0] == "stub"
