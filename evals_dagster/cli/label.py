"""`evals label`: mark single answers right or wrong, so that the scorers can be checked and corrected."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from evals_dagster.analysis.wording import count
from evals_dagster.cli.arguments import Target, as_run_option, takes_experiment
from evals_dagster.cli.progress import warn
from evals_dagster.cli.rater_page import page_options, serve_rater_page
from evals_dagster.errors import UsageError
from evals_dagster.labelling.agreement import agreement_lines, agreements
from evals_dagster.labelling.queue import queue_of, random_sample, unlabelled
from evals_dagster.labelling.saving import save_marks
from evals_dagster.printable import printable, spreadsheet_text
from evals_dagster.records import LabelRater, RaterKind
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.files import shown
from evals_dagster.spec.names import rater_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence

# Each way to use the command: the option that selects it, and the others that it takes.
_WAYS = {
    "agreement": (),
    "from": ("rater", "model", "chosen"),
    "to": ("next", "model", "rater", "overlap"),
    "model": ("next", "thinking"),
    "next": ("rater", "overlap"),
}
_BY_HAND = ("terminal", "rater", "overlap", "port", "host", "no-open")


@click.command()
@takes_experiment
@click.option("--rater", metavar="NAME", help="Your name, stored with each label. Default: your login name.")
@click.option("--terminal", is_flag=True, help="Label in the terminal instead of the browser.")
@click.option(
    "--overlap", is_flag=True, help="Include answers that others have labelled, to see how far you agree."
)
@click.option(
    "--next",
    "count",
    type=click.IntRange(min=1),
    metavar="N",
    help="Print the ids of the next N cells in the queue. With --to or --model, take that many answers.",
)
@click.option(
    "--to",
    "output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="With --next: write the answers, blind, to this new .csv file, to fill in and import with --from.",
)
@click.option(
    "--from",
    "table",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Import labels from a table with the columns cell_id, pass and optionally note.",
)
@click.option(
    "--chosen",
    is_flag=True,
    help="With --from: the cells were picked by hand, not at random, so their labels correct no figure.",
)
@click.option(
    "--model",
    metavar="PROVIDER/MODEL",
    help="With --next: have this model label the answers. With --from or --to, it only names the model that "
    "labels them elsewhere, and no call is made.",
)
@click.option(
    "--thinking",
    type=click.Choice(get_args(get_args(Thinking)[0])),
    help="The thinking level of --model. Default: off.",
)
@click.option("--agreement", is_flag=True, help="List where the scorers disagree with the labels, and why.")
@page_options
@as_run_option
def label(
    target: Target,
    rater: str | None,
    terminal: bool,
    overlap: bool,
    count: int | None,
    output: Path | None,
    table: Path | None,
    chosen: bool,
    model: str | None,
    thinking: Thinking | None,
    agreement: bool,
    **page: Any,
) -> None:
    """Mark answers of EXPERIMENT right or wrong, blind, from a random queue.

    The report then says how often the scorers err, and corrects its figures for that. Each label is saved at once;
    run the command again to resume.
    """
    _check_options()
    evidence = target.reading()
    if not evidence.answers:
        raise UsageError("every cell is missing, stale or invalid; run `evals run` first")
    for place in sorted(evidence.store.damaged_labels()):
        warn(f"{place} is damaged, so that label does not count")
    if agreement:
        _print_agreement(evidence)
    elif table:
        _from_table(target, evidence, table, _rater(rater, model), chosen)
    elif model is not None and output is None:
        assert count
        _by_model(target, evidence, model, thinking or "off", count)
    elif count:
        # Each model goes through the whole queue, and people share it.
        who = _rater(rater, model) if overlap or model is not None else None
        _list_next(
            evidence, list(islice(unlabelled(evidence, who.kind if who else "person", who), count)), output
        )
    else:
        _by_hand(target, _rater(rater, None), overlap, None if terminal else page)


def _check_options() -> None:
    context = click.get_current_context()
    typed = [
        option.opts[0].lstrip("-")
        for option in context.command.params
        if context.get_parameter_source(str(option.name)) != ParameterSource.DEFAULT
    ]
    own = {*_WAYS, *_BY_HAND, *(name for names in _WAYS.values() for name in names)}
    given = [name for name in typed if name in own]
    way = next((name for name in _WAYS if name in given), None)
    for name in given:
        if way and name not in (way, *_WAYS[way]):
            raise UsageError(f"--{name} does not go with --{way}; leave one out")
        if not way and name not in _BY_HAND:
            needed = next(each for each, names in _WAYS.items() if name in names)
            raise UsageError(f"--{name} needs --{needed}")
    if way in ("model", "to") and "next" not in given:
        raise UsageError(f"--{way} needs --next, as in --next 100")
    if "model" in given and "rater" in given:
        raise UsageError("--rater names a person, and --model a model; leave one out")


def _rater(person: str | None, model: str | None) -> LabelRater:
    from evals_dagster.cli.raters import name_or_login  # Slow to import.

    if model is not None:
        return LabelRater(id=rater_name(model), kind="model")
    return LabelRater(id=name_or_login(person))


def _list_next(evidence: Evidence, cells: Sequence[Cell], output: Path | None) -> None:
    if not cells:
        warn("every answer in the queue is labelled")
    elif output is None:
        click.echo("\n".join(cell.id for cell in cells))
    else:
        _write_table(evidence, cells, output)


def _write_table(evidence: Evidence, cells: Sequence[Cell], path: Path) -> None:
    from evals_dagster.labelling.tables import BLIND_COLUMNS, blind_rows

    if path.suffix.lower() != ".csv":
        raise UsageError(f"--to writes CSV; name a file such as {path.stem}.csv")
    if path.exists():
        raise UsageError(f"{shown(path)} exists, and may hold someone's labels; name a new file")
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(BLIND_COLUMNS)
    writer.writerows(map(spreadsheet_text, row.values()) for row in blind_rows(evidence, cells))
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    path.write_bytes(text.getvalue().encode("utf-8-sig"))
    click.echo(
        f"wrote {count(len(cells), 'answer')} to {shown(path)}. Write yes or no in its column `pass`, "
        f"from the top, and import it with --from"
    )


def _from_table(target: Target, evidence: Evidence, path: Path, rater: LabelRater, chosen: bool) -> None:
    from evals_dagster.labelling.tables import COLUMNS, marks_in
    from evals_dagster.planning.rows.reading import read_table

    marks = marks_in(read_table(path, COLUMNS, warn), evidence, chosen=chosen)
    added = save_marks(evidence, rater, marks)
    changed = sum(label.revision > 1 for label in added)
    click.echo(
        f"labels: read {len(marks):,} by {printable(rater.id)} "
        f"({len(added) - changed:,} new, {changed:,} changed, {len(marks) - len(added):,} already there)"
    )
    _record(target)
    _summarize(target, rater.kind)


def _by_model(target: Target, evidence: Evidence, name: str, thinking: Thinking, count: int) -> None:
    from evals_dagster.cli.reviewing import review
    from evals_dagster.labelling.by_model import label_by_model, refuse_unseen_media
    from evals_dagster.planning.named_model import endpoint_named

    endpoint = endpoint_named(target.plan, target.project.directory, name)
    rater = LabelRater(id=endpoint.name, kind="model")
    cells = list(islice(unlabelled(evidence, "model", rater), count))
    if any(evidence.entries[cell.id].run.stub for cell in cells):
        raise UsageError(
            "these answers are stubs, so labelling them would waste money; run `evals run` first"
        )
    refuse_unseen_media(endpoint, cells)
    if any(endpoint.name in cell.task.graders for cell in cells):
        warn(
            f"{endpoint.name} is also the grader, and will likely repeat its errors; choose a stronger model"
        )
    elif any(endpoint.name == each.name for variant in target.plan.variants for each in variant.endpoints):
        warn(f"{endpoint.name} also wrote some of the answers, and may favour those")
    work = partial(label_by_model, evidence, thinking)
    try:
        review(
            target, evidence.store, "labeller", endpoint, "model labels", [cell.id for cell in cells], work
        )
    finally:
        _record(target)
    _summarize(target, "model")


def _by_hand(target: Target, rater: LabelRater, overlap: bool, page: dict[str, Any] | None) -> None:
    """Has a person label: in the browser if `page` has the page's options, or else in the terminal."""
    from evals_dagster.cli.raters import recording, replan
    from evals_dagster.labelling.session import LabelSession
    from evals_dagster.labelling.terminal import label_in_terminal

    plan = target.plan

    def replanned() -> Plan:
        nonlocal plan
        plan = replan(target) or plan
        return plan

    with recording(target, "labels", lambda: plan) as changed, suppress(KeyboardInterrupt):
        if page is None:
            session = LabelSession(
                plan, target.store, rater.id, overlap=overlap, replan=replanned, changed=changed
            )
            label_in_terminal(session)
        else:
            from evals_dagster.viewer.blind.activities import Labelling  # Slow to import.

            start = Labelling.of(plan, target.store, replanned, changed, overlap=overlap)
            serve_rater_page(target, "label-again" if overlap else "label", start, rater.id, **page)
    click.echo()
    _summarize(replace(target, plan=plan), "person")


