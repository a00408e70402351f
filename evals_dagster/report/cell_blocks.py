"""What a cell's page says, as blocks of text. report.html and `evals view` both draw them with cell.js."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evals_dagster.kinds.viewing import data_in_view
from evals_dagster.records import Check, Grade, Preference, Verdict
from evals_dagster.records.explanations import Explanation
from evals_dagster.records.transcript import AnyStep, AttemptStep, CallStep, CheckStep, CodeStep, TurnStep
from evals_dagster.report.frames import error_of
from evals_dagster.spec.messages import Message
from evals_dagster.spec.task import Answer, Task
from evals_dagster.store.entries import Stored

TextBlock = tuple[str, str, str]
"""Its kind, its title and its text."""


class ShownVote(NamedTuple):
    rater: str
    overall: str
    metrics: str
    """The choice on each, as JSON."""
    reasons: list[tuple[str | None, str | None, str]]
    """Each with the side that was shown as A, and the letter that was picked."""


def shown_status(status: str, *, is_stub: bool, is_scored: bool) -> str:
    if is_stub:
        return "stub"
    # With no check nothing can pass, so nothing can fail either.
    return "no answer" if status == "fail" and not is_scored else status


def task_blocks(task: Task) -> Iterator[TextBlock]:
    if task.tools:
        yield "system", f"Tools offered ({len(task.tools):,})", _json(task.tools)
    for kind, title, text in message_blocks(task.messages):
        yield kind, f"Earlier turn: {title}", text
    if task.prompt:
        yield "task", "Prompt", task.prompt
    for scorer in task.all_scorers:
        if not scorer.needs_sandbox and scorer.description:
            yield (
                "note",
                f"Expected ({scorer.type if scorer is task.check else scorer.name})",
                scorer.description,
            )


def _json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)


def transcript_blocks(steps: Sequence[AnyStep]) -> Iterator[TextBlock]:
    return (block for step in (_in_order(steps) if len(steps) > 1 else steps) for block in _step(step))


def _in_order(steps: Sequence[AnyStep]) -> list[AnyStep]:
    """Attempts that run side by side are stored as they end. Here each comes by its number, with its checks."""
    keyed: list[tuple[tuple[int, int], AnyStep]] = []
    latest = 0
    ended = {step.number for step in steps if isinstance(step, AttemptStep)}
    # An attempt that ended holds its turns.
    for step in (step for step in steps if not (isinstance(step, TurnStep) and step.number in ended)):
        if isinstance(step, CallStep):
            latest = max(latest, step.number)
            keyed.append(((step.number, 0), step))
        else:
            keyed.append(((step.attempt if isinstance(step, CheckStep) else latest, 1), step))
    return [step for _, step in sorted(keyed, key=lambda each: each[0])]


def outcome_blocks(task: Task, result: Stored, answer: Answer) -> Iterator[TextBlock]:
    if error := error_of(result):
        yield "error", "Error", error
    if result.execution.agent_status != "not_run":
        yield "answer", "Answer", answer.text
    shown_elsewhere = data_in_view(task) if answer.data else ()
    for key, value in answer.data.items():
        if key not in shown_elsewhere:
            yield "data", f"Beside the answer: {key}", _json(value)
    if files := sorted(name for name in result.artifacts if name.startswith("files/")):
        yield "note", "Other files of the cell", "\n".join(files)


def grade_blocks(grade: Grade | None) -> Iterator[TextBlock]:
    if grade and grade.scorers:
        for each in grade.scorers:
            name = each.name.capitalize() if each.name in ("check", "holdout") else each.name
            facts = [each.type] if name == each.name != each.type else []
            if each.holdout and name == each.name:
                facts.append("held out")
            yield _check(f"{name} ({', '.join(facts)})" if facts else name, each.check, counts=each.required)
            yield from _comparison(each.check, f" ({each.name})" if len(grade.scorers) > 1 else "")
    elif grade:
        yield _check("Check", grade.check)
        if grade.holdout:
            yield _check("Holdout", grade.holdout)


def finding_blocks(explanations: Iterable[Explanation]) -> Iterator[TextBlock]:
    """What `evals explain` found in the cell."""
    for each in explanations:
        if each.finding:
            about = "Cause" if each.about == "failure" else "Possible cheating"
            yield (
                "finding",
                f"{about}: {each.finding.name} (model-labelled, by {each.model})",
                f'{each.finding.description}\nIt quotes: "{each.quote}"',
            )


def _comparison(check: Check, scorer: str) -> Iterator[TextBlock]:
    """A page shows these two first, side by side."""
    if check.read is not None and check.expected is not None:
        yield "read", f"Read from the answer{scorer}", check.read
        yield "expected", f"Expected{scorer}", check.expected


def _check(name: str, check: Check, *, counts: bool = True) -> TextBlock:
    figures = [f"{score}: {s.value:g} of {s.max:g}" for score, s in check.scores.items()]
    figures += [f"{metric}: {measure.value:g}" for metric, measure in check.metrics.items()]
    unsaid = [line for line in figures if line not in check.output.splitlines()]
    text = "\n".join(
        filter(None, [*unsaid, check.output, "" if check.reason in check.output else check.reason])
    )
    if not counts:
        return (
            "note",
            f"{name} measured {own.value if (own := check.metrics.get(name)) else check.score:g}",
            text,
        )
    word = "passed" if check.passed else "failed"
    return word, f"{name} {word}" + (f", scoring {check.score:g}" if check.score not in (0, 1) else ""), text


def _step(step: AnyStep) -> Iterator[TextBlock]:
    if isinstance(step, AttemptStep):
        yield from _attempt(step)
    elif isinstance(step, TurnStep):
        yield "attempt", f"Turn of the {step.role} in attempt {step.number}, which did not end", step.model
        yield from message_blocks(step.reply.messages)
    elif isinstance(step, CheckStep):
        yield _check(f"Check of attempt {step.attempt}", step.check)
    elif isinstance(step, CodeStep):
        yield "call", "Code that was run", step.code
        yield "tool", "It printed", step.printed
    else:
        yield "note", "The mode's note", json.dumps(step.facts, ensure_ascii=False, indent=1)


def _attempt(step: AttemptStep) -> Iterator[TextBlock]:
    reply = step.reply
    yield "attempt", f"Attempt {step.number}", step.model
    if step.instructions:
        yield "system", "Instructions", step.instructions
    if step.prompt:
        yield "user", "Prompt", step.prompt
    yield from message_blocks(reply.messages)
    if reply.text and not reply.messages:
        yield "assistant", "Assistant", reply.text
    if reply.status != "completed":
        yield "error", f"Ended: {reply.status}", reply.error or ""


def message_blocks(messages: Iterable[Message]) -> Iterator[TextBlock]:
    for message in messages:
        if message.reasoning:
            yield "reasoning", "Reasoning", message.reasoning
        if message.text or message.media or message.role == "tool":
            kind = "said" if message.role == "user" else message.role
            yield (
                kind,
                "Tool result" if message.role == "tool" else message.role.capitalize(),
                message.plain_text,
            )
        for call in message.tool_calls:
            yield "call", f"Tool call: {call.name}", _arguments(call.arguments)


def _arguments(text: str) -> str:
    """A tool's arguments with their line breaks, where they are a JSON object."""
    try:
        given = json.loads(text).items()
        return "\n".join(
            f"{key}: {value if isinstance(value, str) else json.dumps(value)}" for key, value in given
        )
    except (ValueError, AttributeError, RecursionError):
        return text


def shown_vote(vote: Verdict | Preference) -> ShownVote:
    reasons: list[tuple[str | None, str | None, str]]
    if isinstance(vote, Preference):
        rater, stub, overall = f"{vote.rater.id} (person)", vote.stub, str(vote.overall_preference)
        reasons = [(vote.comparison.presented_order[0], None, vote.note)] if vote.note else []
    else:
        rater, stub, overall = f"Judge {vote.judge.id}", vote.run.stub, vote.overall_preference or "invalid"
        reasons = [
            (shown.order[0], shown.overall, shown.rationale if shown.overall else "\n".join(shown.replies))
            for shown in vote.presentations
        ]
        if vote.infrastructure_error:
            overall, reasons = "unreachable", [(None, None, vote.infrastructure_error)]
    return ShownVote(rater + (" (STUB)" if stub else ""), overall, json.dumps(vote.metrics), reasons)
