"""The stages `verdicts` and `preferences`, which compare the two cells of each pair."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import NOTHING, Event, Noted, StageStarted, Warned
from evals_dagster.engine.versions import preferences_version, skipped, verdicts_version
from evals_dagster.judging.questions import open_questions, verdicts_on
from evals_dagster.records import Preference
from evals_dagster.store.evidence import Evidence


def verdicts(context: Context, request: StageRequest) -> Generator[Event]:
    """Has every judge compare each pair that lacks its verdict."""
    plan, options, evidence = context.plan, context.options, context.evidence()
    counted = evidence.plan.pairs
    pairs = [counted[pair_id] for pair_id in request.among(plan.pairs) if pair_id in counted]
    questions = open_questions(evidence, pairs if plan.judges and not options.restore else [], options)
    due = {pair.id for _, pair in questions}
    finished = skipped(request.among(plan.pairs), counted)
    for pair in pairs:
        if not plan.judges:
            finished[pair.id] = NOTHING
        elif pair.id not in due and (given := verdicts_on(evidence, pair)):
            finished[pair.id] = verdicts_version(given)
    yield StageStarted("verdicts", request.id, due, finished, Counter(judge.id for judge, _ in questions))
    if questions:
        from evals_dagster.engine.due_verdicts import make_verdicts  # Slow to import.

        try:
            yield from make_verdicts(context, request, evidence, questions)
        finally:
            context.forget()
    if plan.judges and not options.restore:
        usable = sum(options.stub or not evidence.is_stub(pair) for pair in evidence.comparable_pairs)
        yield Noted(f"verdicts: {usable:,} of {evidence.plan.pair_count:,} pairs are judged")
        if usable < evidence.plan.pair_count:
            yield Warned(
                "the other pairs have a missing, stale, invalid or stub cell; `evals run` runs those cells"
            )


def preferences(context: Context, request: StageRequest) -> Generator[Event]:
    """Reports the stored ratings. It collects no new ones."""
    evidence = context.evidence(of_cells=True)
    rated, counted = _by_pair(evidence), evidence.plan.pairs
    finished = skipped(request.among(context.plan.pairs), counted)
    for pair_id in filter(counted.__contains__, request.among(counted)):
        given = rated.get(pair_id)
        finished[pair_id] = NOTHING if given is None else preferences_version(context.store.run_id, given)
    facts = {pair_id: _facts(given) for pair_id, given in rated.items()}
    yield StageStarted("preferences", request.id, (), finished, facts=facts)


def _by_pair(evidence: Evidence) -> dict[str, list[Preference]]:
    """A pair whose ratings were all undone has an empty list, so that its record can say so."""
    undone = sorted(evidence.store.pairs_once_rated() & evidence.plan.pairs.keys())
    rated: dict[str, list[Preference]] = {pair_id: [] for pair_id in undone}
    for preference in evidence.standing(evidence.store.preferences()):
        rated.setdefault(preference.pair_id, []).append(preference)
    return rated


def _facts(given: Sequence[Preference]) -> Mapping[str, Any]:
    picks = {f"{vote.rater.id}/overall": vote.overall_preference for vote in given}
    return {"raters": len(given), "stub": any(vote.stub for vote in given), **picks}
