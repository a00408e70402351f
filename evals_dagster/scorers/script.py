"""Runs a check script under one of our drivers, which proves that the script ran to its end.

The driver starts the answer's process, and then reads all of stdin: a line with three one-time tokens, the
script's length and the module to load, then the script, then the answer's code. It prints the first token when
the script has loaded. Its report starts with the third if every case passed, and otherwise with the second, so
an answer that intercepts a failing report still cannot write a passing one.
"""

import secrets
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue, ValidationError

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.records import Check
from evals_dagster.sandboxes.base import Completed, Job
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.feedback import failure, partial_credit, shortened, stopped, text_of, unfinished
from evals_dagster.scorers.files import listed_files
from evals_dagster.scorers.isolation import (
    DRIVERS,
    FIRST_ISOLATING_VERSION,
    driver,
    drivers,
    require_a_fair_failure,
)
from evals_dagster.scorers.patching import Run, on_patched
from evals_dagster.scorers.solution import VERSION, language_of, solution_of
from evals_dagster.spec.fields import Name, OneOrMore
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Task

_ENV = {"NO_COLOR": "1", "BUN_RUNTIME_TRANSPILER_CACHE_PATH": "0"}
_START_PYTHON = f"import sys; sys.path[0] = {DRIVERS!r}; from _evals.check import main; main()"


class _Report(BaseModel, defer_build=True):
    cases: int = Field(1, ge=1)
    failures: dict[str, str] = {}
    unloadable: str | None = None


class Script(ScorerType):
    """The cases of a check script pass, in the sandbox."""

    version = VERSION
    oldest_version = 1
    needs_sandbox = True

    type: str = "script"
    script: Name = Field(description="A .py file of test_* functions, or a .ts file that exports `cases`.")
    module: Name | None = Field(
        None, pattern=r"^[^\n]+$", description="In a repository: a Python module's name, or a .ts path."
    )
    files: OneOrMore[Name] = Field([], description="Further files or directories that it needs.")
    same_process: bool = Field(
        False, description="Load the answer in the script's process, where it can cheat."
    )

    def settings(self) -> dict[str, JsonValue]:
        return super().settings() | {"script": Path(self.script).name}

    def read_files(self, task: Task, directory: Path) -> Tree:
        if not (task.fixture or task.interpreter):
            raise UsageError("a script tests code; make the task's kind code or worktree")
        if bool(task.fixture) != bool(self.module):
            raise UsageError(
                "module: names the code to test; a task of kind worktree needs it, and no other kind takes it"
            )
        if task.interpreter and not self.script.endswith(f".{(lang := language_of(task))}"):
            raise UsageError(f"the script of a task with lang: {lang} must be a .{lang} file")
        if not self.script.endswith((".py", ".ts")):
            raise UsageError(f"{self.script} is neither a .py nor a .ts file; rename it")
        return listed_files(self.files, directory, self.script)

    def programs(self, task: Task) -> set[str]:
        return {"bun" if self.script.endswith(".ts") else "python3"} | ({"git"} if task.fixture else set())

    async def score(self, answer: Answer, grading: Grading) -> Check:
        is_isolated = grading.scorer.version >= FIRST_ISOLATING_VERSION and not self.same_process
        found = await self._run(grading, answer, is_isolated)
        if is_isolated and found.loaded and not found.passed:
            await require_a_fair_failure(grading, answer, partial(self._run, grading))
        return found

    async def _run(self, grading: Grading, answer: Answer, is_isolated: bool) -> Check:
        if not self.module:
            once = _Run(self, grading, solution_of(grading.task, answer, grading.scorer.version), is_isolated)
            return once.read(await grading.sandbox.run(once.job))
        once = _Run(self, grading, "", is_isolated)

        async def judge(run: Run) -> Check:
            return once.read(await run(answer))

        return await on_patched(once.job, answer, grading, judge)


class _Run:
    """One run of a script: the job to start, and the reading of what it printed."""

    def __init__(self, rule: Script, grading: Grading, code: str, is_isolated: bool) -> None:
        self._name = rule.script
        self._tokens = [secrets.token_hex(16) for _ in range(3)]
        beside = dict(grading.scorer.files.files)
        script = beside.pop(self._name).data
        header = " ".join([*self._tokens, str(len(script)), f"{rule.module or ''}\n"])
        language = self._name.rpartition(".")[2]
        if language == "py":
            # Not -I, which would ignore the sandbox's hash seed.
            command = [
                "python3",
                "-s",
                "-B",
                "-c",
                _START_PYTHON if is_isolated else driver("same_process.py"),
            ]
        else:
            program = [f"{DRIVERS}/check.ts"] if is_isolated else ["-e", driver("same_process.ts")]
            command = ["bun", "--no-install", *program]
        files = Tree(beside) | (drivers(language) if is_isolated else NO_FILES)
        stdin = header.encode() + script + code.encode(errors="replace")
        self.job = Job(command, files, _ENV, stdin, grading.task.check_timeout_seconds)

    def read(self, completed: Completed) -> Check:
        started, ended, passed = self._tokens
        lines = {
            line.partition(" ")[0]: line.partition(" ")[2] for line in text_of(completed.stdout).split("\n")
        }
        if started not in lines:
            reason = shortened(text_of(completed.stderr)) or "it did not finish loading"
            raise InfrastructureError(
                f"the check script {self._name} cannot be loaded; mend it:\n{reason}",
                cause="task_error",
            )
        if cut_short := stopped(completed, self.job.timeout_seconds):
            return cut_short
        try:
            report = _Report.model_validate_json(lines.get(passed) or lines.get(ended) or "")
        except ValidationError:
            how = "was killed, as for using too much memory," if completed.exit_code == 137 else "exited"
            return unfinished(f"The program {how} before the check had finished.")
        if report.unloadable is not None:
            return failure(f"The code cannot be loaded: {report.unloadable}", loaded=False)
        right = max(report.cases - len(report.failures), 0)
        details = "".join(f"\nFAILED {name}: {why.strip()}" for name, why in report.failures.items())
        return Check(
            passed=passed in lines,
            score=partial_credit(passed in lines, right / report.cases),
            output=shortened(f"{right} of {report.cases} cases passed.{details}"),
        )
