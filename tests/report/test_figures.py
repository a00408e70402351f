"""Metrics, groups and refusals in results.json, and the figures whose rules have changed."""

import json
import random

import pytest
from pytest import approx

from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.report_checks import compare_reports, rules_of
from evals_dagster.report.writing import render_reports
from evals_dagster.stats.rules import VERSIONS
from tests.report.imagined import figures, imagined, matrix, name_of, number_of
from tests.report.runs import judges, warning_kinds


def one_right(cell):
    return number_of(cell) == 0 or "empty"


def test_an_agent_that_gave_no_answer_scores_nothing_and_stays_in_the_mean(project):
    [variant] = figures(matrix(project, 4, "a"), one_right)["variants"]
    assert (variant["pass_rate"], variant["mean_scores"]) == (0.25, {"check": 0.25})
    assert variant["metrics"]["check"]["value"] == 0.25


def test_a_variant_that_never_answers_has_a_score_of_nothing(project):
    partial = {"status": False, "scores": {"style": {"value": 3, "max": 4}}}
    found = figures(matrix(project, 3, "ab"), lambda cell: partial if name_of(cell) == "a" else "empty")
    assert [each["mean_scores"] for each in found["variants"]] == [{"style": 0.75}, {"style": 0}]


def test_an_old_report_is_checked_by_its_own_rules_and_a_new_one_cannot_claim_them(project):
    plan = matrix(project, 4, "a")
    old = render_reports(imagined(plan, one_right, rules=VERSIONS[1]))
    assert json.loads(old["results.json"])["variants"][0]["mean_scores"] == {"check": 1}

    def check(is_this_build):
        fresh = render_reports(imagined(plan, one_right, rules=rules_of(old, is_this_build=is_this_build)))
        compare_reports(old, fresh, "0.1.0", is_this_build=is_this_build)

    check(is_this_build=False)
    with pytest.raises(BundleError, match="was edited"):
        check(is_this_build=True)


@pytest.mark.parametrize(("judged", "lacking"), [(40, []), (16, ["24 of 40"]), (0, ["40 of 40"])])
def test_missing_verdicts_count_against_the_claim(project, judged, lacking):
    plan = matrix(project, 40, "ab", judges=judges(j="arbiter"))
    found = figures(plan, lambda cell: True, lambda pair: number_of(pair.left) < judged and "tie")
    of_judges = [text for text in found["claim_boundary"]["lacking"] if "judge" in text]
    assert of_judges == [f"judge j has no usable verdict on {count} pairs" for count in lacking]


def test_a_partial_run_has_one_count_of_missing_cells(project):
    plan = matrix(project, 10, "ab")
    evidence = imagined(
        plan, lambda c: None if number_of(c) < 2 else {"status": True, "stub": number_of(c) == 2}
    )
    last = list(evidence.outputs)[-1]
    evidence.outputs[last] = evidence.outputs[last].model_copy(update={"grading_hash": None})
    found = json.loads(render_reports(evidence)["results.json"])
    assert found["counts"]["missing"] == sum(each["missing"] for each in found["variants"]) == 5
    assert "it has 5 missing cells" in found["claim_boundary"]["lacking"]
    [notice] = [each["message"] for each in found["warnings"] if each["kind"] == "missing"]
    assert notice.startswith("Missing or stale: 5 of 20 cells.")


def test_refusals_are_counted_for_each_variant(project):
    def outcome(cell):
        reason = ["refusal", "content_filter", "stop"][number_of(cell)] if name_of(cell) == "a" else "stop"
        return {"status": reason == "stop" or "empty", "stop_reason": reason}

    files = render_reports(imagined(matrix(project, 3, "ab"), outcome))
    found = json.loads(files["results.json"])
    assert ([each["refused"] for each in found["variants"]], found["counts"]["refused"]) == ([2, 0], 2)
    assert "refused" in warning_kinds(found)
    assert b"| the model or its provider refused | 2 | 2 |" in files["report.md"]


def heard(cell):
    """Task n has 10 (n + 1) words, of which `tiny` gets 3 + n wrong and `base` 1."""
    words, errors = 10 * (number_of(cell) + 1), 3 + number_of(cell) if name_of(cell) == "tiny" else 1
    metrics = {"wer": {"value": errors / words, "better": "lower", "weight": words}, "tokens": {"value": 7}}
    return {"status": "unscored", "metrics": metrics, "seconds": 1 + number_of(cell), "tokens": None}


def test_an_error_rate_is_a_ratio_of_sums_and_answers_where_nothing_passes(project):
    found = figures(matrix(project, 10, ["tiny", "base"]), heard)
    tiny, base = (each["metrics"] for each in found["variants"])
    assert (tiny["wer"]["value"], base["wer"]["value"]) == approx((75 / 550, 10 / 550), abs=1e-6)
    assert (tiny["wer"]["n"], tiny["wer"]["better"]) == (10, "lower")
    assert tiny["wer"]["ci"][0] < tiny["wer"]["value"] < tiny["wer"]["ci"][1]
    assert (tiny["seconds"]["value"], tiny["tokens"]["value"], tiny["scorer.tokens"]["value"]) == (
        5.5,
        None,
        7,
    )
    [gap] = [each for each in found["metric_differences"] if each["metric"] == "wer"]
    assert (gap["baseline"], gap["delta"], gap["significant"]) == ("p/base", approx(65 / 550, abs=1e-6), True)
    assert found["answer"] == "p/base has lower wer than p/tiny."


def test_a_metric_that_some_cells_of_a_task_lack_is_warned_of(project):
    found = figures(
        matrix(project, 3, ["tiny", "base"]), lambda c: heard(c) if name_of(c) == "tiny" else "unscored"
    )
    assert "wer leaves out 3 cells" in str(found["warnings"])


def test_cells_that_an_older_scorer_graded_are_warned_of(project):
    evidence = imagined(matrix(project, 2, "a"), lambda cell: True)
    assert "outdated_scorer" not in render_reports(evidence)["results.json"].decode()
    next(iter(evidence.outputs.values())).outcome.scorer_versions["check"] = 0
    assert b"An older version of the scorer check graded 1 cell." in render_reports(evidence)["report.md"]


def test_many_models_are_compared_with_the_leader_and_their_neighbours_only(project):
    rng = random.Random(0)
    plan = matrix(project, 12, [f"m{n}" for n in range(30)])
    results = {cell: name_of(cell) == "m7" or rng.random() < 0.2 for cell in plan.cells.values()}
    found, every = (figures(plan, results.get, rules=VERSIONS[n]) for n in (2, 1))
    assert (len(found["differences"]), len(every["differences"])) == (29 + 28, 30 * 29 / 2)
    assert sum("p/m7" in (each["baseline"], each["candidate"]) for each in found["differences"]) == 29
    full = {(each["baseline"], each["candidate"]): each["p_adjusted"] for each in every["differences"]}
    assert all(
        each["p_adjusted"] >= full[each["baseline"], each["candidate"]] for each in found["differences"]
    )
