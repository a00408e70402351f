"""Journals the calls of an agent's attempt, so that an attempt which was cut short is not paid for again whole.

The agent starts again in a fresh container, and its commands run again. It gets each stored reply for as long as it
sends what it sent before. From the first request that differs, the model is asked.
"""

import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from functools import cached_property

from pydantic import BaseModel

from evals_dagster.errors import InfrastructureError
from evals_dagster.models.client import Exchange
from evals_dagster.models.completion import Completion, Json
from evals_dagster.models.gateway.transcript import Transcript
from evals_dagster.models.received import Received
from evals_dagster.models.wire import Wire
from evals_dagster.records.transcript import NoteStep, Step
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.messages import Message
from evals_dagster.store.journal import Journal

# These name the program's session, and no model reads them.
_SESSION_FIELDS = ("metadata", "prompt_cache_key", "user")
# Most attempts list a directory or time a test, and no second run prints the same dates and durations.
_CLOCK_READINGS = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?:\d\d(:\d\d)?([.,]\d+)?|(?<![\d.])(\d{1,6}m)?\d{1,9}(\.\d+)? ?(ms|s|secs?|seconds)\b"
    r"|((Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d?"
)


class _StoredCall(BaseModel):
    completion: Completion
    events: list[Json]
    is_stream: bool
    seconds: float
    retries: int
    tool_results: list[Message] = []
    """Those that no earlier stored call holds. They are kept only for the view."""


def messages_in(steps: Iterable[Step]) -> list[Message]:
    """The replies and tool results of an attempt that has not ended, from the journal of its calls."""
    calls = (_stored_call(step) for step in steps if isinstance(step, NoteStep))
    return [message for call in calls for message in (*call.tool_results, call.completion.message)]


def _stored_call(step: NoteStep) -> _StoredCall:
    return _StoredCall.model_validate(json.loads(str(step.facts["call"])))


class Replay(ExitStack):
    """Held during one attempt. It touches no file until a call is made through it."""

    def __init__(self, claim: Callable[[], Journal | None], scope: str) -> None:
        """Only calls that were stored under the same `scope` are replayed."""
        super().__init__()
        self.replayed = 0
        self._claim = claim
        self._scope = scope
        self._asked: Counter[str] = Counter()
        self._sent = Transcript(prompt="")
        self._messages_journaled = 0

    async def answer(self, body: Json, wire: Wire, send: Callable[[], Awaitable[Exchange]]) -> Exchange:
        """A replayed call takes as much of the agent's time and tokens as it did when it was made."""
        key = self._key(body)
        self._sent.add_request(body)
        if isinstance(step := self._journal.steps.get(key), NoteStep):
            self.replayed += 1
            self._messages_journaled = len(self._sent.messages)
            stored = _stored_call(step)
            received = Received(wire, str, is_stream=stored.is_stream)
            received.events = stored.events
            return Exchange(received, stored.completion, stored.seconds, stored.retries)
        exchange = await send()
        if exchange.completion.stop_reason != "refusal":  # That ends the attempt, and may have no events.
            new = self._sent.messages[self._messages_journaled :]
            self._messages_journaled += len(new)
            call = _StoredCall(
                completion=exchange.completion,
                events=exchange.received.events,
                is_stream=exchange.received.is_stream,
                seconds=exchange.seconds,
                retries=exchange.retries,
                tool_results=[each for each in new if each.role == "tool"],
            )
            # As escaped text, since an event can hold half of a surrogate pair.
            facts: Json = {"call": json.dumps(call.model_dump())}
            self._journal.append(NoteStep(generation_hash=self._scope, key=key, facts=facts))
        return exchange

    def discard(self) -> None:
        """Once the cell's own journal holds the attempt, its calls are not needed."""
        if self._asked:
            self._journal.clear()

    def _key(self, body: Json) -> str:
        read = json.dumps({name: value for name, value in body.items() if name not in _SESSION_FIELDS})
        digest = short(digest_of(self._scope, _CLOCK_READINGS.sub("<time>", read)), 16)
        self._asked[digest] += 1
        return f"{digest}-{self._asked[digest]}"

    @cached_property
    def _journal(self) -> Journal:
        if (journal := self._claim()) is None:
            raise InfrastructureError("another process is making this attempt")
        return self.enter_context(journal)
