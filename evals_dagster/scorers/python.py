"""Scorer `python`: the user's own function of the answer and the row, called in a worker process."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PrivateAttr

from evals_dagster.errors import InfrastructureError
from evals_dagster.functions.inputs import TaskFunction, load_task_function
from evals_dagster.functions.live import shown_use
from evals_dagster.functions.loading import refuse_untrusted
from evals_dagster.functions.session import CallFailed, Session, TimedOut
from evals_dagster.records import Check, Measure
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.feedback import shortened
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.fields import Name, OneOrMore
from evals_dagster.spec.file_reader import read_file, read_tree
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Scorer, Task

Better = Literal["higher", "lower"]

_SOURCE = "source.py"


class Python(ScorerType):
    """Your own function decides."""

    repeatable = False

    use: Name = Field(description="file.py:function, called as f(output, row).")
    threshold: float = Field(0.5, description="The least number that passes, or the most if lower is better.")
    better: Better | None = Field(None, description="Default: higher, for 0 to 1.")
    files: OneOrMore[Name] = Field([], description="Files that it reads by other means than Python's `open`.")
    _function: TaskFunction | None = PrivateAttr(None)

    def read_files(self, task: Task, directory: Path) -> Tree:
        refuse_untrusted(task, "use a scorer of type script or evaluator, which runs in the sandbox")
        self._function, source = load_task_function(directory, "Scorer", self.use)
        files = Tree.of({_SOURCE: source})
        for index, path in enumerate(directory / name for name in self.files):
            read = read_tree(path) if path.is_dir() else Tree({"file": read_file(path)})
            files |= read.under(f"reads/{index}")
        return files

    def bound(self, task: Task, files: Tree = NO_FILES) -> Scorer:
        scorer = super().bound(task, files)
        settings = {**scorer.settings, "row": digest_of(task.row)}
        return replace(scorer, settings=settings, function=self._function)

    def describe(self) -> str:
        return shown_use(self.use)

    async def score(self, answer: Answer, grading: Grading) -> Check:
        task, name = grading.task, grading.scorer.name
        function: TaskFunction = grading.scorer.function
        patch = None if answer.patch is None else answer.patch.decode("latin-1")
        extras = {
            key: {"data": dict(answer.data), "patch": patch}[key] for key in function.description["extras"]
        }
        async with Session(function.worker) as session:
            try:
                (verdict, read), _ = await session.call(
                    "score", answer.text, dict(task.row), extras, seconds=task.check_timeout_seconds
                )
            except CallFailed as failure:
                raise task_error(f'the scorer "{name}"', failure) from failure
            files_read = function.record(session, read)
        return check_from(verdict, name, self.threshold, self.better).model_copy(
            update={"files_read": files_read}
        )


def task_error(subject: str, failure: CallFailed) -> InfrastructureError:
    """For a task's own code that failed. Running again may help if the network or a busy machine was why."""
    if isinstance(failure, TimedOut):
        return InfrastructureError(f"{subject} {failure}; raise check_timeout_seconds")
    return InfrastructureError(f"{subject} {failure}", cause=None if failure.is_os_error else "task_error")


def check_from(returned: object, name: str, threshold: float = 0.5, better: Better | None = None) -> Check:
    """From a bool, a number, or a dict with `pass`, `score`, `weight`, `reason`, `read`, `expected` and `metrics`."""
    given: Mapping[str, Any] = (
        returned
        if isinstance(returned, dict)
        else {"pass" if isinstance(returned, bool) else "score": returned}
    )
    passed, number, metrics = given.get("pass"), given.get("score"), given.get("metrics", {})
    try:
        if given.keys() - {
            "pass",
            "score",
            "weight",
            "reason",
            "read",
            "expected",
            "metrics",
        } or not isinstance(metrics, dict):
            raise ValueError
        if not (isinstance(passed, bool) or (passed is None and number is not None)):
            raise ValueError
        value = _number(passed if number is None else number)
        is_share = 0 <= value <= 1 and better != "lower"
        own = {
            "value": value,
            "weight": given.get("weight"),
            "better": better or ("higher" if is_share else None),
        }
        measures = {name: _measure(own)} | {f"{name}.{key}": _measure(each) for key, each in metrics.items()}
    except ValueError:
        raise InfrastructureError(
            f'the scorer "{name}" returned {shortened(repr(returned), 200)}; return a bool, a finite number, '
            "or a dict with pass, score, weight (0 or more), reason and metrics",
            cause="task_error",
        ) from None
    if passed is None:
        passed = value <= threshold if better == "lower" else value >= threshold
    return Check(
        passed=passed,
        score=value if is_share else passed,
        output="Passed." if passed else "Failed.",
        reason=shortened(given.get("reason") or ""),
        metrics=measures,
        **{key: shortened(given[key], 500) for key in ("read", "expected") if key in given},
    )


def _measure(given: object) -> Measure:
    """From a number, or a dict with `value`, and optionally `weight` and `better`. Raises ValueError."""
    keys = given if isinstance(given, dict) else {"value": given}
    if keys.keys() - {"value", "weight", "better"}:
        raise ValueError
    value = _number(keys.get("value"))
    weight = None if keys.get("weight") is None else _number(keys["weight"])
    # In a Measure, a weight of 0 makes the value a numerator. Here it means that the value does not count.
    return Measure(value=0 if weight == 0 else value, weight=weight, better=keys.get("better"))


def _number(given: object) -> float:
    if not (isinstance(given, int | float) and math.isfinite(given)):
        raise ValueError
    return float(given)
