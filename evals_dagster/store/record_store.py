"""What a run stores besides its cells: verdicts, preferences, labels, commands, locks, plans and the ledger."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError

from evals_dagster.errors import EvalsError
from evals_dagster.records import (
    Invocation,
    Label,
    LabelRater,
    Preference,
    Record,
    UnfinishedWork,
    Verdict,
    migration,
)
from evals_dagster.records.explanations import Explanation, Proposal
from evals_dagster.records.labels import latest_labels
from evals_dagster.spec.digest import digest_bytes, short
from evals_dagster.spec.names import directory_name, rater_identity
from evals_dagster.spec.plan import Overrides, Plan
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.base import CopyOf, Store, awaited, find
from evals_dagster.store.history import HISTORY, History
from evals_dagster.store.in_flight import SPENDING, charge_abandoned_calls
from evals_dagster.store.index import Index
from evals_dagster.store.journal import TRANSCRIPT, Journal
from evals_dagster.store.ledger import Charge, Ledger, ledger_bytes, ledger_keys
from evals_dagster.store.plans import Plans

LABELS = "labels/*/*/*.json"
EXPLANATIONS = "explanations/*/cells/*.json"
_REPLACED = "record.json"
CELLS_CHANGED, _OTHERS_CHANGED = ".cells-changed", ".changed"

BundledRecord = Verdict | Preference | Label | Explanation | Invocation
R = TypeVar("R", bound=Record)


class RecordStore:
    def __init__(self, files: Store) -> None:
        self.files = files
        self.unreadable: set[str] = set()
        """Where records lie that were met and could not be read. They count as missing."""
        self.plans = Plans(files)
        self.index = Index(files)
        self._history = History(files)
        self._label_keys: tuple[bytes | None, list[str]] | None = None
        self._labels: dict[str, Label | None] = {}

    def revision(self, *, of_cells: bool = False) -> tuple[bytes | None, ...]:
        """A value that changes when a record is added or removed, even if the machines' clocks disagree."""
        self.files.refresh()
        return tuple(map(self.files.get, [CELLS_CHANGED] if of_cells else [CELLS_CHANGED, _OTHERS_CHANGED]))

    def last_change(self, *, of_cells: bool = False) -> float:
        """The Unix time at which a record was last added or removed."""
        with suppress(ValueError):
            return max(map(float, filter(None, self.revision(of_cells=of_cells))))
        return migration.last_begun(self.invocations())

    def ledger(self, plan: Plan) -> Ledger:
        return Ledger(self.files, plan)

    def overrides(self) -> Overrides:
        """The overrides that the run was last made with."""
        kept = self.plans.latest()
        return kept.overrides if kept else migration.overrides_in(self.invocations())

    def has_paid(self) -> bool:
        charge_abandoned_calls(self.files)
        return bool(ledger_keys(self.files))

    def verdict(self, judge_id: str, pair_id: str) -> Verdict | None:
        return self._read(Verdict, _verdict_key(judge_id, pair_id))

    def verdict_history(self, judge_id: str, pair_id: str) -> Iterator[Verdict]:
        """The verdict, and then each that it replaced, newest first."""
        key = _verdict_key(judge_id, pair_id)
        keys = (key, *(f"{slot}/{_REPLACED}" for slot in self._history.slots(key.removesuffix(".json"))))
        return filter(None, (self._read(Verdict, key) for key in keys))

    async def prefetch_verdict(self, judge_id: str, pair_id: str) -> None:
        key = _verdict_key(judge_id, pair_id)
        keys = key, _hearing_key(judge_id, pair_id), f"{HISTORY}/{key.removesuffix('.json')}"
        await awaited(self.files.prefetch(keys))

    def claim_verdict(self, judge_id: str, pair_id: str) -> Journal | None:
        return self._journal(_hearing_key(judge_id, pair_id))

    def save_verdict(self, verdict: Verdict) -> None:
        with self.files.under_claim(_hearing_key(verdict.judge.id, verdict.pair_id)):
            self._replace(verdict)

    def preferences(self, rater: str | None = None) -> Iterator[Preference]:
        return self._read_all(Preference, _preferences_of(rater))

    def save_preference(self, preference: Preference) -> None:
        self._replace(preference)

    def withdraw_preference(self, rater: str, pair_id: str) -> None:
        self._keep_copy(key := _preference_key(rater, pair_id))
        self.files.delete(key)
        self.files.touch(_OTHERS_CHANGED)

    def withdrawn_preference(self, rater: str, pair_id: str) -> Preference | None:
        """The latest preference that the rater withdrew or replaced."""
        name = _preference_key(rater, pair_id).removesuffix(".json")
        kept = self._read_all(Preference, f"{HISTORY}/{name}/*/{_REPLACED}")
        return max(kept, key=lambda given: given.recorded_at, default=None)

    def damaged_preferences(self, rater: str | None = None) -> list[str]:
        """The locations of the damaged preferences, for messages."""
        unread = (key for key in find(self.files, _preferences_of(rater)) if not self._read(Preference, key))
        return [self.files.where(key) for key in unread if self.files.exists(key)]

    def pairs_once_rated(self) -> set[str]:
        """The ids of the pairs with a preference that was withdrawn or replaced."""
        return {folder.split("/")[-2] for folder in find(self.files, f"{HISTORY}/preferences/*/*/")}

    def labels(self) -> list[Label]:
        """Every label ever given, including superseded ones."""
        # The mark is read first, so that a label which arrives meanwhile makes the next call look again.
        changed = self.files.get(_OTHERS_CHANGED)
        if self._label_keys is None or self._label_keys[0] != changed:
            self._label_keys = changed, find(self.files, LABELS)
        return list(filter(None, map(self._label, self._label_keys[1])))

    def last_label(self, rater: LabelRater, cell_id: str, answer_digest: str) -> Label | None:
        """The rater's latest label on this answer, which may be a withdrawal."""
        keys = find(self.files, f"{_labels_folder(rater, cell_id)}/*.json")
        given = latest_labels(filter(None, map(self._label, keys)))
        wanted = rater.key, answer_digest
        return next((label for label in given if (label.rater.key, label.answer_digest) == wanted), None)

    def damaged_labels(self) -> list[str]:
        """The locations of the damaged labels, for messages."""
        return [self.files.where(key) for key in find(self.files, LABELS) if not self._label(key)]

    def _label(self, key: str) -> Label | None:
        """Each has a file of its own that never changes, so it is read only once."""
        if (label := self._labels.get(key)) is None:
            label = self._labels[key] = self._read(Label, key)
        return label

    def save_labels(self, labels: Sequence[Label]) -> None:
        """A label's key holds its digest, so raters who work at once need no lock and overwrite nothing."""
        for label in labels:
            self.files.put(_key_of(label), record_bytes(label))
        if labels:
            self.files.touch(_OTHERS_CHANGED)
            self.files.flush()

    def explanations(self) -> Iterator[Explanation]:
        return self._read_all(Explanation, EXPLANATIONS)

    def explanations_of(self, cell_id: str) -> list[Explanation]:
        """Each model's, without listing those of other cells."""
        keys = (
            f"explanations/{model}cells/{cell_id}.json"
            for model in self.files.list("explanations")
            if model.endswith("/")
        )
        return list(filter(None, (self._read(Explanation, key) for key in sorted(keys))))

    def explanation(self, model: str, cell_id: str) -> Explanation | None:
        return self._read(Explanation, _explanation_key(model, cell_id))

    def proposal(self, model: str) -> Proposal | None:
        return self._read(Proposal, _proposal_key(model))

    def save_explanation(self, record: Explanation | Proposal) -> None:
        """Stores an explanation, and moves any that it replaces to history."""
        self._replace(record)
        self.files.flush()

    def invocations(self) -> Iterator[Invocation]:
        return self._read_all(Invocation, "invocations/*.json")

    def save_invocation(self, invocation: Invocation) -> None:
        self.files.put(_key_of(invocation), record_bytes(invocation))
        self.files.touch(_OTHERS_CHANGED)

    def unfinished(self) -> dict[str, UnfinishedWork]:
        """The notes of unfinished work, each under a unique name."""
        notes = {key: self._read(UnfinishedWork, key) for key in find(self.files, "setbacks/*.json")}
        return {key.removeprefix("setbacks/"): note for key, note in notes.items() if note}

    def save_unfinished(self, dagster_run_id: str, note: UnfinishedWork) -> None:
        self.files.put(f"setbacks/{dagster_run_id}.{note.stage}.json", record_bytes(note))

    def locks(self) -> dict[str, bytes]:
        """The run's copies of the locks that it began under, by digest."""
        copies = (self.files.get(key) or b"" for key in find(self.files, "locks/*.json"))
        return {digest_bytes(copy): copy for copy in copies}

    def save_lock(self, content: bytes) -> None:
        self.files.put(_lock_key(digest_bytes(content)), content)

    def exported(
        self,
        records: Iterable[BundledRecord],
        lock_digests: Iterable[str],
        spending: Mapping[str, Iterable[Charge]],
    ) -> dict[str, bytes]:
        """The files of these records, locks and charges, by their keys."""
        files = {_key_of(record): record_bytes(record) for record in records}
        files |= {f"{SPENDING}/{name}": ledger_bytes(part) for name, part in spending.items()}
        for digest in lock_digests:
            if (content := self.locks().get(digest)) is None:
                raise EvalsError(
                    f"{self.files.where(_lock_key(digest))} is missing or was changed; "
                    f"copy there the lock that the cells name, {digest}"
                )
            files[_lock_key(digest)] = content
        return files

    def _journal(self, key: str, within: str | None = None) -> Journal | None:
        claim = self.files.claim(key, within=within)
        return Journal(claim) if claim else None

    def _replace(self, record: Verdict | Preference | Explanation | Proposal) -> None:
        self._keep_copy(key := _key_of(record))
        self.files.put(key, record_bytes(record))
        self.files.touch(_OTHERS_CHANGED)

    def _keep_copy(self, key: str) -> None:
        if self.files.exists(key):
            self._history.keep(key.removesuffix(".json"), {_REPLACED: CopyOf(key)})

    def _read_all(self, kind: type[R], pattern: str) -> Iterator[R]:
        return filter(None, (self._read(kind, key) for key in find(self.files, pattern)))

    def _read(self, kind: type[R], key: str) -> R | None:
        if (data := self.files.get(key)) is None:
            return None
        try:
            return kind.model_validate_json(data)
        except ValidationError:
            self.unreadable.add(self.files.where(key))
            return None


