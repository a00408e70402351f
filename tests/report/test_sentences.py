"""Sentences that a reader could not follow, or would take the wrong way."""

import pytest

from evals_dagster.analysis import wording as w
from evals_dagster.report.headline import headline_of
from evals_dagster.report.model import Glance, Settled, Stopped
from evals_dagster.report.plots import plots
from evals_dagster.report.reduction import reduce
from evals_dagster.report.stopping import stop_findings
from tests.report.imagined import imagined, matrix, name_of


@pytest.mark.parametrize("value", [-0.0, -1e-12])
def test_nothing_is_minus_zero(value):
    assert "-" not in w.change("wer", value) + w.figure("wer", value)


def test_each_figure_names_its_metric(project):
    def outcome(cell):
        return {"status": "unscored", "metrics": {"wer": {"value": name_of(cell) == "a", "better": "lower"}}}

    assert (
        "p/b has wer 0 and p/a 1" in reduce(imagined(matrix(project, 8, "ab"), outcome)).findings[0].support
    )


def test_ungraded_cells_are_not_called_missing(project):
    evidence = imagined(matrix(project, 3, "ab"), lambda _: True)
    for name, result in evidence.outputs.items():
        evidence.outputs[name] = result.model_copy(update={"grading_hash": None})
    said = headline_of(reduce(evidence))
    assert "`evals grade` scores the 6 ungraded answers" in said
    assert "missing" not in said.lower() and "evals run" not in said


def test_a_stopped_run_says_why_and_plots_the_winners_lead(project):
    stopped = Stopped(
        why="decided",
        tasks=20,
        planned_tasks=50,
        metric="pass_rate",
        margin=0.05,
        comparisons=[Settled(first="p/a", second="p/b", finding="second", tasks=20)],
        dropped=[],
        cells_saved=60,
        tokens_saved=None,
        cost_saved_usd=None,
        course=[Glance(tasks=20, delta=-0.6, ci=(-0.9, -0.2))],
    )
    found = reduce(imagined(matrix(project, 2, "ab"), lambda _: True)).but(stopped=stopped)
    [finding], [plot] = stop_findings(found), plots(found)["stopping"]
    assert "as soon as p/b was shown to beat p/a" in finding.support and "under 5 points" in finding.support
    assert plot["caption"].startswith("The lead of p/b over p/a") and plot["rows"][0]["ci"] == (0.2, 0.9)
