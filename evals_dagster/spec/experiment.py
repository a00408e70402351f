"""experiment.yaml: the unit of a run and of preregistration."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from evals_dagster.spec.agents import AnyAgent
from evals_dagster.spec.fields import (
    AlsoWritten,
    Keyword,
    Name,
    OneOrMore,
    SchemaVersion,
    Settings,
    Spec,
    Thinking,
    repeated,
)
from evals_dagster.spec.services import TerminalSettings

Axis = Annotated[Literal["model", "thinking", "agent", "mode"], Keyword]
AXES: tuple[Axis, ...] = ("model", "thinking", "agent", "mode")
JudgeInput = Annotated[Literal["diff", "final_message", "output", "evaluator_summary"], Keyword]
Pairwise = Annotated[Literal["pairwise"], Keyword]

PASS_RATE, JUDGES = "pass_rate", "judges"
DEFAULT_IMAGE = "localhost/evals-agent"


class Container(Spec):
    image: Name = DEFAULT_IMAGE
    digest: str | None = Field(None, pattern=r"^sha256:[0-9a-f]{64}$", examples=["sha256:<64 hex digits>"])
    memory_mb: int = Field(2048, ge=64)
    processes: int = Field(512, ge=16)
    cpus: float | None = Field(None, gt=0)
    engine: Annotated[Literal["docker", "kubernetes"], Keyword] = Field(
        "docker", description="Where every container of the experiment runs. `docker` covers Podman."
    )


class Matrix(Spec):
    model: OneOrMore[Name] = Field(min_length=1, description="provider/model, from models.yaml.")
    thinking: OneOrMore[Thinking] = Field(["off"], min_length=1)
    agent: OneOrMore[Name] = Field(["default"], min_length=1)
    mode: OneOrMore[Name] = Field(["solo"], min_length=1, description="solo is added if left out.")
    repetitions: int = Field(1, ge=1)
    baseline_repetitions: int | None = Field(
        None, ge=1, description="Solo's, when other modes race it. Default: 12, or repetitions if more."
    )

    @property
    def setups(self) -> int:
        """How many variants there are of each mode."""
        return len(self.model) * len(self.thinking) * len(self.agent)

    @field_validator(*AXES)
    @classmethod
    def _lists_each_level_once(cls, levels: list[str]) -> list[str]:
        if level := repeated(levels):
            raise ValueError(f'"{level}" is listed twice; keep one, and raise repetitions for more trials')
        return levels


class LimitOverrides(Spec):
    cell_timeout_seconds: float | None = Field(None, gt=0)
    cell_max_tokens: int | None = Field(None, gt=0)
    cell_max_calls: int | None = Field(None, gt=0)


class CellLimits(Spec):
    cell_timeout_seconds: float = Field(900, gt=0, description="The agent's time, over all attempts.")
    cell_max_tokens: int | None = Field(None, gt=0)
    cell_max_calls: int = Field(200, gt=0)


class Limits(CellLimits):
    per_model_overrides: dict[Name, LimitOverrides] = {}

    def for_model(self, model: str) -> CellLimits:
        overrides = self.per_model_overrides.get(model, LimitOverrides()).model_dump(exclude_none=True)
        return CellLimits(**self.model_dump(exclude={"per_model_overrides"}) | overrides)


class Budget(Spec):
    """What one run id may spend on cells and verdicts together."""

    tokens: int | None = Field(None, gt=0)
    usd: float | None = Field(None, gt=0)


class Stop(Spec):
    """Ends a run once each comparison is shown to differ, or to lie within the margin."""

    when: Annotated[Literal["decided"], Keyword] = "decided"
    margin: float = Field(0.05, ge=0, description="A difference too small to matter, in the metric's unit.")
    metric: Name | None = Field(
        None, description="pass_rate, judges, or a scorer's. Default: the first there is."
    )
    range: tuple[float, float] = Field(
        (0, 1), description="The least and the most that a scorer's metric can be."
    )
    seed: int = Field(0, description="Of the order in which tasks are taken.")

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not self.margin < (self.range[1] - self.range[0]) / 2:
            raise ValueError("the margin must be under half of the range; five points of a rate are 0.05")
        if self.range != (0, 1) and self.metric in (None, PASS_RATE, JUDGES):
            raise ValueError("range applies only to a scorer's metric; name one, or remove it")
        return self


class JudgeSpec(Spec):
    id: Name
    model: Name
    thinking: Thinking = "off"
    rubric: Name


class Judging(Spec):
    mode: Pairwise = "pairwise"
    blinding: Annotated[Literal["randomized-ab"], Keyword] = "randomized-ab"
    inputs: OneOrMore[JudgeInput] = Field([], description="Default: output, and diff for worktree tasks.")
    max_pairs: int | None = Field(None, ge=1, description="Compare a seeded, balanced sample of this size.")
    max_characters: int | None = Field(
        None, ge=200, description="Longer material is cut, evenly for both sides."
    )
    seed: int = 0


class Human(Spec):
    mode: Pairwise = "pairwise"
    metrics: OneOrMore[Name] = Field([], description="Default: the task's metrics, or else the rubrics'.")


class Provenance(Spec):
    require_image_digest: bool = False
    bundle: Annotated[Literal["reproducible-tar"], Keyword] = "reproducible-tar"


class Automation(Spec):
    """What Dagster's daemon may do unasked. Everything that calls a model is off by default."""

    retry_invalid: bool = False
    max_retries: int = Field(3, ge=1, le=100)
    retry_delay_seconds: float = Field(60, ge=0, description="Doubles with each retry.")
    rerun_stale: bool = False
    refresh_reports: bool = True
    schedule: str | None = Field(None, description="A cron line, in UTC. Each tick makes a new run id.")


class Sample(Spec):
    """The same tasks for every variant. A larger sample holds a smaller one."""

    tasks: int = Field(ge=1)
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _reads_a_number_alone(cls, value: object) -> object:
        return {"tasks": value} if isinstance(value, str | int) else value


def _one_error(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError("give a path, or the task's own keys") from None


TaskSource = Annotated[Name | dict[str, Any], WrapValidator(_one_error)]


class Experiment(Spec):
    schema_version: SchemaVersion = 2
    id: Name
    question: str | None = None
    independent_variables: OneOrMore[Axis] = Field([], description="Default: every axis that varies.")
    container: Container = Container()
    providers: Name | None = Field(None, description="Default: the project's models.yaml.")
    agents: dict[Name, AnyAgent] = Field({}, description="By name: a file of instructions, or settings.")
    matrix: Matrix
    modes: dict[Name, Settings] = Field({}, description="Options by mode; `use` names a mode of your own.")
    task: OneOrMore[TaskSource] = Field(
        min_length=1, description="Task files, directories of tasks, globs, or a task's own keys."
    )
    sample: Annotated[Sample, AlsoWritten({"type": "integer"})] | None = None
    skip: OneOrMore[Name] = Field(
        [], description="The ids of tasks to leave out. The other tasks and their cells stay as they are."
    )
    limits: Limits = Limits()
    budget: Budget = Budget()
    judges: list[JudgeSpec] = []
    judging: Judging = Judging()
    human: Human = Human()
    provenance: Provenance = Provenance()
    automation: Automation = Automation()
    stop: Stop | None = None
    terminal: TerminalSettings = TerminalSettings()
