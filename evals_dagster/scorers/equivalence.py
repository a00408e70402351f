"""Scorer `math`: the reply's final answer is equivalent to the expected one."""

from pathlib import Path

from pydantic import Field

from evals_dagster.errors import UsageError
from evals_dagster.functions.limited import LimitedFunction
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.comparison import compared
from evals_dagster.scorers.expressions import final_expression, final_words
from evals_dagster.scorers.extraction import boxed
from evals_dagster.scorers.feedback import RIGHT, WRONG, unfinished
from evals_dagster.scorers.final_answer import AnswerTooLong
from evals_dagster.scorers.notation import NAMED, as_words
from evals_dagster.scorers.superseded import math_v1
from evals_dagster.spec.fields import OneOrMore
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Task

_PROCESSOR_SECONDS = 10
_ALGEBRA = LimitedFunction(f"{__package__}.algebra:are_equivalent")


class Math(ScorerType):
    """The reply's final answer is mathematically equal to `expected`."""

    version = 2
    oldest_version = 1

    expected: OneOrMore[str] = Field(min_length=1, description="LaTeX, or a solution that boxes its result.")

    def read_files(self, task: Task, directory: Path) -> Tree:
        if not all(map(str.strip, self.expected)):
            raise UsageError("the expected value is empty; give one")
        return NO_FILES

    def describe(self) -> str:
        return "\nor\n".join(map(result_in, self.expected))

    async def score(self, answer: Answer, grading: Grading) -> Check:
        results = [result_in(each) for each in self.expected]
        if grading.scorer.version == 1:
            matches = [await math_v1.matches(result, answer.text) for result in results]
            return RIGHT if any(matches) else WRONG
        check, read = WRONG, ""
        for result in results:
            try:
                read = answer_in(answer.text, result)
            except AnswerTooLong as error:
                check = unfinished(str(error))
                continue
            equal = bool(read) and (read == result or await _ALGEBRA.call(_PROCESSOR_SECONDS, result, read))
            if equal:
                return compared(RIGHT, read, results)
            if equal is None:
                check = unfinished(
                    f"The answer cannot be worked out in {_PROCESSOR_SECONDS} seconds and 2 GB."
                )
        return compared(check, read, results)


def answer_in(reply: str, expected: str) -> str:
    """Of `expected`, only its sort matters here: a word, or mathematics."""
    words = as_words(expected)
    could_be_symbols = "\\text" not in expected and ("\\" in expected or len(words) < 4 or words in NAMED)
    if could_be_symbols or not words.replace(" ", "").isalpha():
        return final_expression(reply)
    return final_words(reply)


def result_in(expected: str) -> str:
    return (boxed(expected) or expected).strip().strip("$")
