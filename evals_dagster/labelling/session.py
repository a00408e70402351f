"""One person's way through the queue, on a page or in the terminal. The stored labels are the only progress."""

import hmac
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from evals_dagster.errors import RaterError
from evals_dagster.labelling.material import AnswerMaterial, material_of
from evals_dagster.labelling.queue import queue_of, random_sample, unlabelled
from evals_dagster.labelling.saving import Mark, save_marks
from evals_dagster.records import Label, LabelRater, LabelSource, LabelValue
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.names import rater_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

_SECONDS_RESERVED = 120
"""After this long, an answer that a rater has open goes to others too, lest it leave a gap in the sample."""


class AnswerReplaced(RaterError):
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
    left: int
    """Answers that this rater may yet be shown."""


class OpenAnswers:
    """The answer that each rater has on the screen, so that raters who work at once get different ones."""

    def __init__(self) -> None:
        self._by_rater: dict[LabelRater, tuple[str, float]] = {}

    def reserve(self, rater: LabelRater, cell_id: str) -> None:
        self._by_rater[rater] = cell_id, time.monotonic() + _SECONDS_RESERVED

    def of_others(self, rater: LabelRater) -> set[str]:
        now = time.monotonic()
        return {cell for other, (cell, until) in self._by_rater.items() if other != rater and until > now}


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
        key: bytes | None = None,
        open_answers: OpenAnswers | None = None,
    ) -> None:
        """With `overlap`, the rater also gets what others have labelled, which shows how far they agree.

        `replan` reads the experiment's files again after a rerun. `changed` is called after each write.
        Under the same `key`, tokens outlive this session. Raters who work at once share `open_answers`.
        """
        self.rater = LabelRater(id=rater_name(rater))
        self._overlap, self._replan, self._changed = overlap, replan, changed
        self._read_at = store.revision(of_cells=True)
        self._evidence = Evidence(plan, store)
        self._key = key or secrets.token_bytes(16)
        self._open_answers = open_answers or OpenAnswers()
        self._shown: dict[str, Mark] = {}

    def progress(self) -> LabelProgress:
        evidence = self._current()
        counted = sum(map(len, random_sample(evidence, "person").values()))
        total, left = (sum(1 for _ in cells) for cells in (queue_of(evidence), self._waiting(evidence)))
        return LabelProgress(total, counted, len(self._own(evidence)), left)

    def next(self) -> ShownAnswer | None:
        evidence, taken = self._current(), self._open_answers.of_others(self.rater)
        for cell in sorted(self._waiting(evidence), key=lambda cell: cell.id in taken):
            if answer := self._shown_answer(evidence, cell, "queue"):
                return answer
        return None

    def label(self, token: str, value: LabelValue, note: str = "") -> None:
        evidence = self._current()
        shown = self._shown.get(token) or self._shown_before_a_restart(evidence, token)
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

    def _waiting(self, evidence: Evidence) -> Iterator[Cell]:
        return unlabelled(evidence, "person", self.rater if self._overlap else None)

    def _own(self, evidence: Evidence) -> list[Label]:
        return [label for label in evidence.labels if label.rater.key == self.rater.key]

    def _shown_answer(self, evidence: Evidence, cell: Cell, source: LabelSource) -> ShownAnswer | None:
        if (material := material_of(evidence, cell)) is None:
            return None
        mark = Mark(cell.id, material.digest, None, source=source)
        self._shown[token := self._token(mark)] = mark
        self._open_answers.reserve(self.rater, cell.id)
        return ShownAnswer(token, material)

    def _shown_before_a_restart(self, evidence: Evidence, token: str) -> Mark:
        for cell_id, digest in evidence.answers.items():
            for source in get_args(LabelSource):
                if self._token(mark := Mark(cell_id, digest, None, source=source)) == token:
                    return mark
        raise RaterError("that answer has been replaced, or was not shown to this rater; reload the page")

    def _token(self, mark: Mark) -> str:
        subject = f"{self.rater.key} {mark.cell_id} {mark.answer_digest} {mark.source}"
        return hmac.new(self._key, subject.encode(), "sha256").hexdigest()
