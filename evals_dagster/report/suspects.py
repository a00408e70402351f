"""What a report says of suspect tasks."""

import json

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.suspects.records import Suspect
from evals_dagster.report.model import Reduction
from evals_dagster.report.tables import MOST_ROWS, Section, Table, section, table

_FIRST = 20


def suspects_line(reduction: Reduction) -> str:
    """One line for the top of a report and for the terminal. Empty if there is no suspect."""
    if not (suspects := reduction.suspects):
        return ""
    named = w.listed((each.task for each in suspects), 3)
    return f"{w.count(len(suspects), 'task')} may be broken: {named}. {_effect(reduction)}".strip()


def suspect_sections(reduction: Reduction) -> list[Section]:
    if not (suspects := reduction.suspects):
        return []
    without, rates = (
        reduction.without_suspects,
        {each.variant: each.rate.value for each in reduction.variants},
    )
    skip = ", ".join(_as_yaml(each.task) for each in suspects[:3])
    opening = (
        "This task may be broken. It counts in every figure until you mend or skip it."
        if len(suspects) == 1
        else "These tasks may be broken, the likeliest first. They count in every figure until you mend or skip them."
    )
    lead = (
        f"{opening} {_effect(reduction)} "
        "After you correct an expected answer or a check, `evals all` grades the stored answers again. "
        f"To leave tasks out, add a line such as this to the experiment file: skip: [{skip}]. "
        "Neither runs any cell again."
    )
    return section(
        "suspects",
        "Suspect tasks",
        " ".join(lead.split()),
        _suspect_table(suspects[:_FIRST], ""),
        _suspect_table(suspects[_FIRST:], f"Less likely ({len(suspects) - _FIRST:,})"),
        table(
            without.ranking if without else (),
            {
                "Variant": lambda each: each.label,
                ">Pass rate without them": lambda each: w.percent(each.pass_rate),
                ">With them": lambda each: w.percent(rates[each.variant]),
            },
            title="Ranking without the suspects",
            note="A guide only: tasks are suspected by their results, so leaving them out unread flatters the models.",
            folded=not (without and without.order_changes),
            most=MOST_ROWS,
        ),
    )


def _as_yaml(task: str) -> str:
    return task if task.replace("-", "_").isidentifier() else json.dumps(task, ensure_ascii=False)


def _suspect_table(suspects: list[Suspect], title: str) -> Table:
    return table(
        suspects,
        {
            "Task": lambda each: each.task,
            "Expected": lambda each: each.expected or "",
            "Models agreed on": lambda each: each.agreed or "",
            "Why": lambda each: each.why,
            "What to do": lambda each: each.remedy,
            "Cell": lambda each: each.cell_id or "",
        },
        title=title,
        folded=bool(title),
        most=5 * _FIRST,
    )


def _effect(reduction: Reduction) -> str:
    if (without := reduction.without_suspects) is None:
        return ""
    opening = f"Without {'it' if len(reduction.suspects) == 1 else 'them'} the ranking would"
    if without.order_changes:
        return f"{opening} change, to {w.listed((each.label for each in without.ranking), 4)}."
    if without.lead_is_significant == without.lead_was_significant:
        return f"{opening} not change."
    becomes = "become" if without.lead_is_significant else "no longer be"
    return (
        f"{opening} keep its order, but the lead of {without.ranking[0].label} would {becomes} significant."
    )
