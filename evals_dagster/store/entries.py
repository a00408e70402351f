"""A cell's entry in the index: enough of its result to tell where it stands, under the same names."""

from functools import lru_cache
from typing import Any, NamedTuple

from evals_dagster.blame import Cause
from evals_dagster.records import ContainerInfo, Outcome, Record, Result, VariantInfo
from evals_dagster.spec.digest import digest_bytes, short


class _Run(Record):
    id: str
    stub: bool = False
    lock_digest: str | None = None
    version: int = 1


class _Execution(Record):
    agent_status: str
    failure_cause: Cause | None = None


class _Traits(Record):
    """What many cells have in common, and so is parsed once."""

    run: _Run
    variant: VariantInfo
    container: ContainerInfo
    execution: _Execution
    outcome: Outcome
    fingerprints: dict[str, str] = {}
    grading_fingerprints: dict[str, str] = {}


class CellEntry(NamedTuple):
    cell_id: str
    digest: str
    """Of result.json, which holds the digest of each other file."""
    spec_hash: str
    generation_hash: str
    grading_hash: str | None
    output_digest: str
    finished_at: str
    task_id: str
    run: _Run
    variant: VariantInfo
    container: ContainerInfo
    execution: _Execution
    outcome: Outcome
    """Without its metrics."""
    fingerprints: dict[str, str]
    grading_fingerprints: dict[str, str]


Stored = Result | CellEntry
"""Either serves to tell whether a cell stands."""

_TRAITS: Any = dict.fromkeys(_Traits.model_fields, True) | {
    "run": set(_Run.model_fields),
    "execution": set(_Execution.model_fields),
    "outcome": set(Outcome.model_fields) - {"metrics"},
}


def row_of(result: Result, data: bytes) -> list[Any]:
    """The entry as the index stores it."""
    hashes = result.spec_hash, result.generation_hash, result.grading_hash, result.output_digest
    traits = result.model_dump_json(include=_TRAITS, exclude_defaults=True)
    digest, task_id = short(digest_bytes(data), 32), result.experiment.task_id
    return [result.cell_id, digest, *hashes, result.run.finished_at, task_id, traits]


def entry_of(row: list[Any]) -> CellEntry:
    return CellEntry(*row[:-1], *_parsed(row[-1]))


@lru_cache(maxsize=4096)
def _parsed(traits: str) -> tuple[Any, ...]:
    return tuple(vars(_Traits.model_validate_json(traits)).values())
