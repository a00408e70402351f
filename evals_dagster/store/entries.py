"""A cell's entry: a compact form of its result, with the same fields, in a fifth of the memory."""

import re
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from evals_dagster.blame import Cause
from evals_dagster.records import ContainerInfo, Outcome, Record, Result, Reuse, Usage, VariantInfo
from evals_dagster.records.replies import AgentStatus
from evals_dagster.records.runs import Address
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.prices import Price

_PREFIX, _DIGEST_BYTES = "sha256:", 32
_DIGEST = re.compile(f"{_PREFIX}[0-9a-f]{{{2 * _DIGEST_BYTES}}}")
_FIRST_ARTIFACT = 4


class _Run(NamedTuple):
    id: str
    origin: str
    stub: bool
    dagster_run_id: str | None
    harness_version: str
    started_at: str
    finished_at: str
    lock_digest: str | None
    redrawn: int
    version: int
    reused: Reuse | None


class _Experiment(NamedTuple):
    id: str
    kind: str
    task_id: str
    repetition: int


class UsageEntry(NamedTuple):
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    total_tokens: int | None
    long_calls: Any
    cache_write_1h: int

    def cost(self, price: Price | None) -> float | None:
        return Usage(**self._asdict()).cost(price) if price else None


class _Session(NamedTuple):
    cost_usd: float | None
    stop_reason: str | None
    wall_clock_seconds: float | None
    attempts: int
    calls: int
    retries: int
    prompt_truncated: bool
    tool_errors: int
    usage: UsageEntry
    response_models: list[str]


class _Execution(NamedTuple):
    agent_status: AgentStatus | Literal["not_run"]
    agent_error: str | None
    infrastructure_error: str | None
    tries: int
    failure_cause: Cause | None
    rerun_can_help: bool
    session: _Session


class CellEntry(NamedTuple):
    digest: str
    """See `result_digest`."""
    cell_id: str
    hashes: bytes | list[str | None]
    """Its three hashes, and the digests of its output and artifacts. As bytes, unless one is no SHA-256."""
    artifact_names: tuple[str, ...]
    run: _Run
    experiment: _Experiment
    execution: _Execution
    outcome: Outcome
    variant: VariantInfo
    container: ContainerInfo
    answered_at: list[Address]
    fingerprints: dict[str, str]
    grading_fingerprints: dict[str, str]

    @property
    def spec_hash(self) -> str:
        return self._hash(0) or ""

    @property
    def generation_hash(self) -> str:
        return self._hash(1) or ""

    @property
    def grading_hash(self) -> str | None:
        return self._hash(2)

    @property
    def output_digest(self) -> str:
        return self._hash(3) or ""

    @property
    def artifacts(self) -> dict[str, str]:
        if isinstance(hashes := self.hashes, bytes):
            digits = hashes[_FIRST_ARTIFACT * _DIGEST_BYTES :].hex(" ", _DIGEST_BYTES).split()
            return {name: _PREFIX + each for name, each in zip(self.artifact_names, digits, strict=True)}
        return dict(zip(self.artifact_names, map(str, hashes[_FIRST_ARTIFACT:]), strict=True))

    def _hash(self, number: int) -> str | None:
        if isinstance(hashes := self.hashes, bytes):
            return _PREFIX + hashes[number * _DIGEST_BYTES : (number + 1) * _DIGEST_BYTES].hex()
        return hashes[number]

    @property
    def status_word(self) -> str:
        return self.outcome.status_word(is_graded=self.grading_hash is not None)


Stored = Result | CellEntry


class _Setting(Record):
    """What most cells of a variant have in common, so that their entries share one copy."""

    variant: VariantInfo
    container: ContainerInfo
    answered_at: list[Address] = []
    fingerprints: dict[str, str] = {}
    grading_fingerprints: dict[str, str] = {}


def result_digest(result: Result) -> str:
    """The result's digest. It covers the whole cell, since a result names each other file by its digest."""
    return short(digest_of(result.model_dump_json()), 32)


def entry_of(result: Result) -> CellEntry:
    return entry_from(row_of(result))


# A row is an entry as plain JSON values. The fields that are left out here come last, and are added below.
_HASHES = attrgetter("spec_hash", "generation_hash", "grading_hash", "output_digest")
_RUN = attrgetter(*_Run._fields[:-1])
_EXPERIMENT = attrgetter(*_Experiment._fields)
_EXECUTION = attrgetter(*_Execution._fields[:-1])
_SESSION = attrgetter(*_Session._fields[:-2])
_SETTING = set(_Setting.model_fields)
_USAGE = attrgetter(*UsageEntry._fields)


def row_of(result: Result) -> tuple[Any, ...]:
    run, session = result.run, result.execution.session
    hashes = [*_HASHES(result), *result.artifacts.values()]
    are_digests = all(each and _DIGEST.fullmatch(each) for each in hashes)
    return (
        result_digest(result),
        result.cell_id,
        "".join(hashes).replace(_PREFIX, "") if are_digests else hashes,
        list(result.artifacts),
        _RUN(run),
        run.reused and run.reused.model_dump(),
        _EXPERIMENT(result.experiment),
        _EXECUTION(result.execution),
        _SESSION(session),
        _USAGE(session.usage),
        session.response_models,
        result.outcome.model_dump_json(exclude_defaults=True),
        result.model_dump_json(include=_SETTING, exclude_defaults=True),
    )


def entry_from(row: Any, known_id: str | None = None) -> CellEntry:
    """Shares the caller's copy of the cell's id, if the row has that id."""
    (
        digest,
        cell_id,
        hashes,
        names,
        run,
        reused,
        about,
        execution,
        session,
        usage,
        models,
        outcome,
        setting,
    ) = row
    *counts, long_calls, cache_write_1h = usage
    session = _Session._make(
        (*session, _usage(tuple(counts), tuple(map(tuple, long_calls)), cache_write_1h), _models(*models))
    )
    return CellEntry._make(
        (
            digest,
            known_id if cell_id == known_id else cell_id,
            bytes.fromhex(hashes) if isinstance(hashes, str) else hashes,
            _names(*names),
            _Run._make((*run, reused and Reuse(**reused))),
            _Experiment._make(about),
            _Execution._make((*execution, session)),
            _outcome(outcome),
            *_setting(setting),
        )
    )


# Entries share the parts that many have in common.


@lru_cache(maxsize=4096)
def _names(*names: str) -> tuple[str, ...]:
    return names


@lru_cache(maxsize=4096)
def _usage(counts: tuple[int | None, ...], long_calls: object, cache_write_1h: int) -> UsageEntry:
    return UsageEntry._make((*counts, long_calls, cache_write_1h))


@lru_cache(maxsize=4096)
def _models(*models: str) -> list[str]:
    return list(models)


@lru_cache(maxsize=4096)
def _outcome(text: str) -> Outcome:
    return Outcome.model_validate_json(text)


@lru_cache(maxsize=4096)
def _setting(text: str) -> tuple[Any, ...]:
    return tuple(vars(_Setting.model_validate_json(text)).values())
