"""The moves that a rater's page sends, and the raters of one activity who make them."""

import threading
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from evals_dagster.analysis.wording import count
from evals_dagster.errors import RaterError
from evals_dagster.judging.rating.session import AlreadyAnswered, PairReplaced
from evals_dagster.labelling.session import AnswerReplaced
from evals_dagster.spec.names import rater_identity, rater_name
from evals_dagster.viewer.blind.activities import Activity, StartActivity
from evals_dagster.viewer.blind.screen import Ballot, Item, render

MOST_RATERS = 1000


class Move(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["join", "show", "rate", "skip", "undo", "revisit"]
    rater: str
    token: str = ""
    ballot: Ballot = Ballot()
    id: str = Field("", max_length=64, description="A move that is sent again under its id is made once.")
    browser: str = Field("", max_length=64, description="Tells a browser that has joined from a new one.")
    sure: bool = Field(False, description="The rater was told that the name, or the pair, has answers.")


@dataclass
class _Rater:
    activity: Activity
    browsers: set[str] = field(default_factory=set)
    messages: dict[str, str] = field(default_factory=dict)
    """By the id of each move that changed something, what the rater was told."""


class Raters:
    """Their moves are made one at a time. Screens are rendered at the same time."""

    def __init__(self, start: StartActivity, key: bytes) -> None:
        self._start, self._key = start, key
        self._raters: dict[str, _Rater] = {}
        self._lock = threading.Lock()

    def reply_to(self, move: Move) -> dict[str, object]:
        """With `question`, nothing was done, and the move can be sent again as `sure`."""
        with self._lock:
            rater, item, problem = self._rater(rater_name(move.rater)), None, False
            activity = rater.activity
            if move.action == "join" and (question := _join(rater, move)):
                return {"question": question, "rater": activity.rater}
            if (message := rater.messages.get(move.id)) is None:
                try:
                    item, message = _make(activity, move)
                except AlreadyAnswered as answered:
                    return {"question": f"{answered} Save again to replace it, or skip the pair to keep it."}
                except (PairReplaced, AnswerReplaced) as replaced:
                    message, problem = str(replaced), True
                if move.id and message and not problem:
                    rater.messages[move.id] = message
            item, progress = item or activity.next(), activity.progress()
        screen = render(activity.wording, activity.rater, progress, item)
        return screen | {"message": message, "problem": problem}

    def _rater(self, name: str) -> _Rater:
        if rater_identity(name) not in self._raters:
            if len(self._raters) >= MOST_RATERS:
                raise RaterError(f"this server has seen {MOST_RATERS:,} raters; restart it to take more")
            self._raters[rater_identity(name)] = _Rater(self._start(name, self._key))
        return self._raters[rater_identity(name)]


def _make(activity: Activity, move: Move) -> tuple[Item | None, str]:
    match move.action:
        case "rate":
            activity.save(move.token, move.ballot, replace=move.sure)
            return None, "Saved."
        case "skip":
            activity.skip(move.token)
            return None, "Skipped."
        case "undo":
            return (item := activity.undo()), "Undone." if item else "There is nothing to undo."
    activity.look_again(at_skipped=move.action == "revisit")
    return None, ""


def _join(rater: _Rater, move: Move) -> str | None:
    """What to ask a browser before it may work under a name that another has used."""
    if not move.sure and move.browser not in rater.browsers:
        name = rater.activity.rater
        if answers := rater.activity.progress().own:
            return f"{name} already has {count(answers, 'answer')} here."
        if rater.browsers:
            return f"{name} is already rating in another browser."
    rater.browsers.add(move.browser)
    return None
