"""The note on how new grades agree with the labels."""

from collections.abc import Generator, Mapping

from evals_dagster.engine.context import Context
from evals_dagster.engine.events import Event, Noted
from evals_dagster.engine.unfinished import PartitionsFailed
from evals_dagster.store.entries import Stored
from evals_dagster.store.standing import answer_digest, scorers_digest

_DISAGREEMENTS_SHOWN = 10


def with_agreement(context: Context, events: Generator[Event]) -> Generator[Event]:
    """Passes on the events of `cell_outputs`. If it regrades labelled answers, adds a note on their agreement."""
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
