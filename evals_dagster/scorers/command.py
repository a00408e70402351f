"""Runs a check that is a shell command, and judges it by its exit status."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.records import Check
from evals_dagster.sandboxes.base import Completed, Job
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.feedback import stopped, text_of, without_source
from evals_dagster.scorers.files import files_named_in, listed_files
from evals_dagster.scorers.isolation import (
    DRIVERS,
    FIRST_ISOLATING_VERSION,
    drivers,
    early_exits,
    once,
    require_a_fair_failure,
    stand_in,
)
from evals_dagster.scorers.solution import VERSION, language_of, solution_of
from evals_dagster.spec.fields import Name, OneOrMore
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Task

_NAME_THE_FILE = 'export EVALS_FILE="$PWD/$0" OB1_FILE="$PWD/$0" && exec "$@"'
_PREPARE = {
    "py": f'export EVALS_DRIVERS="$PWD/{DRIVERS}"',
    "ts": f'bun --no-install {DRIVERS}/stand_in.ts "$PWD/$0"',
}
CANNOT_RUN = (126, 127)
_LONGEST = 100_000


def as_arguments(command: str | list[str]) -> list[str]:
    if not isinstance(command, str):
        return command
    if not command.strip() or "\0" in command:
        raise ValueError("this is not a command; write one, or {script: FILE}")
    if len(command.encode(errors="replace")) > _LONGEST:
        raise ValueError(f"the command is over the limit of {_LONGEST:,} bytes; move it into a file")
    return ["bash", "-lc", command]


Shell = Annotated[list[str], Field(min_length=1), BeforeValidator(as_arguments, json_schema_input_type=str)]


class Command(ScorerType):
    """The answer, or the code in it, is the file $EVALS_FILE."""

    version = VERSION
    oldest_version = 1
    needs_sandbox = True

    type: str = "command"
    command: Shell = Field(description="Runs in the sandbox. Exit status 0 passes.")
    files: OneOrMore[Name] = Field([], description="Further files or directories that it needs.")
    same_process: bool = Field(
        False, description="Let the command load the answer itself, where it can cheat."
    )

    def read_files(self, task: Task, directory: Path) -> Tree:
        if task.fixture:
            raise UsageError(
                "a scorer of type command cannot see the repository; use type tests, with `sources`"
            )
        return files_named_in(directory, self.command[-1]) | listed_files(self.files, directory)

    async def score(self, answer: Answer, grading: Grading) -> Check:
        task = grading.task
        found = await self._check(grading, answer, is_isolated=False)
        isolates = (
            task.interpreter and grading.scorer.version >= FIRST_ISOLATING_VERSION and not self.same_process
        )
        if not (found.passed and isolates and await self._runs_it_inside(grading, answer)):
            return found
        found = await self._check(grading, answer, is_isolated=True)
        if not found.passed:
            await require_a_fair_failure(grading, answer, partial(self._check, grading))
        return found

    async def _runs_it_inside(self, grading: Grading, answer: Answer) -> bool:
        """Whether the answer is loaded into a process whose exit decides: an early exit passes, and no code fails."""

        async def passes(code: str) -> bool:
            return (await self._run(grading, code)).exit_code == 0

        bare, whole = early_exits(solution_of(grading.task, answer), language_of(grading.task))
        if await once(grading, "", partial(passes, "")):
            return False
        return await once(grading, bare, partial(passes, bare)) or await passes(whole)

    async def _run(self, grading: Grading, content: str, is_isolated: bool = False) -> Completed:
        task, files, script = grading.task, grading.scorer.files, _NAME_THE_FILE
        name = f"solution.{language_of(task)}" if task.interpreter else "output.md"
        if is_isolated:
            language = language_of(task)
            content, files = stand_in(content, language), files | drivers(language)
            script = f"{_PREPARE[language]} && {script}"
        files |= Tree.of({name: content.encode(errors="replace")})
        command = ["bash", "-c", script, name, *self.command]
        return await grading.sandbox.run(
            Job(command, files, {"NO_COLOR": "1"}, b"", task.check_timeout_seconds)
        )

    async def _check(self, grading: Grading, answer: Answer, is_isolated: bool) -> Check:
        task, beside, sandbox = grading.task, grading.scorer.files, grading.sandbox
        content = solution_of(task, answer, grading.scorer.version) if task.interpreter else answer.text
        completed = await self._run(grading, content, is_isolated)
        if cut_short := stopped(completed, task.check_timeout_seconds):
            return cut_short
        # An answer can exit with these too, but an empty file cannot.
        if (
            completed.exit_code in CANNOT_RUN
            and (control := await self._run(grading, "")).exit_code in CANNOT_RUN
        ):
            raise InfrastructureError(
                f"the check needs a program that the {sandbox.name} sandbox lacks; install it, or grade with "
                f"--sandbox docker and an image that has it: {text_of(control.stderr).strip()[-300:]}",
                cause="task_error",
            )
        sources = [self.command[-1], *_quoted_programs(self.command[-1])]
        sources += [text_of(file.data) for file in beside.files.values()]
        output = without_source(text_of(completed.stdout + b"\n" + completed.stderr), sources)
        passed = completed.exit_code == 0
        return Check(passed=passed, score=passed, output=output or f"Exit status {completed.exit_code}.")


def _quoted_programs(command: str) -> list[str]:
    """The arguments of a command such as `python3 -c '...'`, as the interpreter would quote them."""
    try:
        return [word for word in shlex.split(command) if " " in word]
    except ValueError:
        return []
