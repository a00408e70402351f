"""How old a run's cells are. A reused attempt is as old as the call that made it."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from evals_dagster.analysis.wording import count
from evals_dagster.store.entries import Stored


def age_of(result: Stored) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(result.run.started_at)


def ages(results: Collection[Stored]) -> str:
    if not (found := [age_of(result) for result in results]):
        return ""
    newest, oldest = duration(min(found)), duration(max(found))
    return f"Its cells were made {oldest if newest == oldest else f'{newest} to {oldest}'} ago."


def duration(length: timedelta) -> str:
    seconds = max(length.total_seconds(), 0)
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    return count(int(seconds // size), name)
