"""The kind `worktree`: its keys, and the task that they resolve to."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import TaskKind, definition_of, reading
from evals_dagster.kinds.transform.kind import EvaluatedSpec
from evals_dagster.kinds.worktree.commits import read_commit
from evals_dagster.scorers.script import Script
from evals_dagster.scorers.suite import Suite
from evals_dagster.spec.environment import TaskEnvironment
from evals_dagster.spec.experiment import DEFAULT_IMAGE, Container, LimitOverrides
from evals_dagster.spec.fields import Name, field_name
from evals_dagster.spec.file_reader import read_bytes, read_tree
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Scorer, Task


class WorktreeSpec(EvaluatedSpec):
    fixture: Name | None = Field(
        None, description="A directory, which the agent gets as a one-commit git repository."
    )
    repository: Name | None = Field(
        None, description="In place of a fixture: a git repository's path or URL."
    )
    commit: Name | None = Field(None, description="The repository's commit, whose files are the fixture.")
    container: Container | None = Field(
        None, description="For its agent and checks. Default: the experiment's."
    )
    limits: LimitOverrides | None = Field(None, description="Its own, where the experiment sets none.")
    check: Script | Suite | None = Field(None, description="Hidden tests, in place of an evaluator.")
    holdout: Script | None = Field(None, description="Further tests, which no mode ever sees.")

    @field_validator("check", mode="wrap")
    @classmethod
    def _reports_one_error(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """A union would report a mistake once for each of its members."""
        if isinstance(value, str):
            raise ValueError(
                "write a command as {command: ..., sources: DIRECTORY}, naming the code under test"
            )
        if not isinstance(value, dict):
            return None if value is None else Script.model_validate(value)
        is_suite = {"command", "sources"} & set(map(field_name, value))
        return (Suite if is_suite else Script).model_validate(value)


class Worktree(TaskKind):
    spec = WorktreeSpec

    def resolve(self, spec: WorktreeSpec, task: Task, directory: Path) -> Task:
        if spec.check and spec.evaluator:
            raise UsageError("check: a task is scored by a check or by an evaluator; keep one")
        if spec.holdout and not (spec.check or spec.evaluator):
            raise UsageError("holdout: needs a `check` beside it; add one, or rename `holdout` to `check`")
        if spec.container and "image" not in spec.container.model_fields_set:
            raise UsageError(
                f"container: this replaces the experiment's settings, so it needs an image, such as {DEFAULT_IMAGE}"
            )
        if spec.container and "engine" in spec.container.model_fields_set:
            raise UsageError(
                "container.engine: the experiment chooses where containers run; move this key there"
            )
        fixture, files = directory / (spec.fixture or spec.repository or ""), _starting_files(spec, directory)
        proof = [directory / name for name in (spec.reference, *spec.wrong) if name]
        scripts = [directory / each.script for each in (spec.check, spec.holdout) if isinstance(each, Script)]
        definition = definition_of(task, directory)
        hidden = [definition, *proof, *scripts, *([directory / spec.evaluator] if spec.evaluator else [])]
        _refuse_in_reach(hidden, fixture, files)
        with reading("reference"):
            reference = _patch(directory / spec.reference) if spec.reference else None
        with reading("wrong"):
            wrong = tuple(_patch(directory / name) for name in spec.wrong)
        environment = TaskEnvironment(files, container=spec.container, limits=spec.limits)
        task = replace(task, fixture=files, environment=environment, reference=reference, wrong=wrong)
        withheld = [fixture] if spec.fixture or directory.resolve() in fixture.resolve().parents else []
        evaluator = spec.evaluator_scorer(task, directory, *withheld, *proof, *scripts)
        with reading("check"):
            check = evaluator or _scorer(spec.check, directory, task)
        with reading("holdout"):
            return replace(task, check=check, holdout=_scorer(spec.holdout, directory, task))


def _starting_files(spec: WorktreeSpec, directory: Path) -> Tree:
    if spec.fixture and (spec.repository or spec.commit):
        raise UsageError("fixture: give either `fixture`, or `repository` and `commit`, but not both")
    if spec.fixture:
        with reading("fixture"):
            return read_tree(directory / spec.fixture)
    if not spec.repository:
        raise UsageError("fixture: missing; add this key, or `repository` and `commit`")
    if not spec.commit:
        raise UsageError("commit: missing; name the repository's commit that the agent starts from")
    with reading("repository"):
        return read_commit(directory, spec.repository, spec.commit)


def _refuse_in_reach(hidden: list[Path], fixture: Path, files: Tree) -> None:
    root = fixture.resolve()
    for path in map(Path.resolve, hidden):
        if path.is_relative_to(root) and path.relative_to(root).as_posix() in files.files:
            raise UsageError(
                f"fixture: it holds {path.name}, which no agent may see; move that file out of it"
            )


def _patch(path: Path) -> Answer:
    return Answer(patch=read_bytes(path, limits.PATCH_BYTES))


def _scorer(given: Script | Suite | None, directory: Path, task: Task) -> Scorer | None:
    return given.bound(task, given.read_files(task, directory)) if given else None


KIND = Worktree()
