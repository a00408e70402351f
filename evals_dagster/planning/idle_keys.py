"""Finds keys that were given and can have no effect, so that none is ignored in silence."""

from collections.abc import Iterator, Sequence

from evals_dagster.planning.attachments import attachment_doubts
from evals_dagster.spec.document import Document
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Endpoint, Provider
from evals_dagster.spec.task import Task, TaskSpec
from evals_dagster.spec.yaml_reader import KeyPath


def idle_in_task(spec: TaskSpec, task: Task, document: Document) -> Iterator[str]:
    given = spec.model_fields_set
    idle = {
        "evaluator_format": "" if "evaluator" in given else "there is no evaluator",
        "files": "" if task.all_scorers or not task.interpreter else "there is no check",
        "check_timeout_seconds": "" if task.all_scorers or task.interpreter else "there is no scorer",
    }
    for key, reason in idle.items():
        if reason and key in given:
            yield _said(document, (key,), reason)
    if "{{" in spec.id:
        yield str(document.error(("id",), "no row is filled in here; name the rows' ids with dataset.id"))


def idle_in_plan(plan: Plan, document: Document) -> Iterator[str]:
    experiment, matrix, automation = plan.experiment, plan.experiment.matrix, plan.experiment.automation
    if not plan.overrides and len(plan.modes) == 1 and matrix.baseline_repetitions:
        yield _said(document, ("matrix", "baseline_repetitions"), "there is no mode to compare with Solo")
    for name in experiment.limits.per_model_overrides:
        if name not in matrix.model:
            yield _said(document, ("limits", "per_model_overrides", name), "the model is not in matrix.model")
    if not automation.retry_invalid:
        for key in sorted(automation.model_fields_set & {"max_retries", "retry_delay_seconds"}):
            yield _said(document, ("automation", key), "retry_invalid is off")
    if not plan.judges and "max_characters" in experiment.judging.model_fields_set:
        yield _said(document, ("judging", "max_characters"), "there is no judge")
    names_one = experiment.container.model_fields_set or experiment.provenance.require_image_digest
    runs_code = any(mode.runs_code for mode in plan.modes.values())
    if names_one and not (plan.images or runs_code or any(task.needs_sandbox for task in plan.tasks)):
        if experiment.container.model_fields_set:
            yield _said(document, ("container",), "no agent or check runs in a container")
        if experiment.provenance.require_image_digest:
            yield _said(document, ("provenance", "require_image_digest"), "no agent runs in a container")
    if (task := next((task for task in plan.tasks if task.network), None)) and not plan.images:
        yield f"{task.origin}: network: has no effect, since no agent runs in a container"
    yield from attachment_doubts(plan)
    played = [each for variant in plan.variants for each in variant.endpoints]
    for name, entry in plan.endpoints.items():
        # An agent may put another runner in the entry's place.
        yield from _idle_in_entry(entry, [each.provider for each in played if each.name == name])


def _idle_in_entry(entry: Endpoint, drivers: Sequence[Provider]) -> Iterator[str]:
    """These are not refused: earlier releases took them, and to remove one can change the cells' hashes."""
    provider, subject = entry.provider, f"providers.{entry.provider_name}"
    for key in sorted(provider.model_fields_set | entry.model.model_fields_set):
        if not any(each.uses(key) for each in (provider, *drivers)):
            place = provider.place_of(key if key in provider.model_fields_set else "models")
            yield f"{place}: {subject}: {key} has no effect, since the runner {provider.runner} does not use it"
    for doubt in provider.doubts():
        yield f"{provider.origin[1]}: {subject}: {doubt}"


def _said(document: Document, at: KeyPath, reason: str) -> str:
    return str(document.error(at, f"has no effect, since {reason}"))