def _record(target: Target) -> None:
    with target.session() as session:
        session.run("labels")


def _summarize(target: Target, kind: RaterKind) -> None:
    evidence = target.evidence()
    sample = {each.cell.id for own in random_sample(evidence, kind).values() for each in own}
    given = [label for label in evidence.labels if label.rater.kind == kind]
    whose = "labelled by people" if kind == "person" else "model-labelled"
    click.echo(
        f"labels: {len(sample):,} of the queue's {sum(1 for _ in queue_of(evidence)):,} answers are {whose}"
    )
    queued = {label.cell_id for label in given if label.source == "queue"}
    if (late := queued - sample) and (gap := next(unlabelled(evidence, kind), None)):
        warn(
            f"{len(late):,} more follow a gap in the queue, and correct no figure until it is filled; "
            f"the first answer without a label is {gap.id}"
        )
    if picked := {label.cell_id for label in given} - queued:
        click.echo(
            f"labels: {len(picked):,} more are on cells outside the random queue, and correct no figure"
        )
    for found in agreements(evidence):
        if found.kind == kind:
            click.echo(f"labels: {found.summary}")
    if given:
        click.echo("`evals reduce` puts them in the report, and --agreement lists where the scorers err")


def _print_agreement(evidence: Evidence) -> None:
    if not (found := agreements(evidence)):
        remedy = "`evals grade` grades them" if evidence.labels else "leave out --agreement to label some"
        raise UsageError(f"no graded answer is labelled right or wrong; {remedy}")
    for each in found:
        click.echo("\n".join(agreement_lines(evidence, each)))
