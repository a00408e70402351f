"""The end of a report: every failure, retry and flaky task, and how the run was made."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.causes import describe
from evals_dagster.blame import CAUSES, Cause
from evals_dagster.report.model import Reduction, ReportedCell, Spending
from evals_dagster.report.tables import MOST_VARIANT_COLUMNS, Section, Table, section, table
from evals_dagster.stats.records import Variant

_ROLES = {
    "agent": "Agents",
    "judge": "Judges",
    "grader": "Graders",
    "user": "Simulated users",
    "labeller": "Labelling models",
    "explainer": "Explaining models",
}
_CAUSE_BY_STATUS: dict[str | None, Cause] = {
    "empty": "empty",
    "timeout": "timeout",
    "budget_exhausted": "budget_exhausted",
}


def closing_sections(reduction: Reduction, most: int) -> list[Section]:
    """Lists are cut at `most` rows, and say so."""
    return [*_failures(reduction, most), *_provenance(reduction)]


def cell_table(reduction: Reduction, most: int) -> Table:
    return table(
        reduction.cells,
        {
            "Cell": lambda c: c.cell_id,
            "Status": lambda c: c.status + (" (stub)" if c.stub else ""),
            "Scores": lambda c: ", ".join(f"{name} {s.value:g}/{s.max:g}" for name, s in c.scores.items()),
            ">Tokens": lambda c: w.number(c.tokens),
        },
        title="Each cell's status and scores",
        folded=True,
        most=most,
    )


def agent_failure(cause: Cause | None, agent_status: str | None) -> str:
    """Cells made before 0.3.0 record only the status."""
    known = cause or _CAUSE_BY_STATUS.get(agent_status)
    return CAUSES[known].description if known else "the agent stopped with an error"


def _cause(cell: ReportedCell) -> str:
    return ("invalid: " if cell.status == "invalid" else "") + describe(cell.cause or "error")


def _by_variant(
    reduction: Reduction, by_cause: Mapping[str, Sequence[ReportedCell]]
) -> dict[str, Callable[[tuple[str, object]], str]]:
    """A column of counts for each variant, if there are few enough."""
    if not 1 < len(reduction.variants) <= MOST_VARIANT_COLUMNS:
        return {}
    counts = Counter((cause, cell.variant) for cause, cells in by_cause.items() for cell in cells)

    def column(variant: Variant) -> Callable[[tuple[str, object]], str]:
        return lambda row: w.number(counts[row[0], variant])

    # The space keeps a variant that is named Cells from replacing that column.
    return {f">{each.label} ": column(each.variant) for each in reduction.variants}


def _failures(reduction: Reduction, most: int) -> list[Section]:
    by_cause = defaultdict(list)
    for cell in reduction.cells:
        if cell.status in ("fail", "invalid") and cell.stub == reduction.stub:
            by_cause[_cause(cell)].append(cell)
    causes = table(
        sorted(by_cause.items(), key=lambda row: (-len(row[1]), row[0])),
        {
            "Cause": lambda row: row[0],
            ">Cells": lambda row: w.number(len(row[1])),
            ">Tasks": lambda row: w.number(len({cell.task for cell in row[1]})),
            **_by_variant(reduction, by_cause),
        },
    )
    of_many = table(
        reduction.causes if len(reduction.variants) > MOST_VARIANT_COLUMNS else (),
        {
            "Variant": lambda c: c.label,
            "Cause": lambda c: describe(c.cause),
            ">Cells": lambda c: w.number(c.cells),
        },
        title="Causes by variant",
        folded=True,
        most=most,
    )
    # Those with an error come first, so that a list that is cut keeps them.
    failed = sorted((cell for cells in by_cause.values() for cell in cells), key=lambda cell: not cell.error)
    failures = table(
        failed,
        {"Cell": lambda c: c.cell_id, "Cause": _cause, "Error": lambda c: w.shortened(c.error or "", 200)},
        title=f"Failed and invalid cells ({len(failed):,})",
        folded=True,
        most=most,
    )
    retried = [cell for cell in reduction.cells if cell.retries or cell.tries > 1]
    retries = table(
        retried,
        {
            "Cell": lambda c: c.cell_id,
            ">Calls retried": lambda c: w.number(c.retries),
            ">Times run": lambda c: w.number(c.tries),
            "Status": lambda c: c.status,
        },
        title=f"Cells that were retried ({len(retried):,})",
        folded=True,
        most=most,
    )
    flaky = table(
        reduction.flaky_tasks,
        {
            "Task": lambda f: f.task,
            "Variant": lambda f: f.label,
            ">Passed": lambda f: f"{f.passes} of {f.trials}",
        },
        title=f"Flaky tasks, which one variant both passed and failed ({len(reduction.flaky_tasks):,})",
        folded=True,
        most=most,
    )
    lead = "" if retried else "No call was retried."
    return section(
        "failures", "Failures, retries and flaky tasks", lead, causes, of_many, failures, retries, flaky
    )


def _spent(spending: Spending, noun: str) -> str:
    def known(text: str, unknown: int, what: str) -> str:
        if unknown == spending.records:
            return f"{what} unknown"
        return f"{text} (unknown for {w.count(unknown, noun)})" if unknown else text

    tokens = known(f"{w.number(spending.tokens)} tokens", spending.unknown_tokens, "tokens")
    cost = known(w.dollars(spending.cost_usd), spending.unknown_cost, "cost")
    return f"{w.count(spending.records, noun)}, {tokens}, {cost}" if spending.records else ""


def _provenance(reduction: Reduction) -> list[Section]:
    made = reduction.provenance
    facts = [
        ("Run", ", ".join(made.run_ids)),
        ("Started", made.started_at),
        ("Finished", made.finished_at),
        ("Harness version", ", ".join(made.harness_versions)),
        ("Git commit", ", ".join(made.git_commits) or "none recorded"),
        *(("Dataset", dataset) for dataset in made.datasets),
        ("Lock", reduction.claim_boundary.lock_digest),
        *(("Machine", machine) for machine in made.machines),
        *(("Command", command) for command in made.commands),
        ("Spent on cells", _spent(made.cell_spending, "cell")),
        ("Spent on judges", _spent(made.judge_spending, "verdict")),
        ("Total spent", _spent(made.total_spending, "call") if made.total_spending else ""),
        ("Of that, estimated", _spent(made.estimated_spending, "call") if made.estimated_spending else ""),
    ]
    paid = table(
        made.paid,
        {
            "Role": lambda p: _ROLES.get(p.role or "", "not recorded"),
            "Model": lambda p: p.model or w.NOTHING,
            "Paid for": lambda p: _spent(p.spending, "call"),
            "Of that, retried or thrown away": lambda p: _spent(p.discarded, "call") or w.NOTHING,
            "Of that, estimated": lambda p: _spent(p.estimated, "call") if p.estimated else w.NOTHING,
        },
        title="Spending",
        note="Every call that was sent under this run id, those of invalid and replaced cells included. "
        "One that timed out, broke off or was cancelled is charged an estimate.",
    )
    routes = table(
        made.routes,
        {
            "Asked for": lambda r: r.model,
            "Served as": lambda r: w.listed(r.served) or w.NOTHING,
            "Provider": lambda r: r.provider,
            "Runner": lambda r: r.runner,
            "API": lambda r: r.api or w.NOTHING,
            "Base URL": lambda r: r.base_url or w.NOTHING,
        },
        title="Models",
    )
    isolation = table(
        made.isolation,
        {
            "The agent": lambda i: i.isolation,
            "Image": lambda i: i.image or w.NOTHING,
            "Digest": lambda i: i.digest or w.NOTHING,
            "Runtime": lambda i: i.runtime or w.NOTHING,
            "Network": lambda i: i.network or w.NOTHING,
            "Checks ran in": lambda i: i.sandbox or w.NOTHING,
            ">Cells": lambda i: w.number(i.cells),
        },
        title="Isolation",
    )
    record = table((f for f in facts if f[1]), {"Record": lambda f: f[0], "Value": lambda f: f[1] or ""})
    return section("provenance", "Provenance", "", record, paid, routes, isolation)
