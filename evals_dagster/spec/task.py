"""task.yaml's common keys, and the self-contained task that any kind resolves to."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, JsonValue

from evals_dagster.spec.datasets import AnyChoices, AnyDataset, FewShot, Language
from evals_dagster.spec.dialogue import Dialogue
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.environment import TaskEnvironment, with_fixture
from evals_dagster.spec.fields import JsonText, Keyword, Name, OneOrMore, SchemaVersion, Spec, as_json
from evals_dagster.spec.figures import AnyFigure, Figure
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.fingerprints import TASK
from evals_dagster.spec.loaded import Loaded
from evals_dagster.spec.messages import Message
from evals_dagster.spec.names import RECORDED_SCORES
from evals_dagster.spec.parts import Media, as_tree, media_in_tree
from evals_dagster.spec.scenario import Scenario
from evals_dagster.spec.slots import cached_in_slot

_DATASET = BeforeValidator(str, json_schema_input_type=AnyDataset)
"""Planning reads the dataset. A kind sees only its name, and only where that is all that the key holds."""


def _with_rows_own_last(scorers: Any) -> Any:
    """A row's list joins the shared scorers. It goes last, so that their default names are the same in every row."""
    if not isinstance(scorers, list):
        return scorers
    shared, own = [], []
    for given in scorers:
        if isinstance(given, JsonText):
            own += given.value if isinstance(given.value, list) else [given.value]
        elif not isinstance(given, str) or given.strip():
            shared.append(given)
    return shared + own


def _not_text(scorer: Any) -> Any:
    if isinstance(scorer, str):
        raise ValueError(
            'write a scorer as in {type: exact, expected: a}, or a column of them as in "{{checks | from_json}}"'
        )
    return scorer


def _as_level(given: Any) -> Any:
    """Several categories are kept as a JSON list, as one that a row gives is."""
    if not isinstance(given, list):
        return given
    listed = [each.value if isinstance(each, JsonText) else each for each in given]
    levels = [level for each in listed for level in (each if isinstance(each, list) else [each])]
    return json.dumps(levels, ensure_ascii=False)


def levels_in(text: str) -> list[str]:
    """The categories that a task's entry in `groups` names: one, or those of a JSON list."""
    try:
        listed = json.loads(text, parse_int=str, parse_float=str) if text.startswith("[") else None
    except (ValueError, RecursionError):
        return [text]
    if listed is None or not all(isinstance(level, str) for level in listed):
        return [text]
    return list(dict.fromkeys(level.strip() for level in listed if level.strip())) or [BLANK_LEVEL]


_SHARED_AND_OWN = BeforeValidator(_with_rows_own_last, json_schema_input_type=list[dict[str, Any] | str])
_Scorer = Annotated[dict[str, Any], BeforeValidator(_not_text)]
BLANK_LEVEL = "(blank)"
_Level = Annotated[str, BeforeValidator(_as_level, json_schema_input_type=str | list[str])]


class TaskSpec(Spec):
    """Each kind adds its own keys in a subclass."""

    warns_of_placeholders: ClassVar[bool] = False
    """Whether `{{name}}` in a prompt with no dataset is likely a mistake. In one about code, it is not."""

    schema_version: SchemaVersion = Field(2, description="The format of this file.")
    id: Name = Field(description="Names the task.")
    kind: Annotated[str, Keyword] = Field(description="What the agent gets, and what counts as its answer.")
    prompt: str = Field(min_length=1, description="What the agent is asked.")
    dataset: Annotated[str, _DATASET] | None = Field(
        None, description="A file, a glob or rows: one task a row."
    )
    template: Language = Field("plain", description="How a row is filled into the other keys.")
    few_shot: FewShot | None = Field(None, description="Other rows, asked and answered before the prompt.")
    choices: AnyChoices | None = Field(
        None, description="Options, which are shuffled and shown in the prompt."
    )
    groups: dict[Name, _Level] = Field(
        default_factory=dict, description="Categories to break results down by."
    )
    figures: OneOrMore[AnyFigure] = Field(
        default_factory=list, description="Taken over all of its cells, such as macro_f1."
    )
    metrics: OneOrMore[Name] = Field(default_factory=list, description="What people rate.")
    tags: OneOrMore[Name] = Field(default_factory=list, description="Free labels.")
    untrusted: bool = Field(
        False, description="Refuse to run its checks, or an agent's tools, outside a sandbox."
    )
    network: bool = Field(False, description="Give the agent's container the network. Recorded.")
    check_timeout_seconds: float = Field(60, gt=0, description="Counted apart from the agent's time.")
    reference: str | None = Field(None, description="A right answer. No agent sees it.")
    wrong: OneOrMore[str] = Field(
        default_factory=list, description="Plausible wrong answers. No agent sees them."
    )
    output_schema: Annotated[dict[str, JsonValue] | str | None, BeforeValidator(as_json)] = Field(
        None, description="A JSON Schema, or a .json or .yaml file of one, to which the reply is held."
    )
    scorers: Annotated[OneOrMore[_Scorer], _SHARED_AND_OWN] = Field(
        default_factory=list, description="Each has a `type`, and that type's settings."
    )


