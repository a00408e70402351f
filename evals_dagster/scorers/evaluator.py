"""Runs a task's own evaluator, and tells a broken answer from a broken evaluator."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from evals_dagster.errors import InfrastructureError
from evals_dagster.records import Check, Score
from evals_dagster.sandboxes.base import Completed, Job
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.feedback import (
    failure,
    partial_credit,
    shortened,
    stopped,
    tests_in,
    text_of,
    without_source,
)
from evals_dagster.scorers.files import listed_files
from evals_dagster.scorers.isolation import once
from evals_dagster.scorers.patching import Run, on_patched
from evals_dagster.spec.fields import Keyword, Name, OneOrMore
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Scorer, Task

_RUN = 'target="$PWD/$2"; cd evaluator && exec python3 "./$0" "$1" "$target"'
_TESTS_RAN = re.compile(r"^(Ran \d+ tests? in |AssertionError)", re.MULTILINE)
_PYTHON_CRASH = re.compile(
    r"^(Traceback \(most recent call last\)|(Syntax|Indentation|Tab)Error|\S*python\S*: No module named)",
    re.MULTILINE,
)


Format = Annotated[
    Literal["json", "unittest"],
    Keyword,
    Field(description='json: it prints {"pass": true, "scores": {...}}. unittest: exit status 0 passes.'),
]


class Evaluator(ScorerType):
    """`python3 evaluate.py --output FILE`, or `--repo DIRECTORY`, in the evaluator's directory."""

    version = 2
    oldest_version = 1
    needs_sandbox = True

    type: str = "evaluator"
    evaluator: Name = Field(description="Your Python script.")
    format: Format = "json"
    files: OneOrMore[Name] = Field([], description="Further files or directories that it needs.")

    def settings(self) -> dict[str, JsonValue]:
        return {"evaluator": Path(self.evaluator).name, "format": self.format}

    def read_files(self, task: Task, directory: Path) -> Tree:
        return listed_files(self.files, directory, self.evaluator)

    def programs(self, task: Task) -> set[str]:
        return {"python3", "git"} if task.fixture else {"python3"}

    async def score(self, answer: Answer, grading: Grading) -> Check:
        task, scorer = grading.task, grading.scorer
        target = ["--repo", "repo"] if task.fixture else ["--output", "output.md"]
        env = {"EVALS_TASK_ID": task.id, "NO_COLOR": "1"}
        command = ["bash", "-c", _RUN, self.evaluator, *target]
        job = Job(command, scorer.files.under("evaluator"), env, b"", task.check_timeout_seconds)

        async def run(graded: Answer) -> Completed:
            reply = Tree.of({"output.md": graded.text.encode(errors="replace")})
            return await grading.sandbox.run(replace(job, files=reply | job.files))

        judge = partial(_evaluate, grading, answer)
        if not task.fixture:
            return await judge(run)
        return await on_patched(job, answer, grading, judge, without_hooks=scorer.version > 1)


async def _evaluate(grading: Grading, answer: Answer, run: Run) -> Check:
    """A crash is the answer's fault only if the evaluator works on the reference, or else on no answer."""
    task, scorer = grading.task, grading.scorer
    completed, control = await run(answer), task.reference or Answer()
    if result := _result(scorer, completed):
        if result.passed and scorer.settings["format"] == "unittest" and scorer.version > 1:
            # An answer that the evaluator imports can end it with status 0.
            ran, due = (
                _tests_run(completed),
                _tests_run(await once(grading, "control", partial(run, control))),
            )
            if ran < due:
                return failure(f"Exit status 0, but only {ran} of {due} tests ran.")
        return result
    control_run = completed if control == answer else await run(control)
    if _result(scorer, control_run) is None:
        untouched = "the untouched fixture" if task.fixture else "an empty answer"
        subject = "the reference; mend it" if task.reference else f"{untouched}; mend it, or add a reference"
        cut_short = stopped(control_run, task.check_timeout_seconds)
        said = cut_short.output if cut_short else shortened(text_of(control_run.stderr + control_run.stdout))
        raise InfrastructureError(
            f"{scorer.settings['evaluator']} gives no result even for {subject}. "
            + (said or 'It printed nothing; it must print {"pass": true} or {"pass": false}.'),
            cause="task_error",
        )
    crash = f"The evaluator gave no result for this answer.\n{_scrubbed(scorer, completed.stderr)}"
    return stopped(completed, task.check_timeout_seconds) or failure(crash, loaded=False)


def _tests_run(completed: Completed) -> int:
    return tests_in(text_of(completed.stdout + b"\n" + completed.stderr))


def _result(scorer: Scorer, completed: Completed) -> Check | None:
    """None if the evaluator crashed."""
    if completed.timed_out or completed.overflowed:
        return None
    if scorer.settings["format"] == "unittest":
        return _by_exit_status(scorer, completed)
    printed, report = _last_object(text_of(completed.stdout))
    if not isinstance(passed := report.get("pass"), bool) or (passed and completed.exit_code):
        return None
    scores = _scores(report.get("scores") or {}, str(scorer.settings["evaluator"]))
    fractions = [min(max(score.value / score.max, 0), 1) for score in scores.values() if score.max > 0]
    lines = [f"{name}: {score.value:g} of {score.max:g}" for name, score in scores.items()]
    lines += [str(report.get("message") or ""), _scrubbed(scorer, printed.encode() + completed.stderr)]
    return Check(
        passed=passed,
        score=partial_credit(passed, sum(fractions) / max(len(fractions), 1)),
        scores=scores,
        output=shortened("\n".join(["Passed." if passed else "Failed.", *filter(None, lines)])),
    )


def _by_exit_status(scorer: Scorer, completed: Completed) -> Check | None:
    passed, errors = completed.exit_code == 0, text_of(completed.stderr)
    if not passed and _PYTHON_CRASH.search(errors) and not _TESTS_RAN.search(errors):
        return None
    output = _scrubbed(scorer, completed.stdout + b"\n" + completed.stderr)
    return Check(passed=passed, score=passed, scores={"tests_pass": Score(value=passed)}, output=output)


def _last_object(stdout: str) -> tuple[str, dict[str, Any]]:
    """Whatever was printed first, and the JSON object that ends the output, on one line or several."""
    starts = [found.start() for found in re.finditer(r"^\{", stdout, re.MULTILINE)]
    for start in reversed(starts[-20:]):
        try:
            return stdout[:start], dict(json.loads(stdout[start:], parse_int=float))
        except (ValueError, RecursionError):
            continue
    return stdout, {}


def _scores(reported: Any, evaluator: str) -> dict[str, Score]:
    try:
        pairs = {
            name: (score["value"], score.get("max", 1)) if isinstance(score, dict) else (score, 1)
            for name, score in reported.items()
        }
        if all(math.isfinite(number) for pair in pairs.values() for number in pair):
            return {name: Score(value=value, max=most) for name, (value, most) in pairs.items()}
    except (AttributeError, KeyError, TypeError):
        pass
    raise InfrastructureError(
        f"{evaluator} reported the scores {json.dumps(reported)[:200]}; "
        'each must hold finite numbers, as in {"tests_pass": {"value": 1, "max": 1}}',
        cause="task_error",
    )


def _scrubbed(scorer: Scorer, output: bytes) -> str:
    sources = (text_of(file.data) for file in scorer.files.files.values())
    return without_source(text_of(output), sources) if output.strip() else ""
