"""From the evidence to the reduction: a pure function of the plan and the stored files."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from evals_dagster.analysis.measures import is_refusal
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.versions import exposure
from evals_dagster.analysis.wording import shortened
from evals_dagster.report.agents import agent_settings
from evals_dagster.report.course import stopped_of
from evals_dagster.report.findings import findings
from evals_dagster.report.frames import error_of
from evals_dagster.report.model import Counts, JudgeEntry, Reduction, ReportedCell, Score
from evals_dagster.report.notices import notices
from evals_dagster.report.provenance import claim_boundary, provenance
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.task import Task
from evals_dagster.stats.vote_records import JudgeAudit
from evals_dagster.store.evidence import Evidence

_ERROR_CHARACTERS = 500


def reduce(evidence: Evidence) -> Reduction:
    plan, run = evidence.plan, Analysis.of(evidence)
    cells = [_cell(run, cell) for cell in plan.cells.values()]
    counts, judges = _counts(run, cells), _judges(run)
    figures = Reduction(
        rules=evidence.rules.version,
        experiment=plan.id,
        question=plan.experiment.question,
        answer="",
        findings=[],
        stub=run.sample.stub,
        claim_boundary=claim_boundary(
            evidence, counts, judges if evidence.rules.verdicts_limit_claim else []
        ),
        warnings=[],
        counts=counts,
        stopped=stopped_of(evidence, run.variants),
        variants=run.variants,
        graders=_graders(plan.tasks),
        labels=run.labels_used,
        scorer_audit=run.scorer_audit,
        agents=agent_settings(plan),
        methods=_methods(plan.tasks),
        **vars(run.comparisons),
        **vars(run.groups),
        compute_matched=run.compute_matched,
        capabilities=run.capabilities,
        win_rates=run.win_rates,
        head_to_head=run.head_to_head,
        variant_head_to_head=run.variant_head_to_head,
        strengths=run.strengths,
        judges=judges,
        agreements=run.agreements,
        flaky_tasks=run.flaky_tasks,
        causes=run.causes,
        explanations=run.explanations,
        suspects=run.suspects,
        without_suspects=run.without_suspects,
        provenance=provenance(evidence),
        cells=[],
    )
    # The words and the pages are made from the figures as stored, so that the last bit of a sum changes none.
    figures = Reduction.model_validate(figures.model_dump()).but(cells=cells)
    answer, further = findings(figures)
    return figures.but(
        answer=" ".join(finding.claim for finding in answer),
        findings=[*answer, *further],
        warnings=notices(evidence, figures),
    )


def _methods(tasks: Sequence[Task]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    stated = [(each.name, each.method) for task in tasks for each in task.scorers if each.method]
    stated += [(each.name, each.method) for task in tasks for each in task.figures]
    for name, method in dict.fromkeys(stated):
        found.setdefault(name, []).append(method)
    return found


def _graders(tasks: Sequence[Task]) -> list[str]:
    return sorted({name for task in tasks for each in task.scorers if each.required for name in each.models})


def _judges(run: Analysis) -> list[JudgeEntry]:
    evidence = run.evidence
    if not evidence.plan.judges:
        return []
    unreachable = Counter(verdict.judge.id for verdict in evidence.verdicts if verdict.infrastructure_error)
    pairs = sum(evidence.is_stub(pair) == run.sample.stub for pair in evidence.comparable_pairs)
    return [
        JudgeEntry(
            **vars(audit := run.audits.get(judge.id) or JudgeAudit(id=judge.id)),
            model=judge.endpoint.name,
            rubric_version=judge.rubric.version,
            unreachable=unreachable[judge.id],
            missing=max(pairs - audit.verdicts, 0),
        )
        for judge in evidence.plan.judges
    ]


def _cell(run: Analysis, cell: Cell) -> ReportedCell:
    evidence, metrics = run.evidence, run.sample.metrics.get(cell.id, {})
    entry: dict[str, Any] = {
        "cell_id": cell.id,
        "task": cell.task.id,
        "repetition": cell.repetition,
        "status": evidence.status_of(cell.id),
    }
    entry.update(cell.variant.levels.items())
    if result := evidence.outputs.get(cell.id):
        session, error = result.execution.session, error_of(result)
        entry |= {
            "stub": result.run.stub,
            "refused": is_refusal(result),
            "agent_status": result.execution.agent_status,
            "failure_cause": result.execution.failure_cause,
            "error": error and shortened(error, _ERROR_CHARACTERS),
            "tokens": session.usage.total_tokens,
            "cost_usd": session.cost_usd,
            "seconds": session.wall_clock_seconds,
            "retries": session.retries,
            "tries": result.execution.tries,
        }
    if result := evidence.results.get(cell.id):
        entry |= {
            "failure_class": result.outcome.failure_class,
            "scores": _scores(*((name, s.value, s.max) for name, s in result.outcome.scores.items())),
            "metrics": _metrics(*((name, measure.value) for name, measure in metrics.items())),
        }
    if failure := run.failures.get(cell.id):
        entry["cause"] = failure.cause
    return ReportedCell(**entry)


# Most cells have the same few scores and metrics, and then share them.


@lru_cache(maxsize=1024)
def _scores(*scores: tuple[str, float, float]) -> dict[str, Score]:
    return {name: Score(value=value, max=most) for name, value, most in scores}


@lru_cache(maxsize=1024)
def _metrics(*values: tuple[str, float]) -> dict[str, float]:
    return dict(values)


def _counts(run: Analysis, cells: Sequence[ReportedCell]) -> Counts:
    evidence = run.evidence
    plan, statuses = evidence.plan, Counter(cell.status for cell in cells)
    return Counts(
        tasks=len(plan.tasks),
        variants=len(plan.variants),
        cells=len(cells),
        passed=statuses["pass"],
        failed=statuses["fail"],
        unscored=statuses["unscored"],
        invalid=statuses["invalid"],
        missing=statuses["missing"] + statuses["ungraded"],
        stub=sum(cell.stub for cell in cells),
        refused=sum(cell.refused for cell in cells if cell.status in ("pass", "fail", "unscored")),
        redrawn=run.redrawn,
        versions=exposure(evidence).versions,
        pairs=plan.pair_count,
        verdicts=sum(not verdict.infrastructure_error for verdict in evidence.verdicts),
        stub_verdicts=sum(verdict.run.stub for verdict in evidence.verdicts),
        preferences=len(evidence.preferences),
        raters=len({preference.rater.id for preference in evidence.preferences}),
    )
