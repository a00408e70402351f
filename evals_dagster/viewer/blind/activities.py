"""Rating pairs and labelling answers, each as the one page takes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, cast

from evals_dagster.errors import RaterError
from evals_dagster.judging.rating import session as rating
from evals_dagster.judging.rating.pairs import RateablePairs
from evals_dagster.labelling.session import LabelSession, OpenAnswers, ShownAnswer
from evals_dagster.records import LabelValue
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore
from evals_dagster.viewer.blind.screen import Ballot, Choice, Item, Panel, Progress, Wording


class Activity(ABC):
    """One rater's work on one run."""

    wording: ClassVar[Wording]
    rater: str

    @abstractmethod
    def progress(self) -> Progress: ...

    @abstractmethod
    def next(self) -> Item | None: ...

    @abstractmethod
    def save(self, token: str, ballot: Ballot, *, replace: bool) -> None: ...

    @abstractmethod
    def undo(self) -> Item | None: ...

    def skip(self, token: str) -> None:
        raise RaterError(f"no {self.wording.item} can be skipped here")

    def look_again(self, *, at_skipped: bool) -> None:  # noqa: B027
        """For one that does not see a change to the run by itself."""


StartActivity = Callable[[str, bytes], Activity]
"""Given a rater's name, and the key of the tokens."""


class Rating(Activity):
    wording = Wording(
        title="Blind rating",
        introduction="You will see a task and two responses, without knowing where either came from, "
        "and say which is better.",
        item="pair",
        verb="Rate",
        done="rated",
        choices=(Choice("A", "A", "a"), Choice("tie", "Tie", "t"), Choice("B", "B", "b")),
        can_skip=True,
    )

    def __init__(self, pairs: RateablePairs, changed: Callable[[], None], rater: str, key: bytes) -> None:
        self._pairs, self._session = pairs, rating.RatingSession(pairs, rater, key, changed)
        self.rater = self._session.rater

    @classmethod
    def of(cls, pairs: RateablePairs, changed: Callable[[], None] = lambda: None) -> StartActivity:
        return lambda rater, key: cls(pairs, changed, rater, key)

    def progress(self) -> Progress:
        found = self._session.progress()
        return Progress(
            done=found.rated,
            total=found.total,
            own=found.rated + found.outdated + found.damaged,
            can_undo=bool(found.rated or found.skipped),
            skipped=found.skipped,
            waiting=found.waiting,
            notices=found.notices,
        )

    def next(self) -> Item | None:
        return self._item(self._session.next())

    def save(self, token: str, ballot: Ballot, *, replace: bool) -> None:
        self._session.rate(token, rating.Ballot(**ballot.model_dump()), replace=replace)

    def undo(self) -> Item | None:
        return self._item(self._session.undo())

    def skip(self, token: str) -> None:
        self._session.skip(token)

    def look_again(self, *, at_skipped: bool) -> None:
        if at_skipped:
            self._session.revisit_skipped()
        self._pairs.refresh()

    def _item(self, shown: rating.ShownPair | None) -> Item | None:
        if shown is None:
            return None
        panels = [
            Panel(f"response-{side}", f"Response {side}", each) for side, each in shown.responses.items()
        ]
        draft = Ballot(**shown.draft.model_dump()) if shown.draft else None
        return Item(
            shown.token, shown.instruction, shown.source, panels, shown.questions, shown.notices, draft
        )


class Labelling(Activity):
    wording = Wording(
        title="Blind labelling",
        introduction="You will see a task and one answer, without knowing where it came from or how it scored, "
        "and say whether it is right.",
        item="answer",
        verb="Label",
        done="labelled",
        choices=(
            Choice("right", "Right", "r"),
            Choice("wrong", "Wrong", "w"),
            Choice("cannot_tell", "Cannot tell", "c"),
        ),
        can_skip=False,
    )

    def __init__(self, session: LabelSession) -> None:
        self._session = session
        self.rater = session.rater.id

    @classmethod
    def of(
        cls,
        plan: Plan,
        store: RunStore,
        replan: Callable[[], Plan | None],
        changed: Callable[[], None] = lambda: None,
        *,
        overlap: bool,
    ) -> StartActivity:
        open_answers, revision = None if overlap else OpenAnswers(), store.revision(of_cells=True)

        def start(rater: str, key: bytes) -> Activity:
            was_rerun = store.revision(of_cells=True) != revision
            session = LabelSession(
                (was_rerun and replan()) or plan,
                store,
                rater,
                overlap=overlap,
                replan=replan,
                changed=changed,
                key=key,
                open_answers=open_answers,
            )
            return cls(session)

        return start

    def progress(self) -> Progress:
        found = self._session.progress()
        return Progress(found.total - found.left, found.total, found.own, can_undo=bool(found.own))

    def next(self) -> Item | None:
        return self._item(self._session.next())

    def save(self, token: str, ballot: Ballot, *, replace: bool) -> None:
        if ballot.picks not in ([choice.value] for choice in self.wording.choices):
            raise RaterError("choose one of right, wrong and cannot_tell")
        self._session.label(token, cast(LabelValue, ballot.picks[0]), ballot.note)

    def undo(self) -> Item | None:
        return self._item(self._session.undo())

    def _item(self, shown: ShownAnswer | None) -> Item | None:
        if shown is None:
            return None
        material = shown.material
        panels = [Panel("response", "Answer", material.answer)]
        if material.guidance:
            panels.append(Panel("guidance", "Guidance", {"view": material.guidance}))
        questions = [("Is the answer right?", "The guidance can be wrong too." if material.guidance else "")]
        draft = Ballot(picks=[shown.value], note=shown.note) if shown.value else None
        return Item(
            shown.token, material.instruction, material.source, panels, questions, material.notices, draft
        )
