"""transcript.jsonl: one line for each thing that a cell did, in the order that they ended."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from operator import not_
from typing import Annotated, Literal

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from evals_dagster.records import Address, Check, Record, Reply, Reuse, Text, Usage, optional
from evals_dagster.spec.parts import Media
from evals_dagster.spec.providers import Endpoint

Role = Literal["agent", "judge", "grader", "user", "labeller", "explainer"]
"""On whose part a model is called. `user` is a simulated one."""


class Step(Record):
    generation_hash: str
    key: str = Field(description="Finds this step again when the cell is resumed.")
    reused: Reuse | None = optional()
    fingerprints: dict[str, str] = Field(
        default_factory=dict, exclude_if=not_, description="As in a cell's result."
    )


class CallStep(Step):
    role: Role = "agent"
    number: int
    model: str
    base_url: str | None = optional("Where it was answered.")
    instructions: Text | None = None
    prompt: Text
    attachments: list[Media] = Field(
        default_factory=list, exclude_if=not_, description="Sent with the prompt."
    )
    reply: Reply
    shares: dict[str, Usage] = Field(
        default_factory=dict,
        exclude_if=not_,
        description="The reply's usage by model, if a reviewer's is another.",
    )

    def cost(self, endpoints: Mapping[str, Endpoint]) -> float | None:
        shares = self.shares or {self.model: self.reply.usage}
        costs = [
            used.cost(endpoints[name].model.price) if name in endpoints else None
            for name, used in shares.items()
        ]
        return None if None in costs else sum(filter(None, costs), 0.0)


class AttemptStep(CallStep):
    type: Literal["attempt"] = "attempt"
    turns: list[str] = Field(
        default_factory=list, exclude_if=not_, description="If a kind conducted it, the keys of its turns."
    )


class TurnStep(CallStep):
    """One call within the attempt of its number. That attempt's own step follows, and sums up the agent's."""

    type: Literal["turn"] = "turn"


class CheckStep(Step):
    type: Literal["check"] = "check"
    attempt: int
    check: Check


class CodeStep(Step):
    type: Literal["code"] = "code"
    code: Text
    printed: Text


class NoteStep(Step):
    type: Literal["note"] = "note"
    facts: dict[str, JsonValue]


AnyStep = Annotated[AttemptStep | TurnStep | CheckStep | CodeStep | NoteStep, Field(discriminator="type")]


def shares_of(turns: Iterable[Step]) -> dict[str, Usage]:
    own = [step for step in turns if isinstance(step, TurnStep) and step.role == "agent"]
    models = sorted({step.model for step in own})
    if len(models) < 2:
        return {}
    return {name: Usage.sum(step.reply.usage for step in own if step.model == name) for name in models}


def fingerprints_of(steps: Iterable[Step]) -> dict[str, str]:
    return {name: digest for step in steps for name, digest in step.fingerprints.items()}


def addresses_of(steps: Iterable[Step]) -> list[Address]:
    found = {(step.model, step.base_url) for step in steps if isinstance(step, CallStep) and step.base_url}
    return [Address(model=model, base_url=base_url) for model, base_url in sorted(found)]


@cache
def _adapter() -> TypeAdapter[AnyStep]:
    return TypeAdapter(AnyStep)


def parse_transcript(data: bytes) -> list[AnyStep]:
    """Every whole step. A crash can tear the last line."""
    steps = []
    for line in data.splitlines():
        with suppress(ValidationError):
            steps.append(_adapter().validate_json(line))
    return steps


def step_bytes(step: Step) -> bytes:
    return step.model_dump_json().encode() + b"\n"
