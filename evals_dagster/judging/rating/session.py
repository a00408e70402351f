"""One rater's way through the pairs: rate, skip and undo. The stored preferences are the only progress."""

import hmac
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from evals_dagster.errors import RaterError
from evals_dagster.judging.material import Material
from evals_dagster.judging.rating.pairs import RateablePairs
from evals_dagster.judging.verdicts import side_picked
from evals_dagster.limits import NOTE_CHARACTERS
from evals_dagster.records import Choice, Comparison, Pick, Preference, RaterInfo
from evals_dagster.spec.names import rater_identity
from evals_dagster.spec.pairs import Pair
from evals_dagster.views.blocks import View

OVERALL = "overall"


class Ballot(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    picks: list[Pick]
    """One for each of the pair's questions, in their order."""
    note: str = ""


class Question(NamedTuple):
    name: str
    description: str


@dataclass(frozen=True)
class ShownPair:
    """One pair, as one rater sees it. It speaks of A and B, never of cells or sides."""

    token: str
    instruction: View
    source: View
    responses: Mapping[str, Mapping[str, View]]
    """A and B, each with its parts by name."""
    questions: tuple[Question, ...]
    """The metrics, and last the overall preference."""
    notices: list[str]
    draft: Ballot | None = None
    """What the rater had answered before undoing it, however long ago."""


class RatingProgress(NamedTuple):
    total: int
    rated: int
    skipped: int
    waiting: int = 0
    """Pairs that have a missing, stale or invalid cell."""
    outdated: int = 0
    """The rater's answers about responses that were since replaced."""
    damaged: int = 0

    @property
    def notices(self) -> list[str]:
        counts = {
            "Answers of yours that no longer count, because their responses were changed": self.outdated,
            "Answers of yours whose files are damaged, so that their pairs are offered again": self.damaged,
        }
        return [f"{what}: {count:,}." for what, count in counts.items() if count]


class PairReplaced(Exception):
    """The rater answered about outputs that the run no longer holds."""


class AlreadyAnswered(Exception):
    """The pair was given another answer under this name after it was shown."""


class RatingSession:
    def __init__(self, pairs: RateablePairs, rater: str, key: bytes, changed: Callable[[], None]) -> None:
        """`key` makes the tokens opaque, and under the same key they outlive this session.

        `changed` is called after each write.
        """
        spellings = {rater_identity(given.rater.id): given.rater.id for given in pairs.store.preferences()}
        self.rater = spellings.get(rater_identity(rater), rater)
        self._pairs = pairs
        self._key = key
        self._changed = changed
        self._shown: dict[str, tuple[str, str]] = {}
        """By token: the pair's id, and the digest of what was shown of it."""
        self._skipped_at: dict[str, str] = {}

    def progress(self) -> RatingProgress:
        pairs, given = self._pairs, list(self._pairs.store.preferences(self.rater))
        rated = pairs.standing(given)
        return RatingProgress(
            total=len(pairs),
            rated=len(rated),
            skipped=sum(pair_id in pairs and pair_id not in rated for pair_id in self._skipped_at),
            waiting=pairs.plan.pair_count - len(pairs),
            outdated=len(given) - len(rated),
            damaged=len(pairs.store.damaged_preferences(self.rater)),
        )

    def next(self) -> ShownPair | None:
        """The first pair that is neither rated nor skipped."""
        if shown := self._first_open():
            return shown
        self._pairs.refresh()
        return self._first_open()

    def rate(self, token: str, ballot: Ballot, *, replace: bool = False) -> None:
        pair_id, digest = self._pair_of(token)
        material = self._pairs.material(pair_id)
        if material is None or material.digest != digest:
            self._pairs.refresh()
            raise PairReplaced(
                "Those responses were replaced while you read them, so that answer was not saved."
            )
        pair, questions = material.pair, self._questions(material.pair)
        if len(ballot.picks) != len(questions):
            raise RaterError(f"choose A, B or tie for each of the {len(questions)} questions")
        if len(ballot.note) > NOTE_CHARACTERS:
            raise RaterError(f"the note is over {NOTE_CHARACTERS:,} characters; shorten it")
        if (held := self._rated().get(pair_id)) and not replace:
            if _ballot_of(held, self._comparison(material), questions) == Ballot(
                picks=ballot.picks, note=ballot.note.strip()
            ):
                return
            raise AlreadyAnswered(
                f"Not saved: {self.rater} has given this pair another answer, in another window."
            )
        comparison = self._comparison(material)
        *choices, overall = (side_picked(pick, comparison.presented_order) for pick in ballot.picks)
        self._pairs.store.save_preference(
            Preference(
                pair_id=pair.id,
                rater=RaterInfo(id=self.rater),
                comparison=comparison,
                metrics={q.name: choice for q, choice in zip(questions[:-1], choices, strict=True)},
                overall_preference=overall,
                note=ballot.note.strip(),
                stub=material.stub,
                recorded_at=_now(),
            )
        )
        self._skipped_at.pop(pair.id, None)
        self._changed()

    def skip(self, token: str) -> None:
        self._skipped_at[self._pair_of(token)[0]] = _now()

    def revisit_skipped(self) -> None:
        self._skipped_at.clear()

    def undo(self) -> ShownPair | None:
        """Takes back the latest rating or skip, and returns its pair."""
        self._pairs.refresh()
        given = self._rated()
        times = {pair_id: at for pair_id, at in self._skipped_at.items() if pair_id in self._pairs}
        times |= {pair_id: preference.recorded_at for pair_id, preference in given.items()}
        if not times:
            return None
        pair_id = max(times, key=times.__getitem__)
        self._skipped_at.pop(pair_id, None)
        if pair_id in given:
            self._pairs.store.withdraw_preference(self.rater, pair_id)
            self._changed()
        return self._show(pair_id)

    def _rated(self) -> dict[str, Preference]:
        return self._pairs.standing(self._pairs.store.preferences(self.rater))

    def _first_open(self) -> ShownPair | None:
        passed = self._rated().keys() | self._skipped_at.keys()
        return next(
            filter(None, (self._show(pair.id) for pair in self._pairs if pair.id not in passed)), None
        )

    def _show(self, pair_id: str) -> ShownPair | None:
        if (material := self._pairs.material(pair_id)) is None:
            return None
        token = self._token(pair_id, material.digest)
        self._shown[token] = pair_id, material.digest
        undone = self._pairs.store.withdrawn_preference(self.rater, pair_id)
        comparison, questions = self._comparison(material), self._questions(material.pair)
        first, second = comparison.presented_order
        notices = {
            "These are stub outputs, so your rating is marked as stub.": material.stub,
            "The two responses are identical.": material.sides[first] == material.sides[second],
            "[masked] stands for the name of a model or vendor. Do not count it against a response.": material.masked,
            "Long texts were cut to one length. Do not count a cut against a response.": material.truncated,
        }
        return ShownPair(
            token=token,
            instruction=material.instruction,
            source=material.source,
            responses={"A": material.sides[first], "B": material.sides[second]},
            questions=questions,
            notices=[notice for notice, applies in notices.items() if applies],
            draft=_ballot_of(undone, comparison, questions) if undone else None,
        )

    def _token(self, pair_id: str, digest: str) -> str:
        subject = f"{rater_identity(self.rater)}\n{pair_id}\n{digest}"
        return hmac.new(self._key, subject.encode(), "sha256").hexdigest()

    def _pair_of(self, token: str) -> tuple[str, str]:
        if token in self._shown:
            return self._shown[token]
        # The pair may have been shown before the server restarted.
        for pair_id, digest in self._pairs.digests.items():
            if self._token(pair_id, digest) == token:
                return pair_id, digest
        raise RaterError("that pair has been replaced, or was not shown to this rater; reload the page")

    def _comparison(self, material: Material) -> Comparison:
        return material.comparison(self._pairs.plan.experiment.judging.seed, "rater", self.rater)

    def _questions(self, pair: Pair) -> tuple[Question, ...]:
        plan = self._pairs.plan
        described = {
            m.id: m.description for judge in plan.judges for m in judge.rubric.metrics if m.description
        }
        metrics = (Question(name, described.get(name, "")) for name in plan.human_metrics(pair.left.task))
        return (*metrics, Question(OVERALL, "Which response is better?"))


def _ballot_of(preference: Preference, shown: Comparison, questions: tuple[Question, ...]) -> Ballot | None:
    choices = preference.metrics | {OVERALL: preference.overall_preference}
    same_responses = preference.comparison.material_digest == shown.material_digest
    if not same_responses or choices.keys() != {question.name for question in questions}:
        return None
    first, second = shown.presented_order
    picks: dict[Choice, Pick] = {first: "A", second: "B", "tie": "tie"}
    return Ballot(picks=[picks[choices[question.name]] for question in questions], note=preference.note)


def _now() -> str:
    # Undo goes by this, and piped answers can come within one millisecond.
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
