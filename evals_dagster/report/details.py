"""What each cell opens to in report.html, within a budget of characters."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from evals_dagster.analysis.wording import count
from evals_dagster.kinds.viewing import views_of
from evals_dagster.records import Preference, Verdict
from evals_dagster.report.cell_blocks import (
    TextBlock,
    finding_blocks,
    grade_blocks,
    outcome_blocks,
    shown_vote,
    task_blocks,
    transcript_blocks,
)
from evals_dagster.report.standalone import DataList
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import GRADE, PATCH
from evals_dagster.views.blocks import Diff, View, attached, media_in
from evals_dagster.views.html import embed
from evals_dagster.views.patches import readable

# Nothing is compressed: zlib's builds give different bytes, and a report has to be reproducible.
_BUDGET_FOR_A_CELL = 2_500
_LEAST_BUDGET, _MOST_BUDGET = 1_000_000, 24_000_000
_BUDGET_FOR_VIEWS = 12_000_000
"""In bytes, for all pictures, recordings, diffs and kinds' own views together."""
_LEAST_ROOM, _MOST_ROOM = 200, 10_000
_ROOM_FOR_ANSWERS = 6
"""An answer or the task gets this many times the room of a text in a transcript."""
_LONGEST = _MOST_ROOM * _ROOM_FOR_ANSWERS
_GRADES_HELD = 4096
_CUT = "[... cut from this report; the run's files hold all of it ...]"


class _Texts:
    """Each distinct text once, referred to by number."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._weights: list[int] = []

    def number(self, text: str, weight: int = 1) -> int:
        if len(text) > _LONGEST:
            text = _cut(text, _LONGEST)
        number = self._numbers.setdefault(text, len(self._weights))
        if number == len(self._weights):
            self._weights.append(weight)
        elif weight > self._weights[number]:
            self._weights[number] = weight
        return number

    def blocks(self, blocks: Iterator[TextBlock], weight: int = 1) -> list[int]:
        known, number = self._numbers.get, self.number
        found: list[int] = []
        for kind, title, text in blocks:
            found += known(kind) or number(kind), known(title) or number(title), number(text, weight)
        return found

    def within(self, budget: int) -> list[str]:
        """The longest are cut first, all to the same room."""
        if sum(map(len, self._numbers)) <= budget:
            return list(self._numbers)
        sizes = Counter(zip(map(len, self._numbers), self._weights, strict=True)).items()

        def is_over(room: int) -> bool:
            return sum(min(length, room * weight) * n for (length, weight), n in sizes) > budget

        room = _LEAST_ROOM + bisect_left(range(_LEAST_ROOM + 1, _MOST_ROOM), True, key=is_over)
        return [_cut(text, room * weight) for text, weight in zip(self._numbers, self._weights, strict=True)]


def _cut(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n\n{_CUT}\n\n{text[-half:]}"


def details(evidence: Evidence) -> dict[str, Any]:
    """Tasks and cells are in the plan's order, and every text is a number into `texts`."""
    texts, plan = _Texts(), evidence.plan
    cells = DataList(_cells(evidence, texts))
    tasks = DataList(texts.blocks(task_blocks(task), _ROOM_FOR_ANSWERS) for task in plan.tasks)
    votes = DataList(_votes(evidence, texts))
    kept = texts.within(min(max(len(plan.cells) * _BUDGET_FOR_A_CELL, _LEAST_BUDGET), _MOST_BUDGET))
    cut = sum(_CUT in text for text in kept)
    views, no_room = _views(evidence)
    shortened = (
        f"The middle of {count(cut, 'long text')} is left out, to keep this page small." if cut else ""
    )
    left_out = f"{shortened} {no_room}".strip()
    return {
        "tasks": tasks,
        "cells": cells,
        "votes": votes,
        **views,
        "texts": DataList(kept),
        "left_out": left_out,
    }


def _cells(evidence: Evidence, texts: _Texts) -> Iterator[list[list[int]] | None]:
    # By the file's digest: most cells share theirs with many others, so few need reading.
    grades: dict[str | None, list[int]] = {}
    explanations = defaultdict(list)
    for each in evidence.explanations:
        explanations[each.cell_id].append(each)
    for cell_id, cell in evidence.plan.cells.items():
        if (result := evidence.outputs.get(cell_id)) is None:
            yield None
            continue
        steps = transcript_blocks(evidence.store.transcript(cell_id))
        outcome = outcome_blocks(cell.task, result, evidence.store.answer(result))
        # A stub's answer fails its check, which says nothing of any model.
        digest = result.artifacts.get(GRADE) if cell_id in evidence.results and not result.run.stub else None
        if (graded := grades.get(digest) if digest else []) is None:
            graded = texts.blocks(grade_blocks(evidence.store.grade(result)), _ROOM_FOR_ANSWERS)
            if len(grades) < _GRADES_HELD:
                grades[digest] = graded
        if cell_id in explanations:
            graded = graded + texts.blocks(finding_blocks(explanations[cell_id]))
        yield [texts.blocks(outcome, _ROOM_FOR_ANSWERS), graded, texts.blocks(steps)]


def _votes(evidence: Evidence, texts: _Texts) -> Iterator[list[object]]:
    preferences = sorted(evidence.preferences, key=lambda given: (given.rater.id, given.pair_id))
    given: list[Verdict | Preference] = [*evidence.verdicts, *preferences]
    position = {cell_id: index for index, cell_id in enumerate(evidence.plan.cells)} if given else {}
    for vote in given:
        rater, overall, metrics, reasons = shown_vote(vote)
        numbered = [(first, pick, texts.number(text)) for first, pick, text in reasons]
        places = position[vote.comparison.left], position[vote.comparison.right]
        yield [*places, texts.number(rater), overall, texts.number(metrics), numbered]


def _views(evidence: Evidence) -> tuple[dict[str, Any], str]:
    """The HTML of tasks' attachments and of cells' views and diffs, by number, and what there was no room for."""
    plan, results = evidence.plan, evidence.outputs
    cells = [
        (n, cell.task, results[cell.id]) for n, cell in enumerate(plan.cells.values()) if cell.id in results
    ]
    views = views_of(evidence.store, ((task, result) for _, task, result in cells))
    own = {f"cell {n}": view for (n, _, _), view in zip(cells, views, strict=True) if view}
    # Where the kind shows the task's pictures or recordings itself, they are not shown twice.
    with_media = {task.id for (_, task, _), view in zip(cells, views, strict=True) if any(media_in(view))}
    given = {
        f"task {n}": attached(task.media_files)
        for n, task in enumerate(plan.tasks)
        if task.media and task.id not in with_media
    }
    diffs = {f"diff {n}": _diff(evidence, result) for n, _, result in cells if PATCH in result.artifacts}
    named = own | given | diffs
    embedded = embed(list(named.values()), _BUDGET_FOR_VIEWS)
    return {
        "views": dict(zip(named, embedded.html, strict=True)),
        "media": embedded.media,
    }, embedded.left_out


def _diff(evidence: Evidence, result: Stored) -> View:
    patch = (evidence.store.artifact(result, PATCH) or b"").decode(errors="replace").encode()
    return [Diff(_cut(readable(patch), _LONGEST), title="Diff")]
