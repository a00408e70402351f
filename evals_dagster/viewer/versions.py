"""A run's versions with their figures, for its overview and for their own page."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from evals_dagster.analysis import wording as w
from evals_dagster.errors import EvalsError
from evals_dagster.execution.stage import now
from evals_dagster.provenance.as_run import plan_as_run
from evals_dagster.provenance.stored_runs import analysis_as_run
from evals_dagster.records.versions import EndedVersion
from evals_dagster.report.trend import trend_points
from evals_dagster.spec.digest import digest_of
from evals_dagster.stats.records import Variant, VariantEntry
from evals_dagster.store.versions import Versions, VersionStore
from evals_dagster.viewer.index.run_index import RunIndex
from evals_dagster.viewer.index.summary import MOST_CELLS_ANALYSED, RunStatus

_ON_THE_OVERVIEW = 8


class _Figures(BaseModel):
    finished_at: str = ""
    variants: list[VariantEntry] = []


class ListedVersion(NamedTuple):
    number: int
    figures: _Figures
    remark: str = ""

    def headline(self, metric: str | None, labels: Mapping[Variant, str]) -> list[tuple[str, str]]:
        """Each variant's label and pass rate or, where it has none, its leading metric."""
        found = []
        for entry in self.figures.variants:
            if entry.pass_rate is not None:
                found.append(
                    (
                        labels[entry.variant],
                        f"{w.with_span(entry.pass_rate, entry.ci)} on {w.count(entry.n, entry.unit)}",
                    )
                )
            elif metric and (own := entry.metrics.get(metric)):
                found.append((labels[entry.variant], f"{metric} {w.figure(metric, own.value)}"))
        return found


def listed_versions(
    index: RunIndex, status: RunStatus, numbers: Sequence[int] | None = None
) -> dict[str, Any]:
    """For versions_part.html, newest first. By default the latest, of which large ones are not waited for."""
    run = index.store
    current = Versions(run.files).current()
    is_brief, ended = numbers is None, Versions(run.files).ended()
    by_number = {version.number: version for version in ended}
    first_with = {version.results_digest: version.number for version in reversed(ended)}
    rows = []
    for number in range(current, 0, -1)[:_ON_THE_OVERVIEW] if numbers is None else numbers:
        if number == current:
            at = now(status.finished_at) if status.finished_at else ""
            rows.append(ListedVersion(number, _Figures(finished_at=at, variants=status.variants), "current"))
        elif version := by_number.get(number):
            first = first_with[version.results_digest]
            is_quick = len(version.tasks) * len(status.variants) <= MOST_CELLS_ANALYSED
            row = _listed(index, version, may_read=is_quick or not is_brief)
            rows.append(row if row.remark or first == number else row._replace(remark=f"as version {first}"))
        else:
            rows.append(ListedVersion(number, _Figures(), "its record is damaged"))
    points = trend_points(
        (f"v{row.number}", row.figures.finished_at, [], row.figures.variants) for row in reversed(rows)
    )
    if is_brief:
        has_rates = any(point["pass_rate"] is not None for point in points)
        for point in points:
            point["metrics"] = {
                n: m for n, m in point["metrics"].items() if n == status.metric and not has_rates
            }
    labels = w.labels({entry.variant for row in rows for entry in row.figures.variants})
    return {
        "labels": labels,
        "count": current,
        "has_corrections": any(point["corrected"] is not None for point in points),
        "rows": rows,
        "points": points if current > 1 else [],
        "metric": status.metric,
    }


def _listed(index: RunIndex, version: EndedVersion, *, may_read: bool) -> ListedVersion:
    run = index.store
    name, inputs = f"version-{version.number}", digest_of(version.plan, version.results_digest)
    if kept := run.index.recall(name, inputs):
        return ListedVersion(version.number, _Figures.model_validate(kept))
    if not may_read:
        return ListedVersion(version.number, _Figures(), "not read yet; open All versions")
    try:
        store = VersionStore(run.files, version.number)
        analysis = analysis_as_run(store, plan_as_run(store) or index.plan.load(), lambda _: None)
        finished_at = max((result.run.finished_at for result in analysis.sample.outputs.values()), default="")
        figures = _Figures(finished_at=finished_at, variants=analysis.variants)
    except EvalsError as error:
        return ListedVersion(version.number, _Figures(), str(error))
    run.index.remember(name, inputs, figures.model_dump())
    return ListedVersion(version.number, figures)
