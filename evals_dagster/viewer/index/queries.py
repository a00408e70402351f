"""Finds cells and tasks in a run's index."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any
from urllib.parse import urlencode

from evals_dagster.analysis.causes import describe
from evals_dagster.analysis.history import Setup
from evals_dagster.errors import UsageError
from evals_dagster.stats.records import SPENT, Variant
from evals_dagster.viewer.index.rows import searchable
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.stored_report import stored_report

_IN = "IN (SELECT value FROM json_each(:{}))"
_STATUSES = {"retried": "retries > 0", "refused": "refused", "running": f"id {_IN.format('running')}"}
_CONDITIONS = {
    "variant": "variant = :variant_position",
    "cause": "cause = :cause",
    "group": "task IN (SELECT task FROM groups WHERE name = :group)",
    "task": "task IN (SELECT position FROM tasks WHERE id = :task)",
    "suspects": f"task IN (SELECT position FROM tasks WHERE id {_IN.format('suspect_tasks')})",
    "q": """(instr(id, lower(:q)) OR task IN (SELECT position FROM task_texts WHERE instr(text, :sought))
        OR position IN (SELECT position FROM texts WHERE instr(text, :sought)))""",
    "min": "{value} >= :least",
    "max": "{value} <= :most",
}
_ORDERS = {"newest": "finished_at DESC", "highest": "{value} DESC", "lowest": "{value} NULLS LAST"}
_TASK_ORDERS = {"spread": "max(merit) - min(merit) DESC", "hardest": "avg(merit) NULLS LAST"}
_SHOWN = "id task variant repetition status cause tokens seconds cost retries refused answer why value groups"


@dataclass(frozen=True)
class CellFilter:
    """As an address holds it. What is empty does not apply."""

    q: str = ""
    status: str = ""
    variant: str = ""
    cause: str = ""
    group: str = ""
    task: str = ""
    suspects: str = ""
    metric: str = ""
    min: str = ""
    max: str = ""
    sort: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "CellFilter":
        return cls(**{field.name: query.get(field.name, "").strip() for field in fields(cls)})

    def query(self, **more: object) -> str:
        """With its question mark, or empty."""
        given = urlencode({name: value for name, value in (asdict(self) | more).items() if value})
        return given and f"?{given}"


def shown_metric(index: RunIndex, chosen: CellFilter) -> str:
    """The one that the cells are bounded and sorted by."""
    return chosen.metric or index.database.fact("leading_metric") or "tokens"


def matching(index: RunIndex, chosen: CellFilter) -> list[int]:
    """The positions of the cells, in the filter's order."""
    report = stored_report(index).figures if chosen.suspects else None
    suspects = tuple(each.task for each in report.suspects) if report else ()
    inputs = chosen, suspects, chosen.status == "running" and index.activity
    return index.remembered("matching", inputs, lambda: _matching(index, chosen, suspects))


def _matching(index: RunIndex, chosen: CellFilter, suspects: Sequence[str]) -> list[int]:
    chosen = replace(chosen, metric=shown_metric(index, chosen))
    labels = [variant["label"] for variant in index.database.fact("variants")]
    conditions = [condition for name, condition in _CONDITIONS.items() if getattr(chosen, name)]
    if chosen.status:
        conditions.append(_STATUSES.get(chosen.status, "status = :status"))
    order = [_ORDERS[chosen.sort], "position"] if chosen.sort in _ORDERS else ["position"]
    query = f"SELECT position FROM cells WHERE {' AND '.join(conditions) or 1} ORDER BY {', '.join(order)}"
    values = asdict(chosen) | {
        "variant_position": labels.index(chosen.variant) if chosen.variant in labels else None,
        "running": json.dumps(list(index.activity.cells)),
        "suspect_tasks": json.dumps(suspects),
        "sought": searchable([chosen.q]),
        "least": _bound(chosen.min),
        "most": _bound(chosen.max),
    }
    return index.database.column(query.format(value=_value_of(chosen.metric)), values)


def _bound(text: str) -> float | None:
    try:
        if not text or math.isfinite(float(text)):
            return float(text) if text else None
    except ValueError:
        pass
    raise UsageError(f'the bound "{text}" is not a number; write one such as 0.5')


