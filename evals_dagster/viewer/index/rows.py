"""What the index keeps of one cell."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from evals_dagster.analysis.causes import BY_SCORER, CauseFinder
from evals_dagster.analysis.measures import is_refusal, scorers_metrics
from evals_dagster.errors import EvalsError
from evals_dagster.records import Grade, Measure, Result
from evals_dagster.report.cell_blocks import grade_blocks, outcome_blocks, shown_status, transcript_blocks
from evals_dagster.report.frames import error_of
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import short
from evals_dagster.store.run_store import RESULT, RunStore
from evals_dagster.store.standing import is_generated, is_graded

SEARCHED_CHARACTERS = 1_000_000
_EXCERPT_CHARACTERS = 200


class CellRow(NamedTuple):
    status: str
    cause: str | None = None
    finished_at: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    cost: float | None = None
    retries: int = 0
    refused: bool = False
    generation: str | None = None
    grading: str | None = None
    """With `generation`, the start of the result's hash."""


class CellReading(NamedTuple):
    row: CellRow
    answer: str | None = None
    why: str | None = None
    """Its error, or what its scorer read and expected."""
    text: bytes = b""
    metrics: Mapping[str, Measure] = MappingProxyType({})


def read_cell(store: RunStore, cell: Cell, data: bytes | None) -> CellReading:
    """`data` is its result.json. One that was made under another plan counts as missing."""
    try:
        result = None if data is None else Result.model_validate_json(data)
        if result is None or not is_generated(cell, result):
            return CellReading(CellRow("missing"))
        return _reading(store, cell, result)
    except (EvalsError, OSError) as error:
        why = str(error)
    except ValueError:
        why = f"{store.files.where(f'cells/{cell.id}/{RESULT}')} cannot be read; `evals run` runs the cell again"
    return CellReading(CellRow("damaged"), why=why)


def _reading(store: RunStore, cell: Cell, result: Result) -> CellReading:
    task, session, is_stub = cell.task, result.execution.session, result.run.stub
    counts = not is_stub and (result.outcome.status == "invalid" or is_graded(cell, result))
    answer, grade = store.answer(result), store.grade(result) if counts else None
    failure = CauseFinder(store).failure(task, result) if counts else None
    blocks = [
        *outcome_blocks(task, result, answer),
        *grade_blocks(grade),
        *transcript_blocks(store.transcript(cell.id)),
    ]
    texts = [text for _, _, text in blocks if text != task.prompt]
    why = error_of(result)
    if not why and grade and failure and failure.cause.startswith(BY_SCORER):
        why = _mismatch(grade, answer.text)
    status = result.outcome.status if counts else "ungraded"
    spent = (
        (None,) * 3 if is_stub else (session.usage.total_tokens, session.wall_clock_seconds, session.cost_usd)
    )
    row = CellRow(
        shown_status(status, is_stub=is_stub, is_scored=task.is_scored),
        failure.cause if failure else None,
        datetime.fromisoformat(result.run.finished_at).timestamp(),
        *spent,
        session.retries + max(result.execution.tries - 1, 0),
        is_refusal(result),
        short(result.generation_hash, 16),
        short(result.grading_hash or "", 16),
    )
    return CellReading(
        row,
        excerpt(answer.text),
        why and excerpt(why),
        searchable([*texts, (answer.patch or b"").decode(errors="replace")]),
        scorers_metrics([task], [result]).get(cell.id, {}) if counts else {},
    )


def _mismatch(grade: Grade, answer: str) -> str | None:
    """The answer stands above this in a list, so it is not repeated."""
    for _, check in grade.failed:
        if check.read and check.expected:
            read = "" if check.read.strip() == answer.strip() else f"read {check.read}; "
            return f"{read}expected {check.expected}"
    return None


def excerpt(text: str) -> str:
    return (
        " ".join(text[: 2 * _EXCERPT_CHARACTERS].split())[:_EXCERPT_CHARACTERS]
        .encode(errors="replace")
        .decode()
    )


def searchable(texts: Iterable[str]) -> bytes:
    """Each distinct text once, in one case."""
    return "\n".join(dict.fromkeys(texts))[:SEARCHED_CHARACTERS].casefold().encode(errors="replace")
