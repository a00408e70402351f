"""Scores a patch by a repository's own test command. drivers/suite.py runs it."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue, ValidationError

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.records import Check, Score
from evals_dagster.sandboxes.base import Completed, Job
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.command import CANNOT_RUN, Shell
from evals_dagster.scorers.feedback import (
    failure,
    partial_credit,
    shortened,
    stopped,
    tests_in,
    text_of,
    unfinished,
    without_source,
)
from evals_dagster.scorers.isolation import driver, once
from evals_dagster.scorers.patching import TESTS_PATCH, Run, on_patched, patterns_of
from evals_dagster.spec.fields import Name, OneOrMore
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Task

_TEST_NAMES = (
    *("test", "tests", "__tests__", "test_*.py", "*_test.*", "*.test.*", "*.spec.*"),
    *("conftest.py", "sitecustomize.py"),
)
_CHANGED = re.compile(r'^(?:diff --git .* |\+\+\+ )"?b/([^\t\n"]+)', re.MULTILINE)
_RENAMED = re.compile(r'^rename from "?([^\n"]+)"?\nrename to "?([^\n"]+)', re.MULTILINE)


class _Report(BaseModel, defer_build=True):
    status: int
    printed: str
    passed: int | None = None
    """None if the command left no JUnit report."""
    failed: int = 0
    failures: list[str] = []


class Suite(ScorerType):
    """The repository's own tests pass, in the sandbox."""

    version = 2
    oldest_version = 1
    needs_sandbox = True

    type: str = "tests"
    command: Shell = Field(
        description="Runs the tests in the repository. Have it write JUnit XML to $EVALS_JUNIT."
    )
    sources: OneOrMore[Name] = Field(
        min_length=1,
        description="Only the agent's changes under these paths count. The rest is the reference's.",
    )
    tests: OneOrMore[Name] = Field(
        [pattern for name in _TEST_NAMES for pattern in (name, f"*/{name}")],
        description="Paths that are the reference's even under `sources`. Default: the usual names of tests.",
    )

    @property
    def writes_junit(self) -> bool:
        return "EVALS_JUNIT" in self.command[-1]

    def settings(self) -> dict[str, JsonValue]:
        return super().settings() | {"sources": [*_inside(self.sources)], "tests": [*_inside(self.tests)]}

    def read_files(self, task: Task, directory: Path) -> Tree:
        if not task.fixture:
            raise UsageError("tests run in a repository; make the task's kind worktree")
        patch = (task.reference and task.reference.patch) or b""
        _check_division(_inside(self.sources), _inside(self.tests), task.fixture, text_of(patch))
        return Tree.of({TESTS_PATCH: patch})

    def programs(self, task: Task) -> set[str]:
        return {"git", "python3"}

    async def score(self, answer: Answer, grading: Grading) -> Check:
        command = ["python3", "-I", "-c", driver("suite.py"), self.command[-1]]
        job = Job(command, env={"NO_COLOR": "1"}, timeout_seconds=grading.task.check_timeout_seconds)
        judge = partial(self._judge, answer, grading)
        return await on_patched(
            job, answer, grading, judge, self.sources, self.tests, without_hooks=grading.scorer.version > 1
        )

    async def _judge(self, answer: Answer, grading: Grading, run: Run) -> Check:
        """With a JUnit report, as many tests must pass as do for the control: exiting early or skipping fails."""
        task, scorer = grading.task, grading.scorer

        async def run_control() -> _Report:
            return _sound(task, self, await run(task.reference or Answer()))

        control = await once(grading, "control", run_control)
        completed = await run(answer)
        if (report := _report(completed)) is None:
            return stopped(completed, task.check_timeout_seconds) or unfinished("The tests were killed.")
        if self.writes_junit and report.passed is not None:
            return _counted(report, control)
        passed = report.status == 0 and not self.writes_junit
        if (
            passed
            and scorer.version > 1
            and (ran := tests_in(report.printed)) < (due := tests_in(control.printed))
        ):
            return failure(f"Exit status 0, but only {ran} of {due} tests ran.")
        hidden = (
            line[1:] for file in scorer.files.files.values() for line in text_of(file.data).splitlines()
        )
        headline = f"Exit status {report.status}{', and no JUnit report' if self.writes_junit else ''}."
        return Check(
            passed=passed,
            score=passed,
            output=f"{headline}\n{without_source(report.printed, hidden)}".strip(),
        )


def _counted(report: _Report, control: _Report) -> Check:
    right = report.passed or 0
    due = max(right + report.failed, (control.passed or 0) + control.failed, 1)
    passed = report.status == 0 and right == due
    lines = [f"{right} of {due} tests passed.", *(f"FAILED {each}" for each in report.failures)]
    lines += [f"Exit status {report.status}."] if report.status and not report.failures else []
    return Check(
        passed=passed,
        score=partial_credit(passed, right / due),
        scores={"tests_pass": Score(value=right, max=due)},
        output=shortened("\n".join(lines)),
    )


def _sound(task: Task, suite: Suite, completed: Completed) -> _Report:
    """The run on the reference, or else on the untouched fixture. If that is broken, no answer is to blame."""
    report = _report(completed)
    if report is None:
        cut_short = stopped(completed, task.check_timeout_seconds)
        problem = cut_short.output if cut_short else text_of(completed.stderr)
    elif report.status in CANNOT_RUN or (task.reference and report.status):
        problem = f"Exit status {report.status}.\n{report.printed}"
    elif suite.writes_junit and not (report.passed or report.failed):
        problem = f"It wrote no test to $EVALS_JUNIT.\n{report.printed}"
    else:
        return report
    subject = "the reference" if task.reference else "the untouched fixture"
    raise InfrastructureError(
        f"the test command does not work even for {subject}; mend it, or name an image that has what it "
        f"needs. {shortened(problem, 1000)}",
        cause="task_error",
    )


def _report(completed: Completed) -> _Report | None:
    try:
        return _Report.model_validate_json(completed.stdout)
    except ValidationError:
        return None


def _inside(paths: Sequence[str]) -> list[str]:
    plain = [posixpath.normpath(path) for path in paths]
    if outside := [path for path in plain if path.startswith("/") or path.split("/")[0] == ".."]:
        raise UsageError(f"{outside[0]} is not inside the fixture; write it from the repository's root")
    return ["*" if path == "." else path for path in plain]


def _check_division(sources: Sequence[str], tests: Sequence[str], fixture: Tree, patch: str) -> None:
    """What is not the agent's comes from the reference, so a slip here would hand every answer the fix."""

    def is_the_agents(path: str) -> bool:
        return _is_under(path, sources) and not _is_under(path, tests)

    changed = set(_CHANGED.findall(patch))
    for source in sources:
        if not any(_is_under(path, [source]) for path in (*changed, *fixture.files)):
            raise UsageError(
                f'sources: "{source}" names nothing in the fixture; give a path from its root, in which * '
                "matches anything, slashes too"
            )
    for old, new in _RENAMED.findall(patch):
        if is_the_agents(old) != is_the_agents(new):
            raise UsageError(
                f"the reference moves {old} across `sources`; make it with git diff --no-renames"
            )
    if changed and not any(map(is_the_agents, changed)):
        raise UsageError(
            "the reference changes nothing that is under `sources` and not under `tests`, so any answer "
            "would pass; name the code to mend in the first, or narrow the second"
        )


def _is_under(path: str, names: Sequence[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns_of(names))
