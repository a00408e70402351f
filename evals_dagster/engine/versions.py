"""Data versions for Dagster. Each changes with the stored files of a cell, a pair or the reports."""

from collections.abc import Container, Iterable

from evals_dagster.engine.events import SKIPPED
from evals_dagster.records import Preference, Verdict
from evals_dagster.spec.digest import digest_bytes, digest_of, short
from evals_dagster.spec.plan import Plan
from evals_dagster.store.entries import Stored


def skipped(partitions: Iterable[str], counted: Container[str]) -> dict[str, str]:
    """The versions of the partitions that a stopping rule skipped. Each is recorded, so none shows as missing."""
    return {partition: SKIPPED for partition in partitions if partition not in counted}


def cell_version(result: Stored) -> str:
    return version_of(result.run.id, result.spec_hash, result.output_digest, result.outcome.status)


def verdicts_version(verdicts: Iterable[Verdict]) -> str:
    return version_of(sorted([v.run.id, v.judge.id, v.spec_hash, v.run.finished_at] for v in verdicts))


def preferences_version(run_id: str, preferences: Iterable[Preference]) -> str:
    return version_of(run_id, sorted(preference.model_dump_json() for preference in preferences))


def plan_version(plan: Plan) -> str:
    """Covers what the reports and the manifest take from the experiment's files."""
    return version_of(
        digest_bytes(plan.source),
        [[variant.digest, variant.repetitions] for variant in plan.variants],
        [[task.generation_digest, task.grading_digest] for task in plan.tasks],
        [judge.digest for judge in plan.judges],
    )


def version_of(*values: object) -> str:
    return short(digest_of(*values), 32)
