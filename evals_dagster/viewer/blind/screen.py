"""What a rater sees, whether of a pair or of one answer, and its HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
from pydantic import BaseModel, ConfigDict
from pygments.formatters import HtmlFormatter

from evals_dagster.judging.material import PART_TITLES, is_one_part
from evals_dagster.limits import NAME_CHARACTERS, NOTE_CHARACTERS
from evals_dagster.views.blocks import View
from evals_dagster.views.html import embed, static

_SCREEN_BYTES = 200_000_000
_PACKAGE = "evals_dagster.viewer.blind"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(_PACKAGE),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Choice(NamedTuple):
    value: str
    label: str
    key: str
    """A letter that picks it. So does its number."""


class Wording(NamedTuple):
    title: str
    introduction: str
    item: str
    verb: str
    done: str
    choices: Sequence[Choice]
    can_skip: bool


class Ballot(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    picks: list[str] = []
    """A choice's value for each question."""
    note: str = ""


class Panel(NamedTuple):
    """A response, or what stands beside one."""

    id: str
    title: str
    parts: Mapping[str, View]


@dataclass(frozen=True)
class Item:
    """A pair or an answer. The token stands for it, since its id would name a variant."""

    token: str
    instruction: View
    source: View
    panels: Sequence[Panel]
    questions: Sequence[tuple[str, str]]
    """Each with its description."""
    notices: Sequence[str]
    draft: Ballot | None


class Progress(NamedTuple):
    done: int
    total: int
    own: int
    """The rater's stored answers."""
    can_undo: bool
    skipped: int = 0
    waiting: int = 0
    """Items whose cells have yet to be made."""
    notices: Sequence[str] = ()


def render(wording: Wording, rater: str, progress: Progress, item: Item | None) -> dict[str, object]:
    views = [item.instruction, item.source] if item else []
    views += [view for panel in item.panels for view in panel.parts.values()] if item else []
    embedded = embed(views, _SCREEN_BYTES, rich=True)
    html = _TEMPLATES.get_template("screen.html").render(
        wording=wording,
        rater=rater,
        progress=progress,
        item=item,
        next_view=iter(embedded.html).__next__,
        left_out=embedded.left_out,
        titles=PART_TITLES,
        is_one_part=is_one_part,
        note_characters=NOTE_CHARACTERS,
    )
    return {"html": html, "media": embedded.media}


def frame(wording: Wording) -> str:
    """The page that the screens are fetched into."""
    return _TEMPLATES.get_template("frame.html").render(wording=wording, name_characters=NAME_CHARACTERS)


@cache
def stylesheet() -> str:
    styles = [static("view.css"), _static("rating.css")]
    for negation, style in (("not ", "xcode"), ("", "github-dark")):
        colours = "\n".join(HtmlFormatter(style=style).get_token_style_defs("code"))  # type: ignore[no-untyped-call]
        styles.append(f"@media {negation}screen and (prefers-color-scheme: dark) {{\n{colours}\n}}")
    return "\n".join(styles)


@cache
def script() -> str:
    return static("view.js") + _static("rating.js")


def _static(name: str) -> str:
    return files(_PACKAGE).joinpath("static", name).read_text(encoding="utf-8")
