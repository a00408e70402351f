"""The events that the engine yields. They are plain data, so they can be sent to another process."""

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
"""The only key of the stages `reduction` and `run_manifest`. In other stages, a key is a cell's or a pair's id."""
NOTHING = "INITIAL"
"""The version of a pair with no judge or rating, or a cell with no label. Dagster assumes it if there is no record."""
SKIPPED = "SKIPPED"
"""The version of a cell or pair that a stopping rule did not need."""


@dataclass(frozen=True, slots=True)
class StageStarted:
    """Comes before the stage changes anything, so a reader may stop here to learn what is due."""

    stage: Stage
    id: str
    """The Dagster run id that the stage's results record."""
    due: Collection[str]
    finished: Mapping[str, str]
    """The version of each key that needs no work."""
    lanes: Mapping[str, int] = field(default_factory=dict)
    """How many items of work each provider or judge has."""
    images: Mapping[str, str] = field(default_factory=dict)
    """The digest of each container image, by name."""
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Metadata by key, for a reader that has the store but not the plan."""


@dataclass(frozen=True, slots=True)
class CellsCounted:
    """Counts the selected cells that the stage will leave as they are."""

    finished: int
    absent: int
    """Cells with no answer, when the stage only grades and so cannot generate one."""
    invalid_causes: Sequence[Cause | None] = ()
    """One for each absent cell that is stored as `invalid`."""


@dataclass(frozen=True, slots=True)
class ImageFound:
    """An image that was built or pulled during the stage. Comes before the first cell that ran in it."""

    name: str
    digest: str


@dataclass(frozen=True, slots=True)
class WorkDone:
    """One cell, or one judge's verdict on one pair, has ended, successfully or not."""

    key: str
    lane: str
    status: str
    tokens: int | None
    """The tokens newly paid for: 0 if the work was reused or only graded."""
    reused: bool
    why: str
    """What went wrong, if anything did."""
    stage_usd: float | None = None
    """What the whole stage has paid so far. None if a call had no price."""


@dataclass(frozen=True, slots=True)
class Made:
    """The stage's results for this key are all in the store."""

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
    """A check on the reports or the bundles. A failed check does not stop the run."""

    name: str
    passed: bool
    summary: str
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class DifferenceMoved:
    """A stopping rule has seen more tasks, and has a new estimate of the difference."""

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
