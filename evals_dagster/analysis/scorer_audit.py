"""Which labels correct a run's figures, and where they disagree with its scorers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from evals_dagster.analysis.wording import listed, shortened
from evals_dagster.labelling.queue import Labelled as LabelledAnswer
from evals_dagster.labelling.queue import labelled, queue_of, random_sample
from evals_dagster.records import LabelValue, RaterKind
from evals_dagster.stats.intervals import clustered_rate
from evals_dagster.stats.records import Entry, Labelled, Rate, Variant
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import scorers_digest

_KINDS: tuple[RaterKind, ...] = ("person", "model")
_VALUES: dict[bool | None, LabelValue] = {True: "right", False: "wrong", None: "cannot_tell"}
_NOTE_CHARACTERS = 200
FEWEST_LABELS = 10
"""Fewer correct nothing, unless they are the whole queue: cells that someone chose can start it by chance."""


class LabelledCell(Entry):
    cell_id: str
    verdict: Literal["pass", "fail", "unscored"] = Field(description="The scorers'.")
    value: LabelValue = Field(description="What most raters said; `cannot_tell` if they are evenly split.")
    counted: bool = Field(description="In the unbroken start of the random queue, and so in the estimates.")
    note: str

    @property
    def is_error(self) -> bool:
        return (self.verdict, self.value) in (("pass", "wrong"), ("fail", "right"))


class ScorerAudit(Labelled):
    """One variant's scorers against its labels. Several raters on one cell count once."""

    labels: int = Field(description="Cells of the random sample that are labelled right or wrong.")
    false_passes: int = Field(description="Those of them that passed, and are labelled wrong.")
    false_fails: int = Field(description="Those of them that failed, and are labelled right.")
    unclear: int = Field(description="Further cells of the sample, which raters could not decide.")
    before_last_edit: int = Field(description="Labels that the scorer may have been tuned on.")
    not_counted: int = Field(
        description="Labelled cells that someone chose, or that follow a gap in the queue."
    )
    cells: list[LabelledCell] = Field(description="All but those of the sample that agree with the scorers.")


class LabelsUsed(Entry):
    by: RaterKind = Field(description="People's labels if there are enough, and else a model's. Never both.")
    correct_rates: bool = Field(description="False while the random sample is too small.")
    raters: list[str]
    agreement: Rate = Field(description="How often two of them gave one cell the same label.")
    set_aside: int = Field(description="Cells labelled by the other kind of rater.")

    @property
    def name(self) -> str:
        """What to call them in a sentence."""
        return "people's labels" if self.by == "person" else f"model labels from {listed(self.raters, 3)}"


@dataclass(frozen=True)
class RunLabels:
    """Those of one kind of rater, by cell id."""

    by: RaterKind
    every: Mapping[str, LabelledAnswer]
    counted: Mapping[str, LabelledAnswer]
    set_aside: int
    are_enough: bool

    @classmethod
    def of(cls, evidence: Evidence) -> "RunLabels | None":
        if not evidence.labels:
            return None
        every = {kind: labelled(evidence, kind) for kind in _KINDS}
        found = []
        for kind in (kind for kind in _KINDS if every[kind]):
            counted = {each.cell.id: each for own in random_sample(evidence, kind).values() for each in own}
            others = sum(len(every[other]) for other in _KINDS if other != kind)
            are_enough = len(counted) >= FEWEST_LABELS or len(counted) == len(list(queue_of(evidence)))
            found.append(cls(kind, every[kind], counted, others, are_enough))
        return next((each for each in found if each.are_enough), found[0])

    def added_to(self, cells: pd.DataFrame, results: Mapping[str, Stored]) -> pd.DataFrame:
        """The columns that make the statistics correct by labels."""
        if not self.are_enough:
            return cells
        ids, counted = cells["cell_id"], self.counted.items()
        values = {name: float(each.passed) for name, each in counted if each.passed is not None}
        held_out = [name for name, each in counted if name in results and _is_held_out(each, results[name])]
        return cells.assign(
            label=ids.map(values).astype(float),
            unclear=ids.isin(list(self.counted.keys() - values.keys())),
            held_out=ids.isin(held_out),
        )

    def used(self) -> LabelsUsed:
        raters = {label.rater.id for each in self.every.values() for label in each.labels}
        return LabelsUsed(
            by=self.by,
            correct_rates=self.are_enough,
            raters=sorted(raters),
            agreement=_agreement(self.every.values()),
            set_aside=self.set_aside,
        )

    def audits(self, cells: pd.DataFrame, names: Mapping[Variant, str]) -> list[ScorerAudit]:
        found, tuned = defaultdict(list), defaultdict[Variant, int](int)
        for row in cells[cells["cell_id"].isin(list(self.every))].to_dict("records"):
            answer = self.counted.get(row["cell_id"]) or self.every[row["cell_id"]]
            variant, is_counted = (
                Variant(*answer.cell.variant.levels.values()),
                answer.cell.id in self.counted,
            )
            notes = " / ".join(filter(None, (label.note for label in answer.labels)))
            tuned[variant] += is_counted and answer.passed is not None and not row.get("held_out", True)
            found[variant].append(
                LabelledCell(
                    cell_id=answer.cell.id,
                    verdict=row["status"],
                    value=_VALUES[answer.passed],
                    counted=is_counted,
                    note=shortened(notes, _NOTE_CHARACTERS),
                )
            )
        return [_audit(variant, name, found[variant], tuned[variant]) for variant, name in names.items()]


def _is_held_out(answer: LabelledAnswer, result: Stored) -> bool:
    return all(label.scorers_digest == scorers_digest(result) for label in answer.labels)


def _audit(variant: Variant, name: str, cells: list[LabelledCell], tuned: int) -> ScorerAudit:
    counted = [each for each in cells if each.counted]
    unclear = sum(each.value == "cannot_tell" for each in counted)
    return ScorerAudit(
        **variant._asdict(),
        label=name,
        labels=len(counted) - unclear,
        false_passes=sum(each.is_error and each.verdict == "pass" for each in counted),
        false_fails=sum(each.is_error and each.verdict == "fail" for each in counted),
        unclear=unclear,
        before_last_edit=tuned,
        not_counted=len(cells) - len(counted),
        cells=[each for each in cells if each.is_error or each.value == "cannot_tell" or not each.counted],
    )


def _agreement(answers: Iterable[LabelledAnswer]) -> Rate:
    same = defaultdict(list)
    for answer in answers:
        said = [label.passed for label in answer.labels if label.passed is not None]
        for first, second in combinations(said, 2):
            same[answer.cell.task.id].append(first == second)
    sizes = np.array([len(each) for each in same.values()], dtype=float)
    return clustered_rate(np.array([np.mean(each) for each in same.values()]), sizes, sizes.sum(), "task")
