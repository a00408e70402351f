"""With labels, every conclusion goes by the corrected rates."""

import json
from itertools import islice

import pytest
from pytest import approx

from evals_dagster import records
from evals_dagster.analysis.comparison import compare
from evals_dagster.analysis.gate.claims import claims_of
from evals_dagster.analysis.gate.rulings import rule
from evals_dagster.analysis.history import RunInHistory
from evals_dagster.analysis.run import Analysis
from evals_dagster.judging.rating.pairs import rating_order
from evals_dagster.labelling.queue import queue_of
from evals_dagster.report.frames import frames_of
from evals_dagster.report.headline import headline_of
from evals_dagster.report.notebook import notebook_html
from evals_dagster.report.reduction import reduce
from evals_dagster.report.tables import terminal_table
from evals_dagster.report.trend import runs_table
from evals_dagster.report.writing import render_reports
from evals_dagster.stats.rules import VERSIONS
from evals_dagster.store.standing import scorers_digest
from tests.report.imagined import imagined, matrix, name_of, number_of
from tests.report.runs import judges


def is_right(cell):
    return number_of(cell) % 10 < {"honest": 8, "wordy": 3}[name_of(cell)]


def fooled(cell):
    """The scorer passes all that `wordy` says."""
    return name_of(cell) == "wordy" or is_right(cell)


def label(evidence, cells, truth=is_right, rater="one", kind="person", **fields):
    """`cells` may be a number, for the start of the queue."""
    chosen = islice(queue_of(evidence), cells) if isinstance(cells, int) else cells
    given = [
        records.Label(
            cell_id=cell.id,
            answer_digest=evidence.answers[cell.id],
            rater={"id": rater, "kind": kind},
            value={True: "right", False: "wrong", None: "cannot_tell"}[truth(cell)],
            recorded_at="2026-01-02T00:00:00Z",
            **{"source": "queue", "scorers_digest": scorers_digest(evidence.outputs[cell.id])} | fields,
        )
        for cell in chosen
    ]
    vars(evidence)["labels"] = [*evidence.labels, *given]
    return evidence


def gate(evidence, baseline=None, **options):
    claims = claims_of(evidence.plan, has_baseline=bool(baseline), **{"allow_incomplete": True} | options)
    rulings = rule(Analysis.of(evidence), claims, baseline and Analysis.of(baseline))
    return all(each.holds for each in rulings), " ".join(each.detail for each in rulings)


def said(reduction):
    return " ".join(f"{each.claim} {each.support}" for each in reduction.findings)


@pytest.fixture
def plan(project):
    return matrix(project, 100, ["honest", "wordy"])


def test_labels_overturn_the_answer_of_a_fooled_scorer(plan):
    before = reduce(imagined(plan, fooled))
    assert before.answer == "p/wordy passes more often than p/honest."
    assert json.loads(before.model_dump_json())["variants"][0]["corrected"] is None

    evidence = label(imagined(plan, fooled), 100)
    found = reduce(evidence)
    assert found.answer == (
        "p/honest passes more often than p/wordy. Pass rates are corrected by people's labels on 100 answers."
    )
    honest, wordy = found.variants
    assert (honest.pass_rate, honest.corrected.pass_rate, wordy.pass_rate) == (0.8, 0.8, 1)
    assert wordy.corrected.ci[0] < 0.3 < wordy.corrected.ci[1] < 0.5
    [gap] = found.differences
    assert (gap.delta, gap.scorer_delta) == (approx(wordy.corrected.pass_rate - 0.8), 0.2)
    wrong = {cell.id for cell in islice(queue_of(evidence), 100) if fooled(cell) and not is_right(cell)}
    assert [(each.labels, each.false_passes, each.false_fails) for each in found.scorer_audit] == [
        (50, 0, 0),
        (50, len(wrong), 0),
    ]
    assert {each.cell_id for each in found.scorer_audit[1].cells} == wrong
    for shown in (headline_of(found), notebook_html(found), render_reports(evidence)["report.md"].decode()):
        assert "Corrected rate" in shown and "s rate" in shown