@dataclass(frozen=True)
class Answer:
    """What gets graded: the final message without its reasoning, and whatever else the agent made."""

    text: str = ""
    patch: bytes | None = None
    files: Tree = NO_FILES
    data: Mapping[str, JsonValue] = field(default_factory=dict)
    """What came beside the text, such as `tool_calls`, `messages` or an application's sources."""

    @property
    def is_empty(self) -> bool:
        # Work that was scored elsewhere, as in a terminal, may have ended without a word.
        beside = any(map(self.data.get, ("tool_calls", "segments", RECORDED_SCORES)))
        return not (self.text.strip() or self.patch or self.files.files or beside)


@dataclass(frozen=True, slots=True)
class Scorer:
    """One scorer of a task, as it is hashed and bundled. Only its type reads the settings."""

    settings: Mapping[str, JsonValue]
    files: Tree = NO_FILES
    """What the check needs beside the answer. No agent sees them."""
    needs_sandbox: bool = True
    type: str = "kind"
    """`kind` leaves the scoring to the task's kind."""
    name: str = "check"
    required: bool = True
    holdout: bool = False
    programs: tuple[str, ...] = ()
    """Those that its sandbox must have."""
    description: str = ""
    version: int = 1
    """Of the rule that scores. No hash covers it, so that a mended rule repeats no model call."""
    negate: bool = False
    extract: Mapping[str, str] | None = None
    models: Mapping[str, str] = field(default_factory=dict)
    """Those that it asks, each with the digest of its settings once a plan has looked it up."""
    method: str = ""
    """How its metric is computed, for the report."""
    function: Loaded = field(default=None, compare=False)
    """That of a `python` scorer."""

    @property
    def digest(self) -> str:
        return digest_of(self.settings, self.files.digest)


class _Cached:
    """Slots that are no fields, so that no copy or dump of a task has them."""

    __slots__ = ("_all_scorers", "_generation_digest", "_grading_digest")


