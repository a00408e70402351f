"""What a ranking of whole variants shows: which to pick, how sure that is, on how many tasks, and at what cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

from evals_dagster.analysis import wording as w
from evals_dagster.blame import explain_invalid
from evals_dagster.report.model import Finding, Reduction
from evals_dagster.spec.cells import SOLO
from evals_dagster.stats.records import Gap, Labelled, Metric, Ranking, Standing, Variant, VariantEntry

Finished = Mapping[Variant, Set[str]]
"""The tasks on which each variant has a result."""

_REMEDIES = {
    "missing": "`evals run` runs the remaining {}.",
    "ungraded": "`evals grade` scores the {} still to be graded.",
    "stub": "`evals run` replaces the stubs ({}).",
}
_MOST_NAMED = 3
_WORTH_NAMING = 0.1
"""A saving of less than this share is no reason to pick another variant."""


def finished_tasks(reduction: Reduction) -> Finished:
    found: dict[Variant, set[str]] = {each.variant: set() for each in reduction.variants}
    for cell in reduction.cells:
        if cell.status in ("pass", "fail", "unscored") and not cell.stub:
            found[cell.variant].add(cell.task)
    return found


class Leader:
    def __init__(self, reduction: Reduction, ranking: Ranking, finished: Finished) -> None:
        self._metric, self._better, self._total = ranking.metric, ranking.better, reduction.counts.tasks
        self._entries, self._finished = {each.variant: each for each in reduction.variants}, finished
        self._unfinished = {
            cell.variant for cell in reduction.cells if cell.task not in finished[cell.variant]
        }
        self._first, *self._rest = ranking.standings
        sign = 1 if ranking.better == "higher" else -1
        met = [(each, each.gap) for each in self._rest if each.gap]
        self._beaten = [each for each, gap in met if gap.significant and sign * gap.delta < 0]
        self._level = [each for each, gap in met if gap.delta == 0]
        self._unbeaten = [each for each in self._rest if each not in self._beaten]
        self._is_ahead = len(met) == len(self._rest) and all(sign * gap.delta <= 0 for _, gap in met)
        self._met = met
        # Invalid cells could put these ahead of the first, or show a difference from it.
        self._doubted = [each for each, gap in met if gap.rests_on_invalid or _could_turn(gap, sign)]
        compared = {self._first.variant, *(each.variant for each, _ in met)}
        self._unseen = [
            each
            for each in reduction.variants
            if each.invalid and each.mode == SOLO and each.variant not in compared
        ]
        self._unmeasured = 0 if self._metric == w.PASS_RATE else _unmeasured(reduction, ranking)
        self._noun = "pass rate" if self._metric == w.PASS_RATE else self._metric
        self._beats = (
            "passes more often" if self._metric == w.PASS_RATE else f"has {self._better} {self._metric}"
        )

    @property
    def is_decided(self) -> bool:
        return bool(self._beaten)

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._doubted or self._unseen)

    def finding(self, *, picks: bool) -> Finding:
        """Only one ranking of a report `picks`, so that a reader is given one piece of advice."""
        support = (
            [self._pick(), self._evidence(), self._costs(), self._saving()] if picks else [self._evidence()]
        )
        return Finding(
            about="pass_rate" if self._metric == w.PASS_RATE else "metric",
            claim=f"{self._claim()}.{self._left_out()}",
            support=" ".join(filter(None, support)),
        )

    def _claim(self) -> str:
        name, reach = self._first.label, self._reach()
        if self.is_in_doubt:
            return self._undecided()
        if not self._rest:
            value = w.figure(self._metric, self._first.value)
            said = (
                f"passes {value} of the time"
                if self._metric == w.PASS_RATE
                else f"has {self._metric} {value}"
            )
            could_be, entry = w.figure_range(self._metric, self._own), self._entries[self._first.variant]
            unclear = self._metric == w.PASS_RATE and entry.corrected and entry.corrected.unclear
            doubts = f" ({could_be} with its {w.doubts(entry.invalid, unclear)})" if could_be else ""
            return f"{reach}{name} {said}{doubts}"
        if not self._met:
            return f"No {self._noun} can be compared: {name} shares no task with {_names(self._rest)}"
        beaten = _names(self._beaten)
        if len(self._beaten) > _MOST_NAMED:
            some = f"{len(self._beaten):,}" if self._unbeaten else "each"
            beaten = f"{some} of the other {len(self._rest):,} variants"
        if not self._unbeaten:
            return f"{reach}{name} {self._beats} than {beaten}"
        if len(self._rest) == 1:
            between = f"no detectable difference in {self._noun} between {name} and {self._rest[0].label}"
            return f"{reach}{'there' if reach else 'There'} is {between}"
        if not self._is_ahead:
            lead = f"{reach}{'no' if reach else 'No'} variant is ahead of every other in {self._noun}"
            return f"{lead}, but {name} {self._beats} than {beaten}" if self._beaten else lead
        leads = f"shares the lead with {_names(self._level)}" if self._level else "leads"
        leads += "" if self._metric == w.PASS_RATE else f" on {self._metric}"
        if not self._beaten:
            return f"{reach}{name} {leads}, but is not shown to beat any of the other {len(self._rest):,} variants"
        doubt = [each for each in self._unbeaten if each not in self._level]
        rest = f", but is not shown to beat {_names(doubt)}" if doubt else ""
        return f"{reach}{name} {leads}: it {self._beats} than {beaten}{rest}"

    @property
    def _own(self) -> Metric:
        return self._entries[self._first.variant].figures[self._metric]

    def _left_out(self) -> str:
        if not self._unmeasured:
            return ""
        cells = w.count(self._unmeasured, "cell")
        return f" That leaves out {cells} of {self._first.label} with no {self._metric}, which could be its worst."

    def _undecided(self) -> str:
        name, rivals = self._first.label, _names([*self._doubted, *self._unseen])
        doubts = w.doubts_in(gap for each, gap in self._met if each in self._doubted)
        claim = f"Undecided: how {name} compares with {rivals} in {self._noun} depends on the {doubts}"
        if self._beaten:
            return f"{claim}. Whatever their results, {name} {self._beats} than {_names(self._beaten)}"
        return claim

    def _reach(self) -> str:
        own = self._finished[self._first.variant]
        shared = {frozenset(own & self._finished[each.variant]) for each, _ in self._met} or {frozenset(own)}
        fewest, most = min(map(len, shared)), max(map(len, shared))
        # What a stopping rule skipped is told apart.
        if self._unfinished.isdisjoint([self._first.variant, *(each.variant for each, _ in self._met)]):
            return ""
        if len(shared) > 1:
            sizes = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
            return f"On the tasks that both sides finished ({sizes} of {self._total:,}), "
        who = {0: "it", 1: "both"}.get(len(self._met), "all")
        return f"On the {fewest:,} of {self._total:,} tasks that {who} finished, "

    def _pick(self) -> str:
        if not self._rest or not self._is_ahead or self.is_in_doubt or self._unmeasured:
            return ""
        among = " among the Solo variants" if any(variant.mode != SOLO for variant in self._entries) else ""
        if not self._unbeaten:
            return f"Pick {self._first.label}{among}."
        return (
            ""
            if self._level
            else f"{self._first.label} is the best guess{among}, but the gap could be chance."
        )

    def _evidence(self) -> str:
        if not self._met:
            own = self._own
            return (
                f"95% interval: {w.figure_span(self._metric, own.ci)} on {w.count(own.n, own.unit)}."
                if own.ci
                else ""
            )
        rival, gap = self._rival
        ours, theirs = (w.figure(self._metric, value) for value in (gap.baseline_value, gap.candidate_value))
        verb = "passes" if self._metric == w.PASS_RATE else f"has {self._metric}"
        lead, more = (
            w.gap(self._metric, gap.turned()),
            w.could_be(self._metric, gap.turned()) or w.needed(gap.need),
        )
        if gap.need and gap.need.unit == "labelled task":
            more = ""  # The finding on labels says how many.
        if gap.labels and not (gap.significant or gap.invalid) and gap.ci[0] * gap.ci[1] > 0:
            more = f"The test is stricter than that interval, since labelling could stop at any time. {more}"
        return f"{self._first.label} {verb} {ours} and {rival.label} {theirs}: {lead}. {more}".strip()

    @property
    def _rival(self) -> tuple[Standing, Gap]:
        """The runner-up, unless the doubt is about another."""
        return next((each for each in self._met if each[0] in self._doubted), self._met[0])

    def _costs(self) -> str:
        ours, *theirs = (
            _spent(self._entries[each.variant])
            for each in ([self._first, self._rival[0]] if self._met else [self._first])
        )
        against = "".join(f", against {text or 'an unknown amount'}" for text in theirs)
        return f"A cell takes {ours}{against}." if ours else ""

    def _saving(self) -> str:
        """Of the variants that may be as good as the leader, the one that spends least."""
        open_gaps: dict[Variant, Gap] = {
            each.variant: gap
            for each, gap in self._met
            if not (gap.significant or gap.invalid or gap.ci == (-1, 1))
        }
        for field, less in (("mean_cost_usd", "costs {} less"), ("mean_tokens", "takes {} fewer tokens")):
            spent = {v: getattr(self._entries[v], field) for v in (self._first.variant, *open_gaps)}
            if None in spent.values() or not spent[self._first.variant]:
                continue
            cheapest = min(spent, key=spent.__getitem__)
            if (saved := 1 - spent[cheapest] / spent[self._first.variant]) < _WORTH_NAMING:
                return ""
            low, high = open_gaps[cheapest].ci
            worst = w.change(self._metric, max(-low if self._better == "higher" else high, 0)).lstrip("+")
            return (
                f"{self._entries[cheapest].label} {less.format(w.percent(saved))} and is not shown to be worse, "
                f"though it could be {worst}{' points' if self._metric == w.PASS_RATE else ''} behind."
            )
        return ""


def _unmeasured(reduction: Reduction, ranking: Ranking) -> int:
    """How many of the leader's cells lack the metric, on tasks where other cells have it."""
    measured = {cell.task for cell in reduction.cells if ranking.metric in cell.metrics}
    leader = ranking.standings[0].variant
    return sum(
        cell.task in measured and ranking.metric not in cell.metrics and cell.variant == leader
        for cell in reduction.cells
        if cell.status in ("pass", "fail", "unscored") and not cell.stub
    )


