"""What the statistics return, and results.json holds. A figure that cannot be had is None, never 0 or NaN.

Rates are fractions, and `ci` is a 95% interval. A field marked `exclude` serves further computing, and is not stored.
"""

import math
from operator import not_
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

ALPHA = 0.05
Z = 1.959963984540054
MOST_LEVELS = 20
"""Among more than this many, each is compared only with the leader and its neighbours."""
MOST_GROUP_LEVELS = 200
SPENT = ("tokens", "cost", "seconds")
"""The metrics that every cell has."""
# Adding zero turns -0.0, whose sign depends on the order of a sum, into 0.0.
Figure = Annotated[float, PlainSerializer(lambda value: round(value, 6) + 0.0, float)]
Interval = tuple[Figure, Figure]
Extremes = tuple[Figure | None, Figure | None]
"""The least and the most. None where the figure has no bound on that side."""
Unit = Literal["task", "repetition"]
Better = Literal["higher", "lower"] | None


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, from_attributes=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class WithInvalid(Entry):
    """What a figure could be if its invalid cells had a result. Both are None if there is no such cell."""

    range_with_invalid: Extremes | None = Field(
        None, description="With all at their worst, and at their best."
    )
    ci_with_invalid: Extremes | None = Field(None, description="The outer ends of those two intervals.")


class Rate(Entry):
    """A fraction over `n` units. `effective_n` independent coin flips would be as informative."""

    value: Figure | None = None
    ci: Interval | None = None
    n: int = 0
    unit: Unit = "task"
    effective_n: float = Field(0, exclude=True)


class Need(Entry):
    """Roughly how many `more` units would detect a difference of `effect` 80% of the time."""

    more: int
    unit: Unit | Literal["labelled task"]
    effect: Figure


class Labelling(NamedTuple):
    """On each side of a corrected difference, the units that have a label, and the cells that could."""

    labelled: int
    cells: int


def is_none(value: object) -> bool:
    return value is None


class Difference(WithInvalid):
    """Candidate minus baseline. `ci` and `p_value` (two-sided) are for this comparison alone.

    `p_adjusted` and `p_worse` (one-sided: the baseline is better) are Holm-adjusted over the comparisons
    returned with it. `spread` is the standard deviation for one unit.

    `delta` and `ci` leave invalid cells out. The p values hold however those cells are scored.

    With `labels`, it is corrected by them, and its p values hold however people chose when to stop labelling.
    """

    delta: Figure
    ci: Interval
    n: int
    unit: Unit
    p_adjusted: Figure
    significant: bool
    need: Need | None
    invalid: int = Field(0, description="Invalid cells on the tasks that both sides have.")
    rests_on_invalid: bool = Field(False, description="Undecided, but their results could decide it.")
    labels: int | None = Field(None, exclude_if=is_none, description="Those that correct it, on both sides.")
    unclear: int = Field(
        0, exclude_if=not_, description='Those of `invalid` that are labelled "cannot tell".'
    )
    scorer_delta: Figure | None = Field(None, exclude_if=is_none, description="Before it was corrected.")
    labelling: Labelling | None = Field(None, exclude=True)
    sure_floor: float | None = Field(None, exclude=True)
    """Of a corrected difference: a lower bound that holds whenever people stop labelling."""
    p_value: float = Field(1, exclude=True)
    p_worse: float = Field(1, exclude=True)
    standard_error: float = Field(0, exclude=True)
    spread: float = Field(0, exclude=True)
    is_sequential: bool = Field(False, exclude=True)
    moments: tuple[float, ...] = Field((), exclude=True)
    """The means of the paired differences to the powers 1 to 4."""
    worst: "Difference | None" = Field(None, exclude=True)
    """With each invalid cell scored against the candidate. None if there is none, or no worst score."""
    p_least: float = Field(1, exclude=True)
    """The least `p_value` that scoring the invalid cells, or leaving them out, gives."""
    p_worse_least: float = Field(1, exclude=True)
    """Likewise for `p_worse`."""

    def turned(self) -> Self:
        """Baseline minus candidate, for its size and intervals."""
        ranges = {name: _negated(getattr(self, name)) for name in ("ci", *WithInvalid.model_fields)}
        return self.but(delta=-self.delta, scorer_delta=self.scorer_delta and -self.scorer_delta, **ranges)

    @property
    def baseline_better(self) -> bool:
        """Whether the baseline is better, by a one-sided test at 5% after correction."""
        return self.p_worse < ALPHA

    @property
    def p_loss(self) -> float:
        """As `p_worse`, but with the invalid cells scored against the candidate."""
        return min(self.p_worse_least, self.p_worse)

    @property
    def floor(self) -> float:
        """The least that the difference can be, allowing for tasks lost outright that the suite missed."""
        if self.sure_floor is not None:
            return self.sure_floor
        if self.unit != "task" or self.delta <= -1 or self.is_sequential:
            return self.ci[0]
        return min(score_bound(self.delta, self.spread, self.n), self.ci[0])


def _negated(ends: Extremes | None) -> Extremes | None:
    if ends is None:
        return None
    low, high = ends
    return None if high is None else -high, None if low is None else -low


def score_bound(delta: float, spread: float, n: int) -> float:
    """A lower bound for a mean of `n` differences from -1 to 1.

    A t interval knows only the spread that it saw. This takes the spread that there would be at the bound, if
    tasks lost outright made up the gap. With no difference on any task it is Wilson's bound.
    """
    if delta <= -1:
        return -1
    variance = spread**2 * (n - 1) / n
    growth = (1 - variance - delta**2) / (1 + delta) + 2 * delta
    # Solves n * gap^2 = Z^2 * (variance + growth * gap - gap^2).
    size, linear = n + Z**2, Z**2 * growth
    return max(delta - (linear + math.sqrt(linear**2 + 4 * size * Z**2 * variance)) / (2 * size), -1)


