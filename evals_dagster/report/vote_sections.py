"""The sections of a report on preferences and judges."""

from collections.abc import Callable, Sequence

from evals_dagster.analysis import wording as w
from evals_dagster.report.model import Reduction
from evals_dagster.report.reversals import Leads, depends_on
from evals_dagster.report.tables import MOST_ROWS, Section, Table, section, table
from evals_dagster.stats.vote_records import HeadToHead, Votes

_RATERS = {"judges": "all judges", "human": "people"}


def vote_sections(reduction: Reduction) -> list[Section]:
    return [*_preferences(reduction), *_judges(reduction)]


def head_to_head_table(reduction: Reduction, meetings: Sequence[HeadToHead], title: str = "") -> Table:
    leads = {rater: Leads(reduction, rater) for rater in {each.rater for each in meetings}}

    def result(h: HeadToHead) -> str:
        if is_flagged(reduction, h.rater):
            return w.NOT_COUNTED
        if h.rests_on_invalid:
            return "depends on invalid votes"
        both = None if h.held else leads[h.rater].reversal(h.axis, h.level, h.opponent)
        return f"depends on {depends_on(both)}" if both else "preferred" if h.significant else "undecided"

    return table(
        (each for each in meetings if is_shown(reduction, each.rater)),
        {
            "Rater": lambda h: rater_name(reduction, h.rater),
            "Level": lambda h: w.level_name(h.axis, h.level),
            "Against": lambda h: w.level_name(h.axis, h.opponent),
            "With": lambda h: w.held_names(h.held),
            **_vote_columns(),
            "Result": result,
        },
        title=title,
        note="The overall preference. Each rater's comparisons are corrected together (Holm)."
        + (
            " A judge's result goes by its win rate as corrected by people's preferences."
            if any(each.corrected for each in meetings)
            else ""
        ),
        folded=bool(title),
        most=MOST_ROWS,
    )


def is_flagged(reduction: Reduction, rater: str) -> bool:
    return any(judge.flags for judge in reduction.judges if rater in (judge.id, "judges"))


def rater_name(reduction: Reduction, rater: str) -> str:
    return _RATERS.get(rater, rater) + (" (flagged)" if is_flagged(reduction, rater) else "")


def is_shown(reduction: Reduction, rater: str) -> bool:
    return rater != "judges" or len(reduction.judges) > 1


def _vote_columns() -> dict[str, Callable[[Votes], str]]:
    return {
        ">Won": lambda v: w.number(v.wins),
        ">Tied": lambda v: w.number(v.ties),
        ">Lost": lambda v: w.number(v.losses),
        ">Win rate": lambda v: w.percent(v.win_rate),
        ">95% interval": lambda v: w.span(v.ci),
        ">Corrected by people": lambda v: w.with_span(c.win_rate, c.ci) if (c := v.corrected) else "",
        ">With invalid votes": lambda v: w.figure_range(w.PASS_RATE, v.decisive),
        ">n": lambda v: w.count(v.n, v.unit),
    }


def _preferences(reduction: Reduction) -> list[Section]:
    by_metric = table(
        (each for each in reduction.win_rates if is_shown(reduction, each.rater)),
        {
            "Rater": lambda r: rater_name(reduction, r.rater),
            "Axis": lambda r: r.axis,
            "Level": lambda r: r.level,
            "Metric": lambda r: r.metric,
            **_vote_columns(),
        },
        title="Win rates by metric, against all other levels",
        folded=True,
        most=MOST_ROWS,
    )
    strengths = table(
        (each for each in reduction.strengths if is_shown(reduction, each.rater)),
        {
            "Rater": lambda s: rater_name(reduction, s.rater),
            "Metric": lambda s: s.metric,
            "Level": lambda s: w.level_name(s.axis, s.level),
            ">Strength": lambda s: f"{s.strength:+.2f}",
            ">95% interval": lambda s: f"{s.ci[0]:+.2f} to {s.ci[1]:+.2f}" if s.ci else w.NOTHING,
            ">n": lambda s: w.count(s.n, s.unit),
        },
        title="Bradley-Terry strengths",
        note="Log-odds of winning against the average level.",
        folded=True,
        most=MOST_ROWS,
    )
    lead = "Blinded comparisons of two cells that differ in one variable. A tie counts as half a win."
    return section(
        "preferences",
        "Preferences",
        lead,
        head_to_head_table(reduction, reduction.head_to_head),
        head_to_head_table(reduction, reduction.variant_head_to_head, "Variant by variant"),
        by_metric,
        strengths,
    )


def _judges(reduction: Reduction) -> list[Section]:
    judges = [judge for judge in reduction.judges if judge.verdicts]
    summary = table(
        judges,
        {
            "Judge": lambda j: j.id,
            "Model": lambda j: j.model,
            ">Verdicts": lambda j: w.number(j.verdicts),
            ">Invalid": lambda j: w.number(j.invalid),
            ">Consistent": lambda j: w.percent(j.position_consistency),
            ">Position bias": lambda j: w.percent(j.position_bias),
            "Flags": lambda j: ", ".join(flag.kind.replace("_", " ") for flag in j.flags) or "none",
        },
        note="A judge with no flag may still be biased: it takes about 6 tasks to detect a bias, and 20 to "
        "detect self-preference.",
    )
    measures = table(
        (
            (judge.id, name, value, fair)
            for judge in judges
            for gap in [judge.self_preference]
            for name, value, fair in (
                ("Same answer in both orders", w.rate(judge.rates.position_consistency), "100%"),
                ("Picks the first response", w.rate(judge.rates.first_position), "50%"),
                ("The longer answer wins", w.rate(judge.rates.longer_wins), "50%, unless longer is better"),
                ("A failing cell beats a passing one", w.rate(judge.rates.prefers_failing), "0%"),
                (
                    "Favours its own model, in points",
                    f"{w.points(gap.delta)} ({w.points_span(gap.ci)}, n={gap.n:,})" if gap else w.NOTHING,
                    "0",
                ),
                ("No usable verdict", w.rate(judge.rates.invalid_rate), "0%"),
            )
            if value != w.NOTHING
        ),
        {
            "Judge": lambda row: row[0],
            "Measure": lambda row: row[1],
            ">Value (95% interval)": lambda row: row[2],
            "A fair judge": lambda row: row[3],
        },
        title="Every measure",
        folded=True,
    )
    agreement = table(
        (each for each in reduction.agreements if is_shown(reduction, each.rater)),
        {
            "Rater": lambda a: "other people" if a.rater == "human" else rater_name(reduction, a.rater),
            "Metric": lambda a: a.metric,
            ">Comparisons": lambda a: w.number(a.comparisons),
            ">With ties": lambda a: w.rate(a.with_ties),
            ">Without ties": lambda a: w.rate(a.without_ties),
            ">Kappa": lambda a: w.number(a.kappa, 2),
        },
        title="Agreement with people",
        note="Agreement between people is the yardstick for a judge.",
    )
    lead = "A judge sees each pair in both orders, and two answers that disagree make a tie."
    return section("judges", "Judge audit", lead, summary, measures, agreement)
