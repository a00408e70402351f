"""The stage `labels`, and the note on how new grades agree with the labels."""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import NOTHING, Event, Noted, StageStarted
from evals_dagster.engine.unfinished import PartitionsFailed
from evals_dagster.engine.versions import version_of
from evals_dagster.records import Label
from evals_dagster.store.entries import Stored
from evals_dagster.store.standing import answer_digest, scorers_digest

_DISAGREEMENTS_SHOWN = 10


def labels(context: Context, request: StageRequest) -> Generator[Event]:
    """Tells of the labels that are stored, and asks nobody for any."""
    # A cell whose labels no longer count has an empty list, so that its record can say so.
    given: dict[str, list[Label]] = defaultdict(list, {name: [] for name in _once_labelled(context)})
    if given:
        evidence = context.evidence(of_cells=True)
        evidence.refresh_labels()
        for label in evidence.labels:
            given[label.cell_id].append(label)
    versions = {
        name: version_of(context.store.run_id, [label.model_dump_json() for label in own])
        for name, own in given.items()
    }
    # Dagster assumes NOTHING of the others, and a large run need not ask it about each.
    finished = {name: versions.get(name, NOTHING) for name in request.among(versions)}
    facts = {name: _facts(own) for name, own in given.items()}
    yield StageStarted("labels", request.id, (), finished, facts=facts)


def with_agreement(context: Context, events: Generator[Event]) -> Generator[Event]:
    """The events of the stage `cell_outputs`. If it grades labelled answers anew, it says how they now agree."""
    before = context.store.entries(names) if (names := _once_labelled(context)) else {}
    try:
        yield from events
    except PartitionsFailed:
        yield from _agreement_notes(context, before)
        raise
    yield from _agreement_notes(context, before)


def _agreement_notes(context: Context, before: Mapping[str, Stored]) -> Generator[Event]:
    now = context.store.entries(before) if before else {}
    same = {
        name: old
        for name, old in before.items()
        if name in now and answer_digest(now[name]) == answer_digest(old)
    }
    if all(scorers_digest(now[name]) == scorers_digest(old) for name, old in same.items()):
        return
    from evals_dagster.labelling.agreement import agreement_lines, agreements

    evidence = context.evidence()
    statuses = {name: old.outcome.status for name, old in same.items()}
    verdicts = {name: status == "pass" for name, status in statuses.items() if status in ("pass", "fail")}
    for agreement in agreements(evidence, verdicts):
        yield Noted("\n".join(agreement_lines(evidence, agreement, _DISAGREEMENTS_SHOWN)))


def _once_labelled(context: Context) -> list[str]:
    named = {label.cell_id for label in context.store.labels()}
    return sorted(named & context.plan.cells.keys()) if named else []


def _facts(given: Sequence[Label]) -> Mapping[str, Any]:
    facts: dict[str, Any] = {"raters": len(given), "stub": any(label.stub for label in given)}
    for label in given:
        name = f"{'model-labelled' if label.rater.kind == 'model' else 'person'}/{label.rater.id}"
        facts[name] = label.value if label.source == "queue" else f"{label.value} (chosen)"
    return facts
