"""What `evals gate` is asked to check, resolved against the plan, and its rulings."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from evals_dagster.analysis.wording import PASS_RATE, level_name
from evals_dagster.errors import UsageError, suggest
from evals_dagster.execution.options import select_cells
from evals_dagster.spec.cells import SOLO, Cell
from evals_dagster.spec.experiment import AXES
from evals_dagster.spec.plan import Plan


@dataclass(frozen=True)
class Matchup:
    """That `level` is better than `other`, or else no worse."""

    axis: str
    level: str
    other: str
    better: bool

    @property
    def names(self) -> tuple[str, str]:
        return level_name(self.axis, self.level), level_name(self.axis, self.other)


@dataclass(frozen=True)
class Bound:
    """That each variant's metric is at most `value`, or else at least."""

    metric: str
    value: float
    at_most: bool


@dataclass(frozen=True, eq=False)
class Claims:
    cells: Sequence[Cell]
    """Those of the plan that the filters choose."""
    modes: Sequence[str]
    strict: bool
    bounds: Sequence[Bound]
    confident: bool
    matchups: Sequence[Matchup]
    metrics: Sequence[str]
    """What the matchups and the baseline go by."""
    rater: str | None
    has_baseline: bool
    margin: float | None
    relative_margin: float | None
    categories: Sequence[tuple[str, str]]
    """A group and a level of it. If there are any, the claims must hold within each."""
    allow_incomplete: bool
    max_age: timedelta | None


@dataclass(frozen=True)
class Ruling:
    claim: str
    holds: bool
    detail: str


def claims_of(
    plan: Plan,
    *,
    modes: Sequence[str] = (),
    strict: bool = False,
    min_pass_rate: float | None = None,
    most: Sequence[str] = (),
    least: Sequence[str] = (),
    confident: bool = False,
    better: Sequence[tuple[str, str]] = (),
    no_worse: Sequence[tuple[str, str]] = (),
    metrics: Sequence[str] = (),
    rater: str | None = None,
    has_baseline: bool = False,
    margin: float | None = None,
    relative_margin: float | None = None,
    filters: Sequence[str] = (),
    groups: Sequence[str] = (),
    allow_incomplete: bool = False,
    max_age: str | None = None,
) -> Claims:
    """From the options of `evals gate`. Raises UsageError if they do not fit the plan, or each other."""
    cells = select_cells(plan, filters)
    if narrow := [text for text in filters if text.partition("=")[0].strip() not in (*AXES, "task")]:
        raise UsageError(
            f"--filter {narrow[0]}: a gate counts every repetition; filter by task or by an axis"
        )
    if min_pass_rate is not None and not 0 <= min_pass_rate <= 1:
        raise UsageError("--min-pass-rate: give a fraction from 0 to 1, such as 0.8 for 80%")
    for option, size in (("--margin", margin), ("--relative-margin", relative_margin)):
        if size is not None and not 0 <= size < math.inf:
            raise UsageError(f"{option}: give a number from 0 up, such as 0.05")
    matchups = [matchup(cells, names, better=True) for names in better]
    matchups += [matchup(cells, names, better=False) for names in no_worse]
    check_agents(plan, matchups)
    bounds = [] if min_pass_rate is None else [Bound(PASS_RATE, min_pass_rate, at_most=False)]
    bounds += [bound(text, at_most=True) for text in most] + [bound(text, at_most=False) for text in least]
    races = modes or strict or not (matchups or has_baseline or bounds)
    raced = raced_modes(cells, modes) if races else []
    if races and not raced:
        remedy = (
            "leave out --strict"
            if strict
            else "give --min-pass-rate, --max, --better, --no-worse or --baseline"
        )
        raise UsageError(f"nothing to check: there is no mode to compare with Solo; {remedy}")
    if rater:
        check_rater(plan, rater)
    claims = Claims(
        cells=cells,
        modes=raced,
        strict=strict,
        bounds=bounds,
        confident=confident,
        matchups=matchups,
        metrics=list(dict.fromkeys(metrics)) or [PASS_RATE],
        rater=rater,
        has_baseline=has_baseline,
        margin=margin,
        relative_margin=relative_margin,
        categories=categories(cells, groups),
        allow_incomplete=allow_incomplete,
        max_age=age(max_age) if max_age else None,
    )
    check_options(claims)
    return claims


def bound(text: str, *, at_most: bool) -> Bound:
    name, _, figure = (part.strip() for part in text.rpartition("="))
    with suppress(ValueError):
        value = float(figure.removesuffix("%").removeprefix("$")) / (100 if figure.endswith("%") else 1)
        if name and math.isfinite(value):
            return Bound(name, value, at_most)
    raise UsageError(
        f"--{'max' if at_most else 'min'} {text}: write METRIC=NUMBER, such as seconds=2.5 or wer=10%"
    )


