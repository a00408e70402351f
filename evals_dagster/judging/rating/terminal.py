"""Rating in the terminal, one answer a line, so that it also works through a pipe."""

import click

from evals_dagster.judging.material import PART_TITLES, is_one_part
from evals_dagster.judging.rating.console import quote, read_line
from evals_dagster.judging.rating.session import (
    AlreadyAnswered,
    Ballot,
    PairReplaced,
    RatingSession,
    ShownPair,
)
from evals_dagster.limits import NOTE_CHARACTERS
from evals_dagster.printable import visible
from evals_dagster.records import Pick
from evals_dagster.views.blocks import media_in

_HELP = "a, b or t (tie) answers; n TEXT adds a note; s skips; u undoes; q quits"
_PICKS: dict[str, Pick] = {"a": "A", "b": "B", "t": "tie", "tie": "tie"}
_COMMANDS = {"s": "skip", "skip": "skip", "u": "undo", "undo": "undo", "q": "quit", "quit": "quit"}


def rate_in_terminal(session: RatingSession) -> None:
    """Until the rater quits, the input ends or no pair is left."""
    shown = session.next()
    while shown:
        _show(session, shown)
        answer, undone = _ask(shown), None
        if isinstance(answer, Ballot):
            try:
                session.rate(shown.token, answer)
                click.echo("Saved.")
            except (AlreadyAnswered, PairReplaced) as refusal:
                click.echo(refusal)
        elif answer == "skip":
            session.skip(shown.token)
        elif answer == "undo":
            undone = session.undo()
            click.echo("Undone." if undone else "There is nothing to undo.")
        else:
            return
        shown = undone or session.next() or _at_the_end(session)


def _at_the_end(session: RatingSession) -> ShownPair | None:
    """The last answer can be a slip too."""
    skipped = session.progress().skipped
    offer = f"; r shows the {skipped:,} skipped" if skipped else ""
    line = read_line(f"No pair is left. Enter ends; u undoes{offer}: ").lower()
    if line == "r":
        session.revisit_skipped()
        return session.next()
    return session.undo() if _COMMANDS.get(line) == "undo" else None


def _show(session: RatingSession, shown: ShownPair) -> None:
    progress = session.progress()
    click.secho(f"\n=== {session.rater}: {progress.rated:,} of {progress.total:,} pairs rated ===", bold=True)
    quote("Task", shown.instruction)
    if shown.source:
        quote("Input", shown.source)
    for letter, parts in shown.responses.items():
        for name, view in parts.items():
            quote(
                f"Response {letter}" + ("" if is_one_part(parts) else f", {PART_TITLES[name].lower()}"), view
            )
    click.echo()
    views = [shown.source, *(view for parts in shown.responses.values() for view in parts.values())]
    unseen = (
        ["Pictures and recordings are shown in the browser only."]
        if any(any(media_in(view)) for view in views)
        else []
    )
    for notice in (*progress.notices, *shown.notices, *unseen):
        click.secho(notice, fg="yellow")
    for question in shown.questions[:-1]:
        if question.description:
            click.echo(visible(f"{question.name}: {question.description}"))
    click.secho(_HELP, dim=True)


def _ask(shown: ShownPair) -> Ballot | str:
    picks: list[Pick] = []
    note = shown.draft.note if shown.draft else ""
    while len(picks) < len(shown.questions):
        line = read_line(f"{visible(shown.questions[len(picks)].name)} [a/b/t]: ")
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
