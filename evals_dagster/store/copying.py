"""Copies a run from one store to another, byte for byte."""

from typing import NamedTuple

from evals_dagster.errors import UsageError
from evals_dagster.store.atomic import PARTIAL_PREFIX
from evals_dagster.store.base import Store, files_under
from evals_dagster.store.in_flight import charge_abandoned_calls
from evals_dagster.store.published import MANIFEST
from evals_dagster.store.run_store import RESULT


class Copied(NamedTuple):
    files: int
    size: int


def copy_run(source: Store, destination: Store) -> Copied:
    """Copies the run. It overwrites nothing, and resumes an interrupted copy."""
    charge_abandoned_calls(source)
    keys, present = _keys(source), set(_keys(destination))
    for key in sorted(present):
        if destination.get(key) != source.get(key):
            raise UsageError(
                f"{destination.where()} holds another run, or another state of this one ({key} differs); "
                "move it away, or copy to another place"
            )
    size = 0
    # What vouches for other files goes after them, so that an interrupted copy holds no half of a cell.
    for key in sorted(keys, key=lambda key: (key.startswith("."), key.endswith((RESULT, MANIFEST)))):
        if (data := source.get(key)) is None:
            raise UsageError(f"{source.where()} changed while it was copied; wait for its commands to end")
        size += len(data)
        if key not in present:
            destination.put(key, data, durable=False)
    destination.close()
    return Copied(len(keys), size)


def _keys(store: Store) -> list[str]:
    """The keys to copy: all but the workspaces and the notes of calls in flight, which are local."""
    names = [name for name in sorted(store.list("")) if name != "workspaces/"]
    keys = (key for name in names for key in (files_under(store, name[:-1]) if name[-1] == "/" else [name]))
    return [key for key in keys if f"/{PARTIAL_PREFIX}" not in f"/{key}" and not _is_in_flight(key)]


def _is_in_flight(key: str) -> bool:
    return key.startswith("spending/") and key.endswith(".sent")