def test_the_gate_goes_by_the_corrected_rates(plan):
    plain, checked = imagined(plan, fooled), label(imagined(plan, fooled), 100)
    for claim in ({"min_pass_rate": 0.7}, {"better": [("p/wordy", "p/honest")]}):
        holds, detail = gate(checked, **claim)
        assert gate(plain, **claim)[0] and not holds
        assert "corrected by people's labels" in detail and "the scorer alone gives" in detail
    assert not gate(checked, no_worse=[("p/wordy", "p/honest")])[0]
    assert gate(checked, better=[("p/honest", "p/wordy")])[0]


@pytest.mark.parametrize(
    ("scored", "right", "by_scorer", "verdict"),
    [
        (10, 10, "justified", "justified"),
        (10, 3, "justified", "inconclusive"),
        (10, 5, "justified", "inconclusive"),  # It truly beats one attempt of Solo, but not two.
        (0, 0, "not_justified", "not_justified"),
        (0, 10, "not_justified", "inconclusive"),
    ],
)
def test_a_verdict_on_a_mode_stands_only_if_the_scorers_errors_cannot_explain_it(
    project, scored, right, by_scorer, verdict
):
    """Of ten tasks, the mode passes `scored` and is right on `right`. Solo passes 3 at once, and 6 in two attempts."""
    project.dataset(60)
    project.experiment({"mode": ["solo", "fusion"], "repetitions": 2, "baseline_repetitions": 2})
    plan = project.plan()

    def passes(cell, of_ten):
        if cell.variant.mode.name == "solo":
            return number_of(cell) % 10 // 3 + 1 == cell.repetition
        return number_of(cell) % 10 < of_ten

    def outcome(cell):
        return {"status": passes(cell, scored), "tokens": 100 if cell.variant.mode.name == "solo" else 200}

    assert reduce(imagined(plan, outcome)).compute_matched[0].verdict == by_scorer
    evidence = label(imagined(plan, outcome), 200, lambda cell: passes(cell, right))
    found = reduce(evidence)
    assert found.compute_matched[0].verdict == verdict
    assert ("the scorer's errors make this difference" in said(found)) == (verdict == "inconclusive")
    assert gate(evidence, modes=["fusion"])[0] == (verdict == "justified")


def test_a_scorer_that_labels_have_shown_to_err_does_not_pass_a_run_against_a_baseline(plan):
    def against(baseline, evidence, allow_incomplete=False):
        return gate(evidence, baseline, allow_incomplete=allow_incomplete)

    def always(_):
        return True

    plain, checked = imagined(plan, fooled), label(imagined(plan, fooled), 100)
    holds, detail = against(plain, checked)
    assert not holds and "the scorer errs on p/wordy, which could hide a loss" in detail
    assert against(plain, checked, allow_incomplete=True)[0]
    assert against(checked, checked)[0] and against(checked, plain)[0]
    assert against(plain, label(imagined(plan, fooled), 100, fooled))[0]
    assert not against(label(imagined(plan, always), 100, always), checked, allow_incomplete=True)[0]


def test_a_mode_that_only_fools_the_scorer_does_not_pass_the_gate(project):
    project.write(
        "experiments/exp/hinted.py", "async def hinted(session):\n    return await session.attempt()\n"
    )
    project.dataset(40)
    project.experiment(
        {"mode": ["hinted"], "baseline_repetitions": 3}, modes={"hinted": {"use": "hinted.py:hinted"}}
    )

    def half(cell):
        return number_of(cell) % 2 == 0

    def scored(cell):
        return cell.variant.mode.name == "hinted" or half(cell)

    plan = project.plan()
    assert gate(imagined(plan, scored))[0] and gate(label(imagined(plan, scored), 80, scored))[0]
    holds, detail = gate(label(imagined(plan, scored), 80, half))
    assert not holds and "50% against 50%" in detail


def test_an_open_question_says_how_many_labels_would_settle_it(plan):
    found = reduce(label(imagined(plan, fooled), 12))
    [gap] = found.differences
    assert not gap.significant and gap.need.unit == "labelled task"
    assert f"About {2 * gap.need.more} more labels would probably settle the question" in said(found)


def test_chosen_labels_and_those_past_a_gap_are_shown_and_change_no_figure(plan):
    sample = reduce(label(imagined(plan, fooled), 40))
    evidence = label(imagined(plan, fooled), 40)
    queue = list(queue_of(evidence))
    label(evidence, queue[40:50], lambda _: False, source="chosen")
    found = reduce(label(evidence, queue[60:70], lambda _: False))
    assert (found.variants, found.differences) == (sample.variants, sample.differences)
    assert [(each.labels, each.not_counted) for each in found.scorer_audit] == [(20, 10)] * 2
    assert "Labels outside the random sample (20)" in render_reports(evidence)["report.md"].decode()