class Variant(NamedTuple):
    """One level on each axis."""

    model: str
    thinking: str
    agent: str
    mode: str


class Levels(Entry):
    model: str
    thinking: str
    agent: str
    mode: str

    @property
    def variant(self) -> Variant:
        return Variant(self.model, self.thinking, self.agent, self.mode)


class Labelled(Levels):
    label: str = Field("", description="The levels that tell this variant from the others.")


class CurvePoint(Entry):
    """Solo with up to `attempts` attempts: mean tokens paying for all, or stopping at a pass."""

    attempts: int
    pass_rate: Figure
    tokens: Figure
    tokens_retrying: Figure


class Metric(WithInvalid):
    """A mean over `n` units or, if `pooled`, a ratio of sums. `value` is None if any cell's is unknown."""

    value: Figure | None = None
    ci: Interval | None = None
    n: int = 0
    unit: Unit = "task"
    better: Better = None
    pooled: bool = False
    over_all_cells: bool = Field(
        False, exclude_if=lambda value: not value, description="One of a task's `figures`, and so no mean."
    )


class Corrected(WithInvalid):
    """The share of answers that the raters would pass, estimated from their labels and the scorer's verdicts.

    Its range and interval "with invalid" also cover the labels that say "cannot tell".
    """

    pass_rate: Figure
    ci: Interval
    labels: int = Field(description="Cells of the random queue that have a verdict from a rater.")
    unclear: int = Field(0, description="Further ones, which the raters could not decide.")
    n: int
    unit: Unit

    @property
    def metric(self) -> Metric:
        shared = self.model_dump(include={"n", "unit"})
        ends = {name: getattr(self, name) for name in ("ci", *WithInvalid.model_fields)}
        return Metric(value=self.pass_rate, better="higher", **shared, **ends)


class VariantEntry(WithInvalid, Labelled):
    """`tasks` and `cells` count every status, and rates use pass and fail. A mean is None if any part is unknown."""

    tasks: int = 0
    cells: int = 0
    passed: int = 0
    failed: int = 0
    unscored: int = 0
    invalid: int = 0
    missing: int = Field(0, description="Never run, stale, or awaiting grading.")
    stub: int = Field(0, description="Stub cells that are left out, since the run has real ones.")
    refused: int = Field(0, description="Cells in which the model or its provider's filter refused.")
    tool_errors: int = Field(0, description="Calls of a toolbox that got an error as their result.")
    pass_rate: Figure | None = Field(None, description="As the scorers say.")
    ci: Interval | None = None
    n: int = 0
    unit: Unit = "task"
    corrected: Corrected | None = Field(None, description="Null without labels.")
    pass_at_k: dict[str, Figure] = {}
    pass_at_k_ci: dict[str, Interval] = {}
    pass_hat_k: dict[str, Figure] = {}
    pass_hat_k_ci: dict[str, Interval] = {}
    mean_tokens: Figure | None = None
    mean_cost_usd: Figure | None = None
    mean_seconds: Figure | None = None
    mean_scores: dict[str, Figure] = Field({}, description="Each as a share of its maximum.")
    solo_curve: list[CurvePoint] = []
    metrics: dict[str, Metric] = {}

    @property
    def figures(self) -> dict[str, Metric]:
        """Its `rate`, as one more metric, and its metrics."""
        return {"pass_rate": self.rate} | self.metrics

    @property
    def rate(self) -> Metric:
        """The pass rate that conclusions go by: the corrected one, if there are labels."""
        return self.corrected.metric if self.corrected else self.scorer_rate

    @property
    def scorer_rate(self) -> Metric:
        shared = {name: getattr(self, name) for name in ("ci", "n", "unit", *WithInvalid.model_fields)}
        return Metric(value=self.pass_rate, better="higher", **shared)


class Paired(Difference):
    """Two sides on the tasks that both scored, and on how many of them the candidate's rate moved."""

    baseline_rate: Figure
    candidate_rate: Figure
    improved: int
    regressed: int


class Gap(Difference):
    """Two sides' values of a metric, on the tasks that both have."""

    baseline_value: Figure
    candidate_value: Figure


class TaskChange(Entry):
    """One task's rate or metric on two sides."""

    task: str
    baseline_value: Figure
    candidate_value: Figure


class Contrast(Entry):
    """Two levels of one axis."""

    axis: str
    baseline: str
    candidate: str
    held: dict[str, str] = Field(description="The other varying axes' levels; empty when pooled over them.")


class AxisDifference(Paired, Contrast):
    pass


class MetricDifference(Gap, Contrast):
    metric: str
    better: Better


class GroupEntry(WithInvalid, Labelled):
    """One variant on the tasks of one `level` of a `group`, such as the topic "algebra"."""

    group: str
    level: str
    tasks: int
    pass_rate: Figure | None
    ci: Interval | None
    n: int
    unit: Unit
    corrected: Corrected | None = Field(None, exclude_if=is_none)
    metrics: dict[str, Metric]


class GroupDifference(AxisDifference):
    group: str
    level: str


class Standing(Labelled):
    value: Figure = Field(description="On its own tasks.")
    gap: Gap | None = Field(description="It minus the leader. None for the leader, or if they share no task.")


class Ranking(Entry):
    metric: str = Field(description="`pass_rate`, or a scorer's metric.")
    better: Better
    standings: list[Standing] = Field(description="Best first.")


class FlakyTask(Labelled):
    task: str
    passes: int
    trials: int
