"""The results of a run that enter its figures, as the frames that the statistics take."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from evals_dagster.analysis.measures import (
    CellMetrics,
    metrics_due_to_invalid,
    metrics_frame,
    scorers_metrics,
    variant_of,
)
from evals_dagster.analysis.scorer_audit import RunLabels
from evals_dagster.analysis.votes import votes_frame
from evals_dagster.spec.copies import originals_of_copies
from evals_dagster.stats.records import SPENT
from evals_dagster.stats.tallies import AXES
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Sample:
    evidence: Evidence
    planned: Set[str]
    """The ids of the cells that the run should have. A stopping rule's skipped cells are not among them."""
    outputs: Mapping[str, Stored]
    """By cell id, graded or not."""
    results: Mapping[str, Stored]
    """The outputs that are graded or invalid."""
    stub: bool
    """Stub records never mix with real ones: they are counted only in a run that has no real cell."""
    metrics: CellMetrics
    """What the scorers gave each valid cell."""
    metrics_due: CellMetrics
    """What they would have given each invalid cell, whose values are unknown."""
    labels: RunLabels | None

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        """The records that stand under the evidence's plan."""
        return cls._of(evidence, evidence.outputs, evidence.results)

    @classmethod
    def of_all_stored(cls, evidence: Evidence) -> Self:
        """For a run whose own plan is lost: also cells that were made from other files than the evidence's.

        Where a variant has current results on a task, older ones that are left beside them do not count.
        """
        plan, groups = evidence.plan, defaultdict(list)
        skipped = (plan.whole or plan).cells.keys() - plan.cells.keys()
        for cell_id in (each for each in evidence.store.cell_ids() if each not in skipped):
            if result := evidence.outputs.get(cell_id) or evidence.store.result(cell_id):
                groups[result.experiment.task_id, variant_of(result)].append(result)
        kept = ([r for r in group if r.cell_id in evidence.results] or group for group in groups.values())
        outputs = {result.cell_id: result for group in kept for result in group}
        graded = {cell_id: r for cell_id, r in outputs.items() if r.status_word != "ungraded"}
        return cls._of(evidence, outputs, graded)

    @classmethod
    def _of(cls, evidence: Evidence, outputs: Mapping[str, Stored], results: Mapping[str, Stored]) -> Self:
        plan, stub = evidence.plan, bool(outputs) and all(result.run.stub for result in outputs.values())
        metrics, due = scorers_metrics(plan.tasks, results.values()), {}
        if evidence.rules.invalid_cannot_decide:
            due = metrics_due_to_invalid(plan.tasks, results.values(), metrics)
        return cls(evidence, plan.cells.keys(), outputs, results, stub, metrics, due, RunLabels.of(evidence))

    def without(self, cell_ids: Set[str]) -> Self:
        outputs = {name: result for name, result in self.outputs.items() if name not in cell_ids}
        results = {name: result for name, result in outputs.items() if name in self.results}
        return replace(self, planned=self.planned - cell_ids, outputs=outputs, results=results)

    @cached_property
    def counted(self) -> list[Stored]:
        """Invalid ones included."""
        return [result for result in self.results.values() if result.run.stub == self.stub]

    @cached_property
    def valid(self) -> list[Stored]:
        return [result for result in self.counted if result.outcome.status != "invalid"]

    @cached_property
    def cells(self) -> pd.DataFrame:
        unchecked = {task.id for task in self.evidence.plan.tasks if not task.is_scored}
        must_survive = self.evidence.rules.invalid_cannot_decide

        def row(result: Stored) -> tuple[object, ...]:
            task, outcome, session = result.experiment.task_id, result.outcome, result.execution.session
            # On a task with no check an agent can fail but never pass, so such a task stays out of pass rates.
            is_unscored = (
                task in unchecked and outcome.status == "fail" and outcome.failure_class != "benchmark"
            )
            return (
                result.cell_id,
                task,
                *variant_of(result),
                "unscored" if is_unscored else outcome.status,
                outcome.visible_pass,
                must_survive and outcome.status == "invalid" and task not in unchecked,
                session.usage.total_tokens,
                session.cost_usd,
                session.wall_clock_seconds,
            )

        columns = ["cell_id", "task", *AXES, "status", "visible_pass", "in_doubt", *SPENT]
        frame = self._without_copies(pd.DataFrame(list(map(row, self.counted)), columns=columns))
        return self.labels.added_to(frame, self.results) if self.labels else frame

    def measures(self) -> pd.DataFrame:
        """Not kept, since it has several rows for every cell."""
        frame = metrics_frame(self.counted, self.metrics | self.metrics_due)
        doubted = frame["cell_id"].isin(list(self.metrics_due)).to_numpy(dtype=bool)
        frame["in_doubt"], frame["value"] = doubted, frame["value"].mask(doubted)
        return self._without_copies(frame)

    @cached_property
    def votes(self) -> pd.DataFrame:
        statuses = dict(zip(self.cells["cell_id"].tolist(), self.cells["status"].tolist(), strict=True))
        return self._without_copies(votes_frame(self.evidence, self.planned, statuses, stub=self.stub))

    @cached_property
    def votes_given(self) -> pd.DataFrame:
        """Without the rows that stand for votes which nobody could give."""
        return self.votes[~self.votes["lost"].astype(bool)]

    @cached_property
    def originals(self) -> dict[str, str]:
        """By the id of a task that is a copy, the task that it counts as."""
        return originals_of_copies(self.evidence.plan) if self.evidence.rules.copies_are_one_task else {}

    def _without_copies(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The task is the unit of every interval, and a copy of one tells nothing of other tasks."""
        if originals := self.originals:
            frame["task"] = (
                frame["task"].map(lambda task: originals.get(task, task)).astype(frame["task"].dtype)
            )
        return frame