def test_a_handful_of_labels_corrects_nothing(plan):
    found = reduce(label(imagined(plan, fooled), 3))
    assert [each.corrected for each in found.variants] == [None, None]
    assert "too few blind labels" in found.answer


def test_a_second_rater_gives_agreement_and_no_more_labels(plan):
    one = reduce(label(imagined(plan, fooled), 40))
    two = reduce(label(label(imagined(plan, fooled), 40), 40, rater="two"))
    assert (two.variants, two.labels.agreement.value, one.labels.agreement.value) == (one.variants, 1, None)
    split = reduce(label(label(imagined(plan, fooled), 40), 10, lambda c: not is_right(c), rater="two"))
    assert (split.labels.agreement.value, [each.unclear for each in split.scorer_audit]) == (0, [5, 5])
    assert "depends on the unclear labels" in split.answer


def test_a_models_labels_are_named_and_give_way_to_peoples(plan):
    evidence = label(imagined(plan, fooled), 200, fooled, rater="p/arbiter", kind="model")
    assert "corrected by model labels from p/arbiter on 200 answers" in reduce(evidence).answer
    found = reduce(label(evidence, 40))
    assert found.variants == reduce(label(imagined(plan, fooled), 40)).variants
    assert (found.labels.by, found.labels.set_aside) == ("person", 200)
    assert frames_of(evidence).labels.groupby("rater_kind")["counted"].sum().to_dict() == {
        "person": 40,
        "model": 0,
    }


@pytest.mark.parametrize("kind", ["person", "model"])
def test_the_list_of_runs_says_which_rates_a_model_corrected(plan, kind):
    run = RunInHistory.of(Analysis.of(label(imagined(plan, fooled), 200, kind=kind)), plan).summary
    shown = terminal_table(runs_table([run]))
    assert (run.corrected_by, "30%" in shown, "model-labelled" in shown) == (kind, True, kind == "model")


def test_a_scorer_that_was_edited_to_fit_the_labels_does_not_move_the_rates(plan):
    seen = set(islice(queue_of(imagined(plan, fooled)), 60))
    tuned, other = (
        reduce(label(imagined(plan, outcome), 60, scorers_digest="earlier"))
        for outcome in (lambda cell: is_right(cell) if cell in seen else fooled(cell), lambda _: False)
    )
    assert [(each.false_passes, each.before_last_edit) for each in tuned.scorer_audit] == [(0, 30)] * 2
    assert [each.corrected for each in tuned.variants] == [each.corrected for each in other.variants]
    assert tuned.differences[0].ci == other.differences[0].ci


def test_invalid_cells_bound_a_corrected_rate(plan):
    evidence = imagined(plan, lambda cell: "invalid" if number_of(cell) >= 80 else is_right(cell))
    honest = reduce(label(evidence, 60)).variants[0].corrected
    assert (honest.pass_rate, honest.range_with_invalid) == (0.8, (0.64, 0.84))


def test_a_scorers_own_score_does_not_break_a_corrected_tie(plan):
    def outcome(cell):
        return {"status": fooled(cell), "scores": {"check": {"value": 0.9 * fooled(cell)}}}

    found = reduce(label(imagined(plan, outcome), 40, lambda cell: number_of(cell) % 10 < 8))
    assert found.answer.startswith("There is no detectable difference in pass rate")
    assert "Pick" not in said(found)


def test_one_task_is_corrected_over_its_repetitions(project):
    evidence = imagined(matrix(project, 1, ["honest", "wordy"], repetitions=20), lambda _: True)
    found = reduce(label(evidence, 40, lambda cell: name_of(cell) == "honest" or cell.repetition % 4 == 0))
    assert [(v.corrected.pass_rate, v.corrected.unit) for v in found.variants] == [
        (1, "repetition"),
        (0.25, "repetition"),
    ]
    assert (found.differences[0].delta, found.differences[0].significant) == (-0.75, True)


