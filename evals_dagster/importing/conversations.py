"""What production logs share: each conversation is a task, and what follows the user's last turn its answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from evals_dagster.importing.answers import gathering
from evals_dagster.importing.draft import Draft
from evals_dagster.importing.streams import read_as
from evals_dagster.importing.turns import LeftOut, Turn, as_prompt, read_tools, read_turns
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.templates import column_name

Losses = Callable[[str, str], None]
"""Takes a place, and what was not imported there."""


@dataclass
class Conversation:
    place: str
    id: object
    turns: list[Turn]
    attempt: dict[str, Any]
    """The keys of a RecordedAttempt, but for its messages."""
    tools: Sequence[Any] = ()
    columns: dict[str, Any] = field(default_factory=dict)
    first_own: int | None = None
    """The index of the first turn that is known to be the attempt's. A later user's turn is the agent's doing."""

    def split(self, left_out: LeftOut) -> tuple[list[Turn], list[Turn]]:
        """The prompt, and what followed it."""
        roles = [turn["role"] for turn in self.turns]
        end = len(roles)
        if "assistant" in roles and not self.attempt.get("error"):
            replied = max(index for index, role in enumerate(roles) if role == "assistant")
            if "user" in roles[replied:]:
                left_out("the user's last turn, which got no reply")
                end = roles.index("user", replied)
        leading = next((index for index, role in enumerate(roles) if role != "system"), end)
        start = max(
            (index + 1 for index in range(self.first_own or end) if roles[index] == "user"), default=leading
        )
        return as_prompt(self.turns[:start], left_out), read_turns(self.turns[start:end], left_out)


def add_conversations(
    files: Sequence[Path], read: Callable[[Path, Losses], Iterable[Conversation]], draft: Draft
) -> None:
    """Files that mostly ask the same questions become variants. Any others are parts of one log."""
    are_variants = len(files) > 1 and _ask_the_same([_questions(read(file, _ignore)) for file in files])
    with gathering(draft) as answers:
        variant = "" if are_variants else answers.new_variant("production")
        asked: Counter[str] = Counter()
        for file in files:
            if are_variants:
                variant, asked = answers.new_variant(_name_of(file, files)), Counter()
            for conversation in read(file, draft.left_out):
                left_out = partial(draft.left_out, conversation.place)
                with read_as(conversation.place, "a conversation"):
                    prompt, followed = conversation.split(left_out)
                    asked[question := _question(prompt)] += 1
                    row: dict[str, Any] = {
                        "messages": prompt,
                        "tools": read_tools(conversation.tools, left_out),
                    }
                    if not are_variants:
                        row["model"] = str(conversation.attempt.get("model") or "unknown")
                    row |= _own_columns(conversation.columns, row, left_out)
                    key, groups = (question, asked[question]), () if are_variants else ("model",)
                    row_id = answers.add_row(draft.id, key, conversation.id, row, groups)
                    attempt = conversation.attempt | {"messages": followed}
                    answers.add_attempt(draft.id, row_id, variant, 1, attempt)
        if are_variants:
            draft.summary.append(
                "Each log became a variant. Tasks take their system prompt and columns from the first log."
            )


def _ignore(*_: str) -> None:
    pass


def _question(prompt: list[Turn]) -> str:
    """Without the system prompt and the earlier replies, which are what differs between two versions."""
    return digest_of([ascii(turn["content"]) for turn in prompt if turn["role"] == "user"])


def _questions(conversations: Iterable[Conversation]) -> set[str]:
    return {_question(each.split(_ignore)[0]) for each in conversations}


def _ask_the_same(questions: list[set[str]]) -> bool:
    return 2 * len(set.intersection(*questions)) > max(map(len, questions))


def _name_of(file: Path, files: Sequence[Path]) -> str:
    is_its_own = sum(each.name == file.name for each in files) == 1
    return Path(file.name.removesuffix(".gz")).stem if is_its_own else file.resolve().parent.name


def _own_columns(columns: dict[str, Any], row: dict[str, Any], left_out: LeftOut) -> dict[str, Any]:
    kept = {}
    for name, value in columns.items():
        if column_name(name) in ("id", *row):
            left_out(f'the column "{name}", whose name is taken')
        else:
            kept[name] = value
    return kept
