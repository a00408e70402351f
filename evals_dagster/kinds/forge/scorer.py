"""Scorer `merged`, which every forge task has: whether work was merged, and whether its review was right."""

from pathlib import Path

from evals_dagster.errors import UsageError
from evals_dagster.kinds.forge.records import Cycle
from evals_dagster.records import Check, Measure
from evals_dagster.scorers.base import SCORERS, Grading, ScorerType
from evals_dagster.scorers.feedback import WRONG
from evals_dagster.scorers.grade import apply
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Scorer, Task


class Merged(ScorerType):
    needs_sandbox = True

    def read_files(self, task: Task, directory: Path) -> Tree:
        raise UsageError("a forge task always has this scorer; remove this entry")

    async def score(self, answer: Answer, grading: Grading) -> Check:
        if (cycle := Cycle.of(answer)) is None:
            return WRONG
        metrics = {"rounds": Measure(value=cycle.rounds)}
        if tests := list(filter(_is_a_test, grading.task.all_scorers)):
            fails = cycle.is_merged and not await _passes(answer.patch, tests, grading)
            rejected = [
                await _passes(answer.files.files[name].data, tests, grading) for name in cycle.rejected
            ]
            metrics["failing_merges"] = Measure(value=fails, better="lower")
            metrics["passing_rejections"] = Measure(value=sum(rejected), better="lower")
        return Check(passed=cycle.is_merged, score=cycle.is_merged, metrics=metrics)


def _is_a_test(scorer: Scorer) -> bool:
    """Only what runs in a sandbox, since `evals verify` may be running this on a stranger's task."""
    rule = SCORERS.load(scorer.type)
    return scorer.required and rule.needs_sandbox and rule.repeatable and rule is not Merged


async def _passes(patch: bytes | None, tests: list[Scorer], grading: Grading) -> bool:
    for test in tests:
        if not (
            await apply(test, grading.task, Answer(patch=patch), grading.sandbox, grading.ask)
        ).check.passed:
            return False
    return True
