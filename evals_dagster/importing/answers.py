"""Gathers logged attempts on disk, and writes them as tasks whose rows hold the answers."""

import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.importing.draft import Draft, json_line
from evals_dagster.importing.matrices import Batch, Matrix, matrices_for
from evals_dagster.runners.recorded import turns_of, usage_of
from evals_dagster.runners.recorded_settings import RecordedAttempt
from evals_dagster.spec.digest import digest_bytes, short
from evals_dagster.spec.json_reader import json_text
from evals_dagster.spec.names import directory_name
from evals_dagster.spec.templates import column_name

PROVIDER = "logged"
_LONGEST_IN_A_ROW = 16 * 1024
_ROWS_FILE_BYTES = limits.INPUT_BYTES // 2
_NO_SCORERS = """\
The log holds no scores. Add scorers, such as:
scorers:
  - {type: contains, expected: "{{a_column}}"}
  - {type: rubric, model: openai/ID, criteria: The reply answers the question.}"""


@dataclass
class _Task:
    ids: dict[object, str] = field(default_factory=dict)
    """Each row's, by what the importer knows it by."""
    batches: dict[str, Batch] = field(default_factory=dict)
    """By row id."""
    scores: dict[str, bool] = field(default_factory=dict)
    """By name, whether every value lies from 0 to 1."""
    scored_by: Counter[tuple[str, frozenset[str]]] = field(default_factory=Counter)
    """How many completed attempts of each variant have just these scores."""
    uses_of_ids: Counter[str] = field(default_factory=Counter)
    levels: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @property
    def deciding_score(self) -> str | None:
        return next((score for score, is_a_share in self.scores.items() if is_a_share), None)


