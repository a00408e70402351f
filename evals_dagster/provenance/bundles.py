"""The bundle of one cell: its result, and each file that the result names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from evals_dagster import limits
from evals_dagster.provenance.archive import BundleError, check_paths, pack, unpack
from evals_dagster.records import Result
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.atomic import read_whole, record_bytes
from evals_dagster.store.published import BUNDLE_SUFFIX
from evals_dagster.store.run_store import RESULT, RunStore

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Bundle:
    digest: str
    size: int


@dataclass(frozen=True)
class OpenedCell:
    result: Result
    files: Mapping[str, bytes]
    """The result's artifacts, each with the digest that the result gives it."""

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))


class CheckedBundle(NamedTuple):
    digest: str
    expanded_bytes: int


@dataclass(frozen=True)
class CheckedCells:
    """Bundles that this command has opened and checked already."""

    snapshot_digest: str
    """Of the plan that they were checked against, which gives back this command's tasks."""
    bundles: dict[str, CheckedBundle] = field(default_factory=dict)
    """By cell id."""


def read_cell(store: RunStore, result: Result) -> OpenedCell:
    """What `open_cell` would find in its bundle."""
    check_paths(result.cell_id + BUNDLE_SUFFIX, {RESULT, *result.artifacts})
    return OpenedCell(result, {name: store.artifact(result, name) or b"" for name in result.artifacts})


def pack_cell(cell: OpenedCell) -> bytes:
    files = {**cell.files, RESULT: record_bytes(cell.result)}
    return pack(cell.result.cell_id + BUNDLE_SUFFIX, files, limits.CELL_BUNDLE_BYTES)


def bundle_cell(store: RunStore, result: Result) -> Bundle:
    return place(store, result.cell_id + BUNDLE_SUFFIX, pack_cell(read_cell(store, result)))


def place(store: RunStore, name: str, data: bytes) -> Bundle:
    store.published.place(name, data)
    return Bundle(digest_bytes(data), len(data))


def read_bundled(path: Path, limit: int) -> bytes:
    if not path.is_file():
        raise BundleError(f"{path.name} is missing")
    if path.stat().st_size > limit:
        raise BundleError(f"{path.name} is past the limit of {limit // limits.MIB:,} MiB")
    return read_whole(path)


def open_cell(name: str, archive: bytes) -> OpenedCell:
    files = unpack(name, archive, limits.CELL_BUNDLE_BYTES)
    result = parsed(Result, files.pop(RESULT, None), f"{name}: {RESULT}")
    for path in sorted(files.keys() | result.artifacts.keys()):
        if path not in result.artifacts:
            raise BundleError(f"{name}: {path!r} was added; {RESULT} does not list it")
        if path not in files or digest_bytes(files[path]) != result.artifacts[path]:
            raise BundleError(f"{name}: {path!r} is missing, or has another digest than {RESULT} gives it")
    return OpenedCell(result, files)


def parsed(kind: type[M], data: bytes | None, name: str) -> M:
    if data is None:
        raise BundleError(f"{name} is missing")
    try:
        return kind.model_validate_json(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"]))[:200]
        raise BundleError(
            f"{name} does not fit its schema ({key + ': ' if key else ''}{error['msg']})"
        ) from None
