"""What a type of scorer provides, and what it is handed."""

import json
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import JsonValue

from evals_dagster.errors import InfrastructureError
from evals_dagster.models.request import Request
from evals_dagster.plugins import Registry, provided_by_kinds
from evals_dagster.records import Check, Session
from evals_dagster.sandboxes.base import Sandbox
from evals_dagster.spec.fields import Keyword, Spec, Thinking
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.providers import Endpoint, Model
from evals_dagster.spec.task import Answer, Scorer, Task


@dataclass(frozen=True)
class Question:
    """For a model that grades."""

    model: str
    prompt: str
    thinking: Thinking = "off"
    reply_schema: Mapping[str, Any] | None = None
    is_answered_by: Callable[[str], bool] = bool
    """A stored reply that fails this is not used again for a cell that ended `invalid`."""
    attachments: Tree = NO_FILES
    recordings: Tree = NO_FILES
    """Attached only for a model whose `input` lists audio."""

    def request(self, model: Model) -> Request:
        files = self.attachments | self.recordings if "audio" in model.input else self.attachments
        return Request(model, self.prompt, self.thinking, attachments=files, reply_schema=self.reply_schema)


Ask = Callable[[Question], Awaitable[str]]
_NO_MODELS: Mapping[str, str] = {}  # One for all the rows of a dataset.


async def no_grader(question: Question) -> str:
    raise InfrastructureError(
        f"{question.model} is not one of this scorer's models; add it to the scorer's `models`"
    )


@dataclass(frozen=True)
class Grading:
    """What a scorer has beside the answer."""

    task: Task
    scorer: Scorer
    sandbox: Sandbox
    ask: Ask = no_grader
    """Its calls are stored and budgeted, apart from the cell's tokens."""
    session: Session | None = None
    """What the cell used. None while a mode consults the check, and for a task's own proofs."""


class ScorerType(Spec):
    """A subclass's fields are its settings in a task file."""

    version: ClassVar[int] = 1
    """Raise it when a score can change. Stored cells are then graded again, with no model call."""
    oldest_version: ClassVar[int | None] = None
    """The earliest version that `score` can apply, if `grading.scorer.version` asks. Default: only the present one."""
    needs_sandbox: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True
    """Whether `evals verify` may run it again, on a stranger's settings, and expect the same result."""
    scores_the_cell: ClassVar[bool] = False
    """It looks at the finished cell and not at an answer, so no mode can consult it."""
    needs_extra: ClassVar[str | None] = None
    """For a built-in scorer, the optional extra that holds its libraries."""

    type: Annotated[str, Keyword] = ""

    @classmethod
    def version_for(cls, settings: Mapping[str, Any]) -> int:
        """For a type that applies other types' rules. Raises ValueError for settings that it cannot read."""
        return cls.version

    @classmethod
    def can_apply(cls, version: int, settings: Mapping[str, Any]) -> bool:
        latest = cls.version_for(settings)
        return (cls.oldest_version or latest) <= version <= latest

    @classmethod
    def extra_for(cls, scorer: Scorer) -> str | None:
        """Where some settings take more than `needs_extra`. Those of a bundle are unchecked."""
        return cls.needs_extra

    def read_files(self, task: Task, directory: Path) -> Tree:
        """What it needs from beside the task file. Raises UsageError for settings that cannot work."""
        return NO_FILES

    def programs(self, task: Task) -> set[str]:
        """Those that its sandbox must have."""
        return set()

    def models(self) -> set[str]:
        """Those that it asks, as provider/model."""
        return set()

    def check_models(self, endpoints: Mapping[str, Endpoint]) -> None:
        """Raises UsageError if one of its `models` cannot do what it would be asked."""

    def attachments_for(self, task: Task) -> Tree:
        """Those of the task's files that it sends to its models. A plan is refused if they cannot take them."""
        return NO_FILES

    def describe(self) -> str:
        """What it asks of an answer, for the report."""
        return ", ".join(
            f"{key}: {json.dumps(to, ensure_ascii=False)}" for key, to in self.settings().items()
        )

    def method(self) -> str:
        """How its metric is computed, which the report states beside the figures."""
        return ""

    @abstractmethod
    async def score(self, answer: Answer, grading: Grading) -> Check:
        """A broken answer fails. Whatever this raises makes the cell `invalid`."""

    def settings(self) -> dict[str, JsonValue]:
        """As they are hashed. Defaults are left out, so that a new setting changes no hash."""
        return self.model_dump(mode="json", exclude={"type", "files"}, exclude_defaults=True)

    def bound(self, task: Task, files: Tree = NO_FILES) -> Scorer:
        programs = tuple(sorted(self.programs(task)))
        return Scorer(
            settings := self.settings(),
            files,
            self.needs_sandbox,
            self.type,
            programs=programs,
            description=self.describe(),
            version=self.version_for(settings),
            method=self.method(),
            models=dict.fromkeys(sorted(self.models()), "") or _NO_MODELS,
        )


SCORERS = Registry[type[ScorerType]](
    "scorer",
    "evals_dagster.scorers",
    {
        **dict.fromkeys(
            ("exact", "contains", "starts_with", "regex", "number", "json"), f"{__package__}.match:Match"
        ),
        **dict.fromkeys(("seconds", "tokens", "cost"), f"{__package__}.ceilings:Ceiling"),
        **dict.fromkeys(("any_of", "any-of"), f"{__package__}.combinations:AnyOf"),
        **dict.fromkeys(("all_of", "all-of"), f"{__package__}.combinations:AllOf"),
        "mean_of": f"{__package__}.combinations:MeanOf",
        "token_f1": f"{__package__}.overlap:TokenF1",
        "levenshtein": f"{__package__}.overlap:Levenshtein",
        "rouge": f"{__package__}.overlap:Rouge",
        "bleu": f"{__package__}.overlap:Bleu",
        "chrf": f"{__package__}.overlap:Chrf",
        "similarity": f"{__package__}.similarity:Similarity",
        **dict.fromkeys(("retrieval_precision", "retrieval_recall"), f"{__package__}.retrieval:Retrieval"),
        "faithfulness": f"{__package__}.retrieval:Faithfulness",
        "choice": f"{__package__}.choice:Choice",
        "math": f"{__package__}.equivalence:Math",
        "json_schema": f"{__package__}.json_schema:JsonSchema",
        "python": f"{__package__}.python:Python",
        "recorded": f"{__package__}.recorded:Recorded",
        "rubric": f"{__package__}.rubric:Rubric",
        "todo": f"{__package__}.todo:Todo",
        "tool_call": f"{__package__}.tool_call:ToolCalls",
        "evaluator": f"{__package__}.evaluator:Evaluator",
        "script": f"{__package__}.script:Script",
        "command": f"{__package__}.command:Command",
        "tests": f"{__package__}.suite:Suite",
        **provided_by_kinds("scorers"),
        "kind": "evals_dagster.kinds.base:KindCheck",
    },
)


def rule_of(scorer: Scorer) -> ScorerType:
    rule = SCORERS.load(scorer.type)
    known = rule.model_fields.keys() - {"type"}
    return rule.model_validate(
        {key: scorer.settings[key] for key in known & scorer.settings.keys()} | {"type": scorer.type}
    )
