"""Shows how far a stage has come: in tags, which the list of runs shows, and in the run's log."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import dagster as dg

from evals_dagster.assets.graph import PASS_RATES_TAG, PROGRESS_TAG
from evals_dagster.assets.inputs import known
from evals_dagster.assets.metadata import view_link
from evals_dagster.assets.outline import Outline
from evals_dagster.engine.events import StageStarted, WorkDone
from evals_dagster.resources.internals import EngineEventData
from evals_dagster.spec.addresses import run_path

_SECONDS_BETWEEN_UPDATES = 5


class Progress:
    def __init__(
        self, context: dg.AssetExecutionContext, outline: Outline, run_id: str, started: StageStarted
    ) -> None:
        self._context, self._outline, self._run_id = context, outline, run_id
        self._total = sum(started.lanes.values())
        self._noun = "cells" if started.stage == "cell_outputs" else started.stage
        self._statuses = Counter[str]()
        self._grades: dict[str, Counter[str]] = defaultdict(Counter)
        """By variant, its passes and fails."""
        self._usd: float | None = None
        self._written: dict[str, str] = {}
        self.write()

    def advance(self, done: WorkDone) -> None:
        self._statuses[done.status] += 1
        self._usd = done.stage_usd
        if done.status in ("pass", "fail"):
            self._grades[self._outline.cells[done.key].experiment][done.status] += 1
        if time.monotonic() - self._written_at >= _SECONDS_BETWEEN_UPDATES:
            self.write()

    def write(self) -> None:
        self._written_at: float = time.monotonic()
        if not self._total or (tags := self._tags()) == self._written:
            return
        self._written = tags
        instance, run = self._context.instance, self._context.run
        instance.add_run_tags(run.run_id, tags)
        details = EngineEventData(progress_details(tags, self._outline.id, self._run_id))
        instance.report_engine_event(tags[PROGRESS_TAG], run, details, step_key=self._context.op_def.name)

    def _tags(self) -> dict[str, str]:
        counts = "".join(f", {count:,} {status}" for status, count in sorted(self._statuses.items()))
        cost = f"; ${self._usd:,.4f} so far" if self._usd else ""
        tags = {
            PROGRESS_TAG: f"{self._noun}: {self._statuses.total():,} of {self._total:,} done{counts}{cost}"
        }
        if self._grades:
            tags[PASS_RATES_TAG] = "; ".join(
                f"{variant}: {grades['pass']:,} of {grades.total():,} ({grades['pass'] / grades.total():.0%})"
                for variant, grades in sorted(self._grades.items())
            )
        return tags


def progress_details(tags: Mapping[str, str], experiment_id: str, run_id: str) -> dict[str, Any]:
    """What a log shows below the count in these tags."""
    return known(
        {"passed_so_far": tags.get(PASS_RATES_TAG), "live_view": view_link(run_path(experiment_id, run_id))}
    )
