"""Reads and writes the records of one run, in any store."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from evals_dagster.errors import EvalsError, UsageError, suggest
from evals_dagster.records import Grade, Result
from evals_dagster.records.transcript import AnyStep, parse_transcript
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.spec.files import Tree
from evals_dagster.spec.names import checked_run_id, directory_name
from evals_dagster.spec.task import Answer
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.base import CopyOf, Store, awaited, find
from evals_dagster.store.entries import CellEntry, Stored, entry_from, row_of
from evals_dagster.store.history import HISTORY
from evals_dagster.store.in_flight import charge_abandoned_calls
from evals_dagster.store.journal import TRANSCRIPT, Journal
from evals_dagster.store.ledger import ledger_keys
from evals_dagster.store.locations import open_address, open_run
from evals_dagster.store.published import Published
from evals_dagster.store.record_store import CELLS_CHANGED, EXPLANATIONS, LABELS, RecordStore

RESULT = "result.json"
OUTPUT = "output.md"
PATCH = "patch.diff"
DATA = "data.json"
GRADE = "evaluator.json"
GRADER_CALLS = "grading.jsonl"
CHECK_FILES = "checks/"
_MADE = "answer/"


def files_of(answer: Answer) -> dict[str, bytes]:
    files = {
        OUTPUT: answer.text.encode(),
        PATCH: answer.patch,
        DATA: to_json(answer.data) if answer.data else None,
    }
    made = {_MADE + name: file.data for name, file in answer.files.files.items()}
    return {name: data for name, data in files.items() if data is not None} | made


def answer_in(files: Mapping[str, bytes]) -> Answer:
    made = {name.removeprefix(_MADE): data for name, data in files.items() if name.startswith(_MADE)}
    return Answer(
        files.get(OUTPUT, b"").decode(), files.get(PATCH), Tree.of(made), from_json(files.get(DATA, b"{}"))
    )


class RunStore(RecordStore):
    """A RecordStore that also reads and writes cells, and finds the experiment's other runs."""

    def __init__(self, files: Store | Path | str) -> None:
        """Takes a store, or the address of one."""
        super().__init__(open_address(str(files)) if isinstance(files, Path | str) else files)
        self.published = Published(self.files)
        self.run_id = self.files.run_id

    def __str__(self) -> str:
        return self.files.where()

    @classmethod
    def at(cls, runs: Path, experiment_id: str, run_id: str) -> "RunStore":
        """`runs` is the project's directory of runs."""
        return cls(open_run(runs, directory_name(experiment_id), checked_run_id(run_id)))

    @classmethod
    def all_of(cls, runs: Path, experiment_id: str) -> list["RunStore"]:
        return cls.at(runs, experiment_id, "default").siblings()

    def siblings(self) -> list["RunStore"]:
        """Every run of the experiment, this one included, by run id."""
        return [RunStore(files) for files in self.files.siblings()]

    def other(self, name: str) -> "RunStore":
        """Finds another run that holds cells, by its run id or else by its address."""
        runs = {run.run_id: run for run in self.siblings()}
        if name in runs and runs[name].has("cells"):
            return runs[name]
        if not (store := RunStore(name)).has("cells"):
            known = (run_id for run_id, run in runs.items() if run.has("cells"))
            raise UsageError(
                f'"{name}" is neither a run id nor a directory that holds cells/; {suggest(name, known)}'
            )
        return store

    def is_same(self, other: "RunStore") -> bool:
        mine, theirs = self.files, other.files
        return mine.address == theirs.address or mine.directory.resolve() == theirs.directory.resolve()

    def existing(self) -> "RunStore":
        if not self.has("cells"):
            others = [run.run_id for run in self.siblings() if run.has("cells")]
            hint = f", or name another run id: {suggest(self.run_id, others)}" if others else ""
            raise UsageError(f"{self} holds no cells; run `evals run` first{hint}")
        return self

    def has(
        self, part: Literal["cells", "judgments", "preferences", "labels", "bundles", "report.html"]
    ) -> bool:
        return self.files.exists(part)

    def records_digest(self) -> str:
        digest = hashlib.sha256()
        keys = sorted(f"cells/{name}{RESULT}" for name in self.files.list("cells"))
        for pattern in ("judgments/*/*.json", "preferences/*/*.json", LABELS, EXPLANATIONS):
            keys += sorted(find(self.files, pattern))
        for key in keys:
            digest.update(self.files.get(key) or b"")
        return f"sha256:{digest.hexdigest()}"

    def contents_digest(self) -> str:
        """A digest of everything that the run's figures depend on. It opens only the files that changed."""
        charge_abandoned_calls(self.files)
        patterns = ["judgments/*/*.json", "preferences/*/*.json", LABELS, EXPLANATIONS]
        patterns += ["locks/*.json", "plans/*.json", "plans/*/*"]
        keys = [*ledger_keys(self.files), *(key for each in patterns for key in find(self.files, each))]
        keys += (f"cells/{cell_id}/{RESULT}" for cell_id in self.cell_ids())
        return digest_of(self.index.digests("contents", keys))

    def entries(self, cell_ids: Iterable[str] | None = None) -> dict[str, CellEntry]:
        """The entries of these cells (default: all) that have a readable result. It opens only changed results."""
        stored = self.cell_ids()
        if cell_ids is not None:
            stored = list(filter(set(stored).__contains__, cell_ids))
        ids = {f"cells/{cell_id}/{RESULT}": cell_id for cell_id in stored}
        rows = self.index.summaries("cells", ids, self._row)
        return {ids[key]: entry_from(row, ids[key]) for key, row in rows}

    def _row(self, key: str, data: bytes) -> tuple[Any, ...] | None:
        try:
            return row_of(Result.model_validate_json(data))
        except ValidationError:
            self.unreadable.add(self.files.where(key))
            return None

    def cell_ids(self) -> list[str]:
        """The ids of all stored cells, whether or not a plan has them."""
        return sorted(name[:-1] for name in self.files.list("cells") if name.endswith("/"))

    def workspace(self, cell_id: str, attempt: int) -> Path:
        """Where an attempt's files are kept. It is a local directory, even for a run in a bucket."""
        return self.files.directory / f"workspaces/{cell_id}/{attempt}"

    def result(self, cell_id: str) -> Result | None:
        return self._read(Result, f"cells/{cell_id}/{RESULT}")

    def artifact(self, result: Stored, name: str) -> bytes | None:
        """None if the cell has no such file. Raises if the file is not what the result recorded."""
        if (digest := result.artifacts.get(name)) is None:
            return None
        data = self._cell_file(result.cell_id, name)
        if data is None or digest_bytes(data) != digest:
            place = self.files.where(f"cells/{result.cell_id}/{name}")
            raise EvalsError(
                f"{place} is missing or was changed after the cell ran; "
                f"delete that cell's {RESULT}, and `evals run` restores it from the transcript"
            )
        return data

    def preview(self, cell_id: str, name: str, size: int) -> str | None:
        data = self.files.get(f"cells/{cell_id}/{name}", size=size)
        return None if data is None else data.decode(errors="ignore").replace("\0", "")

    def answer(self, result: Stored) -> Answer:
        names = (name for name in result.artifacts if name in (OUTPUT, PATCH, DATA) or name.startswith(_MADE))
        return answer_in({name: self.artifact(result, name) or b"" for name in names})

    def grade(self, result: Stored) -> Grade | None:
        data = self.artifact(result, GRADE)
        return Grade.model_validate_json(data) if data else None

    def transcript(self, cell_id: str) -> list[AnyStep]:
        return parse_transcript(self._cell_file(cell_id, TRANSCRIPT) or b"")

    def unfinished_steps(self, cell_id: str) -> list[AnyStep]:
        return parse_transcript(self.files.get(_journal_key(cell_id)) or b"")

    def cell_history(
        self, cell_id: str, steps: str = TRANSCRIPT
    ) -> Iterator[tuple[Result | None, list[AnyStep]]]:
        """The result and steps of the cell, then of each that it replaced, newest first. Unfinished: no result."""
        for folder in (f"cells/{cell_id}", *self._history.slots(cell_id)):
            if transcript := self.files.get(f"{folder}/{steps}"):
                yield self._read(Result, f"{folder}/{RESULT}"), parse_transcript(transcript)

    async def prefetch_cell(self, cell_id: str) -> None:
        """Caches the cell's files before work on it, so that reading them does not delay other cells' calls."""

        def keys() -> Iterator[str]:
            yield from (f"{folder}/{cell_id}" for folder in ("cells", "work", "work/grades", HISTORY))
            calls = (name for name in self.files.list("work/calls") if name.startswith(f"{cell_id}."))
            yield from (f"work/calls/{name.rstrip('/')}" for name in calls)

        await awaited(self.files.prefetch(keys()))

    def claim_cell(self, cell_id: str) -> Journal | None:
        return self._journal(_journal_key(cell_id))

    def claim_stub(self, cell_id: str) -> Journal | None:
        """A journal for a stub of a claimed cell, whose own journal holds attempts that were paid for."""
        return self._journal(_journal_key(f"{cell_id}.stub"), within=_journal_key(cell_id))

    def claim_grading(self, cell_id: str) -> Journal | None:
        """The journal of the calls that grade a claimed cell, which are no part of its transcript."""
        return self._journal(_journal_key(f"grades/{cell_id}"), within=_journal_key(cell_id))

    def claim_review(self, role: str, model: str, subject: str) -> Journal | None:
        """The journal of the calls in which a model reads stored work, such as a cell that it labels."""
        return self._journal(
            _journal_key(f"reviews/{role}/{directory_name(model)}/{directory_name(subject)}")
        )

    def claim_calls(self, cell: Journal, key: str) -> Journal | None:
        """The journal of the calls within one unfinished attempt of a claimed cell."""
        return self._journal(_journal_key(f"calls/{cell.name}.{key}"), within=cell.claim.key)

    def commit_cell(self, journal: Journal, result: Result, files: Mapping[str, bytes]) -> None:
        """Stores the journal, the files and the result as the finished cell, atomically."""
        self.prepare_commit(journal, result, files)()

    def prepare_commit(
        self, journal: Journal, result: Result, files: Mapping[str, bytes]
    ) -> Callable[[], None]:
        """Returns the rest of `commit_cell`, which waits for the disk and so belongs on another thread.

        Each system call there takes the interpreter's lock from the event loop, so the quick ones are made here.
        """
        folder, content = f"cells/{result.cell_id}", {**files, RESULT: record_bytes(result)}
        journal.claim.write_ahead(content)
        self.index.expect("cells", f"{folder}/{RESULT}", content[RESULT], row_of(result))

        def commit() -> None:
            with self.files.under_claim(journal.claim.key):
                journal.claim.finish(content, folder, lambda: self._history.take(result.cell_id, folder))
                self.files.touch(CELLS_CHANGED)

        return commit

    def update_grade(self, result: Result, files: Mapping[str, bytes]) -> None:
        """Stores a new grade. The result is written last, so a crash leaves the cell still due for grading."""
        folder, held = f"cells/{result.cell_id}", self.result(result.cell_id)
        before = held.artifacts if held else {}
        with self.files.under_claim(_journal_key(result.cell_id)):
            if held and held.grading_hash:
                replaced = [
                    RESULT,
                    *(name for name in before if name in files or name not in result.artifacts),
                ]
                kept = {
                    name: CopyOf(key) for name in replaced if self.files.exists(key := f"{folder}/{name}")
                }
                self._history.keep(result.cell_id, kept)
            for name, data in {**files, RESULT: record_bytes(result)}.items():
                self.files.put(f"{folder}/{name}", data)
            for name in before.keys() - result.artifacts.keys():
                self.files.delete(f"{folder}/{name}")
            self.files.touch(CELLS_CHANGED)

    def withdraw_cell(self, cell_id: str, before: str) -> None:
        """Moves to history what earlier commands made of a cell, finished or not."""
        if (journal := self.claim_cell(cell_id)) is None:
            return
        with journal:
            if journal.steps:
                self.retire(journal)
            if (result := self.result(cell_id)) and result.run.finished_at <= before:
                with self.files.under_claim(journal.claim.key):
                    self._history.take(cell_id, f"cells/{cell_id}")
                    self.files.touch(CELLS_CHANGED)

    def retire(self, journal: Journal) -> None:
        """Moves to history the journal's attempts, which were paid for but no longer apply."""
        with self.files.under_claim(journal.claim.key):
            self._history.keep(journal.name, {TRANSCRIPT: journal.content})
            journal.clear()

    def _cell_file(self, cell_id: str, name: str) -> bytes | None:
        return self.files.get(f"cells/{cell_id}/{name}")


def _journal_key(name: str) -> str:
    return f"work/{name}/{TRANSCRIPT}"