def _could_turn(gap: Gap, sign: int) -> bool:
    """Whether the other side would be ahead, if the invalid cells went its way."""
    if gap.range_with_invalid is None:
        return False
    end = gap.range_with_invalid[1 if sign > 0 else 0]
    return end is None or sign * end > 0


def _names(standings: Iterable[Labelled]) -> str:
    return w.listed((each.label for each in standings), _MOST_NAMED)


def _spent(entry: VariantEntry) -> str:
    tokens = None if entry.mean_tokens is None else f"{w.figure('tokens', entry.mean_tokens)} tokens"
    cost = None if entry.mean_cost_usd is None else w.dollars(entry.mean_cost_usd)
    return " and ".join(filter(None, [tokens, cost]))


def shortfall(reduction: Reduction, finished: Finished) -> Sequence[Finding]:
    """Which variants have no result on some task, why cells are invalid, and what mends that."""
    lacking, unfinished = Counter[str](), defaultdict(set)
    for cell in reduction.cells:
        if cell.task not in finished[cell.variant]:
            lacking["stub" if cell.stub else cell.status] += 1
            unfinished[cell.variant].add(cell.task)
    total = reduction.counts.tasks
    by_loss = defaultdict(list)
    for each in reduction.variants:
        if lost := len(unfinished[each.variant]):
            by_loss[lost].append(each.label)
    parts = [
        f"{w.listed(names, 4)} {'has' if len(names) == 1 else 'have'} no result"
        + (f" on {w.count(lost, 'task')}" if lost < total else "")
        for lost, names in sorted(by_loss.items(), reverse=True)
    ]
    if untold := sum(len(by_loss[lost]) for lost in sorted(by_loss, reverse=True)[3:]):
        parts[3:] = [f"{w.count(untold, 'more variant')} on fewer"]
    invalid = [cell for cell in reduction.cells if cell.status == "invalid"]
    if invalid and not parts:
        parts = [f"{w.count(len(invalid), 'cell')} {'is' if len(invalid) == 1 else 'are'} invalid"]
    support = explain_invalid(cell.failure_cause for cell in invalid)
    for status, remedy in _REMEDIES.items():
        if lacking[status]:
            support.append(remedy.format(w.count(lacking[status], "cell")))
    return [Finding(about="run", claim=f"{'; '.join(parts)}.", support=" ".join(support))] if parts else []
