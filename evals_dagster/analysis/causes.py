"""Why each cell failed, from what is stored. No model is asked, and no score changes."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from evals_dagster.analysis.measures import is_refusal, variant_of
from evals_dagster.analysis.replies import (
    FINDS_ITS_ANSWER,
    declines,
    is_right_in_another_form,
    settled_answer,
)
from evals_dagster.analysis.sample import Sample
from evals_dagster.blame import CAUSES, Cause
from evals_dagster.records import Check
from evals_dagster.records.migration import invalid_cause
from evals_dagster.scorers.feedback import NOT_CHECKED, PART_NOT_FOUND, TIMED_OUT
from evals_dagster.scorers.final_answer import breaks_off
from evals_dagster.spec.task import Answer, Scorer, Task
from evals_dagster.stats.records import Labelled, Variant
from evals_dagster.store.entries import Stored
from evals_dagster.store.run_store import GRADE, RunStore

CUT_SHORT = ("length", "max_tokens", "model_context_window_exceeded")
"""The stop reasons of a reply that reached its limit."""
BY_SCORER = "scorer:"
"""With a scorer's name, the cause of an answer that was simply wrong."""
_LONGEST_SETTLED = 200
_REMEMBERED_GRADES = 1024

_DESCRIPTIONS = {
    "no_answer": "no answer was found",
    "cut_off": "the reply was cut off",
    "refused": "the model or its provider refused",
    "tool_error": "the last call of a tool got an error",
    "wrong_form": "the answer is right, but in the wrong form",
    "not_loaded": "the answer could not be loaded or applied",
    "check_timeout": "the check ran out of time on the answer",
    "broke_check": "the answer made its scorer raise an error",
    "error": "the agent stopped with an error",
    f"{BY_SCORER}check": "the answer failed its check",
    f"{BY_SCORER}holdout": "the answer failed its holdout",
}


class Failure(NamedTuple):
    cause: str
    scorer: Scorer | None = None
    """The first that failed the answer, if the cause was found in its check."""
    answer: str = ""
    """The short answer that a wrong reply settles on, if it has one."""
    expected: str | None = None
    """What the scorer compared that with, if it says."""


class CauseCount(Labelled):
    """How many of one variant's cells failed for one cause."""

    cause: str
    cells: int


def describe(cause: str) -> str:
    """A clause."""
    if cause in _DESCRIPTIONS:
        return _DESCRIPTIONS[cause]
    if cause.startswith(BY_SCORER):
        return f'the answer failed the scorer "{cause.removeprefix(BY_SCORER)}"'
    return CAUSES[cast(Cause, cause)].description


def failures_in(sample: Sample) -> dict[str, Failure]:
    """By cell id, for each cell that failed or is invalid."""
    cells, finder = sample.evidence.plan.cells, CauseFinder(sample.evidence.store)
    found = ((name, finder.failure(cells[name].task, result)) for name, result in sample.results.items())
    return {name: failure for name, failure in found if failure}


def cause_counts(
    results: Iterable[Stored], failures: Mapping[str, Failure], labels: Mapping[Variant, str]
) -> list[CauseCount]:
    """Of the cells that failed: by variant, and then the commonest first."""
    failed = (result for result in results if result.outcome.status == "fail")
    counts = Counter((variant_of(result), failures[result.cell_id].cause) for result in failed)
    place = {variant: index for index, variant in enumerate(labels)}
    return [
        CauseCount(**variant._asdict(), label=labels[variant], cause=cause, cells=counts[variant, cause])
        for variant, cause in sorted(counts, key=lambda key: (place[key[0]], -counts[key], key[1]))
    ]


