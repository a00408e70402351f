"""The turns of one attempt that a kind plays. Each is journaled, and together they make one reply."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evals_dagster.errors import InfrastructureError
from evals_dagster.execution.calls import Caller
from evals_dagster.models.request import Request
from evals_dagster.models.service import Service
from evals_dagster.records import Check, Reply, Usage
from evals_dagster.spec.cells import Player
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.messages import Message
from evals_dagster.spec.providers import Endpoint
from evals_dagster.spec.task import Answer, Task


@dataclass
class AttemptTurns:
    """Journals each turn by its whole request. If a resumed attempt diverges, it pays from that turn on."""

    caller: Caller
    attempt_key: str
    number: int
    endpoints: Mapping[str, Endpoint]
    ask_agent: Callable[..., Awaitable[Reply]]
    """Takes the player, a key, whether the agent has had a turn, and the request's fields that are not the task's."""
    check_answer: Callable[[str, Answer], Awaitable[Check]]
    """Takes a key too."""
    task: Task
    player: Player
    reviewer: Player | None
    followup: str
    start: bytes | None
    reviews: int
    keys: list[str] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    """The agent's, with one that a limit refused."""

    def worded(self, prompt: str, *, as_reviewer: bool = False) -> str:
        followup = "" if as_reviewer else self.followup
        if not prompt:
            return followup
        task = self.task.replace(instruction=prompt, source=None)
        return with_followup(self._player(as_reviewer).settings.prompt_for(task), followup)

    async def agent(
        self,
        prompt: str = "",
        *,
        messages: Sequence[Message] = (),
        tools: Sequence[Mapping[str, Any]] = (),
        patch: bytes | None = None,
        service: Service | None = None,
        as_reviewer: bool = False,
        attachments: Tree = NO_FILES,
    ) -> Reply:
        key = self._key("agent", prompt, messages, tools, patch and digest_bytes(patch))
        sent = {
            "messages": tuple(messages),
            "attachments": attachments,
            "tools": tuple(tools),
            "base_patch": patch,
            "service": service,
            "continues": True,
        }
        reply = await self.ask_agent(
            self._player(as_reviewer), key, bool(self.replies), prompt=prompt, **sent
        )
        self.replies.append(reply)
        return reply

    async def check(self, patch: bytes) -> Check:
        key = self.caller.key(self.attempt_key, "check", digest_bytes(patch))
        return await self.check_answer(key, Answer(patch=patch))

    async def other(
        self,
        model: str,
        instructions: str,
        messages: Sequence[Message],
        *,
        thinking: Thinking = "off",
        fault_in: Callable[[str], str | None] = lambda text: None,
    ) -> str:
        def usable(reply: Reply) -> Reply:
            if reply.stop_reason == "refusal":
                raise InfrastructureError(
                    f"the simulated user {model}, or its content filter, refused to reply",
                    cause="user_refusal",
                )
            silence = None if reply.text.strip() else f"gave no reply: {reply.error or 'it was empty'}"
            if fault := silence or reply.error or fault_in(reply.text):
                raise InfrastructureError(f"the simulated user {model} {fault}", cause="user_error")
            return reply

        endpoint, (*earlier, last) = self.endpoints[model], messages
        request = Request(
            endpoint.model, last.text, thinking, instructions, messages=tuple(earlier), continues=True
        )
        key = self._key(model, instructions, messages)
        return (await self.caller.call("user", endpoint, lambda: request, key, self.number, usable)).text

    def whole(self, said: Reply) -> Reply:
        """The attempt's one reply: the kind's, with the harness's own account of the agent's turns."""
        last = self.replies[-1] if self.replies else Reply()
        ending = said if last.status == "completed" else last
        return said.model_copy(
            update={
                "status": ending.status,
                "error": ending.error,
                "failure_cause": ending.failure_cause,
                "stop_reason": next((r.stop_reason for r in reversed(self.replies) if r.stop_reason), None),
                "usage": Usage.sum(reply.usage for reply in self.replies),
                "calls": sum(reply.calls for reply in self.replies),
                "retries": sum(reply.retries for reply in self.replies),
                "seconds": sum(reply.seconds for reply in self.replies),
                "response_models": sorted({name for r in self.replies for name in r.response_models}),
                "prompt_truncated": any(reply.prompt_truncated for reply in self.replies),
            }
        )

    def _player(self, as_reviewer: bool) -> Player:
        return (as_reviewer and self.reviewer) or self.player

    def _key(self, who: str, text: str, messages: Sequence[Message], *more: object) -> str:
        sent = [turn.as_openai() for turn in messages]
        self.keys.append(key := self.caller.key(self.attempt_key, who, text, sent, *more))
        return key


def with_followup(prompt: str, followup: str) -> str:
    return f"{prompt.rstrip()}\n\n{followup}" if followup else prompt
