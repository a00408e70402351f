"""Draws a sample of tasks."""

import heapq
from collections.abc import Iterable, Set
from dataclasses import dataclass, field

from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.experiment import Sample


def drawn(task_ids: Iterable[str], sample: Sample) -> set[str]:
    """A task's place in the draw rests on its id alone.

    So few change when others are added, and the draw from several files lies within the draws from each.
    """
    return set(heapq.nsmallest(sample.tasks, task_ids, key=lambda name: digest_of(sample.seed, name)))


@dataclass
class Draw:
    """Chooses the tasks to run, from one file or from all, and notes every id that it was offered."""

    sample: Sample | None = None
    excluded: Set[str] = frozenset()
    offered: set[str] = field(default_factory=set)

    @property
    def takes_all(self) -> bool:
        return not (self.sample or self.excluded)

    def among(self, task_ids: Iterable[str]) -> set[str]:
        allowed = set(task_ids) - self.excluded
        self.offered |= allowed
        return drawn(allowed, self.sample) if self.sample else allowed
