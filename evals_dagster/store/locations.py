"""Opens the store of a run: in the project's runs/, or in the bucket that EVALS_STORE names."""

import os
import re
from pathlib import Path

from evals_dagster import extras
from evals_dagster.errors import UsageError
from evals_dagster.project import Project
from evals_dagster.spec.names import directory_name
from evals_dagster.store.base import Store
from evals_dagster.store.directory import DirectoryStore

STORE_VARIABLE = "EVALS_STORE"
LEASE_VARIABLE = "EVALS_LEASE_SECONDS"
_DEFAULT_LEASE_SECONDS = 30
_LEASES_IN_AN_OUTAGE = 4
_URL = re.compile(r"(?i:(s3|gs|az))://([\w.-]+)((?:/+[^/\\?#%\s]+)*)/*")


def open_run(runs: Path, experiment: str, run_id: str) -> Store:
    if url := configured_bucket():
        return _open_bucket(f"{url}/{experiment}/{run_id}", runs)
    return DirectoryStore(runs / experiment / run_id, runs / ".index" / experiment / run_id)


def stored_experiments(runs: Path) -> list[str]:
    """The names of the experiments that have a run."""
    if url := configured_bucket():
        extras.require("cloud")
        from evals_dagster.store.bucket.objects import Objects

        names = Objects(url).folders()
    else:
        names = [path.name for path in runs.glob("*/")]
    return sorted(name for name in names if directory_name(name) == name)


def configured_bucket() -> str | None:
    given = os.environ.get(STORE_VARIABLE, "").strip()
    return checked_url(given, STORE_VARIABLE) if given else None


def lease_seconds() -> int:
    given = os.environ.get(LEASE_VARIABLE, "").strip() or str(_DEFAULT_LEASE_SECONDS)
    if not given.isdecimal() or int(given) < 1:
        raise UsageError(f'{LEASE_VARIABLE} is "{given}"; give a whole number of seconds, such as 30')
    return int(given)


def longest_outage_seconds() -> int:
    """How long to wait for a bucket whose address is known to be right."""
    return _LEASES_IN_AN_OUTAGE * lease_seconds()


def is_url(address: str) -> bool:
    return "://" in address


def open_address(address: str, runs: Path | None = None) -> Store:
    """A run's directory, or its URL. Downloads go under `runs`, which is by default the project's."""
    if not is_url(address):
        return DirectoryStore(Path(address).resolve())
    if (url := checked_url(address, "the address")).count("/") < 4:
        raise UsageError(f"{url} is no run; write s3://bucket/prefix/EXPERIMENT/RUN_ID")
    return _open_bucket(url, runs or Project.here().runs)


def checked_url(given: str, what: str) -> str:
    found = _URL.fullmatch(given)
    names = [found[2], *filter(None, found[3].split("/"))] if found else []
    if not found or {".", ".."} & set(names):
        shown = re.sub(r"//[^/]*@", "//", given)  # It may hold a key.
        raise UsageError(
            f'{what} is "{shown}"; write it as s3://bucket/prefix, with any key in AWS_* variables'
        )
    return f"{found[1].lower()}://{'/'.join(names)}"


def _open_bucket(url: str, runs: Path) -> Store:
    extras.require("cloud")
    from evals_dagster.store.bucket.store import BucketStore

    return BucketStore(url, runs / ".buckets" / url.partition("://")[2])
