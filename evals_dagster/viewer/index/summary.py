"""Where a run stands, from its index: its counts, each variant's figures, and what it has cost."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from pydantic import BaseModel

from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.scorer_audit import LabelsUsed
from evals_dagster.errors import EvalsError
from evals_dagster.pace import seconds_left
from evals_dagster.report.model import Reduction
from evals_dagster.stats.intervals import task_rate
from evals_dagster.stats.metrics import summary as metric_summary
from evals_dagster.stats.readings import readings
from evals_dagster.stats.records import Variant, VariantEntry
from evals_dagster.store.evidence import Evidence
from evals_dagster.viewer.index.database import Database
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.stored_report import stored_report

MOST_CELLS_ANALYSED = 2_000
"""An analysis reads every cell, which a page cannot wait for in a larger run."""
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


class Figures(BaseModel):
    variants: list[VariantEntry] = []
    corrected_by: LabelsUsed | None = None
    caveat: str = ""
    """What the report would allow for, and these figures do not."""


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
    figures: Figures
    """Empty until the run is indexed."""
    metric: str | None
    """It stands for the variants where no cell passes or fails."""
    report: Reduction | None
    is_report_current: bool

    @property
    def variants(self) -> list[VariantEntry]:
        return self.figures.variants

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
    if not is_indexed:
        figures = Figures()
    elif report and is_current:
        figures = Figures(variants=[] if report.stub else report.variants, corrected_by=report.corrected_by)
    elif index.activity.is_running or statuses.total() > MOST_CELLS_ANALYSED:
        figures = _counted(index)
    else:
        figures = _analysed(index, statuses)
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
        figures=figures,
        metric=database.fact("leading_metric"),
        report=report,
        is_report_current=is_current,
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


def _analysed(index: RunIndex, statuses: Counter[str]) -> Figures:
    """The figures that a report would give now. They are kept until a record changes."""
    database, inputs = index.database, repr((index.revision, sorted(statuses.items())))
    if database.fact("analysed") != inputs:
        try:
            run = Analysis.of(Evidence(index.plan.load(), index.store))
            figures = Figures(variants=[] if run.sample.stub else run.variants, corrected_by=run.corrected_by)
        except (EvalsError, OSError):  # The damaged cell shows its error, and the others still count.
            figures = _counted(index)
        database.note(analysed=inputs, figures=figures.model_dump(mode="json"))
        database.commit()
    return Figures.model_validate(database.fact("figures"))


def _counted(index: RunIndex) -> Figures:
    """From the index alone, which is quick at any size."""
    left_out = []
    if index.store.has("labels"):
        left_out.append("the labels")
    if index.database.fact("has_stopping_rule"):
        left_out.append("the stopping rule")
    caveat = f"These figures do not allow for {' or '.join(left_out)}. The run's next report will."
    variants = index.remembered("variants", None, lambda: _variants(index.database))
    return Figures(variants=variants, caveat=caveat if left_out else "")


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
