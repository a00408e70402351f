"""Where a run stands, from its index: its counts, each variant's figures, and what it has cost."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from evals_dagster.pace import seconds_left
from evals_dagster.report.model import Reduction
from evals_dagster.stats.intervals import task_rate
from evals_dagster.stats.metrics import summary as metric_summary
from evals_dagster.stats.readings import readings
from evals_dagster.stats.records import Variant, VariantEntry
from evals_dagster.viewer.index.database import Database
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.stored_report import stored_report

_TO_COME = ("unread", "missing", "skipped")
# How many of a variant's tasks have each score. A task is the unit of every interval.
_SCORES = """
SELECT variant, passes, trials, invalid, missing, count(*) FROM (
    SELECT variant, sum(status = 'pass') AS passes, sum(status IN ('pass', 'fail')) AS trials,
        sum(status = 'invalid') AS invalid, sum(status IN ('missing', 'ungraded', 'damaged')) AS missing
    FROM cells GROUP BY variant, unit
) GROUP BY 1, 2, 3, 4, 5
"""
# As in the report, a cell that gave no answer earns 0 of a score.
_MEASURES = """
SELECT variant, unit, repetition, coalesce(value, 0), weight FROM cells
LEFT JOIN metrics ON metrics.position = cells.position AND name = :metric
WHERE status != 'skipped' AND (value IS NOT NULL OR (status IN ('fail', 'no answer') AND :better = 'higher'))
"""


@dataclass(frozen=True)
class RunStatus:
    run_id: str
    question: str | None
    statuses: Counter[str]
    is_running: bool
    is_indexed: bool
    finished_at: float | None
    tokens: int
    usd: float
    unpriced_calls: int
    variants: list[VariantEntry]
    """Those of the report while it is current. Empty until the run is indexed."""
    metric: str | None
    """It stands for the variants where no cell passes or fails."""
    report: Reduction | None
    is_report_current: bool
    setup: dict[str, dict[str, str]]

    @property
    def planned(self) -> int:
        return self.statuses.total() - self.statuses["skipped"]

    @property
    def done(self) -> int:
        return sum(count for status, count in self.statuses.items() if status not in _TO_COME)

    @property
    def state(self) -> str:
        if self.is_running:
            return "running"
        if not self.is_indexed:
            return "reading"
        if self.done < self.planned:
            return "unfinished"
        return next((word for word in ("stub", "ungraded") if self.statuses[word]), "finished")


def status_of(index: RunIndex) -> RunStatus:
    database = index.database
    statuses = index.remembered("statuses", None, lambda: _statuses(database))
    is_indexed = not statuses["unread"] and index.is_spending_read
    report, is_current = stored_report(index) if is_indexed else (None, False)
    if report and is_current:
        variants = [] if report.stub else report.variants
    else:
        variants = index.remembered("variants", None, lambda: _variants(database)) if is_indexed else []
    ((tokens, usd, unpriced),) = database.rows(
        "SELECT total(tokens), total(usd), total(unpriced) FROM spending"
    )
    return RunStatus(
        run_id=index.store.run_id,
        question=database.fact("question"),
        statuses=statuses,
        is_running=index.activity.is_running,
        is_indexed=is_indexed,
        finished_at=database.column("SELECT max(finished_at) FROM cells")[0],
        tokens=int(tokens),
        usd=usd,
        unpriced_calls=int(unpriced),
        variants=variants,
        metric=database.fact("leading_metric"),
        report=report,
        is_report_current=is_current,
        setup=database.fact("setup"),
    )


def time_left(index: RunIndex) -> float | None:
    """In seconds, for the slowest provider to make all its missing cells. Under a stopping rule nobody knows."""
    database = index.database
    if not index.activity.is_running or database.fact("has_stopping_rule"):
        return None
    begun = [each.started_at for each in index.store.invocations() if each.stage == "cells"]
    start = datetime.fromisoformat(max(begun)).timestamp() if begun else time.time()
    providers, finished = database.fact("providers"), defaultdict(list)
    missing: Counter[str] = Counter()
    for variant, at in database.rows(
        "SELECT variant, finished_at FROM cells WHERE finished_at >= ? ORDER BY 2", [start]
    ):
        finished[providers[variant]].append(at - start)
    for variant, count in database.rows(
        "SELECT variant, count(*) FROM cells WHERE status = 'missing' GROUP BY 1"
    ):
        missing[providers[variant]] += count
    times = [seconds_left(finished[name], time.time() - start, count) for name, count in missing.items()]
    return None if None in times else max(filter(None, times), default=None)


def _statuses(database: Database) -> Counter[str]:
    return Counter(dict(database.rows("SELECT status, count(*) FROM cells GROUP BY status")))


def _variants(database: Database) -> list[VariantEntry]:
    entries = [VariantEntry(**each) for each in database.fact("variants")]
    scores, metrics = np.array(database.rows(_SCORES), dtype=int), _leading_metric(database, entries)
    for position, entry in enumerate(entries):
        own = scores[scores[:, 0] == position]
        passes, trials, invalid, missing = np.repeat(own[:, 1:-1], own[:, -1], axis=0).T
        rate = task_rate(passes[trials > 0] / trials[trials > 0], trials[trials > 0].astype(float))
        entries[position] = entry.but(
            pass_rate=rate.value,
            ci=rate.ci,
            n=rate.n,
            unit=rate.unit,
            invalid=int(invalid.sum()),
            missing=int(missing.sum()),
            metrics=metrics.get(entry.variant, {}),
        )
    return entries


def _leading_metric(database: Database, entries: list[VariantEntry]) -> dict[Variant, dict[str, object]]:
    if not (name := database.fact("leading_metric")):
        return {}
    better = database.fact("metrics")[name]
    rows = database.rows(_MEASURES, {"metric": name, "better": better})
    columns = ["metric", "better", *Variant._fields, "task", "repetition", "value", "weight"]
    frame = pd.DataFrame(
        [(name, better, *entries[row[0]].variant, *row[1:]) for row in rows], columns=columns
    )
    return {variant: {name: metric_summary(each)} for variant, each in readings(frame).get(name, {}).items()}
