"""The stage `reduction`: writes the reports, and checks how far to trust them."""

from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from evals_dagster.engine.checks import checks_for
from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import WHOLE, Checked, Event, Made, StageStarted
from evals_dagster.engine.outcomes import Outcome
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.provenance.freshness import Freshness, reports_digest
from evals_dagster.store.published import FIGURES, PAGES
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.versions import Versions

# The package `report` is slow to import, and a run with nothing to do needs none of it.
if TYPE_CHECKING:
    from evals_dagster.report.model import Reduction
    from evals_dagster.report.writing import Reports


def reduction(context: Context, request: StageRequest) -> Generator[Event]:
    freshness, published = context.freshness(), context.store.published
    if not request.renew and (files := freshness.current_reports()):
        version = reports_digest(files)
        if outcome := Outcome.of_version(published, "reports_checked", version):
            yield StageStarted("reduction", request.id, (), {WHOLE: version})
            yield from outcome.events()
            return
    yield StageStarted("reduction", request.id, [WHOLE], {})
    reports = _stored(context.store) if context.options.restore else _written(freshness)
    found = {
        check.__name__: check(freshness.evidence, reports.reduction) for check in checks_for(context.plan)
    }
    outcome = Outcome(
        Made(WHOLE, reports_digest(reports.files), _facts(reports.reduction)),
        [Checked(name, each.passed, each.summary, each.details) for name, each in found.items() if each],
    )
    if not context.options.restore:
        outcome.save(published, "reports_checked")
    yield from outcome.events()
    if not context.options.restore and Versions(context.store.files).current() > 1:
        from evals_dagster.engine.last_edit import last_edit  # Slow to import.

        yield from last_edit(freshness.evidence)


def _written(freshness: Freshness) -> "Reports":
    from evals_dagster.report.writing import write_reports

    evidence = freshness.evidence
    # Taken first, so that a record which arrives meanwhile leaves the reports counted as behind.
    published, digest = evidence.store.published, evidence.store.records_digest()
    with suppress(UsageError):
        freshness.beside_cells  # noqa: B018  Making these takes much memory, so it comes before the results are read.
    reports = write_reports(evidence)
    published.note("records", digest)
    with suppress(UsageError):  # Bundles would hold a key, which is for their own stage to refuse.
        freshness.note_reports(reports.files)
    return reports


def _stored(store: RunStore) -> "Reports":
    from evals_dagster.report.model import Reduction
    from evals_dagster.report.writing import Reports

    files = {name: store.published.report(name) or b"" for name in (FIGURES, *PAGES)}
    try:
        return Reports(files, Reduction.model_validate_json(files[FIGURES]))
    except ValidationError:
        raise EvalsError(f"{store} has no readable reports; `evals reduce` writes them") from None


def _facts(reduction: "Reduction") -> dict[str, Any]:
    from evals_dagster.report.headline import headline_of

    facts: dict[str, Any] = {
        "headline": headline_of(reduction),
        "answer": reduction.answer,
        "claim": reduction.claim_boundary.level,
        "stub": reduction.stub,
        "cells": reduction.counts.cells - reduction.counts.missing,
        "verdicts": reduction.counts.verdicts,
        "preferences": reduction.counts.preferences,
    }
    # Dagster plots each number over time, where a stub's would pass for a finding.
    for variant in () if reduction.stub else reduction.variants:
        name = " ".join([variant.model, variant.thinking, variant.agent, variant.mode])
        facts |= {f"pass_rate/{name}": variant.pass_rate, f"mean_tokens/{name}": variant.mean_tokens}
        if variant.corrected:
            facts[f"corrected_pass_rate/{name}"] = variant.corrected.pass_rate
    return facts
