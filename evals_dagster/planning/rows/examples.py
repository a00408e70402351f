"""Few-shot examples: other rows, asked and answered in the turns before a task's prompt."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from string import ascii_uppercase

from evals_dagster.errors import UsageError
from evals_dagster.planning.rows.row import Row
from evals_dagster.scorers.options import letter_in, position_named
from evals_dagster.spec.datasets import FewShot
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.messages import Message
from evals_dagster.spec.parts import media_in_tree
from evals_dagster.spec.task import Task
from evals_dagster.spec.templates import BadValue, column_name, path_to, typed, value_at


@dataclass(frozen=True)
class _Example:
    question: object
    turns: tuple[Message, Message]


class Examples:
    """Every row gets the first of one seeded order, so that a provider can cache what the prompts share."""

    def __init__(self, few_shot: FewShot, asked: Iterable[tuple[Row, Task, str]]) -> None:
        """`asked` are the examples' rows, each with its question and its answer."""
        self._few_shot = few_shot
        self._pools: dict[str, list[_Example]] = defaultdict(list)
        drawn = sorted(
            asked, key=lambda each: digest_of(few_shot.seed, each[1].instruction, *_attached(each[1]))
        )
        for row, task, answer in {
            (self._pool_of(each[0]), _question(each[1])): each for each in drawn
        }.values():
            try:
                reply = self._reply(task, answer)
            except UsageError as error:
                raise row.error(f"few_shot.answer: {error}") from error
            question = Message(role="user", text=task.instruction, media=media_in_tree(task.attachments))
            turns = question, Message(role="assistant", text=reply)
            self._pools[self._pool_of(row)].append(_Example(_question(task), turns))

    def turns_for(self, task: Task, row: Row | None) -> tuple[Message, ...]:
        own, count = _question(task), self._few_shot.count
        others = (each for each in self._pools[self._pool_of(row) if row else ""] if each.question != own)
        if len(chosen := list(islice(others, count))) < count:
            raise UsageError(
                f"few_shot.count: only {len(chosen)} examples have another prompt than this task; lower it"
            )
        return tuple(turn for example in chosen for turn in example.turns)

    def _pool_of(self, row: Row) -> str:
        if (same := self._few_shot.same) is None:
            return ""
        try:
            path = path_to(same, set(map(column_name, row.values))) or (column_name(same),)
            return str(typed(value_at(row.values, path)))
        except BadValue as error:
            raise row.error(f"few_shot.same: {error}") from error

    def _reply(self, task: Task, answer: str) -> str:
        if not answer.strip():
            raise UsageError("it is empty; give one, or list the row under skip")
        given_as, texts = self._few_shot.given_as, list(task.choices.values())
        if texts and (given_as or names_an_option(answer, texts)):
            return ascii_uppercase[task.choice_order.index(position_named(answer, _original(task), given_as))]
        return answer


def names_an_option(answer: str, texts: list[str]) -> bool:
    return answer.strip() in texts or answer.strip().isdigit() or letter_in(answer) is not None


def _original(task: Task) -> list[str]:
    return [text for _, text in sorted(zip(task.choice_order, task.choices.values(), strict=True))]


def _question(task: Task) -> object:
    """The same whatever the order of its options, its spacing and its letter case."""
    listing = "\n".join(f"{label}. {text}" for label, text in task.choices.items())
    words = " ".join(task.instruction.replace(listing, "").casefold().split())
    return words, frozenset(task.choices.values()), *_attached(task)


def _attached(task: Task) -> list[str]:
    return [file.digest for file in task.attachments.files.values()]
