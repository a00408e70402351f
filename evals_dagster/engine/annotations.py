"""The stages `labels` and `explanations`. Each reports the stored records of single cells, and makes none."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import NOTHING, Event, Stage, StageStarted
from evals_dagster.engine.versions import version_of
from evals_dagster.records import Label
from evals_dagster.records.explanations import Explanation

A = TypeVar("A", Label, Explanation)


def labels(context: Context, request: StageRequest) -> Generator[Event]:
    standing = []
    if stored := context.store.labels():
        evidence = context.evidence(of_cells=True)
        evidence.refresh_labels()
        standing = evidence.labels
    yield _started("labels", context, request, stored, standing, _facts_of_labels)


def explanations(context: Context, request: StageRequest) -> Generator[Event]:
    stored = list(context.store.explanations())
    standing = context.evidence(of_cells=True).standing_explanations(stored)
    yield _started("explanations", context, request, stored, standing, _facts_of_explanations)


def _started(
    stage: Stage,
    context: Context,
    request: StageRequest,
    stored: Iterable[A],
    standing: Iterable[A],
    facts_of: Callable[[Sequence[A]], Mapping[str, Any]],
) -> StageStarted:
    # A cell whose records no longer count has an empty list, so that Dagster's record can say so.
    named = sorted({each.cell_id for each in stored})
    given: dict[str, list[A]] = {name: [] for name in named if name in context.plan.cells}
    for each in standing:
        given.setdefault(each.cell_id, []).append(each)
    versions = {
        name: version_of(context.store.run_id, [each.model_dump_json() for each in own])
        for name, own in given.items()
    }
    # Dagster assumes NOTHING of the others, and a large run need not ask it about each.
    finished = {name: versions.get(name, NOTHING) for name in request.among(versions)}
    return StageStarted(
        stage, request.id, (), finished, facts={name: facts_of(own) for name, own in given.items()}
    )


def _facts_of_labels(given: Sequence[Label]) -> Mapping[str, Any]:
    facts: dict[str, Any] = {"raters": len(given), "stub": any(label.stub for label in given)}
    for label in given:
        name = f"{'model-labelled' if label.rater.kind == 'model' else 'person'}/{label.rater.id}"
        facts[name] = label.value if label.source == "queue" else f"{label.value} (chosen)"
    return facts


def _facts_of_explanations(given: Sequence[Explanation]) -> Mapping[str, Any]:
    facts: dict[str, Any] = {"models": len(given)}
    for each in given:
        nothing = f"dropped: {each.dropped}" if each.dropped else "no sign of cheating"
        facts[f"model-labelled/{each.model}"] = (
            f'{each.finding.name}: "{each.quote}"' if each.finding else nothing
        )
        facts[f"tokens/{each.model}"] = each.usage.total_tokens
    return facts
