"""The kind `transform`: its keys, and the task that they resolve to."""

from pathlib import Path

from pydantic import Field

from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import TaskKind, definition_of, reading
from evals_dagster.scorers.evaluator import Evaluator, Format
from evals_dagster.scorers.files import files_beside
from evals_dagster.scorers.match import Match
from evals_dagster.spec.attachments import AttachingSpec
from evals_dagster.spec.fields import Name
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.task import Scorer, Task, TaskSpec


class EvaluatedSpec(TaskSpec):
    evaluator: Name | None = Field(None, description="A Python script. The files beside it go with it.")
    evaluator_format: Format = "json"

    def evaluator_scorer(self, task: Task, directory: Path, *withheld: Path) -> Scorer | None:
        if self.evaluator is None:
            return None
        with reading("evaluator"):
            files = files_beside(
                directory / self.evaluator, directory, (definition_of(task, directory), *withheld)
            )
        return Evaluator(evaluator=self.evaluator, format=self.evaluator_format).bound(task, files)


class TransformSpec(EvaluatedSpec, AttachingSpec):
    warns_of_placeholders = True

    input: Name | None = Field(None, description="A text file that is inlined after the prompt.")
    match: Match | None = Field(None, description="One text scorer: `exact` unless it has a `type`.")


class Transform(TaskKind):
    spec = TransformSpec

    def resolve(self, spec: TransformSpec, task: Task, directory: Path) -> Task:
        if spec.match and spec.evaluator:
            raise UsageError("match: a task is scored by match or by an evaluator; list both under scorers")
        if spec.input:
            with reading("input"):
                task = task.replace(source=read_text(directory / spec.input))
        if not spec.match:
            return task.replace(check=spec.evaluator_scorer(task, directory))
        try:
            return task.replace(check=spec.match.bound(task, spec.match.read_files(task, directory)))
        except UsageError as error:
            raise UsageError(f"match.expected: {error}") from error


KIND = Transform()
