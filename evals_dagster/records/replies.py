"""What a model or an agent gave back."""

from operator import not_
from typing import Any, Literal

from pydantic import Field, JsonValue

from evals_dagster.blame import Cause
from evals_dagster.records.fields import optional
from evals_dagster.records.usage import Usage
from evals_dagster.spec.fields import Record, Text
from evals_dagster.spec.files import Tree
from evals_dagster.spec.messages import Message
from evals_dagster.spec.task import Answer

AgentStatus = Literal["completed", "empty", "timeout", "budget_exhausted", "error"]


class Reply(Record):
    """What came of one attempt."""

    status: AgentStatus = "completed"
    text: Text = Field("", description="The final message, without reasoning.")
    patch: bytes | None = Field(None, description="The whole change to the fixture, for `git apply`.")
    usage: Usage = Usage()
    calls: int = 1
    retries: int = 0
    seconds: float = Field(0, description="The agent's time; waiting for a provider to recover is left out.")
    stop_reason: Text | None = None
    response_models: list[Text] = Field(default_factory=list)
    prompt_truncated: bool = False
    error: Text | None = Field(None, description="Why the status is not `completed`.")
    messages: list[Message] = Field(
        default_factory=list, description="What followed the prompt, tool calls included."
    )
    files: dict[str, bytes] = Field(
        default_factory=dict, description="What the agent made, other than a patch."
    )
    data: dict[str, JsonValue] = Field(
        default_factory=dict, description="What came beside the text, such as sources."
    )
    fingerprints: dict[str, str] = Field(
        default_factory=dict, exclude=True, description="Of what it read. Its step keeps them."
    )
    failure_cause: Cause | None = optional("Set where the status alone does not say why it failed.")
    tool_errors: int = Field(
        0, exclude_if=not_, description="Calls of a toolbox that got an error as their result."
    )

    @classmethod
    def failed(cls, cause: Cause, error: str, **fields: Any) -> "Reply":
        """An attempt that ended through the contestant's own fault."""
        return cls(status="error", failure_cause=cause, error=error, **fields)

    @property
    def answer(self) -> Answer:
        return Answer(self.text, self.patch, Tree.of(self.files), self.data)
