"""Has a model read stored cells. A command names the model, which need not be in the plan. It changes no score."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.execution.calls import Caller
from evals_dagster.execution.stage import StageContext
from evals_dagster.execution.workers import work_through
from evals_dagster.records import Reply, Usage
from evals_dagster.records.transcript import Role
from evals_dagster.scorers.base import Question
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.journal import Journal, work_under


class Reviewer:
    """Calls the model about one subject. The calls are journaled, so none is repeated after a crash."""

    def __init__(self, stage: StageContext, role: Role, endpoint: Endpoint, journal: Journal) -> None:
        self.endpoint = endpoint
        self.replies: list[Reply] = []
        self._role, self._caller = role, Caller(stage, journal, role)

    @property
    def usage(self) -> Usage:
        return Usage.sum(reply.usage for reply in self.replies)

    async def ask(self, question: Question) -> str:
        request = question.request(self.endpoint.model)
        sent = self.endpoint.behaviour(), question.thinking, question.prompt, request.attachments.digest
        reply = await self._caller.ask(self._role, self.endpoint, request, short(digest_of(*sent), 16))
        self.replies.append(reply)
        if reply.stop_reason == "refusal":
            raise InfrastructureError(f"{self.endpoint.name} refused to read it", cause="grader_refusal")
        if reply.prompt_truncated:
            raise InfrastructureError(f"the context of {self.endpoint.name} is too short", cause="prompt_cut")
        return reply.text


class Reviewed(NamedTuple):
    subject: str
    status: str
    usage: Usage
    error: str = ""


Review = Callable[[str, Reviewer], Awaitable[str]]
"""Asks about one subject, such as a cell's id, stores what it learns, and returns a word for the progress line."""


async def review_each(
    stage: StageContext,
    role: Role,
    endpoint: Endpoint,
    subjects: Iterable[str],
    review: Review,
    finished: Callable[[Reviewed], None],
) -> None:
    """A subject that meets an infrastructure failure ends as `invalid`, and the others go on."""

    async def under_claim(subject: str, journal: Journal) -> Reviewed:
        reviewer = Reviewer(stage, role, endpoint, journal)
        try:
            status = await review(subject, reviewer)
        except InfrastructureError as error:
            return Reviewed(subject, "invalid", reviewer.usage, str(error))
        journal.clear()
        return Reviewed(subject, status, reviewer.usage)

    async def complete(subject: str) -> Reviewed | None:
        journal = stage.store.claim_review(role, endpoint.name, subject)
        return await work_under(journal, lambda claimed: under_claim(subject, claimed))

    try:
        if stage.plan.experiment.budget.usd and endpoint.model.price is None:
            raise UsageError(f"{endpoint.name} has no price; give it one in models.yaml, or budget in tokens")
        stage.runners.open([endpoint])
        lane = endpoint.provider_name, stage.runners.concurrency(endpoint)
        await work_through(subjects, complete, finished, lambda _: lane, stage.warn)
    finally:
        await stage.close()
