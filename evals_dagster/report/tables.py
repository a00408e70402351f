"""Tables and templates, which keep users' and models' text as text in a page, in Markdown and in the terminal."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import jinja2
from markupsafe import Markup, escape
from tabulate import tabulate

from evals_dagster.analysis.wording import NOTHING, count
from evals_dagster.printable import printable

T = TypeVar("T")

MOST_ROWS = 200
UNFOLDED_ROWS = 12
MOST_VARIANT_COLUMNS = 6

CODE = re.compile(r"`([\w=./ -]+)`")
"""The only markup in a report's sentences. It is inert, so a model that writes it gains nothing."""

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=[ #-])|(?<=^\d)[.)](?= )")
# A forge makes mentions, references and links of these even when they are escaped. A word joiner stops that.
_LINKED = re.compile(r"@(?=\w)(?!\d+\b|k\b)|(?<!\w)@|#(?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Sequence[str]]
    title: str = ""
    note: str = ""
    folded: bool = False
    left_out: int = 0


def table(
    items: Iterable[T],
    columns: dict[str, Callable[[T], str]],
    *,
    title: str = "",
    note: str = "",
    folded: bool = False,
    most: int | None = None,
) -> Table:
    """A heading that starts with > is a column of figures. A column with nothing in it is left out."""
    every = list(items)
    shown = every[:most]
    texts = {name: [text_of(item) for item in shown] for name, text_of in columns.items()}
    filled = {name: values for name, values in texts.items() if set(values) - {"", NOTHING}}
    names, numeric = [name.removeprefix(">") for name in filled], [name.startswith(">") for name in filled]
    rows = list(zip(*filled.values(), strict=True))
    return Table(names, numeric, rows, title, note, folded, len(every) - len(shown))


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    lead: str
    tables: Sequence[Table]


def section(id: str, title: str, lead: str, *tables: Table) -> list[Section]:
    """None at all if it has nothing to show."""
    filled = [each for each in tables if each.rows]
    return [Section(id, title, lead, filled)] if filled else []


def markdown_text(text: str) -> str:
    parts = CODE.split(printable(text))
    return "".join(
        f"`{part}`" if index % 2 else _LINKED.sub("\\g<0>\N{WORD JOINER}", _MARKUP.sub(r"\\\g<0>", part))
        for index, part in enumerate(parts)
    )


def markdown_table(shown: Table) -> str:
    rule = ["---:" if numeric else "---" for numeric in shown.numeric]
    head, *body = ([markdown_text(text) for text in row] for row in (shown.columns, *shown.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def terminal_table(shown: Table, widest: int | None = None) -> str:
    """Texts longer than `widest` are wrapped."""
    return tabulate(
        [[printable(text) for text in row] for row in shown.rows],
        headers=[printable(name) for name in shown.columns],
        colalign=["right" if numeric else "left" for numeric in shown.numeric] if shown.rows else None,
        disable_numparse=True,
        maxcolwidths=widest,
    )


def _html_text(text: str) -> Markup:
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(printable(text)))))


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evals_dagster.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(md=markdown_text, md_table=markdown_table, text=_html_text, counted=count)
    return environment