def test_labels_give_a_rate_to_answers_that_no_scorer_checks(plan):
    found = reduce(label(imagined(plan, lambda _: "unscored"), 200))
    assert [each.corrected.pass_rate for each in found.variants] == [0.8, 0.3]
    assert found.answer.startswith("By people's labels on 200 answers, the pass rates are: p/honest 80%")


def test_two_runs_are_corrected_only_if_both_have_labels_of_one_kind(plan):
    def runs(**later):
        before = label(imagined(plan, is_right), 100)
        return Analysis.of(before), Analysis.of(label(imagined(plan, fooled), **later))

    both = compare(*runs(cells=100))
    assert both.answer.startswith("There is no detectable difference")
    assert both.variants[1].scorer_delta == approx(0.7)
    assert both.notes[-1].endswith("listed as better or worse goes by the scorer alone.")
    for later in ({"cells": 0}, {"cells": 100, "kind": "model"}):
        found = compare(*runs(**later))
        assert "better" in found.answer and "are the scorer's own" in found.notes[-1]


def test_an_answer_that_rests_on_a_grader_says_that_nobody_has_checked_it(project):
    project.models(models=[{"id": "honest"}, {"id": "arbiter"}])
    project.experiment({"model": ["p/honest"]})
    for required in (True, False):
        graded = {"type": "rubric", "model": "p/arbiter", "criteria": "It is kind.", "required": required}
        project.task(scorers=[graded, {"type": "contains", "expected": "4"}])
        answer = reduce(imagined(project.plan(), lambda _: True)).answer
        assert ("Nobody has checked the grader: run `evals label exp`." in answer) == required


def judged(project, places, rated_at="2026-01-02T00:00:00Z", **options):
    """The judge nearly always prefers `wordy`, and people mostly `honest`, on the pairs that they rate."""

    def side_of(pair, name):
        return "left" if name_of(pair.left) == name else "right"

    plan = matrix(project, 100, ["honest", "wordy"], judges=judges(j="arbiter"))
    evidence = imagined(
        plan,
        lambda _: "unscored",
        lambda pair: side_of(pair, "wordy" if number_of(pair.left) % 10 else "honest"),
        **options,
    )
    order, verdicts = list(rating_order(plan.pairs.values(), 0)), {v.pair_id: v for v in evidence.verdicts}
    vars(evidence)["preferences"] = [
        records.Preference(
            pair_id=pair.id,
            rater={"id": "one"},
            comparison=verdicts[pair.id].comparison,
            overall_preference=side_of(pair, "honest" if number_of(pair.left) % 10 < 8 else "wordy"),
            recorded_at=rated_at,
        )
        for pair in map(order.__getitem__, places)
    ]
    return evidence


def meeting_of(evidence):
    return next(each for each in reduce(evidence).head_to_head if each.rater == "judges")


def test_peoples_preferences_correct_a_judge(project):
    evidence = judged(project, range(60))
    met = meeting_of(evidence)
    assert (met.level, met.win_rate, met.significant) == ("p/honest", 0.1, True)
    assert (met.corrected.preferences, met.corrected.win_rate) == (60, approx(0.8, abs=0.1))
    assert "The judge prefers p/honest to p/wordy, once that is corrected" in reduce(evidence).answer
    assert gate(evidence, better=[("p/honest", "p/wordy")], rater="judges")[0]
    assert not gate(evidence, no_worse=[("p/wordy", "p/honest")], rater="judges")[0]
    assert meeting_of(judged(project, range(60), rules=VERSIONS[2])).corrected is None


def test_only_a_random_start_of_the_pairs_corrects_a_judge_and_skips_are_bounded(project):
    assert meeting_of(judged(project, range(30, 90))).corrected is None
    found = meeting_of(judged(project, [*range(20), *range(22, 40)])).corrected
    assert (found.preferences, found.skipped) == (38, 2)
    assert found.range_with_invalid[0] < found.win_rate < found.range_with_invalid[1]


def test_a_judge_that_ran_after_people_had_rated_adds_nothing_to_their_win_rate(project):
    evidence = judged(project, range(30), rated_at="2025-01-01T00:00:00Z")
    people = next(each for each in reduce(evidence).head_to_head if each.rater == "human")
    found = meeting_of(evidence).corrected
    assert (found.win_rate, found.ci) == (people.win_rate, approx(people.ci))
