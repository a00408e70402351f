"""Runs that are ready to be labelled."""

from evals_dagster.labelling.saving import Mark, save_marks
from evals_dagster.records import LabelRater
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

BOTH = {"model": ["p/alpha", "p/beta"]}


def run_to_label(project, tasks=4, matrix=BOTH):
    """To "Say N", alpha answers N, which passes, and beta "It is N", which fails."""
    project.dataset(tasks)
    project.experiment(matrix)
    project.server.script = lambda call: ("It is " if call.model == "beta" else "") + call.prompt.split()[-1]
    project("run")


def evidence_of(project):
    return Evidence(project.plan(), RunStore.at(project.directory / "runs", "exp", "default"))


def give(project, cells, value="right", rater="one", kind="person", source="queue"):
    """`value` may be a function of the cell."""
    evidence = evidence_of(project)
    marks = [
        Mark(cell.id, evidence.answers[cell.id], value(cell) if callable(value) else value, source=source)
        for cell in cells
    ]
    return save_marks(evidence, LabelRater(id=rater, kind=kind), marks)
