"""The pairs of a run that can be rated. Cells may finish, or be rerun, while people rate."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import tee

from evals_dagster.judging.material import Material, material_now
from evals_dagster.records import Preference
from evals_dagster.spec.cells import Variant
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

SHOWN_CHARACTERS = 200_000


class RateablePairs:
    def __init__(self, plan: Plan, store: RunStore, replan: Callable[[], Plan | None] = lambda: None) -> None:
        """`replan` reads the experiment's files again, which may have been edited for a rerun."""
        self.plan = plan
        self._replan = replan
        self.store = store
        self.digests: dict[str, str] = {}
        """By pair id, the digest of what a rater is shown."""
        self._order: Iterator[Pair] = iter(())
        self._read_at: object = None
        self.refresh()

    def __len__(self) -> int:
        return len(self.digests)

    def __contains__(self, pair_id: str) -> bool:
        return pair_id in self.digests

    def __iter__(self) -> Iterator[Pair]:
        """In the order that all raters share, so that even a few ratings each show how far they agree."""
        return (pair for pair in copy(self._order) if pair.id in self.digests)

    def refresh(self) -> None:
        """Reads every cell again, if any was added or replaced."""
        changed_at = self.store.revision(of_cells=True)
        if changed_at != self._read_at:
            if self._read_at is not None:
                self.plan = self._replan() or self.plan
            evidence = Evidence(self.plan, self.store)
            self._read_at, self.digests = changed_at, dict(evidence.materials)
            # A tee computes each place once, and only when some rater gets that far.
            order = rating_order(evidence.comparable_pairs, self.plan.experiment.judging.seed)
            (self._order,) = tee(order, 1)

    def material(self, pair_id: str) -> Material | None:
        """From the files as they are now."""
        pair = self.plan.pairs.get(pair_id)
        if pair is None or (material := material_now(Evidence(self.plan, self.store), pair)) is None:
            self.digests.pop(pair_id, None)
            return None
        self.digests[pair_id] = material.digest
        return material.within(SHOWN_CHARACTERS)

    def standing(self, given: Iterable[Preference]) -> dict[str, Preference]:
        """By pair id, those that count."""
        return {p.pair_id: p for p in given if self.digests.get(p.pair_id) == p.comparison.material_digest}


def rating_order(pairs: Iterable[Pair], seed: int) -> Iterator[Pair]:
    """Any first part is a balanced sample: axes and their contrasts take turns, with the task seen least.

    Every round is shuffled anew, so a pair's place in the order does not give its variants away.
    """
    chance = random.Random(seed)
    axes: dict[str, dict[tuple[Variant, Variant], list[Pair]]] = defaultdict(lambda: defaultdict(list))
    for pair in sorted(pairs, key=lambda pair: digest_of(seed, pair.id)):
        axes[pair.axis][pair.left.variant, pair.right.variant].append(pair)
    seen: Counter[str] = Counter()

    def least_seen_first(waiting: list[Pair]) -> Iterator[Pair]:
        while waiting:
            pair = min(waiting, key=lambda pair: seen[pair.left.task.id])
            waiting.remove(pair)
            seen[pair.left.task.id] += 1
            yield pair

    def in_turns(sources: list[Iterator[Pair]]) -> Iterator[Pair]:
        while sources:
            for source in chance.sample(sources, len(sources)):
                if (item := next(source, None)) is None:
                    sources.remove(source)
                else:
                    yield item

    return in_turns([in_turns(list(map(least_seen_first, axis.values()))) for axis in axes.values()])
