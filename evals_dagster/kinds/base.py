"""What a task kind provides."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from evals_dagster.environments.base import Connect
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.extras import HostProgram
from evals_dagster.kinds.turns import Turns
from evals_dagster.plugins import Registry, provided_by_kinds
from evals_dagster.printable import printable
from evals_dagster.records import Check, Reply
from evals_dagster.sandboxes.base import Sandbox
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.spec.files import Tree
from evals_dagster.spec.services import TerminalSettings
from evals_dagster.spec.task import Answer, Scorer, Task, TaskSpec

if TYPE_CHECKING:
    from evals_dagster.views.blocks import View


@dataclass(frozen=True)
class Finding:
    """What `evals tasks verify` found wrong with a task."""

    task: Task
    message: str
    warning: bool = False
    duplicate: bool = False


class TaskKind(Protocol):
    """All that shared code knows of a kind. Only `spec` and `resolve` are required."""

    @property
    def spec(self) -> type[TaskSpec]:
        """The keys of this kind's task.yaml."""

    def resolve(self, spec: Any, task: Task, directory: Path) -> Task:
        """Completes `task`, which holds the common keys, with what the files under `directory` say."""

    # What it needs

    @property
    def needs_extra(self) -> str | None:
        """For a built-in kind, the optional extra that holds its libraries."""
        return None

    @property
    def host_programs(self) -> Sequence[HostProgram]:
        """What `evals doctor` looks for."""
        return ()

    @property
    def runner_needs(self) -> Mapping[str, str]:
        """Fields of `RunnerType` that must be true, each with the error otherwise. `{}` is the task's id."""
        return {}

    def plan_warnings(self) -> Iterable[str]:
        """For an experiment that has tasks of this kind."""
        return ()

    # How it is played

    @property
    def supports_reviews(self) -> bool:
        """Whether `play_turns` heeds `Turns.reviews`, which a mode with a reviewer sets."""
        return False

    async def play_turns(self, task: Task, turns: Turns) -> Reply:
        """One attempt at a task with a `dialogue`. The harness adds what the agent used, and a turn's failure."""
        raise UsageError(f'the task "{task.id}" has a dialogue, and its kind {task.kind} has no play_turns')

    # How it is scored

    async def check(self, task: Task, scorer: Scorer, answer: Answer, sandbox: Sandbox) -> Check:
        """Applies a `Scorer` that `resolve` gave no type. A broken one raises InfrastructureError."""
        raise InfrastructureError(f"the kind {task.kind} has no check of its own")

    def for_proof(self, task: Task) -> Task:
        """The task as `evals tasks verify` should try it, for a kind whose scorers only measure."""
        return task

    async def play_proof(self, task: Task, proof: Answer) -> Answer:
        """The answer that comes of the reference, or of a wrong answer, with no model."""
        return proof

    async def prove_scenarios(
        self, tasks: Sequence[Task], connect: Connect, settings: TerminalSettings
    ) -> list[Finding]:
        """`evals tasks verify` for its tasks with a scenario, whose answers exist only in their containers."""
        return [Finding(task, f"the kind {task.kind} cannot prove a scenario") for task in tasks]

    # How it is shown

    def outputs(self, task: Task, answer: Answer) -> Mapping[str, bytes]:
        """Files drawn from the answer, by name, to store beside it. Runs on the host: parse, never execute."""
        return {}

    def view(self, task: Task, answer: Answer, check_files: Tree) -> "View":
        """Shows an answer, with the files that its scorers handed back. Runs on the host, like `outputs`.

        It must give the same blocks every time. If it raises, the report shows the error in its place.
        """
        return []

    @property
    def data_in_view(self) -> Collection[str]:
        """The keys of an answer's data that its view or its scores show, so that the report need not."""
        return ()


class _WithDefaults:
    """A plugin's kind need not subclass TaskKind. What it lacks comes from there."""

    def __init__(self, kind: object) -> None:
        self._kind = kind

    def __getattr__(self, name: str) -> Any:
        if hasattr(self._kind, name) or name not in vars(TaskKind):
            return getattr(self._kind, name)
        return vars(TaskKind)[name].__get__(self)


KINDS = Registry[TaskKind]("task kind", "evals_dagster.kinds", provided_by_kinds("kinds"))


def kind_named(name: str) -> TaskKind:
    """`worktree-bugfix` is a worktree, unless a package has added a kind of that very name."""
    family, _, variety = name.partition("-")
    is_variety = variety and family in ("transform", "worktree") and name not in KINDS.paths()
    kind = KINDS.load(family if is_variety else name)
    return kind if TaskKind in type(kind).__mro__ else cast(TaskKind, _WithDefaults(kind))


def kinds_of(tasks: Iterable[Task]) -> list[tuple[TaskKind, Task]]:
    """Each of their kinds once, with its first task."""
    first: dict[str, Task] = {}
    for task in tasks:
        first.setdefault(task.kind, task)
    return [(kind_named(name), task) for name, task in first.items()]


def output_files(task: Task, answer: Answer) -> Mapping[str, bytes]:
    """The answer itself is stored whatever a kind makes of it, so one that raises costs only these files."""
    kind = kind_named(task.kind)
    try:
        return kind.outputs(task, answer)
    except Exception as error:
        problem = f'warning: the kind {task.kind} drew no files from an answer to "{task.id}": {error!r}'
        logging.getLogger(__name__).warning(printable(problem))
        return {}


class KindCheck(ScorerType):
    """Leaves the scoring to the task's kind."""

    needs_sandbox = True

    async def score(self, answer: Answer, grading: Grading) -> Check:
        return await kind_named(grading.task.kind).check(
            grading.task, grading.scorer, answer, grading.sandbox
        )


def definition_of(task: Task, directory: Path) -> Path:
    return directory / Path(task.origin.rpartition(":")[0] or "task.yaml").name


@contextmanager
def reading(key: str) -> Iterator[None]:
    """Says which key of the task file an error is about."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{key}: {error}") from error
