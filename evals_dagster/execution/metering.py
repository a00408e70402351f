"""Charges one attempt's calls to the ledger, whether or not its runner reports them."""

import asyncio
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from evals_dagster.models.request import Request
from evals_dagster.models.token_estimate import Estimator
from evals_dagster.records import Reply, Usage
from evals_dagster.records.transcript import Role
from evals_dagster.runners.base import Runner
from evals_dagster.runners.registry import RUNNERS
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.ledger import Ledger


@dataclass
class LedgerMeter:
    ledger: Ledger
    role: Role
    endpoint: Endpoint
    was_used: bool = False

    def admit(self) -> None:
        self.ledger.ensure_affordable()

    def sending(self, estimate: Usage) -> AbstractContextManager[None]:
        self.was_used = True
        return self.ledger.sending(self.role, self.endpoint, estimate)

    def record(self, usage: Usage, *, kept: bool = True, calls: int = 1, estimated: bool = False) -> None:
        self.was_used = True
        self.ledger.record(self.role, self.endpoint, usage, kept=kept, calls=calls, estimated=estimated)

    async def attempt(self, runner: Runner, request: Request) -> Reply:
        self.admit()
        request = replace(request, meter=self)
        if RUNNERS.load(self.endpoint.provider.runner).meters_calls:
            reply = await runner.attempt(request)
        else:
            reply = await self._as_one_call(runner, request)
        is_charged = self.was_used or (request.replay and request.replay.replayed)
        if not is_charged and (reply.status == "completed" or reply.usage.total_tokens):
            self.record(reply.usage, calls=reply.calls)
        return reply

    async def _as_one_call(self, runner: Runner, request: Request) -> Reply:
        """Charges the attempt as one call, since those of an application, host program or plugin are unseen."""
        texts = [request.instructions, *(turn.text for turn in request.messages), request.prompt]
        estimate = Estimator().of_request({"texts": texts, "max_tokens": request.longest_reply})
        with self.ledger.sending(self.role, self.endpoint, estimate):
            try:
                reply = await runner.attempt(request)
            except asyncio.CancelledError:
                if not self.was_used:
                    self.record(estimate, kept=False, estimated=True)
                raise
            is_uncounted = reply.calls and not (self.was_used or reply.usage.total_tokens)
            if is_uncounted and reply.status != "completed":
                self.record(estimate, kept=False, estimated=True)
        return reply
