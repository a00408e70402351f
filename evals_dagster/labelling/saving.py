"""Turns what a rater said into stored labels."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from evals_dagster.errors import RaterError
from evals_dagster.limits import NOTE_CHARACTERS
from evals_dagster.records import Label, LabelRater, LabelSource, LabelValue, Usage
from evals_dagster.redaction import redacted
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import scorers_digest


class Mark(NamedTuple):
    """What a rater said of one answer."""

    cell_id: str
    answer_digest: str
    value: LabelValue | None
    note: str = ""
    source: LabelSource = "queue"
    usage: Usage | None = None


def save_marks(evidence: Evidence, rater: LabelRater, marks: Iterable[Mark]) -> list[Label]:
    """Returns the labels that it added. A mark that repeats the rater's last word adds none."""
    store = evidence.store
    # Ann and ann are one person, who keeps the first spelling.
    rater = next((label.rater for label in evidence.labels if label.rater.key == rater.key), rater)
    added = []
    for mark in marks:
        if len(note := redacted(mark.note.strip())) > NOTE_CHARACTERS:
            raise RaterError(f"the note is over {NOTE_CHARACTERS:,} characters; shorten it")
        last = store.last_label(rater, mark.cell_id, mark.answer_digest)
        # To correct a label later must not break the random sample at that place.
        source = "queue" if last and last.value and last.source == "queue" else mark.source
        if last and (last.value, last.note, last.source) == (mark.value, note, source):
            continue
        result = evidence.entries[mark.cell_id]
        added.append(
            Label(
                **mark._asdict() | {"note": note, "source": source},
                rater=rater,
                revision=last.revision + 1 if last else 1,
                scorers_digest=last.scorers_digest if last else scorers_digest(result),
                stub=result.run.stub,
                recorded_at=datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z"),
            )
        )
    store.save_labels(added)
    return added
