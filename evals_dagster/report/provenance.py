"""What a published report needs: how the run was made, and how far its claim reaches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import fsum

from evals_dagster.analysis.wording import count, listed
from evals_dagster.report.model import (
    ClaimBoundary,
    Counts,
    Isolation,
    JudgeEntry,
    Paid,
    Provenance,
    Route,
    Spending,
)
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.ledger import Charge


def claim_boundary(evidence: Evidence, counts: Counts, judges: Sequence[JudgeEntry]) -> ClaimBoundary:
    locks = {result.run.lock_digest for result in evidence.outputs.values()}
    lock = next(iter(locks)) if len(locks) == 1 and not evidence.plan.overrides else None
    lacking = list(_lacking(evidence, counts, locks))
    lacking += [
        f"judge {j.id} has no usable verdict on {j.missing + j.invalid:,} of {count(j.missing + j.verdicts, 'pair')}"
        for j in judges
        if j.missing or any(flag.kind == "invalid" for flag in j.flags)
    ]
    level = "development evidence" if lacking else "preregistered evidence"
    return ClaimBoundary.model_validate({"level": level, "lacking": lacking, "lock_digest": lock})


def _lacking(evidence: Evidence, counts: Counts, locks: set[str | None]) -> Iterator[str]:
    plan = evidence.plan
    if plan.overrides:
        yield "the matrix was overridden on the command line, so no lock covers it"
    elif locks - {None} and any(r.run.reused and not r.run.lock_digest for r in evidence.outputs.values()):
        yield "it reuses attempts that were not made under its lock"
    elif not locks or None in locks:
        yield "the experiment was not locked before its first cell ran"
    elif len(locks) > 1:
        yield "the cells ran under different locks"
    if any(variant.endpoint.provider.is_recorded for variant in plan.variants):
        yield "it has recorded answers, which were made outside it"
    if plan.experiment.matrix.repetitions < 2:
        yield "it has no repetitions"
    if counts.stub or counts.stub_verdicts:
        yield "it has stub records"
    if unpinned := sorted(image.name for image in plan.images if image.lacks_pin):
        yield f"the image {listed(unpinned)} is not pinned"
    if counts.redrawn:
        yield f"it has {count(counts.redrawn, 'result')} from a rerun"
    if counts.missing:
        only_ungraded = len(evidence.outputs) == counts.cells
        yield f"it has {count(counts.missing, 'ungraded cell' if only_ungraded else 'missing cell')}"
    if counts.invalid:
        yield f"it has {count(counts.invalid, 'invalid cell')}"


def provenance(evidence: Evidence) -> Provenance:
    results, invocations = list(evidence.outputs.values()), evidence.invocations
    runs = [result.run for result in results] + [verdict.run for verdict in evidence.verdicts]
    sessions = [result.execution.session for result in results if not result.run.stub]
    verdicts = [verdict for verdict in evidence.verdicts if not verdict.run.stub]
    charges = [charge for part in evidence.spending.values() for charge in part]
    places = Counter(
        (*vars(result.container).items(), ("sandbox", result.outcome.sandbox)) for result in results
    )
    return Provenance(
        run_ids=_distinct(run.id for run in runs),
        started_at=min((run.started_at for run in runs), default=None),
        finished_at=max((run.finished_at for run in runs), default=None),
        harness_versions=_distinct(run.harness_version for run in runs),
        git_commits=_distinct(made.git_commit for made in invocations),
        datasets=_distinct(each for task in evidence.plan.tasks for each in task.dataset_commits),
        machines=_distinct(made.machine for made in invocations),
        commands=list(dict.fromkeys(made.command for made in invocations)),
        routes=_routes(evidence),
        isolation=[Isolation.model_validate({**dict(place), "cells": n}) for place, n in places.items()],
        cell_spending=_spending([(session.usage.total_tokens, session.cost_usd) for session in sessions]),
        judge_spending=_spending([(verdict.usage.total_tokens, verdict.cost_usd) for verdict in verdicts]),
        total_spending=_charged(charges),
        paid=_paid(charges),
        estimated_spending=_estimated(charges),
    )


def _distinct(values: Iterable[str | None]) -> list[str]:
    return sorted({value for value in values if value})


def _routes(evidence: Evidence) -> list[Route]:
    served = defaultdict(set)
    for cell_id, result in evidence.outputs.items():
        variant = evidence.plan.cells[cell_id].variant
        # A cell of several models does not say which of them each id came from.
        if variant.has_one_model and not result.run.stub:
            served[variant.endpoint.name].update(result.execution.session.response_models)
    runners = defaultdict(set)
    for endpoint in (each for variant in evidence.plan.variants for each in variant.endpoints):
        runners[endpoint.name].add(endpoint.provider.runner)
    addresses: dict[str, set[str | None]] = defaultdict(set)
    for recorded in (
        *(r.answered_at for r in evidence.outputs.values()),
        *(v.answered_at for v in evidence.verdicts),
    ):
        for address in recorded:
            addresses[address.model].add(address.base_url)
    return [
        Route(
            model=name,
            served=sorted(served[name]),
            provider=endpoint.provider_name,
            runner=", ".join(sorted(runners[name])) or endpoint.provider.runner,
            api=endpoint.provider.api if endpoint.provider.base_url else None,
            base_url=base_url,
        )
        for name, endpoint in sorted(evidence.plan.endpoints.items())
        # Records from before 0.3.0 do not say where they were answered.
        for base_url in sorted(addresses[name], key=str) or [endpoint.address]
    ]


def _paid(charges: Sequence[Charge]) -> list[Paid]:
    groups = defaultdict(list)
    for charge in sorted(charges, key=lambda charge: (charge.role or "", charge.model or "")):
        groups[charge.role, charge.model].append(charge)
    return [
        Paid(
            role=role,
            model=model,
            spending=_charged(own),
            discarded=_charged([c for c in own if not c.answered]),
            estimated=_estimated(own),
        )
        for (role, model), own in groups.items()
    ]


def _estimated(charges: Sequence[Charge]) -> Spending | None:
    estimated = [charge for charge in charges if charge.estimated]
    return _charged(estimated) if estimated else None


def _charged(charges: Sequence[Charge]) -> Spending:
    return _spending(
        [(charge.tokens, charge.usd) for charge in charges], [charge.calls for charge in charges]
    )


def _spending(amounts: Sequence[tuple[int | None, float | None]], records: Sequence[int] = ()) -> Spending:
    """`records` says for how many each amount stands, if not for one."""
    records = records or [1] * len(amounts)
    tokens = [amount for amount, _ in amounts if amount is not None]
    costs = [amount for _, amount in amounts if amount is not None]
    return Spending(
        records=sum(records),
        tokens=sum(tokens) if tokens else None,
        cost_usd=fsum(costs) if costs else None,
        unknown_tokens=sum(n for n, (amount, _) in zip(records, amounts, strict=True) if amount is None),
        unknown_cost=sum(n for n, (_, amount) in zip(records, amounts, strict=True) if amount is None),
    )
