"""What the engine tells its readers. Events are plain data, so they can go to another process."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from evals_dagster.blame import Cause

Stage = Literal[
    "cell_outputs",
    "verdicts",
    "preferences",
    "labels",
    "explanations",
    "reduction",
    "cell_bundles",
    "run_manifest",
]
STAGES: tuple[Stage, ...] = get_args(Stage)

WHOLE = ""
"""A key is a cell's or a pair's id. This is the one key of the stages `reduction` and `run_manifest`."""
NOTHING = "INITIAL"
"""The version of a pair with no judge or rating, or a cell with no label. Dagster assumes it if there is no record."""
SKIPPED = "SKIPPED"
"""The version of a cell or pair that a stopping rule did not need."""


@dataclass(frozen=True, slots=True)
class StageStarted:
    """Comes before the stage changes anything, so a reader may stop here to learn what is due."""

    stage: Stage
    id: str
    """What the stage's results name as their Dagster run."""
    due: Collection[str]
    finished: Mapping[str, str]
    """The version of each key that needs no work."""
    lanes: Mapping[str, int] = field(default_factory=dict)
    """How much of the work each provider or judge has."""
    images: Mapping[str, str] = field(default_factory=dict)
    """The digest of each container image, by name."""
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By key, what a reader could not tell from the store without the plan."""


@dataclass(frozen=True, slots=True)
class CellsCounted:
    """Of the chosen cells, those that the stage will leave as they are."""

    finished: int
    absent: int
    """They have no output, and the stage may not generate one."""
    invalid_causes: Sequence[Cause | None] = ()
    """One for each absent cell that is stored as `invalid`."""


@dataclass(frozen=True, slots=True)
class ImageFound:
    """An image that was built or pulled during the stage. Comes before the first cell that ran in it."""

    name: str
    digest: str


@dataclass(frozen=True, slots=True)
class WorkDone:
    """One cell, or one judge's verdict on one pair, has ended in any way."""

    key: str
    lane: str
    status: str
    tokens: int | None
    """Paid for just now."""
    reused: bool
    why: str
    """What went wrong, if anything did."""
    stage_usd: float | None = None
    """What the whole stage has paid so far. None if a call had no price."""


@dataclass(frozen=True, slots=True)
class Made:
    """All that the stage makes for this key is in the store."""

    key: str
    version: str
    facts: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Failed:
    """Something other than the model failed for this key."""

    key: str
    error: str


@dataclass(frozen=True, slots=True)
class Checked:
    """A check on the reports or the bundles. One that fails stops nothing."""

    name: str
    passed: bool
    summary: str
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class DifferenceMoved:
    """A stopping rule has taken in more tasks."""

    text: str


@dataclass(frozen=True, slots=True)
class Noted:
    text: str


@dataclass(frozen=True, slots=True)
class Warned:
    text: str


@dataclass(frozen=True, slots=True)
class CaughtUp:
    """No other event is waiting. A reader that writes in batches should write now."""


@dataclass(frozen=True, slots=True)
class StageEnded:
    """Follows each StageStarted. If the stage failed or was interrupted, that is raised afterwards."""

    stage: Stage
    error: str | None = None
    interrupted: bool = False

    @classmethod
    def by(cls, stage: Stage, error: BaseException) -> "StageEnded":
        if isinstance(error, Exception):
            return cls(stage, error=str(error) or repr(error))
        return cls(stage, interrupted=True)

    @property
    def succeeded(self) -> bool:
        return self.error is None and not self.interrupted


Event = (
    StageStarted
    | CellsCounted
    | ImageFound
    | WorkDone
    | Made
    | Failed
    | Checked
    | DifferenceMoved
    | Noted
    | Warned
    | CaughtUp
    | StageEnded
)
