"""What a report says of its scorers: whether anybody has checked them, and what the labels show."""

from collections.abc import Iterator

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.scorer_audit import FEWEST_LABELS, LabelledCell, ScorerAudit
from evals_dagster.report.model import Finding, Reduction
from evals_dagster.report.tables import MOST_ROWS, UNFOLDED_ROWS, Section, Table, section, table
from evals_dagster.stats.records import Need

_FIRST_TASKS = 30
"""From this many labelled tasks up, the simulations show that the corrected intervals hold."""


def label_findings(reduction: Reduction) -> Iterator[Finding]:
    command = _label_command(reduction)
    if not (used := reduction.corrected_by):
        if reduction.labels:
            yield Finding(
                about="labels",
                claim=f"There are too few blind labels to correct the scorer: run {command}.",
                support=f"It needs {FEWEST_LABELS} labels, in the order in which that command shows the answers.",
            )
        elif reduction.graders and reduction.counts.passed + reduction.counts.failed:
            yield Finding(
                about="labels",
                claim=f"Nobody has checked the grader: run {command}.",
                support=f"The pass rates rest on grading by {w.listed(reduction.graders, 3)}, and the intervals "
                f"leave out its errors. Labels on about {_FIRST_TASKS} tasks correct for them.",
            )
        return
    audits = reduction.scorer_audit
    labels = w.count(sum(each.labels for each in audits), "answer")
    if not any(each.n for each in reduction.variants):
        rates = (
            f"{v.label} {w.with_span(c.pass_rate, c.ci)}" for v in reduction.variants if (c := v.corrected)
        )
        claim = f"By {used.name} on {labels}, the pass rates are: {w.listed(rates)}."
        yield Finding(about="labels", claim=claim, support="No task has a scorer, so they are not compared.")
        return
    passes = sum(each.false_passes for each in audits)
    fails = sum(each.false_fails for each in audits)
    errors = (
        f"Among the labelled answers, the scorer passed {w.count(passes, 'wrong one')} "
        f"and failed {w.count(fails, 'right one')}."
    )
    own = w.listed((f"{each.label} {w.percent(each.pass_rate)}" for each in reduction.variants if each.n), 4)
    claim = f"Pass rates are corrected by {used.name} on {labels}."
    yield Finding(
        about="labels",
        claim=claim,
        support=f"{errors} Uncorrected, it gives {own}. {_next_step(reduction, command)}".strip(),
    )


def _label_command(reduction: Reduction) -> str:
    run_ids = reduction.provenance.run_ids
    option = f" --run-id {run_ids[0]}" if len(run_ids) == 1 and run_ids != ["default"] else ""
    return f"`evals label {reduction.experiment}{option}`"


def _next_step(reduction: Reduction, command: str) -> str:
    if bare := [each.label for each in reduction.variants if each.n and not each.corrected]:
        verb = "has" if len(bare) == 1 else "have"
        return f"{w.listed(bare, 3)} {verb} no label yet, and cannot be compared until {command} gives some."
    if (need := _need(reduction)) is None:
        return ""
    if need.unit != "labelled task":
        return f"More labels alone would probably not settle the question: it needs more {need.unit}s, with labels."
    # The queue has one answer of every variant for each task.
    more = need.more * sum(bool(each.n) for each in reduction.variants)
    return f"About {w.count(more, 'more label')} would probably settle the question: run {command}."


def _need(reduction: Reduction) -> Need | None:
    """That of the leader against the closest variant which it is not shown to beat."""
    standings = (s for each in reduction.rankings if each.metric == w.PASS_RATE for s in each.standings)
    return next((each.gap.need for each in standings if each.gap and each.gap.need), None)


def label_sections(reduction: Reduction) -> list[Section]:
    if (used := reduction.labels) is None:
        return []
    lead = [f"{used.name[0].upper()}{used.name[1:]}, compared with the scorer's verdicts."]
    if used.agreement.n:
        lead.append(f"Two raters of one answer agreed {w.rate(used.agreement)} of the time.")
    if used.set_aside:
        other = (
            "model-labelled"
            if used.by == "person"
            else "labelled by people, too few of them from the random queue"
        )
        lead.append(f"Not used in any figure: {w.count(used.set_aside, 'answer')} {other}.")
    cells = [(audit, cell) for audit in reduction.scorer_audit for cell in audit.cells]
    return section(
        "labels",
        "Scorer audit",
        " ".join(lead),
        _audit_table(reduction),
        _cell_table([row for row in cells if row[1].counted and row[1].is_error], "Where the scorer erred"),
        _cell_table(
            [row for row in cells if row[1].counted and not row[1].is_error],
            "Unclear labels",
            "Raters could not tell, or were evenly split. A conclusion must hold whichever way these go.",
        ),
        _cell_table(
            [row for row in cells if not row[1].counted],
            "Labels outside the random sample",
            "These cells were picked by hand, or they follow a gap in the queue. They correct no figure.",
        ),
    )


def _audit_table(reduction: Reduction) -> Table:
    variants = {each.variant: each for each in reduction.variants}

    def corrected(audit: ScorerAudit) -> str:
        found = variants[audit.variant].corrected
        return w.with_span(found.pass_rate, found.ci) if found else w.NOTHING

    note = "A false pass is an answer that passed and is labelled wrong; a false fail is the reverse."
    if any(each.before_last_edit for each in reduction.scorer_audit):
        note += (
            " A scorer may have been tuned on the labels from before its last edit, and so look better here than "
            "it is. Those labels correct the rates by themselves, with no help from its verdicts."
        )
    return table(
        reduction.scorer_audit,
        {
            "Variant": lambda a: a.label,
            ">Labels": lambda a: w.number(a.labels),
            ">False passes": lambda a: w.number(a.false_passes),
            ">False fails": lambda a: w.number(a.false_fails),
            ">Unclear": lambda a: w.number(a.unclear or None),
            ">Before the last edit": lambda a: w.number(a.before_last_edit or None),
            ">Not counted": lambda a: w.number(a.not_counted or None),
            ">Scorer's rate": lambda a: w.percent(variants[a.variant].pass_rate),
            ">Corrected (95% interval)": corrected,
        },
        note=note,
    )


def _cell_table(rows: list[tuple[ScorerAudit, LabelledCell]], title: str, note: str = "") -> Table:
    return table(
        rows,
        {
            "Cell": lambda row: row[1].cell_id,
            "Variant": lambda row: row[0].label,
            "Scorer": lambda row: row[1].verdict,
            "Label": lambda row: row[1].value.replace("_", " "),
            "Note": lambda row: row[1].note,
        },
        title=f"{title} ({len(rows):,})",
        note=note,
        folded=len(rows) > UNFOLDED_ROWS,
        most=MOST_ROWS,
    )
