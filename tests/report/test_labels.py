"""From a file of labels to the report, through the command."""

import json

import pytest

from tests.support.labels import run_to_label


@pytest.fixture
def checked(project):
    """The scorer fails every answer of beta, and people find them all right but for one task in four."""
    run_to_label(project, 24)
    queue = project("label", "--next", "40").out.split()
    rows = (
        f"{cell},{'no' if place % 8 < 2 and 'beta' in cell else 'yes'}" for place, cell in enumerate(queue)
    )
    project.write("labels.csv", "\n".join(["cell_id,pass", *rows]))
    project("label", "--from", "labels.csv", "--rater", "one")
    return project


def test_labels_from_a_file_correct_the_report_and_the_gate(checked):
    assert "Pass rates are corrected by people's labels on 40 answers." in checked("reduce").out
    found = json.loads((checked.run_directory() / "results.json").read_text())
    beta = found["variants"][1]
    assert (beta["pass_rate"], beta["corrected"]["pass_rate"], beta["corrected"]["labels"]) == (0, 0.75, 20)
    assert [(each["false_passes"], each["false_fails"]) for each in found["scorer_audit"]] == [
        (0, 0),
        (0, 15),
    ]
    assert "the scorer alone gives 0%" in checked("gate", "--min-pass-rate", "0.7").out


def test_the_report_opens_a_cell_on_which_the_scorer_erred(checked, page):
    checked("reduce")
    page.goto((checked.run_directory() / "report.html").as_uri())
    page.click("#labels summary")
    page.click("#labels details a")
    page.wait_for_selector("dialog >> text=It is")
