"""What a report says of a run that a stopping rule cut short."""

from evals_dagster.analysis import wording as w
from evals_dagster.report.model import Finding, Reduction, Stopped
from evals_dagster.report.tables import MOST_ROWS, Section, section, table
from evals_dagster.spec.experiment import JUDGES

_RESULTS = {"first": "better", "second": "worse", "within": "within the margin", "open": "undecided"}


def stop_findings(reduction: Reduction) -> list[Finding]:
    if (stopped := reduction.stopped) is None:
        return []
    claims = []
    if close := [each for each in stopped.comparisons if each.finding == "within"]:
        pairs = w.listed((f"{each.first} and {each.second}" for each in close), 3)
        what = {w.PASS_RATE: "pass rate", JUDGES: "win rate"}.get(stopped.metric, stopped.metric)
        claims.append(f"The gap in {what} between {pairs} is shown to be under {_margin(stopped)}.")
    if stopped.why == "decided":
        claims.append(f"The run stopped after {stopped.tasks:,} of {w.count(stopped.planned_tasks, 'task')}.")
    if dropped := [
        each for each in stopped.dropped if stopped.why == "dropped" or each.tasks < stopped.tasks
    ]:
        names = w.listed((f"{each.label} after {w.count(each.tasks, 'task')}" for each in dropped), 3)
        claims.append(f"Dropped as worse than another: {names}.")
    amounts = [w.count(stopped.cells_saved, "cell")]
    amounts += [f"about {w.number(stopped.tokens_saved)} tokens"] if stopped.tokens_saved is not None else []
    amounts += [f"about {w.dollars(stopped.cost_saved_usd)}"] if stopped.cost_saved_usd is not None else []
    saved = f"That saved {w.listed(amounts)}, less the few cells that were already under way."
    support = f"{_why(stopped)} {saved}" if stopped.why == "decided" else saved
    return [Finding(about="run", claim=" ".join(claims), support=support)]


def _why(stopped: Stopped) -> str:
    last = stopped.comparisons[0]
    ahead, behind = (last.second, last.first) if last.finding == "second" else (last.first, last.second)
    if last.finding == "within":
        return f"It stopped as soon as {ahead} and {behind} were shown to be within the margin."
    if last.finding == "open":
        return "It stopped as soon as the only undecided comparisons involved variants already shown to be worse."
    return (
        f"It stopped as soon as {ahead} was shown to beat {behind}. That takes more evidence than a 95% interval "
        f"that leaves out 0. It would also have stopped on a gap shown to be under {_margin(stopped)}."
    )


def _margin(stopped: Stopped) -> str:
    return f"{100 * stopped.margin:g} points" if is_a_rate(stopped) else f"{stopped.margin:g}"


def is_a_rate(stopped: Stopped) -> bool:
    return stopped.metric in (w.PASS_RATE, JUDGES)


def stop_sections(reduction: Reduction) -> list[Section]:
    found = table(
        reduction.stopped.comparisons if reduction.stopped else (),
        {
            "Variant": lambda each: each.first,
            "Against": lambda each: each.second,
            ">Tasks": lambda each: w.number(each.tasks),
            "Result": lambda each: _RESULTS[each.finding],
        },
        most=MOST_ROWS,
    )
    return section(
        "stopping", "Stopping", "What the stopping rule found, taking the tasks in a seeded order.", found
    )
