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
    image: Name = Field(DEFAULT_IMAGE, description="The image's name.")
    digest: str | None = Field(
        None,
        pattern=r"^sha256:[0-9a-f]{64}$",
        examples=["sha256:<64 hex digits>"],
        description="Refuse an image with any other digest.",
    )
    memory_mb: int = Field(2048, ge=64, description="Its files count too.")
    processes: int = Field(512, ge=16, description="Threads count too.")
    cpus: float | None = Field(None, gt=0, description="Default: no limit.")
    engine: Annotated[Literal["docker", "kubernetes"], Keyword] = Field(
        "docker", description="For the whole experiment. Podman counts as Docker."
    )


class Matrix(Spec):
    model: OneOrMore[Name] = Field(min_length=1, description="Each as provider/model.")
    thinking: OneOrMore[Thinking] = Field(["off"], min_length=1, description="Thinking levels.")
    agent: OneOrMore[Name] = Field(
        ["default"], min_length=1, description="Names under `agents`, or mere labels."
    )
    mode: OneOrMore[Name] = Field(["solo"], min_length=1, description="Solo is always added.")
    repetitions: int = Field(1, ge=1, description="How often each variant does each task.")
    baseline_repetitions: int | None = Field(
        None, ge=1, description="Solo's, beside other modes. Default: 12, or `repetitions` if more."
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
    cell_timeout_seconds: float | None = Field(None, gt=0, description="The agent's time.")
    cell_max_tokens: int | None = Field(None, gt=0, description="Its tokens.")
    cell_max_calls: int | None = Field(None, gt=0, description="Its model calls.")


class CellLimits(Spec):
    cell_timeout_seconds: float = Field(900, gt=0, description="The agent's time.")
    cell_max_tokens: int | None = Field(None, gt=0, description="Its tokens.")
    cell_max_calls: int = Field(200, gt=0, description="Its model calls.")


class Limits(CellLimits):
    per_model_overrides: dict[Name, LimitOverrides] = Field(
        {}, description="Other limits, by provider/model."
    )

    def for_model(self, model: str) -> CellLimits:
        overrides = self.per_model_overrides.get(model, LimitOverrides()).model_dump(exclude_none=True)
        return CellLimits(**self.model_dump(exclude={"per_model_overrides"}) | overrides)


class Budget(Spec):
    """What one run id may spend on cells and verdicts together."""

    tokens: int | None = Field(None, gt=0, description="The most tokens.")
    usd: float | None = Field(None, gt=0, description="The most US dollars.")


class Stop(Spec):
    """Ends a run once each comparison is shown to differ, or to lie within the margin."""

    when: Annotated[Literal["decided"], Keyword] = Field("decided", description="Has no other value.")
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
    id: Name = Field(description="Its name in the report.")
    model: Name = Field(description="provider/model.")
    thinking: Thinking = Field("off", description="How much it may reason.")
    rubric: Name = Field(description="The file that says what to weigh.")


class Judging(Spec):
    mode: Pairwise = Field("pairwise", description="Has no other value.")
    blinding: Annotated[Literal["randomized-ab"], Keyword] = Field(
        "randomized-ab", description="Has no other value."
    )
    inputs: OneOrMore[JudgeInput] = Field([], description="Default: output, and the diff of an agent's work.")
    max_pairs: int | None = Field(None, ge=1, description="Compare a seeded, balanced sample of this size.")
    max_characters: int | None = Field(
        None, ge=200, description="Longer material is cut, evenly for both sides."
    )
    seed: int = Field(0, description="Of the sample, the sides and the order.")


class Human(Spec):
    mode: Pairwise = Field("pairwise", description="Has no other value.")
    metrics: OneOrMore[Name] = Field([], description="Default: the task's metrics, or else the rubrics'.")


class Provenance(Spec):
    require_image_digest: bool = Field(False, description="Refuse an image that is not pinned.")
    bundle: Annotated[Literal["reproducible-tar"], Keyword] = Field(
        "reproducible-tar", description="Has no other value."
    )


class Automation(Spec):
    """What Dagster's daemon may do unasked. Everything that calls a model is off by default."""

    retry_invalid: bool = Field(False, description="Retry invalid cells whose cause can pass.")
    max_retries: int = Field(3, ge=1, le=100, description="Then it gives up.")
    retry_delay_seconds: float = Field(60, ge=0, description="Doubles with each retry.")
    rerun_stale: bool = Field(False, description="Rerun the stale cells of the run id `default`.")
    refresh_reports: bool = Field(True, description="Write a report again when its records change.")
    schedule: str | None = Field(None, description="A cron line, in UTC. Each tick makes a new run id.")


class Sample(Spec):
    """The same tasks for every variant. A larger sample holds a smaller one."""

    tasks: int = Field(ge=1, description="How many.")
    seed: int = Field(0, description="Of the draw.")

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
    schema_version: SchemaVersion = Field(2, description="The format of this file.")
    id: Name = Field(description="Names its runs' directory and its assets.")
    question: str | None = Field(None, description="Heads the report.")
    independent_variables: OneOrMore[Axis] = Field(
        [], description="The axes along which answers are paired. Default: all that vary."
    )
    container: Container = Field(Container(), description="Where agents and checks run.")
    providers: Name | None = Field(
        None, description="A file of providers, read before the project's models.yaml."
    )
    agents: dict[Name, AnyAgent] = Field({}, description="By name: a file of instructions, or settings.")
    matrix: Matrix = Field(description="What to compare. Every combination does every task.")
    modes: dict[Name, Settings] = Field({}, description="Options by mode; `use` names a mode of your own.")
    task: OneOrMore[TaskSource] = Field(
        min_length=1, description="Task files, directories of tasks, globs, or a task's own keys."
    )
    sample: Annotated[Sample, AlsoWritten({"type": "integer"})] | None = Field(
        None, description="Run only some of the tasks."
    )
    skip: OneOrMore[Name] = Field(
        [], description="The ids of tasks to leave out. The other tasks and their cells stay as they are."
    )
    limits: Limits = Field(Limits(), description="For each cell, over all its attempts.")
    budget: Budget = Field(Budget(), description="For one run id, over all its calls.")
    judges: list[JudgeSpec] = Field([], description="Models that compare pairs of answers, blind.")
    judging: Judging = Field(Judging(), description="What judges and raters see.")
    human: Human = Field(Human(), description="What people rate.")
    provenance: Provenance = Field(Provenance(), description="What a run must record.")
    automation: Automation = Field(Automation(), description="What Dagster's daemon may do by itself.")
    stop: Stop | None = Field(None, description="End the run once its answer is known.")
    terminal: TerminalSettings = Field(TerminalSettings(), description="For terminal tasks.")
