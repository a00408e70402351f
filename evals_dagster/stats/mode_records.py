"""What the statistics of modes against Solo return, under the conventions of `records`."""

from operator import not_
from typing import Literal

from pydantic import Field

from evals_dagster.stats.records import Difference, Entry, Figure, Interval, Labelled, Rate, Unit, WithInvalid

Verdict = Literal["justified", "not_justified", "inconclusive"]
Blocker = Literal[
    "unscored",
    "no_shared_tasks",
    "unknown_tokens",
    "lost_trials",
    "too_few_solo_trials",
    "too_few_mode_trials",
]

MIN_TRIALS_VS_RETRY = 3


class Race(Entry):
    """A mode against a Solo that may make `attempts` attempts and then passes at `solo_rate`.

    With a `blocker` the verdict is never `justified`. If the mode outspends all of Solo's trials,
    `solo_rate` and `attempts` are None, and `difference` is from that cheaper Solo. More attempts
    can only help Solo, so trailing it there is trailing it at equal tokens too.
    """

    attempts: float | None = None
    solo_rate: float | None = None
    difference: Difference | None = None
    blocker: Blocker | None = None
    baseline_repetitions: int | None = None
    rests_on_scorer: bool = False
    """The labels allow that the scorer's errors decide the race."""
    corrected_rates: tuple[float, float] | None = None
    """Those of the mode and of Solo, if it rests on the scorer and both have labels."""

    @property
    def verdict(self) -> Verdict:
        """Decided on the Holm-adjusted p value."""
        if self.difference is None or not self.difference.significant or self.rests_on_scorer:
            return "inconclusive"
        if self.difference.ci[0] <= 0:
            return "not_justified"
        return "inconclusive" if self.blocker else "justified"

    @property
    def reason(self) -> str:
        """A sentence that explains the verdict and, if it is inconclusive, what it needs."""
        if self.verdict == "justified":
            return "It passes more than Solo does with the same tokens."
        if self.verdict == "not_justified":
            return "It passes less than Solo does with no more tokens."
        if self.rests_on_scorer:
            doubt = "The labels do not rule out that the scorer's errors make this difference."
            if self.corrected_rates:
                mode, solo = self.corrected_rates
                doubt += f" Corrected, it passes {mode:.0%} against {solo:.0%} for one attempt of Solo."
            return f"{doubt} Label more answers of both with `evals label`."
        if self.blocker is None and self.difference and (cells := self.difference.invalid):
            return f"No difference is shown if the invalid cells ({cells:,}) count against it."
        if self.blocker is None and self.difference and (need := self.difference.need):
            return (
                f"No detectable difference at equal tokens. Detecting one of {100 * need.effect:.1f} points "
                f"needs roughly {need.more:,} more {need.unit}{'s' if need.more > 1 else ''}."
            )
        return {
            "unscored": "Some tasks are unscored. Give each a check, a match or an evaluator.",
            "no_shared_tasks": "No task has a scored cell from both this mode and Solo.",
            "unknown_tokens": "Token usage is unknown. Use a provider that reports it.",
            "lost_trials": "Invalid or missing cells leave a task with too few trials. `evals run` tries them.",
            "too_few_solo_trials": "It spends more than all of Solo's trials on a task. "
            f"Set baseline_repetitions: {self.baseline_repetitions}.",
            "too_few_mode_trials": "Comparing with a retrying Solo needs more trials. "
            f"Set repetitions: {MIN_TRIALS_VS_RETRY}.",
        }[self.blocker or "no_shared_tasks"]


class ComputeMatched(WithInvalid, Labelled):
    """A mode against its own Solo. `vs_solo` pays for every attempt; `vs_retry` stops at the first visible pass."""

    pass_rate: Figure | None
    k: Figure | None
    solo_at_k: Figure | None
    solo_at_k_plugin: Figure | None
    delta: Figure | None
    ci: Interval | None
    n: int
    unit: Unit
    verdict: Verdict
    reason: str
    verdict_vs_retry: Verdict
    reason_vs_retry: str
    early_stopping_may_explain: bool
    rests_on_invalid: bool = False
    rests_on_scorer: bool = Field(
        False,
        exclude_if=not_,
        description="Undecided, since the labels allow that the scorer's errors explain it.",
    )
    vs_solo: Race = Field(Race(), exclude=True)
    vs_retry: Race = Field(Race(), exclude=True)


class Capability(Labelled):
    """A mode on the tasks that Solo does not always pass."""

    pass_rate: Rate
    hard_tasks: int
    hard_pass_rate: Rate
    solo_hard_pass_rate: Rate
    lift: Figure | None
    lift_ci: Interval | None
    out_passes: list[str]
    solved_alone: list[str]
