"""Rating in the terminal, one answer a line, so that it also works through a pipe."""

import sys

import click

from evals_dagster.judging.material import PART_TITLES, is_one_part
from evals_dagster.judging.rating.desk import Answered, Ballot, Desk, Outdated, Sheet
from evals_dagster.limits import NOTE_CHARACTERS
from evals_dagster.printable import visible
from evals_dagster.records import Pick
from evals_dagster.views.blocks import Diff, View, media_in
from evals_dagster.views.text import text_of

_HELP = "a, b or t (tie) answers; n TEXT adds a note; s skips; u undoes; q quits"
_PICKS: dict[str, Pick] = {"a": "A", "b": "B", "t": "tie", "tie": "tie"}
_COMMANDS = {"s": "skip", "skip": "skip", "u": "undo", "undo": "undo", "q": "quit", "quit": "quit"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def rate_in_terminal(desk: Desk) -> None:
    """Until the rater quits, the input ends or no pair is left."""
    sheet = desk.next()
    while sheet:
        _show(desk, sheet)
        answer, undone = _ask(sheet), None
        if isinstance(answer, Ballot):
            try:
                desk.rate(sheet.token, answer)
                click.echo("Saved.")
            except (Answered, Outdated) as refusal:
                click.echo(refusal)
        elif answer == "skip":
            desk.skip(sheet.token)
        elif answer == "undo":
            undone = desk.undo()
            click.echo("Undone." if undone else "There is nothing to undo.")
        else:
            return
        sheet = undone or desk.next() or _at_the_end(desk)


def _at_the_end(desk: Desk) -> Sheet | None:
    """The last answer can be a slip too."""
    skipped = desk.tally().skipped
    offer = f"; r shows the {skipped:,} skipped" if skipped else ""
    line = _read(f"No pair is left. Enter ends; u undoes{offer}: ").lower()
    if line == "r":
        desk.revisit_skipped()
        return desk.next()
    return desk.undo() if _COMMANDS.get(line) == "undo" else None


def _show(desk: Desk, sheet: Sheet) -> None:
    tally = desk.tally()
    click.secho(f"\n=== {desk.rater}: {tally.rated:,} of {tally.total:,} pairs rated ===", bold=True)
    _quote("Task", sheet.instruction)
    if sheet.source:
        _quote("Input", sheet.source)
    for letter, parts in sheet.responses.items():
        for name, view in parts.items():
            _quote(
                f"Response {letter}" + ("" if is_one_part(parts) else f", {PART_TITLES[name].lower()}"), view
            )
    click.echo()
    views = [sheet.source, *(view for parts in sheet.responses.values() for view in parts.values())]
    unseen = ["Pictures and recordings are shown in the browser only."] * any(
        any(media_in(view)) for view in views
    )
    for notice in (*tally.notices, *sheet.notices, *unseen):
        click.secho(notice, fg="yellow")
    for question in sheet.questions[:-1]:
        if question.description:
            click.echo(visible(f"{question.name}: {question.description}"))
    click.secho(_HELP, dim=True)


def _quote(title: str, view: View) -> None:
    """Every line gets a margin, so that a text cannot pass for a heading or a prompt."""
    click.secho(f"\n{title}", bold=True)
    for line in (visible(text_of(view)).strip("\n") or "(empty)").split("\n"):
        colour = _DIFF_COLOURS.get(line[:1]) if isinstance(view[0], Diff) else None
        click.echo(click.style("  | ", dim=True) + click.style(line, fg=colour))


def _ask(sheet: Sheet) -> Ballot | str:
    picks: list[Pick] = []
    note = sheet.draft.note if sheet.draft else ""
    while len(picks) < len(sheet.questions):
        line = _read(f"{visible(sheet.questions[len(picks)].name)} [a/b/t]: ")
        word, _, rest = line.partition(" ")
        if pick := _PICKS.get(line.lower()):
            picks.append(pick)
        elif _COMMANDS.get(line.lower()) == "undo" and picks:
            picks.pop()
        elif command := _COMMANDS.get(line.lower()):
            return command
        elif word.lower() not in ("n", "note"):
            click.echo(_HELP)
        elif len(rest) > NOTE_CHARACTERS:
            click.echo(f"The note is over {NOTE_CHARACTERS:,} characters; shorten it.")
        else:
            note = rest
    return Ballot(picks=picks, note=note)


def _read(prompt: str) -> str:
    """The end of the input reads as q."""
    click.echo(prompt, nl=False)
    line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, errors="replace")
    if not (line and sys.stdin.isatty()):
        click.echo()
    return line.strip() if line else "q"
