"""The one way to call a model, for agents, judges, graders and simulated users."""

from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from evals_dagster.blame import Cause, contestants_cause
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.execution.metering import LedgerMeter
from evals_dagster.execution.stage import StageContext
from evals_dagster.models.faults import Rejected
from evals_dagster.models.request import Request
from evals_dagster.records import Reply, Usage
from evals_dagster.records.transcript import AttemptStep, CallStep, Role, TurnStep
from evals_dagster.redaction import redacted
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.fingerprints import Fingerprints, still_hold
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.journal import Journal

if TYPE_CHECKING:
    from evals_dagster.models.replay import Replay

_WHEN_REJECTED: dict[Role, Cause] = {
    "grader": "grader_rejected",
    "explainer": "grader_rejected",
    "user": "user_refusal",
}


class Caller:
    """Makes calls, or replays them from the journal. A new call takes a provider's slot, and is journaled."""

    def __init__(
        self,
        stage: StageContext,
        journal: Journal,
        scope: str,
        step: type[AttemptStep | TurnStep] = AttemptStep,
        fingerprints: Fingerprints | None = None,
    ) -> None:
        """`scope` is the hash of the work that the journal belongs to. `fingerprints` cover what it leaves out."""
        self._stage = stage
        self._journal = journal
        self._scope = scope
        self._step = step
        self._fingerprints = fingerprints or {}
        self._asked: Counter[str] = Counter()

    def key(self, *request: object) -> str:
        """A step's key in the journal: the request's digest, and how many times that request has been made.

        So a resumed cell gets the same keys, however its concurrent steps interleave.
        """
        digest = short(digest_of(*request), 16)
        self._asked[digest] += 1
        return f"{digest}-{self._asked[digest]}"

    async def ask(self, role: Role, endpoint: Endpoint, request: Request, key: str, number: int = 1) -> Reply:
        """Calls a helper model, such as a grader. If it gives no reply, that is never the agent's failure."""

        def answered(reply: Reply) -> Reply:
            if reply.status in ("timeout", "error"):
                raise InfrastructureError(f"the {role} gave no reply: {reply.error}")
            return reply

        return await self.call(role, endpoint, lambda: request, key, number, answered)

    async def call(
        self,
        role: Role,
        endpoint: Endpoint,
        prepare: Callable[[], Request],
        key: str,
        number: int,
        accept: Callable[[Reply], Reply],
        *,
        has_acted: bool = False,
    ) -> Reply:
        """`prepare` runs once there is a slot, and `accept` gives the reply to keep. Either may raise.

        `has_acted` says that the request holds text that the agent wrote, so a rejection may be its fault.
        """
        stored, fingerprints = self._journal.steps.get(key), {**self._fingerprints, **endpoint.fingerprints}
        if isinstance(stored, CallStep) and still_hold(stored.fingerprints, fingerprints):
            return stored.reply
        self._stage.runners.open([endpoint])
        async with (
            self._stage.runners.slot(endpoint),
            self._stage.room_for_reply(),
            AsyncExitStack() as stack,
        ):
            await self._journal.sync()  # The claim may have expired during the wait for a slot.
            request = prepare()
            if request.environment:  # Only an agent in an environment makes many calls in one attempt.
                request = replace(request, replay=stack.enter_context(self._replay(key)))
            try:
                reply = await self._send(role, endpoint, request)
            except Rejected as rejection:
                reply = _rejected(rejection, role, has_acted)
            reply = accept(redacted(reply))
            reply = request.service.noted(reply) if request.service else reply
            # Stored before the slot is freed, so that a crash can only lose calls that are in flight.
            size = self._journal.append(
                self._step(
                    generation_hash=self._scope,
                    key=key,
                    role=role,
                    number=number,
                    model=endpoint.name,
                    base_url=endpoint.address if self._calls_a_model(endpoint) else None,
                    fingerprints=fingerprints | reply.fingerprints,
                    instructions=request.instructions,
                    prompt=request.prompt,
                    attachments=request.encoded_attachments(),
                    reply=reply,
                )
            )
            self._stage.note_reply(size)
            if request.replay:
                request.replay.discard()
            await self._journal.sync()
        return reply

    def _replay(self, key: str) -> "Replay":
        from evals_dagster.models.replay import Replay

        # --rerun must not replay the calls that an ordinary run journaled.
        scope = f"{self._scope} rerun" if self._stage.options.rerun else self._scope
        return Replay(lambda: self._stage.store.claim_calls(self._journal, key), scope)

    def _calls_a_model(self, endpoint: Endpoint) -> bool:
        return self._stage.runners.type_of(endpoint).calls_a_model

    async def _send(self, role: Role, endpoint: Endpoint, request: Request) -> Reply:
        runner = self._stage.runners.runner(endpoint)
        if not self._calls_a_model(endpoint):
            return await runner.attempt(request)
        if stop := self._stage.stopped.get(endpoint.provider_name):
            raise stop
        try:
            return await LedgerMeter(self._stage.ledger, role, endpoint).attempt(runner, request)
        except UsageError as error:
            error.stops_one_provider = True
            self._stage.stopped[endpoint.provider_name] = error
            raise


def _rejected(rejection: Rejected, role: Role, has_acted: bool) -> Reply:
    """Turns a rejected request into the agent's failed reply. Raises if the agent is not to blame."""
    if role != "agent":
        raise InfrastructureError(str(rejection), cause=_WHEN_REJECTED.get(role)) from None
    if cause := contestants_cause(rejection.cause, has_acted=has_acted):
        return Reply.failed(cause, str(rejection), usage=Usage.of())
    raise rejection
