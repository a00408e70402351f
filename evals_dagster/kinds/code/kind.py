"""The kind `code`: its keys, and the task that they resolve to."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, field_validator

from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import TaskKind, definition_of, reading
from evals_dagster.scorers.command import Command, as_arguments
from evals_dagster.scorers.extraction import language_named
from evals_dagster.scorers.files import listed_files
from evals_dagster.scorers.script import Script
from evals_dagster.scorers.solution import language_of, solution_of, unfinished_function
from evals_dagster.spec.fields import Name, OneOrMore
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Scorer, Task, TaskSpec

_INTERPRETERS = {"ts": ("bun", "main.ts"), "py": ("python3", "main.py")}
REPLY_FORMATS = {
    "ts": "Reply with one TypeScript code block that holds the complete module, with its exports.",
    "py": "Reply with one Python code block that holds the complete solution, with its imports.",
}


class CodeSpec(TaskSpec):
    lang: Annotated[Literal["ts", "py"], BeforeValidator(lambda name: language_named(str(name)))] = Field(
        description="Python, or TypeScript under bun."
    )
    check: str | Script | None = Field(None, description="A shell command, or {script: FILE}.")
    holdout: str | Script | None = Field(None, description="A second check, which no mode ever sees.")
    files: OneOrMore[Name] = Field([], description="Further files or directories that both checks need.")
    starter: str | None = Field(None, description="Python that ends in a function for the reply to finish.")

    @field_validator("check", "holdout", mode="wrap")
    @classmethod
    def _reports_one_error(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """A union would report a mistake once for each of its members."""
        if isinstance(value, str):
            as_arguments(value)
        return handler(value) if value is None or isinstance(value, str) else Script.model_validate(value)


class Code(TaskKind):
    spec = CodeSpec

    def resolve(self, spec: CodeSpec, task: Task, directory: Path) -> Task:
        if spec.holdout and not spec.check:
            raise UsageError("holdout: needs a `check` beside it; add one, or rename `holdout` to `check`")
        if spec.starter and not (spec.lang == "py" and unfinished_function(spec.starter)):
            raise UsageError("starter: it must be Python that ends in a function's signature or docstring")
        with reading("files"):
            shared = listed_files(spec.files, directory)
        task = replace(task, interpreter=_INTERPRETERS[spec.lang], starter=spec.starter)
        check, holdout = (_scorer(spec, key, task, directory) for key in ("check", "holdout"))
        held_out = set(holdout.files.files) - set(check.files.files) if check and holdout else set()
        visible = Tree({path: file for path, file in shared.files.items() if path not in held_out})
        if check and isinstance(spec.holdout, Script) and spec.check != spec.holdout:
            check = replace(check, files=_without(check.files, spec.holdout.script))
            visible = _without(visible, spec.holdout.script)
        starter = f"```python\n{spec.starter.strip()}\n```\n\n" if spec.starter else ""
        return replace(
            task,
            instruction=f"{task.instruction.rstrip()}\n\n{starter}{REPLY_FORMATS[spec.lang]}",
            check=check and replace(check, files=visible | check.files),
            holdout=holdout and replace(holdout, files=shared | holdout.files),
        )

    def outputs(self, task: Task, answer: Answer) -> Mapping[str, bytes]:
        return {f"solution.{language_of(task)}": solution_of(task, answer).encode(errors="replace")}


def _scorer(spec: CodeSpec, key: str, task: Task, directory: Path) -> Scorer | None:
    given: str | Script | None = getattr(spec, key)
    if given is None:
        return None
    rule = Command(command=as_arguments(given)) if isinstance(given, str) else given
    definition = definition_of(task, directory)
    # The checks of a JSON suite stand alone, and the files around it are no part of it.
    stands_alone = isinstance(given, str) and definition.suffix.lower() == ".json"
    with reading(key):
        scorer = rule.bound(
            task, NO_FILES if stands_alone else _without(rule.read_files(task, directory), definition.name)
        )
    return replace(scorer, settings={**scorer.settings, "starter": spec.starter}) if spec.starter else scorer


def _without(tree: Tree, name: str) -> Tree:
    return Tree({path: file for path, file in tree.files.items() if Path(path) != Path(name)})


KIND = Code()
