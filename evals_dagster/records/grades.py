"""What scorers made of an answer."""

from operator import not_
from typing import Literal

from pydantic import Field

from evals_dagster.spec.fields import Record, Text

Status = Literal["pass", "fail", "unscored", "invalid"]
FailureClass = Literal["none", "benchmark", "agent_execution", "infrastructure"]


class Score(Record):
    value: float
    max: float = 1


class Measure(Record):
    """A metric's value for one answer."""

    value: float
    better: Literal["higher", "lower"] | None = None
    weight: float | None = Field(
        None,
        ge=0,
        description="Its denominator, for a rate that is pooled over tasks. If 0, `value` is the numerator.",
    )


class Check(Record):
    """What one scorer made of one answer."""

    passed: bool
    score: float = Field(ge=0, le=1, description="Partial credit where the scorer gives it.")
    scores: dict[str, Score] = Field(default_factory=dict)
    output: Text = Field("", description="What a mode is told: never the check's source.")
    loaded: bool = Field(True, description="False if the answer could not even be loaded or applied.")
    metrics: dict[str, Measure] = Field(default_factory=dict)
    reason: Text = Field("", description="For people alone, so it may give the right answer away.")
    files: dict[str, bytes] = Field(
        default_factory=dict, exclude=True, description="Kept beside the grade, under checks/."
    )
    read: Text | None = Field(
        None,
        exclude_if=lambda read: read is None,
        description="What the scorer took for the answer. Empty if it found none.",
    )
    expected: Text | None = Field(
        None, exclude_if=lambda expected: expected is None, description="What it compared that with."
    )
    files_read: dict[str, str] = Field(
        default_factory=dict,
        exclude_if=not_,
        description="By path, the digest of each file that a `python` scorer had read.",
    )


class Scored(Record):
    name: str
    type: str
    version: int
    required: bool = True
    holdout: bool = False
    check: Check


class Grade(Record):
    """cells/<cell_id>/evaluator.json: what the visible scorers say together, the held-out ones, and each."""

    check: Check
    holdout: Check | None = None
    scorers: list[Scored] = Field(default_factory=list)

    @property
    def failed(self) -> list[tuple[str, Check]]:
        """The name and the check of each required scorer that failed the answer."""
        checks: list[tuple[str, Check | None]] = [
            (each.name, each.check) for each in self.scorers if each.required
        ]
        if not self.scorers:  # 0.1.0 kept only these two.
            checks = [("check", self.check), ("holdout", self.holdout)]
        return [(name, check) for name, check in checks if check and not check.passed]


class Outcome(Record):
    status: Status
    failure_class: FailureClass = "none"
    scores: dict[str, Score] = Field(default_factory=dict)
    visible_pass: bool | None = Field(
        None, description="Whether the check passed, whatever the holdout said."
    )
    sandbox: str | None = Field(None, description="Where the checks ran; `host` means in no sandbox.")
    sandbox_settings: str | None = Field(None, description="The digest of the limits that they ran under.")
    sandbox_image: str | None = Field(None, description="The id of the image that they ran in.")
    metrics: dict[str, Measure] = Field(default_factory=dict)
    scorer_versions: dict[str, int] = Field(
        default_factory=dict, description="By name. If none is given, each was 1."
    )
    files_read: dict[str, dict[str, str]] = Field(
        default_factory=dict,
        exclude_if=not_,
        description="By scorer, as in its check. An edit to one of them outdates the grade.",
    )

    def status_word(self, *, is_graded: bool) -> str:
        """The status, with a cell that awaits grading told apart from one that has nothing to grade it."""
        return "ungraded" if self.status == "unscored" and not is_graded else self.status

    @property
    def sandbox_option(self) -> str | None:
        """As `--sandbox` names it."""
        return "docker" if self.sandbox in ("podman", "kubernetes") else self.sandbox
