"""Puts bundled answers to their scorers again, each by the version of its rule that was recorded.

Checks and answers are a stranger's code, so they never run on the host.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from evals_dagster import extras
from evals_dagster.cores import usable_cores
from evals_dagster.environments.base import connect_to_engine
from evals_dagster.errors import EvalsError, InfrastructureError, UsageError
from evals_dagster.execution.scoring import outcome_of
from evals_dagster.provenance.archive import BundleError
from evals_dagster.records import Grade, Outcome, Result, Scored
from evals_dagster.records.migration import scorer_version
from evals_dagster.records.transcript import AttemptStep, parse_transcript
from evals_dagster.sandboxes.base import Sandbox
from evals_dagster.sandboxes.choice import NO_SANDBOX, NoSandbox, open_sandbox
from evals_dagster.scorers.base import SCORERS, Question
from evals_dagster.scorers.grade import apply, grade_by, scored_as
from evals_dagster.spec.experiment import Container
from evals_dagster.spec.task import Answer, Scorer, Task
from evals_dagster.store.entries import CellEntry
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import GRADE, GRADER_CALLS

Place = Literal["here", "sandbox", "nowhere"]


def score_of(outcome: Outcome) -> tuple[object, ...]:
    mended = {name: version for name, version in outcome.scorer_versions.items() if version > 1}
    return (
        outcome.status,
        outcome.failure_class,
        outcome.scores,
        outcome.visible_pass,
        outcome.metrics,
        mended,
    )


def place_of(scorer: Scorer, version: int | None = None) -> Place:
    """Where that version, or today's, can be run. This goes by its type, since no hash covers `needs_sandbox`."""
    try:
        rule = SCORERS.load(scorer.type)
        is_known = rule.can_apply(version or rule.version_for(scorer.settings), scorer.settings)
    except (UsageError, ValueError):  # Its package is not installed, or that of a type which it applies.
        return "nowhere"
    if extras.missing_from(rule.extra_for(scorer)):
        return "nowhere"
    if not (rule.repeatable and is_known):
        return "nowhere"
    return "sandbox" if rule.needs_sandbox else "here"


def lacking_extras(evidence: Evidence) -> list[str]:
    """Those that its scorers need, and that are not installed."""
    needed = set()
    for scorer in (scorer for task in evidence.plan.tasks for scorer in task.all_scorers):
        with suppress(UsageError):
            needed.add(SCORERS.load(scorer.type).extra_for(scorer))
    return sorted(extra for extra in needed if extra and extras.missing_from(extra))


def graded_at(place: Place, evidence: Evidence) -> list[CellEntry]:
    """The results that rest on a scorer which can be run again there."""
    return [
        result
        for cell_id, result in evidence.results.items()
        if GRADE in result.artifacts
        and any(
            place_of(scorer, scorer_version(result.outcome, scorer.name)) == place
            for scorer in evidence.plan.cells[cell_id].task.all_scorers
        )
    ]


async def regraded(
    task: Task, answer: Answer, result: Result, recorded: Grade, calls: bytes, sandbox: Sandbox = NO_SANDBOX
) -> Grade:
    """A scorer that cannot be run is taken at its recorded word. Raises KeyError if there is none."""
    said = {each.name: (each.version, each.check) for each in recorded.scorers} or {
        name: (1, check)
        for name, check in (("check", recorded.check), ("holdout", recorded.holdout))
        if check
    }

    async def replay(question: Question) -> str:
        for step in parse_transcript(calls):
            if isinstance(step, AttemptStep) and (step.model, step.prompt) == (
                question.model,
                question.prompt,
            ):
                return step.reply.text
        raise InfrastructureError(f"no reply of the grader {question.model} to this answer is recorded")

    async def again(scorer: Scorer) -> Scored:
        version, check = said[scorer.name]
        place = place_of(scorer, version)
        if place == "here" or (place == "sandbox" and sandbox is not NO_SANDBOX):
            return await apply(
                replace(scorer, version=version), task, answer, sandbox, replay, result.execution
            )
        return scored_as(replace(scorer, version=version), check)

    return await grade_by(task, again)


def regrade(evidence: Evidence, sandbox_name: str) -> None:
    if not (results := graded_at("sandbox", evidence)):
        return
    engine, problems = cache(connect_to_engine), []
    by_image: dict[tuple[str, str | None], list[CellEntry]] = {}
    for result in results:
        own = evidence.plan.cells[result.cell_id].sandbox
        by_image.setdefault((own.image, own.digest), []).append(result)
    for (image, digest), group in by_image.items():
        tasks = [evidence.plan.cells[result.cell_id].task for result in group]
        # The bundle may name the image, but not raise this machine's limits.
        opening = partial(
            open_sandbox, engine=engine, container=Container(image=image, digest=digest), tasks=tasks
        )
        sandbox = _sandbox(opening, sandbox_name, group[0].outcome.sandbox_option)
        problems += asyncio.run(_problems(evidence, group, sandbox))
    if problems:
        raise BundleError("\n".join(sorted(problems)))


def _sandbox(opening: Callable[[str], Sandbox], name: str, recorded: str | None) -> Sandbox:
    if name == "auto" and recorded in ("bubblewrap", "docker"):
        with suppress(EvalsError):
            return opening(recorded)
    try:
        sandbox = opening(name)
    except NoSandbox as error:
        raise UsageError(error.reason) from None
    if sandbox.name == "host":
        raise UsageError("a bundle's checks are a stranger's code, and run only in a sandbox")
    return sandbox


async def _problems(evidence: Evidence, results: list[CellEntry], sandbox: Sandbox) -> list[str]:
    waiting, problems = iter(results), []

    async def work() -> None:
        for entry in waiting:
            cell = evidence.plan.cells[entry.cell_id]
            result, recorded = evidence.output_of(cell), evidence.store.grade(entry)
            assert result and recorded
            try:
                calls = evidence.store.artifact(result, GRADER_CALLS) or b""
                graded = await regraded(
                    cell.task, evidence.store.answer(result), result, recorded, calls, sandbox
                )
                again = outcome_of(
                    cell.task, graded, sandbox.name, result.execution.agent_status == "completed"
                )
                found = None if score_of(again) == score_of(result.outcome) else _shown(again)
            except InfrastructureError as error:
                found = f"no score ({error})"
            except KeyError:
                found = "an answer that loads"
            if found:
                problems.append(
                    f"the cell {cell.id}: the score was edited, or its check is not repeatable: it is recorded "
                    f"as {_shown(result.outcome)}, and regrading gives {found}"
                )

    await asyncio.gather(*(work() for _ in range(usable_cores())))
    return problems


def _shown(outcome: Outcome) -> str:
    scores = ", ".join(f"{name} {given.value:g}/{given.max:g}" for name, given in outcome.scores.items())
    return f"{outcome.status} ({scores}) in {outcome.sandbox}" if scores else outcome.status
