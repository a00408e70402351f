"""Turns what a rater said into stored labels."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from evals_dagster.errors import UsageError
from evals_dagster.limits import NOTE_CHARACTERS
from evals_dagster.records import Label, LabelRater, LabelSource, LabelValue, Usage
from evals_dagster.records.labels import latest_labels
from evals_dagster.store.run_store import RunStore


class Mark(NamedTuple):
    """What a rater said of one answer."""

    cell_id: str
    answer_digest: str
    value: LabelValue | None
    note: str = ""
    source: LabelSource = "queue"
    stub: bool = False
    usage: Usage | None = None


def save_marks(store: RunStore, rater: LabelRater, marks: Iterable[Mark]) -> list[Label]:
    """Returns the labels that it added. A mark that repeats the rater's last word adds none."""
    own = latest_labels(label for label in store.labels() if label.rater.key == rater.key)
    held = {(label.cell_id, label.answer_digest): label for label in own}
    added = []
    for mark in marks:
        if len(note := mark.note.strip()) > NOTE_CHARACTERS:
            raise UsageError(f"the note is over {NOTE_CHARACTERS:,} characters; shorten it")
        last = held.get((mark.cell_id, mark.answer_digest))
        # To correct a label later must not break the random sample at that place.
        source = "queue" if last and last.value and last.source == "queue" else mark.source
        if last and (last.value, last.note, last.source) == (mark.value, note, source):
            continue
        added.append(
            Label(
                **mark._asdict() | {"note": note, "source": source},
                rater=own[0].rater if own else rater,
                revision=last.revision + 1 if last else 1,
                recorded_at=datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z"),
            )
        )
    store.save_labels(added)
    return added
