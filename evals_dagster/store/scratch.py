"""A run that is filled from bundles, to be read once and thrown away."""

import os
import shutil
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from evals_dagster import limits
from evals_dagster.errors import EvalsError
from evals_dagster.records import Result
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.entries import CellEntry, entry_of
from evals_dagster.store.run_store import RESULT, RunStore


class ScratchStore(RunStore):
    """Keeps all cells' files in one, since making and removing a directory for each takes longer than checking it."""

    def __init__(self, directory: Path, spool: BinaryIO) -> None:
        super().__init__(directory)
        self._directory = directory
        self._spool = spool
        self._entries: dict[str, CellEntry] = {}
        self._bounds: dict[str, tuple[int, ...]] = {}
        """By cell id, where in the spool its result and each file that it names begin, and where the last ends."""

    def add_records(self, files: Mapping[str, bytes]) -> None:
        """Adds the records that a run exported."""
        self._directory.mkdir(parents=True)
        self._ensure_room(files)
        for name, data in files.items():
            (self._directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self._directory / name).write_bytes(data)

    def add_cell(self, result: Result, files: Mapping[str, bytes]) -> None:
        self._ensure_room(files)
        self._entries[result.cell_id] = entry_of(result)
        start = self._spool.tell()
        sizes = map(self._spool.write, [record_bytes(result), *(files[name] for name in result.artifacts)])
        self._bounds[result.cell_id] = tuple(accumulate(sizes, initial=start))

    def cell_ids(self) -> list[str]:
        return sorted(self._entries)

    def result(self, cell_id: str) -> Result | None:
        data = self._cell_file(cell_id, RESULT)
        return Result.model_validate_json(data) if data else None

    def entries(self, cell_ids: Iterable[str] | None = None) -> dict[str, CellEntry]:
        wanted = self.cell_ids() if cell_ids is None else cell_ids
        return {cell_id: self._entries[cell_id] for cell_id in wanted if cell_id in self._entries}

    def _cell_file(self, cell_id: str, name: str) -> bytes | None:
        names = [RESULT, *entry.artifacts] if (entry := self._entries.get(cell_id)) else []
        if name not in names:
            return None
        place = names.index(name)
        start, end = self._bounds[cell_id][place : place + 2]
        self._spool.flush()
        return os.pread(self._spool.fileno(), end - start, start)

    def _ensure_room(self, files: Mapping[str, bytes]) -> None:
        if shutil.disk_usage(self._directory).free < sum(map(len, files.values())) + limits.FREE_DISK_BYTES:
            raise EvalsError(
                "there is no room to unpack the bundles; free some, or set TMPDIR to a larger disk"
            )
