"""Scores a generated cell's answer."""

from collections.abc import Mapping

from evals_dagster.errors import InfrastructureError
from evals_dagster.execution.graders import Graders
from evals_dagster.kinds.base import output_files
from evals_dagster.records import Check, Grade, Measure, Outcome, Result, Score
from evals_dagster.sandboxes.base import Sandbox, image_id_of
from evals_dagster.scorers.grade import grade, passed
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.spec.task import Answer, Task
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.run_store import CHECK_FILES, GRADE, GRADER_CALLS, files_of
from evals_dagster.store.standing import scorer_files_changed

INVALID = Outcome(status="invalid", failure_class="infrastructure")
UNSCORED = Outcome(status="unscored")
FAILED = Outcome(status="fail", failure_class="agent_execution", visible_pass=False)


def output_digest(answer: Answer) -> str:
    more = [answer.files.digest, answer.data] if answer.files.files or answer.data else []
    return digest_of(answer.text, None if answer.patch is None else digest_bytes(answer.patch), *more)


def answer_files(task: Task, answer: Answer) -> dict[str, bytes]:
    drawn = {f"files/{name}": data for name, data in output_files(task, answer).items()}
    return files_of(answer) | drawn


async def score(
    cell: Cell, result: Result, answer: Answer, sandbox: Sandbox, graders: Graders
) -> tuple[Result, Mapping[str, bytes]]:
    """The result with its outcome, and the files that grading adds."""
    task, files, execution = cell.task, {}, result.execution
    # A lock does not cover a scorer's files, but a grade by edited ones is not the preregistered grade.
    if scorer_files_changed(cell, result):
        result = result.without_lock()
    if execution.infrastructure_error:  # Left by an earlier grading.
        cleared = {"infrastructure_error": None, "failure_cause": None, "rerun_can_help": True}
        execution = execution.model_copy(update=cleared)
    completed = execution.agent_status == "completed"
    outcome = UNSCORED if completed else FAILED
    if task.scorers or (task.all_scorers and completed):
        try:
            graded = await grade(task, answer, sandbox, graders.ask, execution)
        except InfrastructureError as fault:
            where = f" (sandbox: {sandbox.name})" if task.needs_sandbox else ""
            outcome, execution = INVALID, execution.invalid(f"grading failed{where}: {fault}", fault.cause)
        else:
            outcome = outcome_of(task, graded, sandbox.name if task.needs_sandbox else None, completed)
            if task.needs_sandbox:
                outcome = outcome.model_copy(
                    update={"sandbox_settings": cell.sandbox_digest, "sandbox_image": image_id_of(sandbox)}
                )
            files = {
                CHECK_FILES + name: data for each in graded.scorers for name, data in each.check.files.items()
            }
            files[GRADE] = record_bytes(graded)
    files |= graders.files()
    artifacts = {
        name: digest
        for name, digest in result.artifacts.items()
        if not name.startswith((GRADE, GRADER_CALLS, CHECK_FILES))
    }
    changes = {
        "spec_hash": cell.spec_hash_with(result.generation_hash),
        "grading_hash": cell.grading_hash,
        "grading_fingerprints": cell.grading_fingerprints,
        "execution": execution,
        "outcome": outcome,
        "artifacts": artifacts | {name: digest_bytes(data) for name, data in files.items()},
    }
    return result.model_copy(update=changes), files


def outcome_of(task: Task, graded: Grade, sandbox: str | None, completed: bool = True) -> Outcome:
    said = (
        {each.name: each.check for each in graded.scorers}
        if task.scorers
        else {"check": graded.check, "holdout": graded.holdout}
    )
    scores: dict[str, Score] = {}
    metrics: dict[str, Measure] = {}
    for scorer in task.all_scorers:
        # An answer that cannot load is not put to the holdout, and leaving it out would lift the mean.
        check = said.get(scorer.name) or Check(passed=False, score=0)
        if scorer.required:
            scores |= (scorer is task.check and check.scores) or {scorer.name: Score(value=check.score)}
        if scorer in task.scorers:
            metrics[scorer.name] = Measure(value=check.score, better="higher")
        metrics |= check.metrics
    passes = passed(graded)
    outcome = Outcome(
        status=("pass" if passes else "fail") if task.is_scored else "unscored",
        failure_class="none" if passes else "benchmark",
        scores=scores,
        visible_pass=graded.check.passed if task.is_scored else None,
        sandbox=sandbox,
        metrics=metrics,
        scorer_versions={each.name: each.version for each in graded.scorers},
        files_read={each.name: each.check.files_read for each in graded.scorers if each.check.files_read},
    )
    return outcome if completed else outcome.model_copy(update=FAILED.model_dump(exclude_unset=True))
