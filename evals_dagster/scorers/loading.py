"""Reads the `scorers` of a task file."""

from dataclasses import replace

from pydantic import Field

from evals_dagster import extras
from evals_dagster.errors import UsageError, suggest
from evals_dagster.scorers.base import SCORERS, rule_of
from evals_dagster.scorers.excerpts import Extract
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Name, Spec, field_name
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.task import Task, TaskSpec


class Listed(Spec):
    """The keys that every scorer takes. The others are its type's."""

    name: Name | None = Field(None, description="In the report. Default: its type.")
    required: bool = Field(True, description="False only measures.")
    holdout: bool = Field(False, description="No mode may consult it.")
    negate: bool = Field(
        False, description="Pass where it would fail. An empty or unreadable answer still fails."
    )
    extract: Extract | None = Field(
        None,
        description="Score only this part, as a name, a pattern or a mapping. An answer without it fails.",
    )


_COMMON = Listed.model_fields.keys()


def with_scorers(spec: TaskSpec, task: Task, document: Document) -> Task:
    if not spec.scorers:
        return task
    scorers = list(task.scorers)
    names = {scorer.name for scorer in task.all_scorers}
    for index, given in enumerate(spec.scorers):
        at = ("scorers", index)
        keys = {field_name(key): value for key, value in given.items()}
        if not isinstance(keys.get("type"), str):
            raise document.error((*at, "type"), f"missing; {suggest('', SCORERS.paths())}")
        with document.blame(*at, "type"):
            kind = SCORERS.load(keys["type"].strip().lower())
            extras.require(kind.needs_extra)
        # A type that has a key of its own by one of the common names keeps it.
        common = _COMMON - kind.__pydantic_fields__.keys()
        listed = document.parse_part(Listed, {key: keys[key] for key in keys.keys() & common}, at)
        rule = document.parse_part(
            kind, {key: given[key] for key in given if field_name(key) not in common}, at
        )
        if listed.name in names:
            raise document.error((*at, "name"), f'another scorer is named "{listed.name}"; rename one')
        names.add(name := listed.name or (f"{rule.type}-{index + 1}" if rule.type in names else rule.type))
        with document.blame(*at):
            scorer = rule.bound(task, rule.read_files(task, document.path.parent))
        scorers.append(
            replace(
                scorer,
                name=name,
                required=listed.required,
                holdout=listed.holdout or rule.scores_the_cell,
                negate=listed.negate,
                extract=listed.extract.model_dump(exclude_none=True) if listed.extract else None,
                description=f"not: {scorer.description}" if listed.negate else scorer.description,
            )
        )
    return task.replace(scorers=tuple(scorers))


def check_graders(plan: Plan) -> None:
    """Refuses a model that cannot do what its scorer would ask of it."""
    asking = {
        (each.type, *each.models): (task, each) for task in plan.tasks for each in task.scorers if each.models
    }
    for task, scorer in asking.values():
        try:
            rule_of(scorer).check_models(plan.endpoints)
        except UsageError as error:
            raise UsageError(f"{task.origin}: scorers.model: {error}") from error
