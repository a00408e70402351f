"""Where a comparison of two levels comes out the other way for some setting of the other axes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evals_dagster.analysis import wording as w
from evals_dagster.report.model import Reduction
from evals_dagster.stats.records import AxisDifference, Variant
from evals_dagster.stats.vote_records import HeadToHead


@dataclass(frozen=True)
class Lead:
    """One level over another, by pass rate or by votes. `held` is empty if pooled over the other axes."""

    axis: str
    ahead: str
    behind: str
    size: float
    decided: bool
    held: Mapping[str, str]

    @classmethod
    def of(cls, found: AxisDifference | HeadToHead) -> "Lead":
        if isinstance(found, HeadToHead):
            size = found.decisive.win_rate - 0.5
            return cls(found.axis, found.level, found.opponent, size, found.significant, found.held)
        sides = (found.candidate, found.baseline) if found.delta > 0 else (found.baseline, found.candidate)
        return cls(found.axis, *sides, abs(found.delta), found.significant, found.held)

    @property
    def names(self) -> tuple[str, str]:
        return w.level_name(self.axis, self.ahead), w.level_name(self.axis, self.behind)


class Leads:
    """Those of pass rates, or with a `rater` those of its votes. Largest first, and equals in the matrix's order."""

    def __init__(self, reduction: Reduction, rater: str | None = None) -> None:
        found: Sequence[AxisDifference | HeadToHead] = [
            *reduction.differences,
            *reduction.variant_differences,
        ]
        if rater:
            found = [
                each
                for each in (*reduction.head_to_head, *reduction.variant_head_to_head)
                if each.rater == rater
            ]
        self._places: dict[tuple[str, str], int] = {}
        for entry in reduction.variants:
            for level in zip(Variant._fields, entry.variant, strict=True):
                self._places.setdefault(level, len(self._places))
        leads = sorted(map(Lead.of, found), key=self._order)
        self.pooled = [each for each in leads if not each.held]
        self._within: dict[tuple[str, str, str], list[Lead]] = defaultdict(list)
        for each in leads:
            if each.held and each.size:
                self._within[each.axis, each.ahead, each.behind].append(each)

    def place(self, axis: str, level: str) -> int:
        return self._places[axis, level]

    def against(self, lead: Lead) -> list[Lead]:
        """The settings in which the level that is behind is ahead, decidedly or not."""
        return self._within.get((lead.axis, lead.behind, lead.ahead), [])

    def reversal(self, axis: str, first: str, second: str) -> tuple[Lead, Lead] | None:
        """A decided lead of each level over the other, of which one may be the pooled one."""
        pooled = [
            each for each in self.pooled if each.axis == axis and {each.ahead, each.behind} == {first, second}
        ]
        sides = [
            next(
                (x for x in (*self._within.get((axis, a, b), ()), *pooled) if x.decided and x.ahead == a),
                None,
            )
            for a, b in ((first, second), (second, first))
        ]
        one, other = sides
        if one is None or other is None:
            return None
        return (one, other) if self._order(one) <= self._order(other) else (other, one)

    def reversal_on(self, axis: str) -> tuple[Lead, Lead] | None:
        """The clearest one."""
        decided = (
            key for key, leads in self._within.items() if key[0] == axis and any(x.decided for x in leads)
        )
        found = [both for key in decided if (both := self.reversal(*key))]
        return min(found, key=lambda both: [self._order(each) for each in both[::-1]], default=None)

    def _order(self, lead: Lead) -> tuple[object, ...]:
        levels = sorted(self.place(lead.axis, level) for level in (lead.ahead, lead.behind))
        return (-round(lead.size, 6), levels, [self.place(*each) for each in lead.held.items()])


def depends_on(both: Iterable[Lead]) -> str:
    """Such as "the model": the axes that tell the two sides of a reversal apart."""
    one, other = both
    axes = (axis for axis in one.held or other.held if one.held.get(axis) != other.held.get(axis))
    return " and ".join(f"the {w.PLURALS[axis][:-1]}" for axis in axes)


def told(both: Iterable[Lead], beats: str) -> str:
    """`beats` joins the two levels, as "passes more often than" does."""
    settings = (f"with {w.held_names(each.held)}" if each.held else "on average" for each in both)
    text = "; ".join(
        f"{setting}, {f' {beats} '.join(each.names)}" for setting, each in zip(settings, both, strict=True)
    )
    return f"{text[0].upper()}{text[1:]}."
