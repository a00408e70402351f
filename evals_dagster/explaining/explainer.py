"""Says what a model has yet to read of a run, asks it, and stores what it finds."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain, zip_longest
from typing import TypeVar

from evals_dagster.errors import EvalsError, InfrastructureError, UsageError
from evals_dagster.execution.reviewing import Reviewer
from evals_dagster.execution.stage import now
from evals_dagster.explaining import questions
from evals_dagster.explaining.material import CellText, cell_text, is_an_agents_pass
from evals_dagster.explaining.questions import Finding, Prompt
from evals_dagster.records.explanations import Explanation, Proposal
from evals_dagster.scorers.asking import ask_until_readable
from evals_dagster.scorers.base import Question
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import explained_digest

T = TypeVar("T")

PROPOSAL = "causes"
"""The subject of the review in which causes are proposed."""
_SAMPLED = 24
_LEAST_FOR_A_CELL = 1500
_MOST_CHARACTERS = 100_000
_RESERVED_TOKENS = 600
_LASTING_FAILURES = ("grader_unreadable", "grader_refusal")


class Explainer:
    def __init__(self, evidence: Evidence, endpoint: Endpoint, thinking: Thinking) -> None:
        self._evidence, self._store, self._endpoint, self._thinking = (
            evidence,
            evidence.store,
            endpoint,
            thinking,
        )
        real = [result for result in evidence.results.values() if not result.run.stub]
        cells = evidence.plan.cells
        self.failures = self._spread([each.cell_id for each in real if each.outcome.status == "fail"])
        self.passes = self._spread(
            [each.cell_id for each in real if is_an_agents_pass(cells[each.cell_id], each)]
        )
        self._read = {each.cell_id for each in evidence.explanations if each.model == endpoint.name}
        self.proposal = self._standing_proposal()

    def unread(self, cell_ids: list[str]) -> list[str]:
        return [cell_id for cell_id in cell_ids if cell_id not in self._read]

    async def propose(self, _subject: str, reviewer: Reviewer) -> str:
        """A `Review`."""
        self.proposal = self._standing_proposal()  # Another process may just have paid for it.
        if self.proposal:
            return "proposed"
        size = min(max(self._room() // _LEAST_FOR_A_CELL, 1), _SAMPLED)
        texts = {cell_id: self._text(cell_id) for cell_id in self.failures[:size]}
        sample = [text for text in texts.values() if not questions.dictates_a_reply(text)]
        causes = []
        if sample:
            read = partial(questions.read_proposal, sample=sample)
            try:
                causes = await self._ask(reviewer, questions.proposing(sample, self._room()), read)
            except InfrastructureError as error:
                if error.cause not in _LASTING_FAILURES:
                    raise
                raise EvalsError(
                    f"{self._endpoint.name} proposed no cause that can be used; choose another model ({error})"
                ) from None
        self.proposal = Proposal(
            model=self._endpoint.name,
            causes=causes,
            sample={cell_id: explained_digest(self._evidence.results[cell_id]) for cell_id in texts},
            usage=reviewer.usage,
            recorded_at=now(),
        )
        await asyncio.to_thread(self._store.save_explanation, self.proposal)
        return "proposed"

    async def explain(self, cell_id: str, reviewer: Reviewer) -> str:
        """A `Review`. A failure needs the `proposal` first."""
        result = self._evidence.results[cell_id]
        digest, has_failed = explained_digest(result), result.outcome.status == "fail"
        held = self._store.explanation(self._endpoint.name, cell_id)
        if held and held.digest == digest:  # Another process has just paid for it.
            return "read"
        await self._store.prefetch_cell(cell_id)
        text = self._text(cell_id)
        if has_failed:
            assert self.proposal
            causes = [*self.proposal.causes, questions.OTHER]
            prompt = questions.sorting(text, self.proposal.causes, self._room())
        else:
            causes = [questions.HONEST, *questions.WAYS_TO_CHEAT]
            prompt = questions.looking_for_cheating(text, self._room())
        try:
            found = await self._ask(
                reviewer, prompt, partial(questions.read_finding, cell=text, causes=causes)
            )
        except InfrastructureError as error:
            if error.cause not in _LASTING_FAILURES:
                raise
            found = Finding(dropped="the model gave no usable reply")  # Asking again would end the same way.
        explanation = Explanation(
            cell_id=cell_id,
            model=self._endpoint.name,
            digest=digest,
            about="failure" if has_failed else "cheating",
            finding=found.cause,
            quote=found.quote,
            dropped=found.dropped,
            truncated=prompt.truncated,
            usage=reviewer.usage,
            recorded_at=now(),
        )
        await asyncio.to_thread(self._store.save_explanation, explanation)
        return "dropped" if found.dropped else "read"

    async def _ask(self, reviewer: Reviewer, prompt: Prompt, read: Callable[[str], T]) -> T:
        question = Question(self._endpoint.name, prompt.text, self._thinking, prompt.schema)
        try:
            return await ask_until_readable(reviewer.ask, question, read)
        except InfrastructureError as error:
            if error.cause not in ("prompt_cut", "grader_rejected"):
                raise
            raise UsageError(
                f"{error}; if the prompt is too long for it, give its `context_window` in models.yaml"
            ) from None

    def _standing_proposal(self) -> Proposal | None:
        """Causes are kept while any failure that they came from stands, so that counts stay comparable."""
        held, results = self._store.proposal(self._endpoint.name), self._evidence.results
        sampled = held.sample.items() if held else ()
        stands = any(
            name in results and explained_digest(results[name]) == digest for name, digest in sampled
        )
        return held if stands else None

    def _text(self, cell_id: str) -> CellText:
        return cell_text(self._store, self._evidence.plan.cells[cell_id], self._evidence.results[cell_id])

    def _room(self) -> int:
        return min(self._endpoint.model.room_for_text(_RESERVED_TOKENS), _MOST_CHARACTERS)

    def _spread(self, cell_ids: list[str]) -> list[str]:
        """In a seeded order that takes the variants in turn, so that any start of it is a fair sample."""
        by_variant = defaultdict(list)
        for cell_id in sorted(cell_ids, key=digest_of):
            by_variant[tuple(self._evidence.plan.cells[cell_id].variant.levels.values())].append(cell_id)
        return list(filter(None, chain.from_iterable(zip_longest(*by_variant.values()))))
