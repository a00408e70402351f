"""Labelling in the terminal, one answer a line, so that it also works through a pipe."""

import click

from evals_dagster.errors import UsageError
from evals_dagster.judging.material import PART_TITLES, is_one_part
from evals_dagster.judging.rating.console import quote, read_line
from evals_dagster.labelling.session import AnswerReplaced, LabelSession, ShownAnswer
from evals_dagster.records import LabelValue
from evals_dagster.views.blocks import media_in

_HELP = "r (right), w (wrong) or c (cannot tell), then optionally a note; u undoes; q quits"
_VALUES: dict[str, LabelValue] = {
    **dict.fromkeys(("r", "right", "y", "yes"), "right"),
    **dict.fromkeys(("w", "wrong", "n", "no"), "wrong"),
    "c": "cannot_tell",
}


def label_in_terminal(session: LabelSession) -> None:
    """Until the rater quits, the input ends or no answer is left."""
    shown = session.next()
    while True:
        if shown:
            _show(session, shown)
        shown, goes_on = _ask(session, shown)
        if not goes_on:
            return
        shown = shown or session.next()


def _ask(session: LabelSession, shown: ShownAnswer | None) -> tuple[ShownAnswer | None, bool]:
    """The answer that an undo brought back, if any, and whether to go on."""
    while True:
        line = read_line("Right? [r/w/c]: " if shown else "No answer is left. Enter ends; u undoes: ")
        word, _, note = line.partition(" ")
        if line.lower() in ("u", "undo"):
            undone = session.undo()
            click.echo("Undone." if undone else "There is nothing to undo.")
            return undone, True
        if shown is None or line.lower() in ("q", "quit"):
            return None, False
        # In `evals prefer`, "n TEXT" adds a note. Here it must not be taken for a no.
        if (value := _VALUES.get(word.lower())) is None or (word.lower() == "n" and note):
            click.echo(_HELP)
            continue
        try:
            session.label(shown.token, value, note or shown.note)
        except AnswerReplaced as replaced:
            click.echo(replaced)
        except UsageError as refusal:
            click.echo(f"Not saved: {refusal}")
            continue
        else:
            click.echo("Saved.")
        return None, True


def _show(session: LabelSession, shown: ShownAnswer) -> None:
    progress, material = session.progress(), shown.material
    click.secho(f"\n=== {progress.counted:,} of {progress.total:,} answers labelled ===", bold=True)
    quote("Task", material.instruction)
    if material.source:
        quote("Input", material.source)
    if material.guidance:
        quote("What the task expects (it may be wrong)", material.guidance)
    for name, view in material.answer.items():
        quote("Answer" if is_one_part(material.answer) else f"Answer, {PART_TITLES[name].lower()}", view)
    click.echo()
    notices = list(material.notices)
    if any(any(media_in(view)) for view in (material.source, *material.answer.values())):
        notices.append("Pictures and recordings are shown in the browser only.")
    for notice in notices:
        click.secho(notice, fg="yellow")
    click.secho(_HELP, dim=True)
