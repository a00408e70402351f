"""Labels in tables: the blind rows that a rater fills in, and reading a filled table."""

from collections.abc import Iterable, Iterator

from evals_dagster.errors import UsageError, suggest
from evals_dagster.labelling.material import material_of
from evals_dagster.labelling.queue import queue_of
from evals_dagster.labelling.saving import Mark
from evals_dagster.limits import NOTE_CHARACTERS
from evals_dagster.planning.rows.row import Row, Rows
from evals_dagster.records import LabelSource, LabelValue
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import short
from evals_dagster.spec.templates import column_name, typed
from evals_dagster.store.evidence import Evidence
from evals_dagster.views.text import text_of

COLUMNS = ("cell_id", "pass", "note")
BLIND_COLUMNS = ("cell_id", "task", "expected", "answer", "pass", "note")
_BLIND_PREFIX = "answer_"
"""No cell's id holds an underscore."""
_SPELLINGS: dict[LabelValue, tuple[str, ...]] = {
    "right": ("yes", "y", "true", "pass", "passed", "1", "1.0", "right", "correct"),
    "wrong": ("no", "n", "false", "fail", "failed", "0", "0.0", "wrong", "incorrect"),
    "cannot_tell": ("cannot tell", "can't tell", "can\u2019t tell", "unsure"),
}
_VALUES = {spelling: value for value, spellings in _SPELLINGS.items() for spelling in spellings}
_HOW = 'write yes or no (or true/false, pass/fail, 1/0), or "cannot tell"'


def blind_rows(evidence: Evidence, cells: Iterable[Cell]) -> Iterator[dict[str, str]]:
    """A cell's id would name its variant, so each row has the id of its answer, which `marks_in` also takes."""
    for material in filter(None, (material_of(evidence, cell) for cell in cells)):
        texts = (
            _blind_id(material.digest),
            text_of([*material.instruction, *material.source]),
            text_of(material.guidance),
            "\n\n".join([*map(text_of, material.answer.values()), *(f"({n})" for n in material.notices)]),
        )
        yield dict(zip(BLIND_COLUMNS, (*texts, "", ""), strict=True))


def marks_in(table: Rows, evidence: Evidence, *, chosen: bool = False) -> list[Mark]:
    """Refuses the whole table at its first bad row. With `chosen`, no label counts as one from the queue."""
    for column in COLUMNS[:2]:
        if column_name(column) not in table.columns:
            raise UsageError(
                f'{table.header}: no column "{column}"; the columns are cell_id, pass and optionally note'
            )
    in_queue = set() if chosen else {cell.id for cell in queue_of(evidence)}
    by_blind_id = {_blind_id(digest): cell_id for cell_id, digest in evidence.answers.items()}
    found: dict[str, tuple[Row, Mark]] = {}
    for row in table.rows:
        name, said, note = (_text(row, column) for column in COLUMNS)
        if name.startswith(_BLIND_PREFIX) and not said and not note:
            continue  # The rater has not got that far.
        if (cell_id := by_blind_id.get(name, name)) not in evidence.answers:
            raise row.error(_why_unknown(name, evidence))
        if (value := _VALUES.get(" ".join(said.casefold().replace("_", " ").split()))) is None:
            raise row.error(
                f'pass is "{said[:60]}"; {_HOW}' if said else f"pass is empty; {_HOW}, or remove the row"
            )
        if len(note) > NOTE_CHARACTERS:
            raise row.error(f"the note is over {NOTE_CHARACTERS:,} characters; shorten it")
        source: LabelSource = "queue" if cell_id in in_queue else "chosen"
        mark = Mark(cell_id, evidence.answers[cell_id], value, note, source)
        first, earlier = found.setdefault(cell_id, (row, mark))
        if earlier.value != value or (note and note != earlier.note):
            raise row.error(f"{name} is labelled differently at {first.origin}; keep one row")
    if not found:
        raise UsageError(f"{table.header}: the column pass is empty in every row; {_HOW}")
    return [mark for _, mark in found.values()]


def _blind_id(answer_digest: str) -> str:
    return _BLIND_PREFIX + short(answer_digest, 16)


def _text(row: Row, column: str) -> str:
    found = [value for title, value in row.values.items() if column_name(title) == column_name(column)]
    if len(found) > 1:
        raise row.error(f'the column "{column}" is given twice; keep one')
    return str(typed(found[0])).strip() if found and found[0] is not None else ""


def _why_unknown(name: str, evidence: Evidence) -> str:
    if not name:
        return "cell_id is empty; fill it in, or remove the row"
    if name.startswith(_BLIND_PREFIX):
        return f"this run does not hold {name[:60]}, which may have been replaced; check --run-id, or remove the row"
    if name in evidence.plan.cells:
        return f"the cell {name} is missing, stale or invalid; `evals run` it first, or remove the row"
    return f'no cell "{name[:200]}" in this run; {suggest(name[:200], list(evidence.answers)[:5000])}'
