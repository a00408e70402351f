"""The figures of a run's last report, without its cells, which would not fit in memory."""

import json
import sqlite3
from contextlib import suppress
from typing import NamedTuple

from evals_dagster.report.model import Reduction
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.store.published import FIGURES
from evals_dagster.viewer.index.run_index import RunIndex

_WITHOUT_CELLS = "SELECT json_set(CAST(? AS TEXT), '$.cells', json('[]'), '$.flaky_tasks', json('[]'))"


class StoredReport(NamedTuple):
    figures: Reduction | None
    """None if there is no report, or it cannot be read."""
    is_current: bool = False
    """Whether the run's records are still those that it was made from."""


def report_stamp(index: RunIndex) -> str:
    files, noted = index.store.files, index.store.published.noted("records")
    return digest_of(files.stamp(FIGURES) or digest_bytes(files.get(FIGURES) or b""), noted)


def stored_report(index: RunIndex) -> StoredReport:
    stamp = report_stamp(index)
    figures = index.remembered("report", stamp, lambda: _figures(index, stamp))
    return StoredReport(
        figures, bool(figures) and not index.activity.is_running and _is_current(index, stamp)
    )


def _figures(index: RunIndex, stamp: str) -> Reduction | None:
    database = index.database
    if database.fact("report_stamp") != stamp:
        text = None
        with suppress(sqlite3.OperationalError):  # It is no JSON.
            (text,) = database.column(_WITHOUT_CELLS, [index.store.published.report()])
        database.note(report_stamp=stamp, report=text)
        database.commit()
    with suppress(ValueError):
        return Reduction.model_validate_json(database.fact("report") or "")
    return None


def _is_current(index: RunIndex, stamp: str) -> bool:
    """To tell takes a read of every result, so the answer is kept until the report or a record changes."""
    database, store, inputs = index.database, index.store, json.dumps([stamp, repr(index.revision)])
    if database.fact("compared") != inputs:
        database.note(compared=inputs, is_current=store.published.noted("records") == store.records_digest())
        database.commit()
    return bool(database.fact("is_current"))
