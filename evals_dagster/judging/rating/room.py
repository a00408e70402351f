"""Every rater's desk, the moves that the page sends, and the HTML that answers them."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Literal

import jinja2
from pydantic import BaseModel, ConfigDict, Field
from pygments.formatters import HtmlFormatter

from evals_dagster.errors import UsageError
from evals_dagster.judging.material import PART_TITLES, is_one_part
from evals_dagster.judging.rating.desk import (
    Answered,
    Ballot,
    Desk,
    Outdated,
    Sheet,
    Tally,
)
from evals_dagster.judging.rating.pool import Pool
from evals_dagster.limits import NAME_CHARACTERS, NOTE_CHARACTERS
from evals_dagster.spec.names import rater_identity, rater_name
from evals_dagster.views.html import embed, static

RATERS = 1000
PAIR_BYTES = 200_000_000

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("evals_dagster.judging.rating"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Move(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["join", "show", "rate", "skip", "undo", "revisit"]
    rater: str
    token: str = ""
    ballot: Ballot = Ballot(picks=[])
    id: str = Field("", max_length=64, description="A move that is sent again under its id is made once.")
    browser: str = Field("", max_length=64, description="Tells a browser that has joined from a new one.")
    sure: bool = Field(False, description="The rater was told that the name, or the pair, has answers.")


@dataclass
class _Seat:
    desk: Desk
    browsers: set[str] = field(default_factory=set)
    made: dict[str, str] = field(default_factory=dict)
    """By the id of each move that changed something, what the rater was told."""


class Room:
    """Moves take turns; rendering does not."""

    def __init__(self, pool: Pool, changed: Callable[[], None]) -> None:
        self._pool = pool
        self._changed = changed
        self._key = secrets.token_bytes(32)
        self._seats: dict[str, _Seat] = {}
        self._turn = threading.Lock()

    def play(self, move: Move) -> dict[str, object]:
        """With `question`, nothing was done, and the move can be sent again as `sure`."""
        with self._turn:
            seat, sheet, problem = self._seat(rater_name(move.rater)), None, False
            if move.action == "join" and (question := _join(seat, move)):
                return {"question": question, "rater": seat.desk.rater}
            if (message := seat.made.get(move.id)) is None:
                try:
                    sheet, message = self._make(seat.desk, move)
                except Answered as answered:
                    return {"question": f"{answered} Save again to replace it, or skip the pair to keep it."}
                except Outdated as outdated:
                    message, problem = str(outdated), True
                if move.id and message and not problem:
                    seat.made[move.id] = message
            sheet, tally = sheet or seat.desk.next(), seat.desk.tally()
        return desk_view(seat.desk.rater, tally, sheet) | {"message": message, "problem": problem}

    def _make(self, desk: Desk, move: Move) -> tuple[Sheet | None, str]:
        match move.action:
            case "rate":
                desk.rate(move.token, move.ballot, replace=move.sure)
                return None, "Saved."
            case "skip":
                desk.skip(move.token)
                return None, "Skipped."
            case "undo":
                return (sheet := desk.undo()), "Undone." if sheet else "There is nothing to undo."
            case "revisit":
                desk.revisit_skipped()
        self._pool.refresh()
        return None, ""

    def _seat(self, name: str) -> _Seat:
        if rater_identity(name) not in self._seats:
            if len(self._seats) >= RATERS:
                raise UsageError(f"this server has seen {RATERS:,} raters; restart it to take more")
            self._seats[rater_identity(name)] = _Seat(Desk(self._pool, name, self._key, self._changed))
        return self._seats[rater_identity(name)]


def _join(seat: _Seat, move: Move) -> str | None:
    """What to ask a browser before it may rate under a name that another has used."""
    if not move.sure and move.browser not in seat.browsers:
        name, tally = seat.desk.rater, seat.desk.tally()
        if count := tally.rated + tally.outdated + tally.damaged:
            return f"{name} already has {count:,} answer{'s' * (count > 1)} here."
        if seat.browsers:
            return f"{name} is already rating in another browser."
    seat.browsers.add(move.browser)
    return None


def desk_view(rater: str, tally: Tally, sheet: Sheet | None) -> dict[str, object]:
    views = [sheet.instruction, sheet.source] if sheet else []
    views += [view for parts in sheet.responses.values() for view in parts.values()] if sheet else []
    embedded = embed(views, PAIR_BYTES, rich=True)
    html = _TEMPLATES.get_template("desk.html").render(
        rater=rater,
        tally=tally,
        sheet=sheet,
        next_view=iter(embedded.html).__next__,
        left_out=embedded.left_out,
        titles=PART_TITLES,
        is_one_part=is_one_part,
        note_characters=NOTE_CHARACTERS,
    )
    return {"html": html, "media": embedded.media}


def fixed_files() -> dict[str, tuple[str, str]]:
    """By path, the type and text of what is the same for every run and rater. Pairs are fetched into it."""
    styles = [_static("rating.css"), static("view.css")]
    for negation, style in (("not ", "xcode"), ("", "github-dark")):
        colours = "\n".join(HtmlFormatter(style=style).get_token_style_defs("code"))  # type: ignore[no-untyped-call]
        styles.append(f"@media {negation}screen and (prefers-color-scheme: dark) {{\n{colours}\n}}")
    return {
        "": ("text/html", _TEMPLATES.get_template("frame.html").render(name_characters=NAME_CHARACTERS)),
        "rating.css": ("text/css", "\n".join(styles)),
        "rating.js": ("text/javascript", static("view.js") + _static("rating.js")),
    }


def _static(name: str) -> str:
    return files("evals_dagster.judging.rating").joinpath("static", name).read_text(encoding="utf-8")
