"""The published runs still verify, which also pins the stored formats."""

import pytest

from evals_dagster import __version__
from evals_dagster.provenance.report_checks import compare_reports
from evals_dagster.store.published import FIGURES, PAGES
from tests.support.project import REPOSITORY

REPORTS = REPOSITORY / "reports/evals"
SIGNED = sorted(path.parent for path in REPORTS.glob("*/evals.key.pub"))


def test_there_is_a_published_run():
    assert SIGNED


@pytest.mark.parametrize("run", SIGNED, ids=lambda run: run.name)
@pytest.mark.system
def test_a_published_run_verifies_and_the_report_beside_it_has_the_verified_figures(project, run):
    project.evals("verify", run / "bundles", "--key", run / "evals.key.pub", "--regrade", "--report", "fresh")
    published, fresh = (
        {name: (directory / name).read_bytes() for name in (FIGURES, *PAGES)}
        for directory in (run, project.directory / "fresh")
    )
    compare_reports(published, fresh, __version__, is_this_build=False)
