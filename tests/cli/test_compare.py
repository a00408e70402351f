"""`evals compare`, and bundles as a baseline."""

import shutil

import pytest

from tests.support.edits import compared, rates, run_edit, start


def test_every_flip_is_listed_with_both_answers_after_the_counts_and_the_prompts_diff(project):
    start(project, rows=91)
    run_edit(project, 0, 79)
    run_edit(project, 79, 91)
    printed = project("compare", "--previous").out
    assert "Tasks that got worse (of 79 worse and 12 better)" in printed
    assert "-Know 0 to 79.\n+Know 79 to 91." in printed
    rows = [line.split() for line in printed.splitlines() if line.startswith("sum-")]
    assert len(rows) == 91 and ["sum-90", "0%", "100%", "unsure", "of", "0-79", "90"] in rows

    markdown = project("compare", "--previous", "--format", "markdown").out
    assert "```diff\n@@" in markdown and "Left out here: 29 rows." in markdown and "| sum-90 |" in markdown


def test_a_prompt_and_an_answer_stay_text(project):
    project.server.script = lambda call: "4" if "2 + 2" in call.prompt else "\x1b[2J| <b>@all</b>"
    project("run")
    project.task(prompt="````\n# \x1b[2JHeading")
    project("run")
    assert "\x1b" not in project("compare", "--previous").out
    markdown = project("compare", "--previous", "--format", "markdown").out
    assert "`````diff\n" in markdown and "\x1b" not in markdown and "<b>" not in markdown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the run to compare with, or give --previous"),
        (["main", "--previous"], "but not both"),
        (["@3"], "has no version 3; it is at version 1"),
        (["@1"], "would be compared with itself"),
    ],
)
def test_a_side_that_cannot_be_is_refused(project, arguments, message):
    project("run")
    assert message in project("compare", *arguments, code=2).err


def test_bundles_are_a_baseline_once_they_verify(project):
    start(project, rows=8)
    run_edit(project, 0, 8, command="all")
    assert "compared with itself" in project("gate", "--baseline", "runs/exp/default/bundles", code=2).err
    kept = shutil.copytree(project.run_directory() / "bundles", project.directory / "kept/bundles")
    shutil.rmtree(project.directory / "runs")

    run_edit(project, 0, 1)
    printed = project("gate", "--baseline", "kept/bundles", code=1).out
    assert "PASS  the baseline is fit to compare with" in printed and "Worse on sum-1" in printed
    found = compared(project, "kept")
    assert rates(found) == [(1, 0.125, 8)] and found["tasks"][0]["baseline_answer"] == "1"

    next(kept.glob("sum-1*.tar.gz")).unlink()
    assert "the bundles in kept/bundles do not verify" in project("gate", "--baseline", "kept", code=1).err
