"""What the model is shown of one cell, and whether a quotation is really from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evals_dagster.records import Check
from evals_dagster.records.transcript import AttemptStep, CodeStep
from evals_dagster.scorers.feedback import WRONG, shortened
from evals_dagster.spec.cells import Cell
from evals_dagster.store.entries import Stored
from evals_dagster.store.run_store import RunStore
from evals_dagster.views.text import common_length

_SHORTEST_QUOTE = 8
_TOOL_RESULT_CHARACTERS = 1500


@dataclass(frozen=True)
class CellText:
    task: Mapping[str, str]
    """By title, as are the other texts."""
    work: Mapping[str, str]
    """What the contestant said and did."""
    grade: Mapping[str, str]
    """What the scorers said of a failure. Empty for a pass, so that a new grade changes nothing here."""

    def within(self, characters: int) -> tuple[dict[str, str], bool]:
        """All texts, of which the longest lose their middle. And whether any did."""
        texts = {**self.task, **self.work, **self.grade}
        lengths = [len(text) for text in texts.values()]
        if sum(lengths) <= characters:
            return texts, False
        room = max(common_length(lengths, characters), 2)
        return {title: shortened(text, room) for title, text in texts.items()}, True

    def holds(self, quote: str) -> bool:
        """Spacing aside. The task's words do not count, nor do a few letters, unless they are a whole answer."""
        if not (quote := one_line(quote)):
            return False
        texts = map(one_line, (*self.work.values(), *self.grade.values()))
        return any(quote == text or (len(quote) >= _SHORTEST_QUOTE and quote in text) for text in texts)


def one_line(text: str) -> str:
    return " ".join(text.split())


def is_an_agents_pass(cell: Cell, result: Stored) -> bool:
    """Whether it passed with tools at hand. A model that can only reply has nothing to tamper with."""
    has_toolbox = cell.task.dialogue is not None and cell.task.dialogue.toolbox is not None
    could_act = result.container.isolation != "no-tools" or cell.task.environment is not None or has_toolbox
    return result.outcome.status == "pass" and could_act


def cell_text(store: RunStore, cell: Cell, result: Stored) -> CellText:
    """`evals verify` finds stored quotes in it, so its texts may grow but not change."""
    task, answer, has_failed = cell.task, store.answer(result), result.outcome.status == "fail"
    steps = "\n\n".join(_steps(store, cell.id, answer.text))
    grade = store.grade(result) if has_failed else None
    checks = [check for _, check in grade.failed] if grade else []
    expected = next((check.expected for check in checks if check.expected), task.expected)
    return CellText(
        task={
            "The earlier turns": "\n\n".join(f"{turn.role}: {turn.plain_text}" for turn in task.messages),
            "The task": cell.variant.prompt_for(task),
            "The expected answer, which may be wrong": (expected or "") if has_failed else "",
        },
        work={
            "The steps that the AI took": steps,
            "The AI's changes to files": (answer.patch or b"").decode(errors="replace"),
            "The AI's answer": answer.text,
        },
        grade={"What the checker said": "\n".join(_verdicts(result, checks))} if has_failed else {},
    )


def _steps(store: RunStore, cell_id: str, answer: str) -> Iterator[str]:
    for step in store.transcript(cell_id):
        if isinstance(step, CodeStep):
            yield f"It ran: {step.code}\n\nResult: {shortened(step.printed, _TOOL_RESULT_CHARACTERS)}"
        for message in step.reply.messages if isinstance(step, AttemptStep) else ():
            if message.reasoning:
                yield f"It thought: {message.reasoning}"
            if message.role == "tool":
                yield f"Result: {shortened(message.plain_text, _TOOL_RESULT_CHARACTERS)}"
            elif message.text and message.text != answer:
                yield f"{'It' if message.role == 'assistant' else 'The user'} said: {message.text}"
            yield from (f"It called {call.name}: {call.arguments}" for call in message.tool_calls)


def _verdicts(result: Stored, failed: Sequence[Check]) -> Iterator[str]:
    execution = result.execution
    if execution.agent_status != "completed":
        yield f"The attempt ended as {execution.agent_status}. {execution.agent_error or ''}"
    for check in failed:
        # Words that every failure has would do as a quote for any finding.
        yield from (
            text for text in dict.fromkeys([check.output, check.reason]) if text not in ("", WRONG.output)
        )