def _key_of(record: BundledRecord | Proposal) -> str:
    if isinstance(record, Explanation):
        return _explanation_key(record.model, record.cell_id)
    if isinstance(record, Proposal):
        return _proposal_key(record.model)
    if isinstance(record, Verdict):
        return _verdict_key(record.judge.id, record.pair_id)
    if isinstance(record, Preference):
        return _preference_key(record.rater.id, record.pair_id)
    if isinstance(record, Label):
        digest = short(digest_bytes(record_bytes(record)), 16)
        return f"{_labels_folder(record.rater, record.cell_id)}/{digest}.json"
    return f"invocations/{record.dagster_run_id}.{record.stage}.json"


def _labels_folder(rater: LabelRater, cell_id: str) -> str:
    return f"labels/{directory_name(rater_identity(rater.id))}/{cell_id}"


def _explanation_key(model: str, cell_id: str) -> str:
    return f"explanations/{directory_name(model)}/cells/{cell_id}.json"


def _proposal_key(model: str) -> str:
    return f"explanations/{directory_name(model)}/causes.json"


def _verdict_key(judge_id: str, pair_id: str) -> str:
    return f"judgments/{directory_name(judge_id)}/{pair_id}.json"


def _hearing_key(judge_id: str, pair_id: str) -> str:
    return f"work/judgments/{directory_name(judge_id)}/{pair_id}/{TRANSCRIPT}"


def _preference_key(rater: str, pair_id: str) -> str:
    return f"preferences/{directory_name(rater)}/{pair_id}.json"


def _preferences_of(rater: str | None) -> str:
    return f"preferences/{directory_name(rater) if rater else '*'}/*.json"


def _lock_key(digest: str) -> str:
    return f"locks/{directory_name(short(digest, 64))}.json"
