"""Tells which judges have yet to compare which pairs."""

from collections.abc import Iterable

from evals_dagster.execution.options import Options
from evals_dagster.records import Verdict
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Judge
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.preregistration import check_lock

Question = tuple[Judge, Pair]


def open_questions(evidence: Evidence, pairs: Iterable[Pair], options: Options) -> list[Question]:
    check_lock(evidence.plan, {})
    return due_questions(evidence, pairs, options)


def due_questions(evidence: Evidence, pairs: Iterable[Pair], options: Options) -> list[Question]:
    """A real judge is never paid to compare stub answers."""
    return [
        (judge, pair)
        for pair in pairs
        if pair.id in evidence.materials and (options.stub or not evidence.is_stub(pair))
        for judge in evidence.plan.judges
        if is_due(evidence.verdict_of(judge, pair), options)
    ]


def verdicts_on(evidence: Evidence, pair: Pair) -> list[Verdict]:
    """Every judge's verdict on the pair, or none while any is still to come."""
    found = (evidence.verdict_of(judge, pair) for judge in evidence.plan.judges)
    given = [verdict for verdict in found if verdict and not verdict.infrastructure_error]
    return given if len(given) == len(evidence.plan.judges) else []


def is_due(verdict: Verdict | None, options: Options) -> bool:
    if verdict is None or verdict.infrastructure_error:
        return True
    return options.redoes(was_stub=verdict.run.stub)