def _value_of(metric: str | None) -> str:
    """In SQL, where :metric is its name."""
    if metric in SPENT:
        return str(metric)
    return "(SELECT value FROM metrics WHERE metrics.position = cells.position AND name = :metric)"


def cells_at(index: RunIndex, positions: Sequence[int], metric: str | None) -> list[dict[str, Any]]:
    """As the pages' scripts take them."""
    labels = [variant["label"] for variant in index.database.fact("variants")]
    query = f"""
        SELECT cells.id, tasks.id, variant, repetition, status, cause, tokens, seconds, cost, retries, refused,
            answer, why, {_value_of(metric)}, (SELECT json_group_array(name) FROM groups WHERE task = cells.task)
        FROM json_each(:positions) AS wanted JOIN cells ON cells.position = wanted.value
        JOIN tasks ON tasks.position = task LEFT JOIN excerpts ON excerpts.position = cells.position
        ORDER BY wanted.key
    """
    rows = index.database.rows(query, {"positions": json.dumps(list(positions)), "metric": metric})
    cells = [dict(zip(_SHOWN.split(), row, strict=True)) for row in rows]
    for cell in cells:
        cell.update(variant=labels[cell["variant"]], groups=json.loads(cell["groups"]))
        cell["cause"] = describe(cell["cause"]) if cell["cause"] else None
        if cell["id"] in index.activity.cells and cell["status"] in ("missing", "invalid", "damaged"):
            cell.update(status="running", cause=None, why=None)
    return cells


def ordered_tasks(index: RunIndex, order: str) -> list[int]:
    metric = index.database.fact("leading_metric")
    if order not in _TASK_ORDERS:
        return index.database.column("SELECT position FROM tasks")
    merit = "CASE status WHEN 'pass' THEN 1 WHEN 'fail' THEN 0 END"
    if metric:
        sign = "-" if index.database.fact("metrics")[metric] == "lower" else ""
        merit = f"coalesce({merit}, {sign}{_value_of(metric)})"
    query = f"""
        SELECT task FROM (SELECT task, avg({merit}) AS merit FROM cells GROUP BY task, variant)
        GROUP BY task ORDER BY {_TASK_ORDERS[order]}, task
    """
    return index.remembered("tasks", order, lambda: index.database.column(query, {"metric": metric}))


def tasks_at(index: RunIndex, positions: Sequence[int]) -> list[dict[str, Any]]:
    """Each with its cells."""
    database, values = index.database, {"tasks": json.dumps(list(positions))}
    own = database.column(f"SELECT position FROM cells WHERE task {_IN.format('tasks')} ORDER BY 1", values)
    cells = defaultdict(list)
    for cell in cells_at(index, own, database.fact("leading_metric")):
        cells[cell["task"]].append(cell)
    query = "SELECT tasks.id, prompt FROM json_each(:tasks) JOIN tasks ON position = value ORDER BY key"
    return [
        {"id": task, "prompt": prompt, "cells": cells[task]} for task, prompt in database.rows(query, values)
    ]


def cause_counts(index: RunIndex) -> list[tuple[str, int]]:
    """The commonest first."""
    query = """
        SELECT cause, count(*) FROM cells WHERE status IN ('fail', 'no answer', 'invalid') AND cause IS NOT NULL
        GROUP BY cause ORDER BY 2 DESC, 1
    """
    return index.remembered("causes", None, lambda: index.database.rows(query))


def setup_of(index: RunIndex) -> Setup:
    """What the run's valid cells were asked and scored by."""
    database = index.database
    variants = [" ".join(each[axis] for axis in Variant._fields) for each in database.fact("variants")]
    rows = database.rows(
        "SELECT tasks.id, variant, generation, grading FROM cells JOIN tasks ON tasks.position = task "
        "WHERE repetition = 1 AND status IN ('pass', 'fail', 'unscored', 'no answer')"
    )
    return Setup.model_construct(
        tasks=set(database.column("SELECT id FROM tasks")),
        hashes={f"{task} {variants[n]}": (generation, grading) for task, n, generation, grading in rows},
    )
