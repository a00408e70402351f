"""Where, when and by which command a record was made."""

from datetime import datetime
from operator import not_
from typing import Literal

from pydantic import Field

from evals_dagster.records.fields import optional
from evals_dagster.spec.fields import Record, Text


class Reuse(Record):
    """Where work was first paid for."""

    run_id: str
    made_at: str | None = None
    lock_digest: str | None = None
    redrawn: int = Field(0, exclude_if=not_)


class RunInfo(Record):
    id: str
    origin: Literal["local", "github", "forgejo"] = "local"
    stub: bool = False
    dagster_run_id: str | None = None
    harness_version: str
    started_at: str
    finished_at: str
    lock_digest: str | None = Field(None, description="The preregistration that held when this was made.")
    reused: Reuse | None = optional("Set if it rests on work from history/ or from another run.")
    redrawn: int = Field(
        0, exclude_if=not_, description="How many earlier results for the same question this replaced."
    )
    version: int = Field(
        1, exclude_if=lambda number: number == 1, description="The version of the run that stored it."
    )


class Address(Record):
    """Where a model was called. It holds no login and no query."""

    model: str
    base_url: str


class Invocation(Record):
    """invocations/*.json: one command, or one launch from Dagster, that made cells or verdicts."""

    schema_version: Literal[2] = 2
    dagster_run_id: str
    stage: Literal["cells", "verdicts"]
    command: Text
    overridden: bool = Field(False, description="Whether --modes or --trials changed the matrix.")
    started_at: str
    harness_version: str
    git_commit: str | None = Field(description="Of the project; it ends in -dirty if files had changed.")
    machine: str


class UnfinishedWork(Record):
    """setbacks/*.json: what a stage was asked to make and did not, so that a sensor retries that and no more."""

    stage: Literal["cells", "verdicts"]
    partitions: list[str]
    may_pass: bool
    """False after a spent budget, a refused key or a cancellation, which only a person can mend."""
    retry: int
    """How many retries led to this run; 0 if a person launched it."""
    at: datetime
