"""The checks on the reduction. None blocks a run: they say how far to trust its report."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence

if TYPE_CHECKING:
    from evals_dagster.report.model import Reduction

_SCHEDULED = re.compile(r"scheduled-\d{8}T\d{4}Z")


@dataclass(frozen=True)
class Finding:
    passed: bool
    summary: str
    details: Mapping[str, Any] = field(default_factory=dict)


_Evaluate = Callable[[Evidence, "Reduction"], Finding | None]


def scheduled_run_id(tick: datetime) -> str:
    return f"scheduled-{tick.astimezone(UTC):%Y%m%dT%H%MZ}"


def checks_for(plan: Plan) -> list[_Evaluate]:
    """Dagster shows each by its name and its docstring."""
    applies = {
        image_digest: plan.images,
        judges_healthy: plan.judges and plan.pairs,
        modes_justified: len(plan.modes) > 1,
        no_drift: plan.experiment.automation.schedule,
    }
    return [cells_complete, *filter(applies.get, applies)]


def cells_complete(evidence: Evidence, reduction: "Reduction") -> Finding:
    """Every cell has a real result: none is missing, stale, invalid or a stub."""
    counts = reduction.counts
    flawed = {"missing": counts.missing, "invalid": counts.invalid, "stub": counts.stub}
    summary = f"Of {counts.cells:,} cells: " + ", ".join(
        f"{count:,} {word}" for word, count in flawed.items()
    )
    return Finding(not any(flawed.values()), summary, flawed)


def image_digest(evidence: Evidence, reduction: "Reduction") -> Finding:
    """Every image is pinned by its digest, and all its cells ran in that one."""
    digests = defaultdict(set)
    for cell_id, result in evidence.outputs.items():
        if (image := evidence.plan.cells[cell_id].image) and result.container.digest:
            digests[image.name].add(result.container.digest)
    problems = [f"{name} ran at {len(seen)} digests" for name, seen in digests.items() if len(seen) > 1]
    problems += sorted(f"{image.name} is not pinned" for image in evidence.plan.images if image.lacks_pin)
    details = {"digests": {name: sorted(seen) for name, seen in digests.items()}}
    return Finding(not problems, "; ".join(problems) or "Every image is pinned.", details)


def judges_healthy(evidence: Evidence, reduction: "Reduction") -> Finding:
    """Every judge has compared every pair, and the report flags none of them."""
    problems = ["the verdicts include stubs"] if reduction.counts.stub_verdicts else []
    details = {}
    for judge in reduction.judges:
        problems += [f"{judge.id} {flag.message}" for flag in judge.flags]
        if judge.missing or not judge.verdicts:
            problems.append(f"{judge.id} has judged {judge.verdicts:,} of {reduction.counts.pairs:,} pairs")
        for figure in ("invalid", "position_consistency", "human_agreement"):
            details[f"{judge.id}/{figure}"] = getattr(judge, figure)
    return Finding(not problems, "; ".join(problems) or "No judge is flagged.", details)


def modes_justified(evidence: Evidence, reduction: "Reduction") -> Finding:
    """Every mode beats Solo at equal tokens, on a complete run: its compute-matched verdict is `justified`."""
    races = reduction.compute_matched
    details = {}
    for race in races:
        for figure in ("verdict", "reason", "verdict_vs_retry", "delta", "k"):
            details[f"{race.label}/{figure}"] = getattr(race, figure)
    summary = "; ".join(f"{race.label}: {race.verdict}" for race in races) or "No mode has scored cells."
    if not (complete := cells_complete(evidence, reduction)).passed:
        return Finding(False, f"{summary}. {complete.summary}", details)
    return Finding(bool(races) and all(race.verdict == "justified" for race in races), summary, details)


def no_drift(evidence: Evidence, reduction: "Reduction") -> Finding | None:
    """No variant's pass rate has moved significantly since the last scheduled run. Other run ids skip it."""
    from evals_dagster.analysis.run import Analysis
    from evals_dagster.analysis.side_by_side import side_by_side
    from evals_dagster.provenance.stored_runs import analysis_as_run
    from evals_dagster.report.comparison import comparison_markdown

    store = evidence.store
    if not _SCHEDULED.fullmatch(store.run_id):
        return None
    for earlier in reversed(store.siblings()):
        if not _SCHEDULED.fullmatch(earlier.run_id) or earlier.run_id >= store.run_id:
            continue
        sides = analysis_as_run(earlier, evidence.plan, lambda _: None), Analysis.of(evidence)
        comparison = side_by_side(*sides)
        if comparison.variants:
            moved = comparison.all_invalid or any(
                change.baseline_better or change.significant or change.rests_on_invalid
                for change in comparison.variants
            )
            details = {"baseline": earlier.run_id, "comparison": comparison_markdown(comparison, *sides)}
            return Finding(not moved, comparison.answer, details)
    return None
