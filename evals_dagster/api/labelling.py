"""`Run.to_label` and `Run.add_labels`."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_dagster.cli.progress import warn
from evals_dagster.cli.session import open_recording
from evals_dagster.engine.core import Engine
from evals_dagster.errors import UsageError
from evals_dagster.execution.options import Options
from evals_dagster.labelling.queue import unlabelled
from evals_dagster.labelling.saving import save_marks
from evals_dagster.labelling.tables import BLIND_COLUMNS, COLUMNS, blind_rows, marks_in
from evals_dagster.planning.rows.from_python import plain_rows
from evals_dagster.planning.rows.reading import read_table, table_of_rows
from evals_dagster.project import Project
from evals_dagster.records import LabelRater, RaterKind
from evals_dagster.spec.names import rater_name
from evals_dagster.store.evidence import Evidence

if TYPE_CHECKING:
    import pandas as pd


def rows_to_label(held: Evidence, count: int, kind: RaterKind) -> "pd.DataFrame":
    import pandas as pd

    if type(count) is not int or count < 1:
        raise UsageError("argument count: give a whole number, from 1 up")
    evidence = _afresh(held)
    rows = blind_rows(evidence, islice(unlabelled(evidence, kind), count))
    return pd.DataFrame(rows, columns=BLIND_COLUMNS, dtype=object)


def add_labels(held: Evidence, rows: Any, rater: str, kind: RaterKind, *, chosen: bool) -> Evidence:
    """Stores them, writes the reports again, and returns the run as it is then."""
    if isinstance(rows, str | Path):
        table = read_table(Path(rows), COLUMNS, warn)
    else:
        listed = [{"cell_id": k, "pass": v} for k, v in rows.items()] if isinstance(rows, Mapping) else rows
        table = table_of_rows(plain_rows(listed), "rows")
    evidence = _afresh(held)
    marks = marks_in(table, evidence, chosen=chosen)
    # The caller has judged the answers of its own `Run`, which a later run may have replaced.
    for mark in marks:
        if held.answers.get(mark.cell_id, mark.answer_digest) != mark.answer_digest:
            raise UsageError(
                f"the answer of {mark.cell_id} was replaced since this Run was read; load it again"
            )
    save_marks(evidence, LabelRater(id=rater_name(str(rater)), kind=kind), marks)
    engine = Engine(held.plan.whole or held.plan, held.store, Options())
    with open_recording(Project.here()) as recording, engine:
        for _ in recording.of(engine, engine.run("labels", "reduction"), is_in_ui=False):
            pass
    return _afresh(held)


def _afresh(evidence: Evidence) -> Evidence:
    evidence.store.files.refresh()
    return Evidence(evidence.plan.whole or evidence.plan, evidence.store)
