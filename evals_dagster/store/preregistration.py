"""Preregistration: holds an experiment to its lock, and ties a run to the lock that it began under."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from evals_dagster.errors import UsageError
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.files import shown
from evals_dagster.spec.lock import Lock
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import ImageDigests

_DIFFERENCES_SHOWN = 50


def lock_path(plan: Plan) -> Path:
    return plan.file.with_suffix(".lock.json")


def check_lock(plan: Plan, images: ImageDigests) -> str | None:
    """The lock's digest, or None if there is none or the plan has overrides. Raises if the plan differs."""
    content = _checked(plan, images)
    return digest_bytes(content) if content else None


def adopt_lock(plan: Plan, store: RunStore) -> str | None:
    """Checks the lock, and returns its digest if the run made no model call before it. The run keeps a copy."""
    if (content := _checked(plan, {})) is None:
        return None
    digest = digest_bytes(content)
    # Stored attempts are reused, so in a run that has paid for any, even a new cell could predate the lock.
    if not store.has_paid():
        store.save_lock(content)
    return digest if digest in store.locks() else None


def read_lock(plan: Plan) -> Lock | None:
    """None if there is none, or if it is damaged, which `check_lock` reports."""
    with suppress(OSError, ValidationError):
        return Lock.model_validate_json(lock_path(plan).read_bytes()) if plan.path else None
    return None


def listed(differences: list[str]) -> str:
    more = len(differences) - _DIFFERENCES_SHOWN
    lines = [*differences[:_DIFFERENCES_SHOWN], *([f"and {more:,} more"] if more > 0 else [])]
    return "".join(f"\n  {line}" for line in lines)


def _checked(plan: Plan, images: ImageDigests) -> bytes | None:
    if plan.path is None or not (path := lock_path(plan)).exists():
        return None
    content = read_bytes(path)
    try:
        lock = Lock.model_validate_json(content)
    except ValidationError:
        raise UsageError(
            f"{shown(path)} is not a lock; restore it, or write a new one with `evals lock --replace`"
        ) from None
    if differences := lock.differences(plan, images):
        raise UsageError(
            f"{shown(path)}: the experiment is locked, and since then:{listed(differences)}\n"
            "Undo that, or preregister anew with `evals lock --replace` and run under a new --run-id"
        )
    return None if plan.overrides else content