def age(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhd])", text.strip().lower())):
        raise UsageError(f"--max-age {text}: write a number and s, m, h or d, such as 30m or 7d")
    return timedelta(seconds=float(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[found[2]])


def categories(cells: Sequence[Cell], given: Sequence[str]) -> list[tuple[str, str]]:
    """Each is GROUP=LEVEL, or a group for all of its levels."""
    known = list(dict.fromkeys(each for cell in cells for each in cell.task.categories))
    found = []
    for text in given:
        group, _, level = (part.strip() for part in text.partition("="))
        if not (levels := [name for each, name in known if each == group]):
            hint = suggest(group, {each for each, _ in known}) if known else "give the task file `groups`"
            raise UsageError(f'--group {text}: no selected task has the group "{group}"; {hint}')
        if level and level not in levels:
            raise UsageError(f'--group {text}: no selected task is in "{level}"; {suggest(level, levels)}')
        found += [(group, name) for name in levels if level in ("", name)]
    return list(dict.fromkeys(found))


def matchup(cells: Sequence[Cell], names: tuple[str, str], *, better: bool) -> Matchup:
    """Each name is a level, or axis=level where two axes have the same levels."""
    option = f"--{'better' if better else 'no-worse'} {' '.join(names)}"
    known = {
        (str(axis), level) for variant in {c.variant for c in cells} for axis, level in variant.levels.items()
    }
    meanings = []
    for name in names:
        meanings.append({axis: level for axis, level in known if name in (level, f"{axis}={level}")})
        if not meanings[-1]:
            hint = suggest(name, {level for _, level in known})
            raise UsageError(f'{option}: no selected variant has the level "{name}"; {hint}')
    first, second = meanings
    axes = [axis for axis in AXES if axis in first and axis in second and first[axis] != second[axis]]
    if not axes:
        raise UsageError(f"{option}: name two different levels of one axis, such as two agents")
    if len(axes) > 1:
        raise UsageError(f"{option}: {' and '.join(axes)} both have these levels; write {axes[0]}={names[0]}")
    return Matchup(axes[0], first[axes[0]], second[axes[0]], better)


def check_options(claims: Claims) -> None:
    """Refuses an option that would be ignored, or that the others leave with no meaning."""
    compares = claims.matchups or claims.has_baseline
    allows_loss = claims.has_baseline or any(not each.better for each in claims.matchups)
    by_metric, margin, share = set(claims.metrics) - {PASS_RATE}, claims.margin, claims.relative_margin
    rated = [
        *(claims.metrics if compares and not claims.rater else ()),
        *(each.metric for each in claims.bounds),
    ]
    for is_wrong, problem in (
        (claims.rater and not claims.matchups, "--by decides --better and --no-worse; give one of them"),
        (claims.rater and by_metric, "--by and --metric each say what decides; give one of them"),
        (
            by_metric and not compares,
            "--metric decides --better, --no-worse and --baseline; give one, or use --max",
        ),
        (
            margin is not None and not allows_loss,
            "--margin applies only to --no-worse and --baseline; give one of them",
        ),
        (
            share is not None and not allows_loss,
            "--relative-margin applies only to --no-worse and --baseline; give one of them",
        ),
        (share is not None and margin is not None, "give --margin or --relative-margin, and not both"),
        (
            share is not None and PASS_RATE in claims.metrics,
            "--relative-margin needs --metric; a pass rate takes --margin",
        ),
        (
            margin is not None and len(claims.metrics) > 1,
            "--margin is in one metric's units; run a gate for each",
        ),
        (
            (margin or 0) > 1 and not by_metric,
            "--margin: give a fraction from 0 to 1, such as 0.05 for 5 points",
        ),
        (
            claims.confident and not claims.bounds,
            "--confident applies only to --max, --min and --min-pass-rate; give one of them",
        ),
        (
            (claims.modes or PASS_RATE in rated) and not any(cell.task.is_scored for cell in claims.cells),
            "no task is scored; give the tasks a check, or gate on a --metric, or on votes with --by",
        ),
    ):
        if is_wrong:
            raise UsageError(problem)


def check_agents(plan: Plan, matchups: Sequence[Matchup]) -> None:
    """A misspelt name makes an agent a mere label, and the gate would pass a prompt that was never sent."""
    unused = sorted(plan.agents.keys() - set(plan.experiment.matrix.agent))
    compared = {name for each in matchups if each.axis == "agent" for name in (each.level, each.other)}
    if unused and (bare := sorted(compared - plan.agents.keys() - {"default"})):
        raise UsageError(
            f'the agent "{bare[0]}" has no instructions, and those of "{unused[0]}" were never sent; '
            "give them one name under `agents` and in matrix.agent, or remove the unused entry"
        )


def raced_modes(cells: Sequence[Cell], named: Sequence[str]) -> list[str]:
    """Those named, or else every one but Solo."""
    modes = list(dict.fromkeys(cell.variant.mode.name for cell in cells if cell.variant.mode.name != SOLO))
    for name in named:
        if name not in modes:
            raise UsageError(f"--mode {name}: no such mode to compare with Solo; {suggest(name, modes)}")
    return list(named) or modes


def check_rater(plan: Plan, rater: str) -> None:
    raters = ["human", *(["judges"] if plan.judges else []), *(judge.id for judge in plan.judges)]
    if rater not in raters:
        raise UsageError(f"--by {rater}: no such rater; {suggest(rater, raters)}")
