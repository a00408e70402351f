"""versions/: a run's results as they stood before each edit."""

from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from pydantic import ValidationError

from evals_dagster.errors import UsageError
from evals_dagster.records import Result, Verdict
from evals_dagster.records.versions import EndedVersion
from evals_dagster.spec.digest import digest_bytes, digest_of, short
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.base import Store
from evals_dagster.store.entries import CellEntry, Stored, entry_of, result_digest
from evals_dagster.store.run_store import RESULT, RunStore

VERSIONS = "versions"

R = TypeVar("R", Result, Verdict)


class Versions:
    """The current version has no record, so a run that was never edited is at version 1 with none."""

    def __init__(self, files: Store) -> None:
        self._files = files

    def current(self) -> int:
        return max(self._numbers(), default=0) + 1

    def ended(self) -> list[EndedVersion]:
        """Oldest first, without any whose record is damaged."""
        return list(filter(None, map(self.get, sorted(self._numbers()))))

    def get(self, number: int) -> EndedVersion | None:
        with suppress(ValidationError):
            found = EndedVersion.model_validate_json(self._files.get(_key(number)) or b"")
            return found if found.number == number else None
        return None

    def carried_into(self, number: int) -> set[str]:
        before = self.get(number - 1)
        return set(before.carried) if before else set()

    def save(self, version: EndedVersion) -> None:
        self._files.put(_key(version.number), record_bytes(version))

    def exported(self) -> dict[str, bytes]:
        return {_key(version.number): record_bytes(version) for version in self.ended()}

    def _numbers(self) -> list[int]:
        names = (name.removesuffix(".json") for name in self._files.list(VERSIONS))
        return [int(name) for name in names if name.isdecimal()]


def _key(number: int) -> str:
    return f"{VERSIONS}/{number}.json"


def in_version(record: R, number: int) -> R:
    if record.run.version == number:
        return record
    return record.model_copy(update={"run": record.run.model_copy(update={"version": number})})


def is_real(result: Stored) -> bool:
    """Whether the result says anything about a model."""
    return not result.run.stub and result.outcome.status != "invalid"


def results_digest(results: Iterable[Stored]) -> str:
    rows = ([r.cell_id, r.spec_hash, r.output_digest, r.outcome.status] for r in results if is_real(r))
    return short(digest_of(sorted(rows)), 16)


def tasks_seen(runs: Iterable[RunStore]) -> set[str]:
    """The tasks that any version of these runs has a result for."""
    seen: set[str] = set()
    for run in runs:
        seen.update(entry.experiment.task_id for entry in run.entries().values() if is_real(entry))
        seen.update(task for version in Versions(run.files).ended() for task in version.tasks)
    return seen


def at_version(run: RunStore, number: int) -> RunStore:
    current = Versions(run.files).current()
    if not 1 <= number <= current:
        raise UsageError(f"{run} has no version {number}; it is at version {current}")
    return run if number == current else VersionStore(run.files, number)


def previous_version(run: RunStore) -> RunStore:
    if (current := Versions(run.files).current()) == 1:
        raise UsageError(
            f"{run} has no previous version; it gets one when you edit the experiment and run it again"
        )
    return VersionStore(run.files, current - 1)


def version_of(run: RunStore) -> int:
    return run.version.number if isinstance(run, VersionStore) else Versions(run.files).current()


class VersionStore(RunStore):
    """Reads a run's cells and verdicts as they were when a version ended. It is not for writing."""

    def __init__(self, files: Store, number: int) -> None:
        super().__init__(files)
        versions = Versions(files)
        if (version := versions.get(number)) is None:
            raise UsageError(f"{files.where(_key(number))} is missing or damaged; choose another version")
        self.version = version
        self._carried: Set[str] = versions.carried_into(number)
        self._found: dict[str, tuple[CellEntry | None, list[str]]] = {}

    def __str__(self) -> str:
        return f"version {self.version.number} of {self.files.where()}"

    def cell_ids(self) -> list[str]:
        return self._cell_ids

    @cached_property
    def _cell_ids(self) -> list[str]:
        stored = {*super().cell_ids(), *self._history.names()}
        return sorted(self.entries(stored))

    def result(self, cell_id: str) -> Result | None:
        entry, _ = self._find(cell_id)
        results = (self._read(Result, f"{folder}/{RESULT}") for folder in self._folders_of(cell_id))
        return entry and next(
            (each for each in results if each and result_digest(each) == entry.digest), None
        )

    def entries(self, cell_ids: Iterable[str] | None = None) -> dict[str, CellEntry]:
        found = (self._find(cell_id)[0] for cell_id in (self.cell_ids() if cell_ids is None else cell_ids))
        return {entry.cell_id: entry for entry in found if entry}

    def verdict(self, judge_id: str, pair_id: str) -> Verdict | None:
        given = self.verdict_history(judge_id, pair_id)
        return next((verdict for verdict in given if verdict.run.version <= self.version.number), None)

    def preview(self, cell_id: str, name: str, size: int) -> str | None:
        data = self._cell_file(cell_id, name)
        return None if data is None else data[:size].decode(errors="ignore").replace("\0", "")

    def _find(self, cell_id: str) -> tuple[CellEntry | None, list[str]]:
        """The entry, with its folder and then each later one."""
        if cell_id not in self._found:
            self._found[cell_id], folders = (None, []), []
            for folder in self._folders(cell_id):
                folders.append(folder)
                result = self._read(Result, f"{folder}/{RESULT}")
                if result and result.run.version <= self.version.number:
                    if result.run.version == self.version.number or cell_id in self._carried:
                        self._found[cell_id] = entry_of(result), folders[::-1]
                    break
        return self._found[cell_id]

    def _folders(self, cell_id: str) -> list[str]:
        return [f"cells/{cell_id}", *self._history.slots(cell_id)]

    def _folders_of(self, cell_id: str) -> Iterator[str]:
        """A new grade leaves the answer in the cell, and a run that is going may have moved the cell since."""
        yield from self._find(cell_id)[1]
        yield from self._folders(cell_id)

    def _cell_file(self, cell_id: str, name: str) -> bytes | None:
        result, _ = self._find(cell_id)
        if result is None or name not in result.artifacts:
            return None
        for folder in self._folders_of(cell_id):
            data = self.files.get(f"{folder}/{name}")
            if data is not None and digest_bytes(data) == result.artifacts[name]:
                return data
        return None