@dataclass(frozen=True, slots=True)
class Task(_Cached):
    id: str
    kind: str
    instruction: str
    source: str | None = None
    """The input that the instruction is about."""
    attachments: Tree = NO_FILES
    """Pictures, PDFs or recordings that go to the model with the prompt."""
    fixture: Tree | None = None
    """Short for an `environment` of these files: the agent works in a repository, and its patch is the answer."""
    check: Scorer | None = None
    holdout: Scorer | None = None
    interpreter: tuple[str, ...] = ()
    """The command that runs a file of the model's code in the sandbox, ending in that file's name."""
    reference: Answer | None = None
    wrong: tuple[Answer, ...] = ()
    check_timeout_seconds: float = 60
    network: bool = False
    untrusted: bool = False
    metrics: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    dataset_id: str | None = None
    """For a row of a dataset, the id in the task file."""
    origin: str = field(default="", compare=False)
    """The file that defines the task, for messages only."""
    environment: TaskEnvironment | None = None
    """Where the agent works with tools. Without one, it only replies."""
    messages: tuple[Message, ...] = ()
    """The turns before the prompt."""
    tools: tuple[Mapping[str, JsonValue], ...] = ()
    """Functions that the model may call, as OpenAI defines them."""
    row: Mapping[str, JsonValue] = field(default_factory=dict)
    """The dataset's row. No digest here covers it: whatever reads it adds it to its own."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """The task's level in each category that the report breaks results down by. See `categories`."""
    scorers: tuple[Scorer, ...] = ()
    """Those beside `check` and `holdout`."""
    starter: str | None = None
    """The unfinished program that the reply completes."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The options by label, as the prompt shows them."""
    choice_order: tuple[int, ...] = ()
    """For each of those, its place in the dataset's own order."""
    dialogue: Dialogue | None = None
    """If set, the kind plays each attempt turn by turn."""
    figures: tuple[Figure, ...] = ()
    dataset_commits: tuple[str, ...] = ()
    """Where its row is from a hub, as hf://datasets/OWNER/NAME@COMMIT. Its hashes cover the row, and not this."""
    output_schema: Mapping[str, JsonValue] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "environment", with_fixture(self.fixture, self.environment))

    def replace(self, **changes: Any) -> "Task":
        """As `dataclasses.replace`, and faster, for what is done to every row of a dataset."""
        task = object.__new__(Task)
        for set_field, value in zip(_SETTERS.values(), _VALUES(self), strict=True):
            set_field(task, value)
        for name, value in changes.items():
            if name not in _SETTERS:
                raise TypeError(f"a task has no {name}")
            _SETTERS[name](task, value)
        task.__post_init__()
        return task

    @property
    def fingerprints(self) -> dict[str, str]:
        digest = self.scenario and self.scenario.fingerprint
        return {f"{TASK}{self.id}": digest} if digest else {}

    @property
    def scenario(self) -> Scenario | None:
        return self.environment.scenario if self.environment else None

    @property
    def media(self) -> list[Media]:
        """All that the model is sent beside text: that of the earlier turns, and the attachments."""
        return [*(each for turn in self.messages for each in turn.media), *media_in_tree(self.attachments)]

    @property
    def media_files(self) -> Tree:
        """The same, for readers who get it apart from the text."""
        return as_tree(self.media) if any(turn.media for turn in self.messages) else self.attachments

    @property
    def prompt(self) -> str:
        if self.source is None:
            return self.instruction
        return f"{self.instruction.rstrip()}\n\n<input>\n{self.source.rstrip()}\n</input>"

    @property
    def categories(self) -> list[tuple[str, str]]:
        """Each group and level that it is in. It may be in several levels of one group."""
        return [(group, level) for group, text in self.groups.items() for level in levels_in(text)]

    @cached_in_slot
    def all_scorers(self) -> tuple[Scorer, ...]:
        holdout = self.holdout and replace(self.holdout, name="holdout", holdout=True)
        return tuple(filter(None, (self.check, holdout, *self.scorers)))

    @property
    def visible_scorers(self) -> list[Scorer]:
        """Those that a mode may consult."""
        return [scorer for scorer in self.all_scorers if scorer.required and not scorer.holdout]

    @property
    def is_scored(self) -> bool:
        """Whether an answer can pass or fail. Scorers that are not required only measure."""
        return any(scorer.required for scorer in self.all_scorers)

    @property
    def expected(self) -> str | None:
        """As the task states it. A cell's grade may say it better, as with the letter of a shuffled option."""
        stated = (scorer.settings.get("expected") for scorer in self.all_scorers if not scorer.negate)
        if (expected := next((each for each in stated if each is not None), None)) is None:
            return self.reference.text if self.reference else None
        if isinstance(expected, list) and all(isinstance(each, str) for each in expected):
            return " or ".join(map(str, expected))
        return expected if isinstance(expected, str) else json.dumps(expected, ensure_ascii=False)

    @property
    def graders(self) -> list[str]:
        """The models that its scorers ask."""
        return [name for scorer in self.scorers for name in scorer.models]

    @property
    def other_speakers(self) -> list[str]:
        """The models that the agent talks to."""
        return list(self.dialogue.models) if self.dialogue else []

    @property
    def needs_sandbox(self) -> bool:
        return any(scorer.needs_sandbox for scorer in self.all_scorers)

    @cached_in_slot
    def generation_digest(self) -> str:
        """Covers what the agent is given."""
        place = self.environment and self.environment.digest
        talk = (
            [[turn.as_openai() for turn in self.messages], self.tools] if self.messages or self.tools else []
        )
        more = [self.dialogue.digest] if self.dialogue else []
        if self.output_schema:  # As text, since the order of its properties is that of the reply.
            more.append(json.dumps(self.output_schema))
        return digest_of(
            self.id, self.kind, self.prompt, self.attachments.digest, place, self.network, *talk, *more
        )

    @property
    def check_digest(self) -> str:
        """Covers what a mode can consult."""
        listed = [scorer for scorer in self.visible_scorers if scorer is not self.check]
        return digest_of(
            self.check and self.check.digest, float(self.check_timeout_seconds), *_as_hashed(listed)
        )

    @cached_in_slot
    def grading_digest(self) -> str:
        return digest_of(self.check_digest, self.holdout and self.holdout.digest, *_as_hashed(self.scorers))


_SETTERS = {each.name: getattr(Task, each.name).__set__ for each in fields(Task)}
_VALUES = attrgetter(*_SETTERS)


def _as_hashed(scorers: Sequence[Scorer]) -> list[object]:
    keys = ("type", "name", "required", "holdout", "negate", "extract", "models", "digest")
    return [[getattr(scorer, key) for key in keys] for scorer in scorers]