class Answers:
    def __init__(self, draft: Draft, database: sqlite3.Connection) -> None:
        self._draft, self._database = draft, database
        self._tasks: defaultdict[str, _Task] = defaultdict(_Task)
        self._batches: dict[tuple[str, object], Batch] = {}
        self._variants: list[str] = []
        self._attempts = self._size = 0
        database.execute("create table rows (task, id, row, primary key (task, id))")
        database.execute("create table attempts (task, id, variant, number, attempt)")
        database.execute("create index by_row on attempts (task, id)")

    def new_variant(self, wanted: str) -> str:
        """A name that no other has, also as the name of a column."""
        name = stem = re.sub(r"[^\w./:@+-]+", "-", wanted).strip("-")[:150] or "log"
        taken, number = set(map(column_name, self._variants)), 1
        while column_name(name) in taken:
            name = f"{stem}-{(number := number + 1)}"
        self._variants.append(name)
        return name

    def add_row(
        self,
        task: str,
        key: object,
        wanted_id: object,
        row: dict[str, Any],
        groups: tuple[str, ...] = (),
        batch: object = None,
    ) -> str:
        """Returns its id. Of rows with one key, the first is kept.

        `groups` are columns to break results down by. Rows that were run together have an equal `batch`.
        """
        known = self._tasks[task]
        if key not in known.ids:
            row_id = stem = str(wanted_id).strip()[:200] or "row"
            while known.uses_of_ids[row_id]:
                known.uses_of_ids[stem] += 1
                row_id = f"{stem}-{known.uses_of_ids[stem]}"
            known.ids[key], known.uses_of_ids[row_id] = row_id, 1
            known.batches[row_id] = self._batches.setdefault((task, batch), Batch(task))
            known.batches[row_id].rows[row_id] = Counter()
            for column in groups:
                known.levels[column].add(row[column])
            self._database.execute("insert into rows values (?, ?, ?)", (task, row_id, self._stored(row)))
        return known.ids[key]

    def add_attempt(self, task: str, row_id: str, variant: str, number: int, attempt: dict[str, Any]) -> None:
        """`attempt` has the keys of a RecordedAttempt. Raises ValueError for one that could not be run."""
        attempt = {key: value for key, value in attempt.items() if value not in (None, [], {})}
        try:
            turns_of(checked := RecordedAttempt.model_validate(attempt))
            usage_of(checked.usage)
        except UsageError as error:
            raise ValueError(str(error)) from None
        if not 1 <= number <= limits.CELLS:
            raise ValueError(f"{number} is not a valid attempt number")
        if len(transcript := json_line(attempt.get("messages"))) > _LONGEST_IN_A_ROW:
            if len(transcript) > limits.INPUT_BYTES:
                raise ValueError(
                    f"its transcript is over the limit of {limits.INPUT_BYTES // limits.MIB} MiB"
                )
            name = f"transcripts/{short(digest := digest_bytes(transcript), 16)}.json"
            self._draft.write(name, transcript)
            attempt["messages"] = {"file": name, "digest": digest}
        scores = self._tasks[task].scores
        for name, given in checked.scores.items():
            scores[name] = scores.get(name, True) and 0 <= given.score <= 1
        if not (checked.invalid or checked.error):
            self._tasks[task].scored_by[variant, frozenset(checked.scores)] += 1
        batch = self._tasks[task].batches[row_id]
        batch.repetitions[variant] = max(batch.repetitions[variant], number)
        batch.rows[row_id][variant] += 1
        self._attempts += 1
        values = (task, row_id, variant, number, self._stored(attempt))
        self._database.execute("insert into attempts values (?, ?, ?, ?, ?)", values)
        _check_cells(self._attempts)

    def _stored(self, value: Any) -> bytes:
        json_text(value, depth=3)  # Raises RecursionError for what a dataset may not hold.
        self._size += len(stored := json_line(value))
        if self._size > limits.IMPORTED_ROWS_BYTES or len(stored) > _ROWS_FILE_BYTES:
            raise UsageError(
                f"the prompts and answers are over the limit of {limits.IMPORTED_ROWS_BYTES // limits.MIB} MiB, "
                f"or of {_ROWS_FILE_BYTES // limits.MIB} MiB for one; import a part of the logs"
            )
        return stored

    def write(self) -> None:
        if not self._attempts:
            why = "".join(f"\n{place}: {what}" for what, place in list(self._draft.first_places.items())[:5])
            raise UsageError(f"the logs hold no answer to import{why}")
        matrices = matrices_for(self._batches.values())
        if len(matrices) > 1:
            self._draft.summary.append(
                f"The variants ran different tasks, so the logs became {len(matrices):,} experiments."
            )
        for number, matrix in enumerate(matrices, 1):
            self._write_experiment(matrix, f"-{number}" if number > 1 else "")
        for name, task in self._tasks.items():
            for (variant, scores), attempts in task.scored_by.items():
                if task.deciding_score and task.deciding_score not in scores:
                    self._draft.summary.append(
                        f"{PROVIDER}/{variant}: attempts at {name} with no score {task.deciding_score}: "
                        f"{attempts:,}; they are invalid until you give the task other scorers"
                    )

    def _write_experiment(self, matrix: Matrix, suffix: str) -> None:
        _check_cells(matrix.cells)
        variants = {name: matrix.repetitions[name] for name in self._variants if name in matrix.repetitions}
        row_ids = defaultdict[str, list[str]](list)
        for batch in matrix.batches:
            row_ids[batch.task] += batch.rows
        task_files = []
        for name, ids in row_ids.items():
            folder = f"tasks{suffix}/{directory_name(name)}/" if suffix or len(row_ids) > 1 else ""
            dataset = self._write_rows(self._rows(name, ids, variants), folder)
            self._write_task(name, folder, dataset, is_one_of_several=len(row_ids) > 1)
            task_files.append(f"{folder}task.yaml")
        models = [
            {"id": name, "attempts": f"{{{{{_column(name)}}}}}", "repetitions": most}
            for name, most in variants.items()
        ]
        providers, file = f"models{suffix}.yaml", f"experiment{suffix}.yaml"
        self._draft.write_yaml(providers, {"providers": {PROVIDER: {"runner": "recorded", "models": models}}})
        axes = {"model": [f"{PROVIDER}/{name}" for name in variants], "repetitions": max(variants.values())}
        self._draft.write_yaml(
            file, {"id": self._draft.id + suffix, "providers": providers, "matrix": axes, "task": task_files}
        )
        if suffix:
            self._draft.further_experiments.append(file)
        for name, most in variants.items():
            attempts = sum(made[name] for batch in matrix.batches for made in batch.rows.values())
            line = f"{PROVIDER}/{name}: attempts: {attempts:,}, tasks: {matrix.rows:,}"
            if lacking := matrix.rows * most - attempts:
                line += f"; its logs lack {lacking:,} more, whose cells will be invalid"
            self._draft.summary.append(f"{file}: {line}" if suffix else line)

    def _write_task(self, name: str, folder: str, dataset: str, *, is_one_of_several: bool) -> None:
        task = self._tasks[name]
        keys: dict[str, Any] = {
            "id": name,
            "kind": "conversation",
            "dataset": dataset,
            "messages": "messages",
            "tools": "tools",
        }
        groups = {column: f"{{{{{column}}}}}" for column, levels in task.levels.items() if len(levels) > 1}
        if groups := groups | ({"source": name} if is_one_of_several else {}):
            keys["groups"] = groups
        if task.scores:
            keys["scorers"] = [
                {"type": "recorded", "name": score, "key": score}
                | ({"threshold": 1} if score == task.deciding_score else {"required": False})
                for score in task.scores
            ]
        self._draft.write_yaml(f"{folder}task.yaml", keys, "" if task.scores else _NO_SCORERS)

    def _write_rows(self, rows: Iterator[dict[str, Any]], folder: str) -> str:
        """Returns the name or glob of the files, each of which is within a dataset's limits."""
        files, lines, size, commas = 1, list[bytes](), 0, 0
        for line in map(json_line, rows):
            size, commas = size + len(line), commas + line.count(b",")
            if lines and (size > _ROWS_FILE_BYTES or commas > limits.JSON_VALUES):
                self._draft.write(f"{folder}rows-{files}.jsonl", b"".join(lines))
                files, lines, size, commas = files + 1, [], len(line), line.count(b",")
            lines.append(line)
        self._draft.write(folder + ("rows.jsonl" if files == 1 else f"rows-{files}.jsonl"), b"".join(lines))
        return "rows.jsonl" if files == 1 else "rows-*.jsonl"

    def _rows(self, task: str, ids: list[str], variants: dict[str, int]) -> Iterator[dict[str, Any]]:
        for row_id in ids:
            query = "select row from rows where task = ? and id = ?"
            (row,) = self._database.execute(query, (task, row_id)).fetchone()
            attempts: dict[str, list[Any]] = {name: [None] * most for name, most in variants.items()}
            query = "select variant, number, attempt from attempts where task = ? and id = ? order by rowid"
            for variant, number, attempt in self._database.execute(query, (task, row_id)):
                if variant in variants:
                    attempts[variant][number - 1] = json.loads(attempt)
            columns = {_column(name): each for name, each in attempts.items()}
            yield {"id": row_id, "tools": []} | json.loads(row) | columns


def _check_cells(cells: int) -> None:
    if cells > limits.CELLS:
        raise UsageError(f"the logs are over the limit of {limits.CELLS:,} cells; import a part of them")


def _column(variant: str) -> str:
    return f"attempts of {variant}"


@contextmanager
def gathering(draft: Draft) -> Iterator[Answers]:
    with closing(sqlite3.connect("")) as database:  # With no name, it is a temporary file.
        yield (answers := Answers(draft, database))
        answers.write()
