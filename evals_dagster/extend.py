"""What another package needs to add a task kind, a scorer, a runner or a sandbox. See docs/reference/extending.md."""

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.kinds.base import TaskKind
from evals_dagster.models.request import Request
from evals_dagster.records import Check, ContainerInfo, Measure, Message, Reply, Score, Usage
from evals_dagster.runners.base import Runner, RunnerSetup, RunnerType
from evals_dagster.sandboxes.base import Completed, Job, Sandbox
from evals_dagster.scorers.base import Grading, Question, ScorerType
from evals_dagster.spec.experiment import Container
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.messages import ToolCall
from evals_dagster.spec.parts import Media
from evals_dagster.spec.providers import Model, Provider
from evals_dagster.spec.task import Answer, Scorer, Task, TaskSpec
from evals_dagster.views import blocks

__all__ = [
    "Answer",
    "Check",
    "Completed",
    "Container",
    "ContainerInfo",
    "File",
    "Grading",
    "InfrastructureError",
    "Job",
    "Measure",
    "Media",
    "Message",
    "Model",
    "Provider",
    "Question",
    "Reply",
    "Request",
    "Runner",
    "RunnerSetup",
    "RunnerType",
    "Sandbox",
    "Score",
    "Scorer",
    "ScorerType",
    "Task",
    "TaskKind",
    "TaskSpec",
    "ToolCall",
    "Tree",
    "Usage",
    "UsageError",
    "blocks",
    "read_bytes",
]