class CauseFinder:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._checks: dict[str | None, list[tuple[str, Check]]] = {}

    def failure(self, task: Task, result: Stored) -> Failure | None:
        """None unless the cell failed or is invalid."""
        if result.outcome.status == "invalid":
            return Failure(invalid_cause(result.execution.failure_cause))
        if result.outcome.status != "fail":
            return None
        if cause := _how_it_ended(result):
            return Failure(cause)
        answer = self._store.answer(result)
        if result.execution.session.tool_errors and _last_tool_failed(answer):
            return Failure("tool_error")
        scorers, is_end_known = task.all_scorers, result.execution.session.stop_reason is not None
        found = []
        for name, check in self._failed_checks(result):
            scorer = next((each for each in scorers if each.name == name), None)
            # A stub's answer says nothing of any model.
            if scorer is None or result.run.stub:
                return Failure(BY_SCORER + name)
            found.append(_by_its_check(answer, task, scorer, check, is_end_known=is_end_known))
            # The form is the cause only if no other scorer finds fault with the substance.
            if found[-1].cause != "wrong_form":
                return found[-1]
        return found[0] if found else Failure(f"{BY_SCORER}check")

    def _failed_checks(self, result: Stored) -> list[tuple[str, Check]]:
        # Many cells have the same grade, so few need reading.
        if (digest := result.artifacts.get(GRADE)) not in self._checks:
            if len(self._checks) > _REMEMBERED_GRADES:
                self._checks.clear()
            grade = self._store.grade(result)
            self._checks[digest] = grade.failed if grade else []
        return self._checks[digest]


def _how_it_ended(result: Stored) -> str | None:
    execution, stop_reason = result.execution, result.execution.session.stop_reason
    if is_refusal(result):
        return "refused"
    ending = execution.failure_cause or execution.agent_status
    if ending in ("completed", "empty") and stop_reason in CUT_SHORT:
        return "cut_off"
    if ending == "empty":
        return "no_answer"
    if ending in CAUSES:
        return ending
    if ending != "completed":
        return "error"
    # Work in a terminal is verified however its agent ended.
    return stop_reason if stop_reason in ("timeout", "budget_exhausted", "error") else None


def _last_tool_failed(answer: Answer) -> bool:
    """An error that the model got over is no cause."""
    messages = answer.data.get("messages")
    turns = [each for each in messages if isinstance(each, dict)] if isinstance(messages, list) else []
    results = [turn.get("content") for turn in turns if turn.get("role") == "tool"]
    return bool(results) and str(results[-1]).startswith("Error: ")


def _by_its_check(answer: Answer, task: Task, scorer: Scorer, check: Check, *, is_end_known: bool) -> Failure:
    reply, wrong = answer.text, sys.intern(BY_SCORER + scorer.name)
    if not answer.patch and declines(reply):
        return Failure("refused", scorer)
    if answer.patch == b"" and not task.scenario and scorer.needs_sandbox:
        return Failure("no_answer", scorer)
    if check.output == NOT_CHECKED:
        return Failure("broke_check", scorer)
    if check.output.startswith(TIMED_OUT):
        return Failure("check_timeout", scorer)
    if not check.loaded:
        return Failure("not_loaded", scorer)
    if scorer.negate or scorer.needs_sandbox:
        return Failure(wrong, scorer)
    settled = _settled(reply, task, scorer, check)
    # A search that was stopped would only be stopped again.
    may_compare = not scorer.extract and "was stopped" not in check.output
    if may_compare and is_right_in_another_form(reply, settled, task, scorer):
        return Failure("wrong_form", scorer)
    is_missing = not settled if scorer.type in FINDS_ITS_ANSWER else check.read == ""
    if is_missing or check.output == PART_NOT_FOUND:
        return Failure("cut_off" if not is_end_known and breaks_off(reply) else "no_answer", scorer)
    if 0 < len(settled) <= _LONGEST_SETTLED:
        return Failure(wrong, scorer, settled, check.expected and sys.intern(check.expected))
    return Failure(wrong, scorer)


def _settled(reply: str, task: Task, scorer: Scorer, check: Check) -> str:
    """What the scorer read, unless that was the whole reply, or an earlier release did not keep it."""
    takes_all = scorer.type in ("exact", "starts_with", "contains", "regex") and not scorer.extract
    if check.read is not None and not takes_all:
        return check.read
    return "" if scorer.extract else settled_answer(reply, task, scorer)
