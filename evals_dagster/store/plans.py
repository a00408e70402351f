"""plans/: each plan under which the run stored a record, so that the run can be read after any edit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import Field, ValidationError

from evals_dagster.records import Record
from evals_dagster.spec.digest import digest_bytes, digest_of, short
from evals_dagster.spec.files import File
from evals_dagster.spec.plan import Overrides, Plan
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.base import Store, find

_LATEST = "plans/latest.json"
_SHARED = "files/"
"""A snapshot names such a file by its digest, so all of a run's plans share one copy."""


class KeptPlan(Record):
    """plans/latest.json: of the plans that the run keeps, the one that was last read from its files."""

    name: str = Field(pattern=r"^[0-9a-f]+$")
    read_at: float
    overrides: Overrides
    stub: bool = False


class Plans:
    def __init__(self, files: Store) -> None:
        self._files = files

    def latest(self) -> KeptPlan | None:
        with suppress(ValidationError):
            return KeptPlan.model_validate_json(self._files.get(_LATEST) or b"")
        return None

    def keep(self, plan: Plan, snapshot: Mapping[str, File], *, stub: bool) -> str:
        """Returns the plan's name, which an equal plan shares."""
        own = {file: content.data for file, content in snapshot.items() if not file.startswith(_SHARED)}
        name = short(digest_of({file: digest_bytes(data) for file, data in own.items()}), 16)
        self._files.put_inputs({f"plans/{file}": each for file, each in snapshot.items() if file not in own})
        for file, data in own.items():
            if self._files.get(key := f"plans/{name}/{file}") != data:
                self._files.put(key, data)
        if not self.later_than(plan):
            kept = KeptPlan(name=name, read_at=plan.read_at, overrides=plan.overrides, stub=stub)
            self._files.put(_LATEST, record_bytes(kept))
        return name

    def later_than(self, plan: Plan) -> KeptPlan | None:
        """The stored plan, if it was loaded after this one. A time in the future means a wrong clock: ignored."""
        latest = self.latest()
        return latest if latest and plan.read_at < latest.read_at <= time.time() else None

    def snapshot(self, name: str) -> dict[str, bytes]:
        files = dict(self._read(f"plans/{name}/*"))
        for digest, data in self._read(f"plans/{_SHARED}*"):
            if short(digest_bytes(data), 64) == digest:
                files[_SHARED + digest] = data
        return files

    def _read(self, pattern: str) -> Iterator[tuple[str, bytes]]:
        return ((key.rpartition("/")[2], self._files.get(key) or b"") for key in find(self._files, pattern))
