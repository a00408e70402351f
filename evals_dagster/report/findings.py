"""The answer to the research question, in plain sentences that say no more than the statistics do.

Nothing here goes by a variant's name: equals come in the order of what they spend, and then of the matrix.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evals_dagster.analysis import wording as w
from evals_dagster.blame import explain_invalid
from evals_dagster.report.label_sections import label_findings
from evals_dagster.report.leaders import Leader, finished_tasks, shortfall
from evals_dagster.report.model import Finding, Reduction
from evals_dagster.report.reversals import Lead, Leads, depends_on, told
from evals_dagster.report.stopping import stop_findings
from evals_dagster.spec.experiment import JUDGES
from evals_dagster.stats.mode_records import ComputeMatched
from evals_dagster.stats.records import Variant

_METRICS_TOLD = 3


def findings(reduction: Reduction) -> tuple[list[Finding], list[Finding]]:
    """Those that make the answer, and further ones. Preferences are the answer only where no score is."""
    counts = reduction.counts
    if reduction.stub:
        return [Finding(about="run", claim="No finding: this is a stub run, and no model was called.")], []
    if counts.passed + counts.failed + counts.unscored == 0:
        why = explain_invalid(cell.failure_cause for cell in reduction.cells if cell.status == "invalid")
        if ungraded := sum(cell.status == "ungraded" for cell in reduction.cells):
            support = " ".join([f"`evals grade` scores the {w.count(ungraded, 'ungraded answer')}.", *why])
            return [Finding(about="run", claim="No finding yet: no cell is graded.", support=support)], []
        return [
            Finding(about="run", claim="No finding yet: no cell has a result.", support=" ".join(why))
        ], []
    finished = finished_tasks(reduction)
    answer = list(_races(reduction))
    further: list[Finding] = []
    # Beside a race, one Solo variant's own rate is no finding.
    rankings = [
        each for each in reduction.rankings[: _METRICS_TOLD + 1] if len(each.standings) > bool(answer)
    ]
    if stopped := reduction.stopped:
        # The rule's own metric decides, and another may have an interval that does not hold under stopping.
        rankings = [each for each in rankings if each.metric in (stopped.metric, w.PASS_RATE)]
    leaders = [Leader(reduction, ranking, finished) for ranking in rankings]
    # A later metric breaks a tie, but must not settle what invalid cells leave open.
    settling = (
        leader
        for ranking, leader in zip(rankings, leaders, strict=True)
        if (leader.is_decided or leader.is_in_doubt) and not _repeats_passing(reduction, ranking.metric)
    )
    deciding = next(settling, leaders[0] if leaders else None)
    if reduction.corrected_by and rankings and rankings[0].metric == w.PASS_RATE:
        # Nor must a scorer's own metric settle what its corrected verdicts leave open.
        deciding = leaders[0]
    for ranking, leader in zip(rankings, leaders, strict=True):
        (answer if leader in (leaders[0], deciding) else further).append(
            leader.finding(picks=leader is deciding)
        )
        if ranking.metric == w.PASS_RATE:
            reversals, averages = _axes(reduction)
            answer += reversals
            (further if leader.is_decided else answer).extend(averages)
    by_votes = reduction.stopped and reduction.stopped.metric == JUDGES
    (further if answer and not by_votes else answer).extend(list(_preferences(reduction)))
    answer += label_findings(reduction)
    if not answer:
        remedy = "Give the tasks a check, or compare variants with `evals judge` or `evals prefer`."
        answer = [
            Finding(about="run", claim="No finding yet: no cell is scored or compared.", support=remedy)
        ]
    answer += [*stop_findings(reduction), *shortfall(reduction, finished)]
    if counts.redrawn:
        remedy = "The earlier results are in history/. Use a new --run-id for a run with no reruns."
        answer.append(Finding(about="run", claim=w.from_reruns(counts.redrawn), support=remedy))
    return answer, further


def _repeats_passing(reduction: Reduction, metric: str) -> bool:
    """Whether it is only the pass or fail of some tasks, which cannot settle what all of them leave open."""
    if metric == w.PASS_RATE or (reduction.stopped and reduction.stopped.metric == metric):
        return False
    cells = [cell for cell in reduction.cells if metric in cell.metrics]
    return bool(cells) and all(
        cell.metrics[metric] == {"pass": 1, "fail": 0}.get(cell.status) for cell in cells
    )


def _axes(reduction: Reduction) -> tuple[list[Finding], list[Finding]]:
    """Where several axes vary: the reversals, and what holds on average for the axes that have none."""
    leads, reversals, averages = Leads(reduction), [], []
    for axis in Variant._fields[:-1] if reduction.variant_differences else ():
        if both := leads.reversal_on(axis):
            claim = f"Which {w.PLURALS[axis][:-1]} is better depends on {depends_on(both)}."
            reversals.append(
                Finding(about="pass_rate", claim=claim, support=told(both, "passes more often than"))
            )
        elif won := _most_wins([each for each in leads.pooled if each.axis == axis and each.decided]):
            beaten = w.listed(each.names[1] for each in won)
            claim = f"{_averaged(reduction, axis)}{won[0].names[0]} passes more often than {beaten}"
            averages.append(Finding(about="pass_rate", claim=f"{claim}{_exceptions(leads, won)}."))
    return reversals, averages


def _most_wins(decided: Sequence[Lead]) -> list[Lead]:
    by_winner = defaultdict(list)
    for each in decided:
        by_winner[each.ahead].append(each)
    return max(by_winner.values(), key=len, default=[])


def _averaged(reduction: Reduction, axis: str) -> str:
    others = [name for name in w.varying([each.variant for each in reduction.variants]) if name != axis]
    return f"Averaged over the {w.listed(w.PLURALS[name] for name in others)}, " if others else ""


def _exceptions(leads: Leads, won: Sequence[Lead]) -> str:
    settings = dict.fromkeys(w.held_names(other.held) for each in won for other in leads.against(each))
    return f", though not always with {w.listed(settings, 3)}" if settings else ""


def ranked_races(reduction: Reduction) -> list[ComputeMatched]:
    """Furthest ahead of Solo first."""
    place = {each.variant: index for index, each in enumerate(reduction.variants)}
    return sorted(
        reduction.compute_matched, key=lambda r: (r.delta is None, -(r.delta or 0), place[r.variant])
    )


def _races(reduction: Reduction) -> Iterator[Finding]:
    if not (races := ranked_races(reduction)):
        return
    # A mode whose verdict is the same with every model, thinking level and agent goes by its name alone.
    mixed = {
        race.mode
        for race in races
        for other in races
        if race.mode == other.mode and race.verdict != other.verdict
    }
    named = {
        verdict: list(
            dict.fromkeys(r.label if r.mode in mixed else r.mode for r in races if r.verdict == verdict)
        )
        for verdict in ("justified", "not_justified", "inconclusive")
    }
    parts = [
        f"{w.listed(names)} {verbs[len(names) > 1]}"
        for names, verbs in (
            (named["justified"], ("beats Solo", "beat Solo")),
            (named["not_justified"], ("does worse than Solo", "do worse than Solo")),
            (named["inconclusive"], ("is not shown to beat Solo", "are not shown to beat Solo")),
        )
        if names
    ]
    claim = f"At equal tokens, {'; '.join(parts)}."
    if early := [race.label for race in races if race.early_stopping_may_explain]:
        claim += f" A Solo that simply retries until it passes may do as well as {w.listed(early)}."
    best = next((race for race in races if race.verdict == "justified"), None)
    if best and best.ci and best.delta is not None:
        lead = f"{w.points(best.delta)} points (95% interval {w.points_span(best.ci)}) on {w.count(best.n, best.unit)}"
        support = f"{best.label} gains most over Solo: {lead}, for {w.number(best.k, 1)} times its tokens."
    elif blocked := next(
        (race for race in races if race.verdict == "inconclusive" and race.ci is None), None
    ):
        support = f"{blocked.label}: {blocked.reason}"
    elif doubted := next((race for race in races if race.rests_on_invalid or race.rests_on_scorer), None):
        support = f"{doubted.label}: {doubted.reason}"
    else:
        support = "Stay with Solo: no mode is shown to be worth its extra tokens."
    yield Finding(about="compute_matched", claim=claim, support=support)


def _preferences(reduction: Reduction) -> Iterator[Finding]:
    judges = [judge for judge in reduction.judges if judge.verdicts]
    flagged = [judge.id for judge in judges if judge.flags]
    yield from _rater(reduction, "human", "People prefer", "for people")
    if not flagged:
        if len(judges) == 1:
            yield from _rater(reduction, "judges", "The judge prefers", "for the judge")
        else:
            yield from _rater(reduction, "judges", "The judges prefer", "for the judges")
        return
    for judge in judges:
        if not judge.flags:
            yield from _rater(reduction, judge.id, f"Judge {judge.id} prefers", f"for judge {judge.id}")
    yield Finding(
        about="preference",
        claim=f"No conclusion is drawn from {'judge' if len(flagged) == 1 else 'judges'} {w.listed(flagged)}.",
        support="The judge audit found a problem: see the warnings.",
    )


def _rater(reduction: Reduction, rater: str, prefers: str, to_whom: str) -> Iterator[Finding]:
    leads = Leads(reduction, rater)
    for axis in Variant._fields:
        meetings = {
            frozenset((each.level, each.opponent)): each
            for each in reduction.head_to_head
            if (each.rater, each.axis) == (rater, axis)
        }
        if not meetings:
            continue
        if both := leads.reversal_on(axis):
            claim = f"Which {w.PLURALS[axis][:-1]} is better {to_whom} depends on {depends_on(both)}."
            yield Finding(about="preference", claim=claim, support=told(both, "is preferred to"))
            continue
        rates = [
            r.decisive for r in reduction.win_rates if (r.rater, r.axis, r.metric) == (rater, axis, "overall")
        ]
        levels = [r.level for r in sorted(rates, key=lambda r: (-r.win_rate, leads.place(axis, r.level)))]
        decided = [each for each in leads.pooled if each.axis == axis and each.decided]
        names = [w.level_name(axis, level) for level in levels]
        if won := [each for each in decided if each.ahead == levels[0]]:
            claim = f"{prefers} {names[0]} to {w.listed(each.names[1] for each in won)}"
            if averaged := _averaged(reduction, axis):
                claim = f"{averaged}{claim[0].lower()}{claim[1:]}{_exceptions(leads, won)}"
            if others := [name for name in names[1:] if name not in {each.names[1] for each in won}]:
                claim += f"; it is not shown to be preferred to {w.listed(others)}"
        elif any(each.rests_on_invalid for each in meetings.values()):
            claim = (
                f"Undecided: which {w.PLURALS[axis][:-1]} is better {to_whom} depends on the invalid votes"
            )
        elif decided:
            claim = (
                f"{names[0]} has the best win rate {to_whom}, but is not shown to be preferred to any other"
            )
        else:
            among = f"between {w.listed(names)}" if len(names) == 2 else f"among the {w.PLURALS[axis]}"
            claim = f"There is no detectable difference {among} {to_whom}"
        rival = next(level for level in levels[1:] if frozenset((levels[0], level)) in meetings)
        met = meetings[frozenset((levels[0], rival))].seen_from(levels[0])
        own, met = met, met.decisive
        support = (
            f"{names[0]} against {w.level_name(axis, rival)}: {met.wins:,} won, {met.ties:,} tied and {met.losses:,} "
            f"lost, a {'corrected ' if own.corrected else ''}win rate of {w.percent(met.win_rate)} "
            f"(95% interval {w.span(met.ci)}) on {w.count(met.n, met.unit)}."
        )
        if own.corrected:
            claim += ", once that is corrected by people's preferences"
            people = w.count(own.corrected.preferences, "preference")
            support += f" Without people's {people}, it is {w.percent(own.win_rate)}."
        if met.invalid:
            could_be = w.figure_range(w.PASS_RATE, met)
            support += f" With the {w.count(met.invalid, 'invalid vote')}, it could be {could_be}."
        yield Finding(about="preference", claim=f"{claim}.", support=support)
