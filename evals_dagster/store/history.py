"""history/: all that a command replaced, in numbered slots under a name. Nothing here is ever deleted."""

from collections.abc import Mapping

from evals_dagster.store.base import CopyOf, Store

HISTORY = "history"


class History:
    def __init__(self, files: Store) -> None:
        self._files = files

    def names(self) -> list[str]:
        return [name[:-1] for name in self._files.list(HISTORY) if name.endswith("/")]

    def slots(self, name: str) -> list[str]:
        """Their folders, newest first."""
        return [f"{HISTORY}/{name}/{number}" for number in sorted(self._numbers(name), reverse=True)]

    def take(self, name: str, folder: str) -> None:
        """Moves a folder into the next slot."""
        self._files.move(folder, self._next_slot(name))

    def keep(self, name: str, files: Mapping[str, bytes | CopyOf]) -> None:
        """Fills the next slot, all or nothing."""
        self._files.put_folder(self._next_slot(name), files)

    def _next_slot(self, name: str) -> str:
        return f"{HISTORY}/{name}/{max(self._numbers(name), default=0) + 1}"

    def _numbers(self, name: str) -> list[int]:
        names = (entry.rstrip("/") for entry in self._files.list(f"{HISTORY}/{name}"))
        return [int(entry) for entry in names if entry.isdecimal()]
