"""Puts an answer to a task's scorers, and sums up what they say."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from evals_dagster.blame import Cause
from evals_dagster.errors import EvalsError, InfrastructureError, UsageError
from evals_dagster.functions.tracebacks import described
from evals_dagster.records import Check, Execution, Grade, Scored
from evals_dagster.redaction import MASK, redacted
from evals_dagster.sandboxes.base import Sandbox
from evals_dagster.scorers.base import Ask, Grading, no_grader, rule_of
from evals_dagster.scorers.excerpts import excerpt
from evals_dagster.scorers.feedback import (
    NOT_CHECKED,
    PART_NOT_FOUND,
    RIGHT,
    WRONG,
    Unfinished,
    partial_credit,
    unfinished,
)
from evals_dagster.spec.fingerprints import of_files
from evals_dagster.spec.task import Answer, Scorer, Task


async def check(task: Task, answer: Answer, sandbox: Sandbox, ask: Ask = no_grader) -> Check:
    """What a mode may consult: the required scorers that are not held out."""
    if not task.visible_scorers:
        raise UsageError(
            f'task "{task.id}" has no check, and this mode needs one; add a check, or use the mode solo'
        )
    found = [await apply(scorer, task, answer, sandbox, ask) for scorer in task.visible_scorers]
    read = {
        key: digest for each in found for key, digest in of_files(each.name, each.check.files_read).items()
    }
    return _together(found).model_copy(
        update={"files_read": read, "reason": "", "read": None, "expected": None}
    )


async def grade(
    task: Task, answer: Answer, sandbox: Sandbox, ask: Ask = no_grader, execution: Execution | None = None
) -> Grade:
    return await grade_by(task, lambda scorer: apply(scorer, task, answer, sandbox, ask, execution))


async def grade_by(task: Task, scored: Callable[[Scorer], Awaitable[Scored]]) -> Grade:
    visible = [await scored(scorer) for scorer in task.all_scorers if not scorer.holdout]
    said = _together(visible)
    # An answer that cannot even load would only fail again.
    held = [await scored(scorer) for scorer in task.all_scorers if scorer.holdout and said.loaded]
    return Grade(check=said, holdout=_together(held) if held else None, scorers=visible + held)


async def apply(
    scorer: Scorer, task: Task, answer: Answer, sandbox: Sandbox, ask: Ask, execution: Execution | None = None
) -> Scored:
    if task.untrusted and scorer.needs_sandbox and sandbox.name == "host":
        raise UsageError(f'task "{task.id}" is untrusted, so it needs a sandbox; leave out --sandbox host')
    grading = Grading(task, scorer, sandbox, ask, execution.session if execution else None)
    if execution is None or execution.agent_status == "completed":
        return scored_as(scorer, await _said_or_blamed(answer, grading))
    # An agent that failed is measured as an empty answer, and no fault of a scorer excuses it.
    with suppress(InfrastructureError):
        return scored_as(scorer, await check_by(grading, Answer()))
    return scored_as(scorer, WRONG)


async def _said_or_blamed(answer: Answer, grading: Grading) -> Check:
    """A scorer that passes the task's reference is not broken, so an answer that breaks it fails."""
    try:
        return await check_by(grading, answer)
    except InfrastructureError as error:
        reference = grading.task.reference
        if error.cause != "task_error" or reference in (None, answer) or not await _passes_reference(grading):
            raise
        return unfinished(NOT_CHECKED).model_copy(update={"reason": str(error)})


async def _passes_reference(grading: Grading) -> bool:
    with suppress(InfrastructureError):
        control = await check_by(grading, grading.task.reference or Answer())
        # Where lower is better, the score of a failure, 0, would be the best there is.
        return control.passed and all(each.better != "lower" for each in control.metrics.values())
    return False


async def check_by(grading: Grading, answer: Answer) -> Check:
    """What one scorer says, with its `extract` and `negate` applied."""
    scorer = grading.scorer
    if scorer.extract:
        try:
            part = excerpt(scorer.extract, answer)
        except TimeoutError:
            return unfinished("The search for the part to be checked took too long, and was stopped.")
        if part is None:
            return unfinished(PART_NOT_FOUND)
        answer = replace(answer, text=part)
    try:
        rule = rule_of(scorer)
        said = Check.model_validate(await rule.score(answer, grading))
    except EvalsError:
        raise
    except (Exception, SystemExit) as error:  # A scorer may be anybody's code.
        cause: Cause = "infrastructure" if isinstance(error, OSError) else "task_error"
        raise InfrastructureError(
            f'the scorer "{scorer.name}" raised {described(error)}', cause=cause
        ) from error
    if not scorer.negate or not said.loaded:
        return said
    # Earlier versions, by which old bundles are verified, negated this too.
    if isinstance(said, Unfinished) and scorer.version >= rule.version_for(scorer.settings):
        return said
    if MASK in answer.text:
        return unfinished("The answer gave away a secret, which was removed before it could be checked.")
    # Saying nothing is no way to pass.
    opposite = WRONG if said.passed or answer.is_empty else RIGHT
    return opposite.model_copy(update=said.model_dump(include={"reason", "read", "expected", "files_read"}))


def scored_as(scorer: Scorer, said: Check) -> Scored:
    facts = {key: getattr(scorer, key) for key in ("name", "type", "version", "required", "holdout")}
    return Scored(**facts, check=redacted(said))


def passed(result: Grade) -> bool:
    return result.check.passed and (result.holdout is None or result.holdout.passed)


def _together(found: Sequence[Scored]) -> Check:
    checks = [each.check for each in found if each.required]
    if len(checks) == 1:
        return checks[0]
    passes = all(each.passed for each in checks)
    return Check(
        passed=passes,
        score=partial_credit(passes, fmean([each.score for each in checks] or [1])),
        output="\n".join(f"{each.name}: {each.check.output}" for each in found if each.required),
        loaded=all(each.loaded for each in checks),
    )
