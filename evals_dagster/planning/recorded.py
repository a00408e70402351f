"""Refuses an experiment that would seem to try something which never reached its recorded answers."""

from collections.abc import Iterator, Sequence

from evals_dagster.errors import UsageError
from evals_dagster.runners.recorded_settings import RecordedModel
from evals_dagster.spec.cells import SOLO, Variant
from evals_dagster.spec.document import Document
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.task import Task
from evals_dagster.spec.templates import BadValue, template_for


def check_recorded(plan: Plan, document: Document) -> None:
    reads_scores = next((t for t in plan.tasks if any(s.type == "recorded" for s in t.scorers)), None)
    for variant in plan.variants:
        name, model = variant.endpoint.name, variant.endpoint.model
        at = ("matrix", "model", plan.experiment.matrix.model.index(name))
        if isinstance(model, RecordedModel):
            for problem in _problems(plan, variant, model):
                raise document.error(at, f"the answers of {name} are recorded, {problem}")
            _check_rows(name, model, plan.tasks)
        elif reads_scores:
            problem = (
                f'{name} has no recorded scores, which "{reads_scores.id}" reads; give the task other scorers'
            )
            raise document.error(at, problem)
    helpers = [judge.endpoint.name for judge in plan.judges]
    helpers += [name for mode in plan.modes.values() for name in mode.other_models]
    helpers += [name for task in plan.tasks for name in (*task.graders, *task.other_speakers)]
    for name in helpers:
        if plan.endpoints[name].provider.is_recorded:
            raise document.error((), f"the answers of {name} are recorded, so it can only be in matrix.model")


def _problems(plan: Plan, variant: Variant, model: RecordedModel) -> Iterator[str]:
    matrix = plan.experiment.matrix
    if variant.mode.name != SOLO:
        yield f"so it cannot run the mode {variant.mode.name}; leave the mode out"
    if variant.settings.instructions or variant.settings.prompt or len(matrix.agent) > 1:
        yield f'so the agent "{variant.agent}" had no part in them; put what was sent in the task'
    if len(matrix.thinking) > 1:
        yield "so no thinking level changes them; keep one level"
    for task in plan.tasks:
        if not task.row:
            yield f'and "{task.id}" has no row to read them from; give it a dataset'
        if task.dialogue and task.dialogue.most_calls != 1:
            yield f'so the toolbox or the user of "{task.id}" cannot take part; remove it'
    for key, template in model.templates.items():
        may_be_unsampled = plan.experiment.sample and key not in ("answer", "attempts")
        if not may_be_unsampled and (fault := _why_no_row_fills(template, plan.tasks)):
            yield f"and no row has its `{key}`: {fault}"


def _why_no_row_fills(template: str, tasks: Sequence[Task]) -> BadValue | None:
    """A row may lack a value. If all do, the name is misspelt."""
    fault = None
    for task in tasks:
        try:
            template_for(template, task.row).fill(task.row)
        except BadValue as error:
            if " is null;" in str(error):
                return None
            fault = fault or error
        else:
            return None
    return fault


def _check_rows(name: str, model: RecordedModel, tasks: Sequence[Task]) -> None:
    from evals_dagster.runners.recorded import turns_of, usage_of  # It imports every wire.

    for task in tasks:
        try:
            for attempt in filter(None, model.attempts_in(task.row)):
                turns_of(attempt)
                usage_of(attempt.usage)
        except UsageError as error:
            raise UsageError(f"{task.origin}: for {name}: {error}") from None
