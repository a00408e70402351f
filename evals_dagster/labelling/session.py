"""One person's way through the queue, on a page or in the terminal. The stored labels are the only progress."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from evals_dagster.errors import UsageError
from evals_dagster.labelling.material import AnswerMaterial, material_of
from evals_dagster.labelling.queue import queue_of, random_sample, unlabelled
from evals_dagster.labelling.saving import Mark, save_marks
from evals_dagster.records import Label, LabelRater, LabelSource, LabelValue
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.names import rater_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore


class AnswerReplaced(UsageError):
    """The rater labelled an answer that the run no longer holds."""


@dataclass(frozen=True)
class ShownAnswer:
    """One answer, as a rater sees it. The token stands for the cell, whose id would name the variant."""

    token: str
    material: AnswerMaterial
    value: LabelValue | None = None
    """What the rater had said, after an undo or on a chosen cell."""
    note: str = ""


class LabelProgress(NamedTuple):
    total: int
    """Answers in the queue."""
    counted: int
    """Those in its unbroken start, by any person."""
    own: int
    """This rater's labels, from the queue or not."""


class LabelSession:
    """There is no skipping, which would end the random sample. A rater who is unsure says `cannot_tell`."""

    def __init__(
        self,
        plan: Plan,
        store: RunStore,
        rater: str,
        *,
        overlap: bool = False,
        replan: Callable[[], Plan | None] = lambda: None,
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        """With `overlap`, the rater also gets what others have labelled, which shows how far they agree.

        `replan` reads the experiment's files again after a rerun. `changed` is called after each write.
        """
        self.rater = LabelRater(id=rater_name(rater))
        self._overlap, self._replan, self._changed = overlap, replan, changed
        self._read_at = store.revision(of_cells=True)
        self._evidence = Evidence(plan, store)
        self._key = secrets.token_bytes(16)
        self._shown: dict[str, Mark] = {}

    def progress(self) -> LabelProgress:
        evidence = self._current()
        counted = sum(map(len, random_sample(evidence, "person").values()))
        return LabelProgress(sum(1 for _ in queue_of(evidence)), counted, len(self._own(evidence)))

    def next(self) -> ShownAnswer | None:
        evidence = self._current()
        waiting = unlabelled(evidence, "person", self.rater if self._overlap else None)
        return next(filter(None, (self._shown_answer(evidence, cell, "queue") for cell in waiting)), None)

    def open(self, cell_id: str) -> ShownAnswer | None:
        """A cell that the rater chose. Its label is kept and shown, and enters no estimate."""
        evidence = self._current()
        cell = evidence.plan.cells.get(cell_id)
        answer = cell and self._shown_answer(evidence, cell, "chosen")
        held = next((label for label in self._own(evidence) if label.cell_id == cell_id), None)
        return replace(answer, value=held.value, note=held.note) if answer and held else answer

    def label(self, token: str, value: LabelValue, note: str = "") -> None:
        if (shown := self._shown.get(token)) is None:
            raise UsageError("that answer was not shown to this rater; reload the page")
        evidence = self._current()
        if evidence.answers.get(shown.cell_id) != shown.answer_digest:
            raise AnswerReplaced("That answer was replaced while you read it, so the label was not saved.")
        self._save(shown._replace(value=value, note=note))

    def undo(self) -> ShownAnswer | None:
        """Takes back the rater's latest label, and returns its answer."""
        evidence = self._current()
        last = max(self._own(evidence), key=lambda label: label.recorded_at, default=None)
        if last is None:
            return None
        self._save(Mark(last.cell_id, last.answer_digest, None, source=last.source))
        answer = self._shown_answer(evidence, evidence.plan.cells[last.cell_id], last.source)
        return answer and replace(answer, value=last.value, note=last.note)

    def _save(self, mark: Mark) -> None:
        if save_marks(self._evidence, self.rater, [mark]):
            self._changed()

    def _current(self) -> Evidence:
        """With every rater's labels as they are now. The cells are read again only if one has changed."""
        plan, store = self._evidence.plan, self._evidence.store
        if (revision := store.revision(of_cells=True)) != self._read_at:
            self._read_at, self._evidence = revision, Evidence(self._replan() or plan.whole or plan, store)
        self._evidence.refresh_labels()
        return self._evidence

    def _own(self, evidence: Evidence) -> list[Label]:
        return [label for label in evidence.labels if label.rater.key == self.rater.key]

    def _shown_answer(self, evidence: Evidence, cell: Cell, source: LabelSource) -> ShownAnswer | None:
        if (material := material_of(evidence, cell)) is None:
            return None
        token = hmac.new(self._key, f"{cell.id} {material.digest} {source}".encode(), "sha256").hexdigest()
        self._shown[token] = Mark(cell.id, material.digest, None, source=source)
        return ShownAnswer(token, material)
