"""results.json. The statistics in it are the models of `stats.records`."""

from dataclasses import dataclass, field
from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from evals_dagster.analysis.causes import CauseCount
from evals_dagster.analysis.explanations import Explained
from evals_dagster.analysis.scorer_audit import LabelsUsed, ScorerAudit
from evals_dagster.analysis.suspects.records import Suspect, WithoutSuspects
from evals_dagster.blame import Cause
from evals_dagster.stats.mode_records import Capability, ComputeMatched
from evals_dagster.stats.records import (
    AxisDifference,
    Entry,
    Figure,
    FlakyTask,
    GroupDifference,
    GroupEntry,
    Interval,
    Labelled,
    MetricDifference,
    Ranking,
    Variant,
    VariantEntry,
)
from evals_dagster.stats.vote_records import Agreement, HeadToHead, JudgeAudit, Strength, WinRate

CellStatus = Literal["pass", "fail", "unscored", "invalid", "ungraded", "missing"]


class JudgeEntry(JudgeAudit):
    model: str
    rubric_version: str
    unreachable: int = Field(description="Infrastructure failures, which are in no figure of the judge's.")
    missing: int = Field(description="Comparable pairs with no verdict, the unreachable included.")


class Score(Entry):
    value: Figure
    max: Figure


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportedCell:  # Not a model, which would take several times the memory for every cell.
    model: str
    thinking: str
    agent: str
    mode: str
    cell_id: str
    task: str
    repetition: int
    status: CellStatus
    stub: bool = False
    refused: bool = False
    failure_class: str | None = None
    agent_status: str | None = None
    failure_cause: Annotated[Cause | None, Field(exclude_if=not_)] = None
    cause: Annotated[str | None, Field(exclude_if=not_, description="Why it failed or is invalid.")] = None
    error: str | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    metrics: Annotated[dict[str, Figure], Field(description="Those that its scorers gave.")] = field(
        default_factory=dict
    )
    tokens: int | None = None
    cost_usd: Figure | None = None
    seconds: Figure | None = None
    retries: int = 0
    tries: int = 0

    @property
    def variant(self) -> Variant:
        return Variant(self.model, self.thinking, self.agent, self.mode)


class Counts(Entry):
    tasks: int
    variants: int
    cells: int = Field(description="As planned: passed, failed, unscored, invalid and missing together.")
    passed: int
    failed: int
    unscored: int
    invalid: int
    missing: int = Field(description="Never run, stale, or awaiting grading.")
    stub: int = Field(description="Cells of any status that no model made.")
    refused: int = 0
    redrawn: int = Field(
        0, description="Cells and verdicts that replaced an earlier result for the same question."
    )
    versions: int = Field(
        1, description="How many versions of the run, with different results, have seen its tasks."
    )
    pairs: int
    verdicts: int
    stub_verdicts: int
    preferences: int
    raters: int


class ClaimBoundary(Entry):
    level: Literal["development evidence", "preregistered evidence"]
    lacking: list[str]
    lock_digest: str | None


class Notice(Entry):
    kind: str
    message: str


class Finding(Entry):
    about: Literal["pass_rate", "metric", "compute_matched", "preference", "labels", "run"]
    claim: str
    support: str = ""


class AgentSetting(Entry):
    """One in which the agents differ. Of a long text, only the part that differs is kept."""

    setting: str
    values: dict[str, str | None] = Field(description="By agent; None if it leaves this alone.")


class Settled(Entry):
    """Two variants by label, and which of them the stopping rule found better."""

    first: str
    second: str
    finding: Literal["open", "first", "second", "within"]
    tasks: int


class Dropped(Labelled):
    tasks: int


class Glance(Entry):
    tasks: int
    delta: Figure
    ci: Interval


