"""A cell's result."""

from operator import not_
from typing import Literal

from pydantic import Field

from evals_dagster.blame import CAUSES, Cause
from evals_dagster.records.fields import optional
from evals_dagster.records.grades import Outcome
from evals_dagster.records.replies import AgentStatus
from evals_dagster.records.runs import Address, RunInfo
from evals_dagster.records.usage import Usage
from evals_dagster.spec.fields import Record, Text


class ExperimentInfo(Record):
    id: str
    kind: str
    task_id: str
    repetition: int


class VariantInfo(Record):
    harness: str
    provider: str
    requested_model: str
    thinking: str
    agent: str
    mode: str


class ContainerInfo(Record):
    image: str | None = None
    digest: str | None = None
    runtime: str | None = None
    network: str | None = None
    isolation: Literal["no-tools", "container", "host", "host-shell", "terminal"] = Field(
        "no-tools",
        description="Where the agent acted. In a `terminal` it may be root. The host values are the weak ones.",
    )


class Session(Record):
    usage: Usage = Usage()
    cost_usd: float | None = None
    response_models: list[str] = Field(default_factory=list)
    stop_reason: str | None = None
    wall_clock_seconds: float | None = Field(0, description="None for a recorded answer that has no time.")
    attempts: int = 0
    calls: int = 0
    retries: int = 0
    prompt_truncated: bool = False
    tool_errors: int = Field(
        0, exclude_if=not_, description="Calls of a toolbox that got an error as their result."
    )


class Execution(Record):
    agent_status: AgentStatus | Literal["not_run"]
    agent_error: Text | None = None
    infrastructure_error: Text | None = None
    tries: int = Field(1, description="How many runs it took; the earlier ones ended `invalid`.")
    session: Session = Session()
    failure_cause: Cause | None = optional(
        "Why the agent failed or the cell is `invalid`. Absent before 0.3.0."
    )
    rerun_can_help: bool = Field(
        True,
        exclude_if=bool,
        description="False if the cell is `invalid` for a cause that an unchanged run would meet again.",
    )

    def invalid(self, error: str, cause: Cause) -> "Execution":
        changes = {"failure_cause": cause, "rerun_can_help": CAUSES[cause].rerun_can_help}
        return self.model_copy(update={"infrastructure_error": error, **changes})


class Result(Record):
    """cells/<cell_id>/result.json"""

    schema_version: Literal[2] = 2
    cell_id: str
    spec_hash: str
    generation_hash: str
    grading_hash: str | None = Field(description="None until the cell is graded.")
    output_digest: str = Field(description="Covers the answer that judges and raters saw.")
    run: RunInfo
    experiment: ExperimentInfo
    variant: VariantInfo
    container: ContainerInfo
    execution: Execution
    outcome: Outcome
    artifacts: dict[str, str] = Field(description="The digest of each other file of the cell, by name.")
    answered_at: list[Address] = Field(default_factory=list, exclude_if=not_)
    fingerprints: dict[str, str] = Field(
        default_factory=dict,
        exclude_if=not_,
        description="Digests of inputs that no hash covers. If one changes, the cell is stale.",
    )
    grading_fingerprints: dict[str, str] = Field(
        default_factory=dict, exclude_if=not_, description="Likewise, for its grade."
    )

    def without_lock(self) -> "Result":
        return self.model_copy(update={"run": self.run.model_copy(update={"lock_digest": None})})

    @property
    def status_word(self) -> str:
        return self.outcome.status_word(is_graded=self.grading_hash is not None)
