"""Caches the checks on the reports and the bundles, so that they are not repeated while nothing has changed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pydantic_core import from_json, to_json

from evals_dagster.engine.events import WHOLE, Checked, Event, Made
from evals_dagster.store.published import Published

Note = Literal["reports_checked", "bundles_checked"]


@dataclass(frozen=True)
class Outcome:
    made: Made
    checks: list[Checked]

    def events(self) -> Iterator[Event]:
        yield self.made
        yield from self.checks

    def save(self, published: Published, note: Note) -> None:
        published.note(note, to_json(self).decode())

    @classmethod
    def of_version(cls, published: Published, note: Note, version: str) -> "Outcome | None":
        with suppress(ValueError, TypeError, KeyError):  # The note is absent or damaged.
            kept = from_json(published.noted(note) or "")
            if kept["made"]["version"] == version:
                made = Made(WHOLE, version, kept["made"]["facts"])
                return cls(made, [Checked(**check) for check in kept["checks"]])
        return None
