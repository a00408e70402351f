"""The calls that grade one cell. They are journaled and stored beside its transcript, and never paid twice."""

from contextlib import ExitStack
from functools import cached_property

from evals_dagster.errors import InfrastructureError
from evals_dagster.execution.calls import Caller
from evals_dagster.execution.reuse import earlier_grader_calls
from evals_dagster.execution.stage import StageContext
from evals_dagster.records import Result
from evals_dagster.records.transcript import AttemptStep, parse_transcript
from evals_dagster.runners.registry import RUNNERS
from evals_dagster.scorers.base import Question
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.fingerprints import still_hold
from evals_dagster.store.journal import Journal
from evals_dagster.store.run_store import GRADER_CALLS

_SCOPE = "grading"


class Graders(ExitStack):
    """Makes one cell's grader calls, while the cell is claimed. It touches no file unless a scorer asks."""

    def __init__(self, stage: StageContext, cell_id: str, previous: Result | None) -> None:
        super().__init__()
        self._stage = stage
        self._cell_id = cell_id
        self._previous = None if stage.options.rerun else previous
        self._asked = False

    async def ask(self, question: Question) -> str:
        self._asked = True
        endpoint = self._stage.plan.endpoints[question.model]
        sent = (
            endpoint.name,
            endpoint.behaviour(),
            question.thinking,
            question.prompt,
            self._stage.options.stub,
        )
        request = question.request(endpoint.model)
        attached = [request.attachments.digest] if request.attachments.files else []
        if attached and not RUNNERS.load(endpoint.provider.runner).takes_attachments:
            raise InfrastructureError(
                f"the grader {endpoint.name} cannot be sent files; give it the runner api", cause="task_error"
            )
        key = short(digest_of(*sent, *attached), 16)

        def applies(step: AttemptStep) -> bool:
            return step.key == key and still_hold(step.fingerprints, endpoint.fingerprints)

        if key not in self._journal.steps and (stored := self._earlier.get(key)) and applies(stored):
            failed = self._previous is not None and self._previous.outcome.status == "invalid"
            # Asking again after a refusal would only pay for another.
            if (
                not failed
                or stored.reply.stop_reason == "refusal"
                or question.is_answered_by(stored.reply.text)
            ):
                self._journal.append(stored)
        if key not in self._journal.steps:
            same = filter(applies, earlier_grader_calls(self._stage, self._cell_id))
            if stored := next((step for step in same if question.is_answered_by(step.reply.text)), None):
                self._journal.append(stored)
        reply = await Caller(self._stage, self._journal, _SCOPE).ask("grader", endpoint, request, key)
        if reply.stop_reason == "refusal":
            raise InfrastructureError(
                f"the grader {endpoint.name}, or its content filter, refused to read the answer",
                cause="grader_refusal",
            )
        if reply.prompt_truncated:
            raise InfrastructureError(
                f"the provider of the grader {endpoint.name} cut the prompt, so part of the answer was not read; "
                "give that model a longer context",
                cause="prompt_cut",
            )
        return reply.text

    def files(self) -> dict[str, bytes]:
        return {GRADER_CALLS: self._journal.content} if self._asked else {}

    def stored(self) -> None:
        """Discards the calls' journal. Call it once the stored cell holds them."""
        if self._asked:
            self._journal.clear()

    @cached_property
    def _journal(self) -> Journal:
        if (journal := self._stage.store.claim_grading(self._cell_id)) is None:
            raise InfrastructureError("another process is grading this cell")
        return self.enter_context(journal)

    @cached_property
    def _earlier(self) -> dict[str, AttemptStep]:
        calls = self._previous and self._stage.store.artifact(self._previous, GRADER_CALLS)
        return {step.key: step for step in parse_transcript(calls or b"") if isinstance(step, AttemptStep)}