class Stopped(Entry):
    why: Literal["decided", "dropped"] = Field(description="`dropped` if only some variants were stopped.")
    tasks: int
    planned_tasks: int
    metric: str
    margin: Figure
    comparisons: list[Settled]
    dropped: list[Dropped]
    cells_saved: int
    tokens_saved: Figure | None = Field(description="Estimated from the cells that ran, as is the cost.")
    cost_saved_usd: Figure | None
    course: list[Glance] = Field(description="The lead in the first of `comparisons`, as its tasks came in.")


class Route(Entry):
    model: str
    served: list[str] = Field(description="The ids in the provider's replies to cells.")
    provider: str
    runner: str
    api: str | None
    base_url: str | None


class Isolation(Entry):
    isolation: str
    image: str | None
    digest: str | None
    runtime: str | None
    network: str | None
    sandbox: str | None
    cells: int


class Spending(Entry):
    """The sums leave out what is unknown, which is counted beside them."""

    records: int
    tokens: int | None
    cost_usd: Figure | None
    unknown_tokens: int
    unknown_cost: int


class Paid(Entry):
    """The calls that one model was sent in one role, whatever became of them. 0.1.0 recorded neither name."""

    role: str | None
    model: str | None
    spending: Spending
    discarded: Spending
    """Those of them whose reply was thrown away, as before a retry."""
    estimated: Spending | None = Field(None, exclude_if=not_)
    """Those of them that ended before the provider gave its counts."""


class Provenance(Entry):
    run_ids: list[str]
    started_at: str | None
    finished_at: str | None
    harness_versions: list[str]
    git_commits: list[str]
    datasets: list[str] = Field([], exclude_if=not_)
    """Those on Hugging Face, as hf://datasets/OWNER/NAME@COMMIT."""
    machines: list[str]
    commands: list[str]
    routes: list[Route]
    isolation: list[Isolation]
    cell_spending: Spending
    judge_spending: Spending
    total_spending: Spending | None = None
    """From the ledger, where a record is one call. It is all that the run id has paid for."""
    paid: list[Paid] = []
    estimated_spending: Spending | None = Field(None, exclude_if=not_)
    """The part of `total_spending` that is an estimate."""


class Reduction(Entry):
    """results.json"""

    schema_version: Literal[2] = 2
    rules: int = 1
    experiment: str
    question: str | None
    answer: str
    findings: list[Finding]
    stub: bool = Field(description="True if no model made any cell, so that no figure here means anything.")
    claim_boundary: ClaimBoundary
    warnings: list[Notice]
    counts: Counts
    stopped: Stopped | None = None
    variants: list[VariantEntry]
    graders: list[str] = Field([], description="The models whose grading decides whether a cell passes.")
    labels: LabelsUsed | None = Field(
        None, description="Whose labels `scorer_audit` and the corrections use."
    )
    scorer_audit: list[ScorerAudit] = []
    agents: list[AgentSetting] = []
    methods: dict[str, list[str]] = Field({}, description="By metric, each way in which it was computed.")
    rankings: list[Ranking] = []
    differences: list[AxisDifference]
    variant_differences: list[AxisDifference]
    metric_differences: list[MetricDifference] = []
    groups: list[GroupEntry] = []
    group_differences: list[GroupDifference] = []
    compute_matched: list[ComputeMatched]
    capabilities: list[Capability]
    win_rates: list[WinRate]
    head_to_head: list[HeadToHead]
    variant_head_to_head: list[HeadToHead] = []
    strengths: list[Strength]
    judges: list[JudgeEntry]
    agreements: list[Agreement]
    flaky_tasks: list[FlakyTask]
    causes: list[CauseCount] = []
    explanations: list[Explained] = []
    suspects: list[Suspect] = []
    without_suspects: WithoutSuspects | None = None
    provenance: Provenance
    cells: list[ReportedCell]

    @property
    def corrected_by(self) -> LabelsUsed | None:
        """None if the pass rates are the scorers' own."""
        return self.labels if self.labels and self.labels.correct_rates else None
