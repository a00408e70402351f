"""The random queue of answers to label, and which labels are a random sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

from evals_dagster.records import Label, LabelRater, RaterKind
from evals_dagster.spec.cells import Cell, Variant
from evals_dagster.spec.digest import digest_of
from evals_dagster.store.evidence import Evidence

_QUEUES: WeakKeyDictionary[Evidence, list[Cell]] = WeakKeyDictionary()
"""A rater's page asks for the queue after every key."""


@dataclass(frozen=True)
class Labelled:
    """One answer, with the labels of all its raters."""

    cell: Cell
    labels: tuple[Label, ...]

    @property
    def passed(self) -> bool | None:
        """What most of those who could tell said. None if nobody could, or if they are evenly split."""
        lead = sum(1 if label.passed else -1 for label in self.labels if label.passed is not None)
        return lead > 0 if lead else None


def queue_of(evidence: Evidence) -> Iterator[Cell]:
    """Tasks in a seeded order, each with one answer of every variant, in a seeded order of its own.

    Further repetitions follow in further rounds. A place depends on ids alone, so no grade moves a cell, and new
    tasks and variants fall in between the others.
    """
    if evidence not in _QUEUES:
        seed = evidence.plan.experiment.judging.seed
        drawn = cache(lambda name: digest_of("label", seed, name))
        cells = map(evidence.plan.cells.__getitem__, evidence.answers)
        # Repetitions are alike, so the first is a random one, and it stays the first when more are added.
        _QUEUES[evidence] = sorted(
            cells, key=lambda cell: (cell.repetition, drawn(cell.task.id), drawn(cell.id))
        )
    return iter(_QUEUES[evidence])


def labelled(evidence: Evidence, kind: RaterKind) -> dict[str, Labelled]:
    """By cell id, every answer that raters of this kind have labelled, whether from the queue or not."""
    return _by_cell(evidence, (label for label in evidence.labels if label.rater.kind == kind))


def random_sample(evidence: Evidence, kind: RaterKind) -> Mapping[Variant, list[Labelled]]:
    """For each variant that has one, the unbroken start of its part of the queue. Only these enter an estimate.

    Past a gap, the labels may be those that were easy or interesting.
    """
    given = _by_cell(evidence, _from_queue(evidence, kind))
    sample: dict[Variant, list[Labelled]] = {}
    ended: set[Variant] = set()
    for cell in queue_of(evidence) if given else ():
        if cell.id not in given:
            ended.add(cell.variant)
        elif cell.variant not in ended:
            sample.setdefault(cell.variant, []).append(given[cell.id])
    return {variant: sample[variant] for variant in evidence.plan.variants if variant in sample}


def unlabelled(evidence: Evidence, kind: RaterKind, rater: LabelRater | None = None) -> Iterator[Cell]:
    """The queue without what raters of this kind have labelled, or without what this one rater has."""
    given = _from_queue(evidence, kind)
    done = {label.cell_id for label in given if rater is None or label.rater.key == rater.key}
    return (cell for cell in queue_of(evidence) if cell.id not in done)


def _from_queue(evidence: Evidence, kind: RaterKind) -> Iterator[Label]:
    return (label for label in evidence.labels if (label.rater.kind, label.source) == (kind, "queue"))


def _by_cell(evidence: Evidence, labels: Iterable[Label]) -> dict[str, Labelled]:
    grouped: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        grouped[label.cell_id].append(label)
    return {name: Labelled(evidence.plan.cells[name], tuple(own)) for name, own in grouped.items()}
