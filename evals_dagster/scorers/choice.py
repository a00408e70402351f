"""Scores the answer to a multiple-choice question."""

from pathlib import Path
from string import ascii_uppercase

from pydantic import Field

from evals_dagster.errors import UsageError
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.comparison import compared
from evals_dagster.scorers.feedback import RIGHT, WRONG, unfinished
from evals_dagster.scorers.final_answer import AnswerTooLong
from evals_dagster.scorers.options import Option, letter_in, options_in, position_named
from evals_dagster.scorers.picks import picked
from evals_dagster.scorers.superseded import choice_v1
from evals_dagster.spec.datasets import GivenAs
from evals_dagster.spec.fields import OneOrMore
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Task


class Choice(ScorerType):
    """The reply picks the right option."""

    version = 2
    oldest_version = 1

    expected: OneOrMore[str] = Field(min_length=1, description="The right option, as the dataset names it.")
    given_as: GivenAs | None = Field(
        None, description="Needed for an index, and where a letter is also a text."
    )

    def read_files(self, task: Task, directory: Path) -> Tree:
        self._right(task, self.options(task))
        return NO_FILES

    def describe(self) -> str:
        return f"the dataset's option {' or '.join(self.expected)}"

    async def score(self, answer: Answer, grading: Grading) -> Check:
        options = self.options(grading.task)
        read = choice_v1.picked if grading.scorer.version == 1 else picked
        try:
            chosen = [options[index] for index in sorted(read(answer.text, options))]
        except AnswerTooLong as error:
            return unfinished(str(error))
        right = [options[index] for index in self._right(grading.task, options)]
        # Where a dataset repeats an option, either copy is as right as the other.
        passed = len(chosen) == 1 and any(
            chosen[0] == each or chosen[0].text == each.text != "" for each in right
        )
        reason = f"It picks {_named(chosen, 'and') or 'no option'}; the right one is {_named(right, 'or')}."
        check = (RIGHT if passed else WRONG).model_copy(update={"reason": reason})
        return compared(check, " and ".join(each.shown for each in chosen), [each.shown for each in right])

    def right_options(self, task: Task) -> list[Option]:
        options = self.options(task)
        return [options[index] for index in self._right(task, options)]

    def options(self, task: Task) -> list[Option]:
        shown = [Option(*each) for each in task.choices.items()] or options_in(task.prompt)
        letters = [letter_in(name) for name in self.expected]
        if shown or None in letters:
            return shown
        # The options are out of reach, as in an image.
        return [
            Option(label, "") for label in ascii_uppercase[: max(8, *(1 + (each or 0) for each in letters))]
        ]

    def _right(self, task: Task, options: list[Option]) -> list[int]:
        if not options:
            raise UsageError("the prompt lists no options, as in (A) ...; give the task `choices`")
        order = task.choice_order or range(len(options))
        original = [options[order.index(index)].text for index in range(len(options))]
        return [order.index(position_named(name, original, self.given_as)) for name in self.expected]


def _named(options: list[Option], joint: str) -> str:
    return f" {joint} ".join(option.label or option.text for option in options)
