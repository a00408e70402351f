"""How a rater in the terminal is shown a text and asked for a line."""

import sys

import click

from evals_dagster.printable import visible
from evals_dagster.views.blocks import Diff, View
from evals_dagster.views.text import text_of

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def quote(title: str, view: View) -> None:
    """Every line gets a margin, so that a text cannot pass for a heading or a prompt."""
    click.secho(f"\n{title}", bold=True)
    for line in (visible(text_of(view)).strip("\n") or "(empty)").split("\n"):
        colour = _DIFF_COLOURS.get(line[:1]) if isinstance(view[0], Diff) else None
        click.echo(click.style("  | ", dim=True) + click.style(line, fg=colour))


def read_line(prompt: str) -> str:
    """The end of the input reads as q."""
    click.echo(prompt, nl=False)
    line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, errors="replace")
    if not (line and sys.stdin.isatty()):
        click.echo()
    return line.strip() if line else "q"
