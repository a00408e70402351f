"""The ModeContext that a mode gets. It counts, limits and journals everything that the mode does."""

import asyncio
import random
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from evals_dagster.errors import UsageError
from evals_dagster.execution.calls import Caller
from evals_dagster.execution.cell_budget import CellBudget
from evals_dagster.execution.scratch import interpreter_of, run_code
from evals_dagster.execution.stage import StageContext
from evals_dagster.execution.turns import AttemptTurns, with_followup
from evals_dagster.kinds.base import kind_named, output_files
from evals_dagster.models.request import Request
from evals_dagster.modes.base import Attempt
from evals_dagster.records import Check, Reply, Usage
from evals_dagster.records.transcript import AttemptStep, CheckStep, CodeStep, NoteStep, TurnStep, shares_of
from evals_dagster.sandboxes.base import Sandbox
from evals_dagster.scorers import grade
from evals_dagster.scorers.base import Ask
from evals_dagster.spec.cells import Cell, Player
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.files import Tree
from evals_dagster.spec.parts import media_in_tree
from evals_dagster.spec.task import Answer
from evals_dagster.store.journal import Journal

T = TypeVar("T")


class _Refused(Exception):
    """A call was not made because the cell has reached a limit. The arguments are the status and the reason."""


class _AttemptSpec(NamedTuple):
    """One attempt, as the mode asked for it."""

    number: int
    key: str
    prompt: str
    followup: str
    model: str | None
    patch: bytes | None
    reviews: int


class CellSession:
    def __init__(
        self,
        stage: StageContext,
        cell: Cell,
        journal: Journal,
        sandbox: Sandbox,
        ask: Ask,
        generation_hash: str,
    ) -> None:
        self.paid: list[tuple[Reply, float | None]] = []
        """Each attempt, with its cost."""
        self.replies: dict[int, Reply] = {}
        """Replies by attempt number, including the attempts that a limit refused."""
        self._stage = stage
        self._cell = cell
        self._journal = journal
        self._sandbox = sandbox
        self._ask = ask
        self._hash = generation_hash
        self._attempts = 0
        self._budget = CellBudget(cell)
        self._caller = Caller(stage, journal, generation_hash, fingerprints=cell.fingerprints)
        self._started: list[asyncio.Task[Any]] = []

    @cached_property
    def random(self) -> random.Random:
        return random.Random(self._hash)

    @property
    def seconds(self) -> float | None:
        """The time that the cell's attempts took. None if they come from a log that has no times."""
        taken = round(sum(reply.seconds for reply, _ in self.paid), 3)
        return None if self._cell.variant.endpoint.provider.is_recorded and not taken else taken

    @property
    def language(self) -> str:
        return PurePosixPath(interpreter_of(self._cell.task)[-1]).suffix.removeprefix(".")

    async def attempt(
        self, followup: str = "", *, model: str | None = None, start: Attempt | None = None, reviews: int = 0
    ) -> Attempt:
        self._attempts += 1
        prompt = with_followup(self._cell.variant.prompt_for(self._cell.task), followup)
        patch = start.patch if start else None
        # Stored keys from before there were reviews have no such part, so a zero is left out.
        with_reviews = [reviews] if reviews else []
        key = self._caller.key("attempt", prompt, model, _digest(patch), *with_reviews)
        asked = _AttemptSpec(self._attempts, key, prompt, followup, model, patch, max(reviews, 0))
        return await self._track(self._attempt(asked))

    async def check(self, attempt: Attempt) -> Check:
        if attempt.status != "completed":
            return Check(passed=False, score=0, output=f"The attempt gave no answer ({attempt.status}).")
        key = self._caller.key("check", attempt.number, attempt.text, _digest(attempt.patch))
        # A copy, since a scorer may hand out the same object again when the harness grades.
        return (await self._track(self._check(attempt.number, key, self.answer_of(attempt)))).model_copy(
            deep=True
        )

    async def run(self, code: str, *, beside: Attempt | None = None) -> str:
        return await self._track(
            self._run(self._caller.key("code", code), code, beside.patch if beside else None)
        )

    def note(self, **facts: Any) -> None:
        if (key := self._caller.key("note")) not in self._journal.steps:
            self._journal.append(NoteStep(generation_hash=self._hash, key=key, facts=facts))

    async def settle(self, *, cancel: bool) -> list[BaseException]:
        """Waits for every step that the mode started, so that all are counted, and returns their errors."""
        if all(task.done() and not task.cancelled() for task in self._started):
            return [error for task in self._started if (error := task.exception())]
        for task in self._started if cancel else ():
            task.cancel()
        outcomes = await asyncio.gather(*self._started, return_exceptions=True)
        return [outcome for outcome in outcomes if isinstance(outcome, BaseException)]

    def _track(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        self._started.append(task := asyncio.create_task(work))
        return asyncio.shield(task)

    async def _attempt(self, asked: _AttemptSpec) -> Attempt:
        variant, number, key = self._cell.variant, asked.number, asked.key
        endpoint = (
            variant.endpoint
            if asked.model in (None, variant.endpoint.name)
            else variant.other_endpoints.get(asked.model or "")
        )
        if endpoint is None:
            raise UsageError(
                f'the mode {variant.mode.name} asked for "{asked.model}"; list it in its option `models`'
            )
        if asked.reviews and not variant.reviewer:
            raise UsageError(
                f"the mode {variant.mode.name} asked for reviews; declare it with @mode(has_reviewer=True)"
            )
        player = Player(endpoint, variant.agent, variant.settings)
        if self._cell.task.dialogue and key not in self._journal.steps and not endpoint.provider.is_recorded:
            reply = await self._turn_by_turn(asked, player)
        else:
            reply = await self._call(
                self._caller,
                self._as_finished_attempt,
                number,
                player,
                key,
                has_acted=False,
                prompt=asked.prompt,
                base_patch=asked.patch,
            )
        if isinstance(step := self._journal.steps.get(key), AttemptStep):
            self.paid.append((reply, step.cost(self._stage.plan.endpoints)))
        return self._as_attempt(number, reply)

    async def _call(
        self,
        caller: Caller,
        accept: Callable[[Reply], Reply],
        number: int,
        player: Player,
        key: str,
        has_acted: bool,
        **fields: Any,
    ) -> Reply:
        try:
            prepare = partial(self._request, number, player, key, **fields)
            reply = await caller.call(
                "agent", player.endpoint, prepare, key, number, accept, has_acted=has_acted
            )
        except _Refused as refused:
            return Reply(status=refused.args[0], error=refused.args[1], calls=0, usage=Usage.of())
        finally:
            self._budget.in_flight.discard(key)
        self._budget.spent.append(reply)
        return reply

    async def _turn_by_turn(self, asked: _AttemptSpec, player: Player) -> Reply:
        """Plays an attempt turn by turn, and then journals it whole, unless a limit refused every turn."""
        task, steps = self._cell.task, self._journal.steps
        caller = Caller(self._stage, self._journal, self._hash, TurnStep, self._cell.fingerprints)
        turns = AttemptTurns(
            caller,
            asked.key,
            asked.number,
            self._stage.plan.endpoints,
            ask_agent=partial(self._call, caller, self._budget.within_limits, asked.number),
            check_answer=partial(self._check, asked.number),
            task=task,
            player=player,
            reviewer=self._cell.variant.reviewer,
            followup=asked.followup,
            start=asked.patch,
            reviews=asked.reviews,
        )
        reply = _unless_empty(turns.whole(await kind_named(task.kind).play_turns(task, turns)))
        if reply.status != "completed" and len(turns.replies) == 1 and turns.keys[-1] not in steps:
            return turns.replies[0]
        journaled = [each for each in turns.keys if each in steps]
        step = AttemptStep(
            generation_hash=self._hash,
            key=asked.key,
            number=asked.number,
            model=player.endpoint.name,
            instructions=player.settings.system_prompt,
            prompt=asked.prompt,
            attachments=media_in_tree(task.attachments),
            reply=reply,
            shares=shares_of(steps[each] for each in journaled),
            turns=journaled,
            fingerprints=reply.fingerprints,
        )
        self._journal.append(step)
        return reply

    def _request(self, number: int, player: Player, key: str, **fields: Any) -> Request:
        task, variant = self._cell.task, self._cell.variant
        fields = {
            "messages": player.settings.turns_before(task),
            "tools": task.tools,
            "attachments": task.attachments,
            **fields,
        }
        keeps = self._stage.options.keep_workspaces and task.environment
        request = Request(
            model=player.endpoint.model,
            thinking=variant.thinking,
            compares_thinking="thinking" in self._stage.plan.experiment.matrix.model_fields_set,
            instructions=player.settings.system_prompt,
            reply_schema=task.output_schema,
            requires_schema=bool(task.output_schema),
            row=task.row,
            repetition=self._cell.repetition,
            equipment=player.settings.equipment,
            environment=task.environment,
            fixture=task.fixture,
            network=task.network,
            timeout_seconds=self._budget.seconds_left(),
            is_timed=True,
            max_tokens=self._budget.tokens_left(),
            max_calls=self._budget.calls_left(),
            keep_workspace=self._stage.store.workspace(self._cell.id, number) if keeps else None,
            **fields,
        )
        if request.timeout_seconds <= 0:
            raise _Refused("timeout", "the cell's time was spent")
        if request.max_calls <= 0 or (request.max_tokens is not None and request.max_tokens <= 0):
            raise _Refused("budget_exhausted", "the cell's tokens or calls were spent")
        self._budget.in_flight.add(key)
        return request

    def _as_finished_attempt(self, reply: Reply) -> Reply:
        """Marks the reply as failed if it is empty or over a limit, whichever runner gave it."""
        return _unless_empty(self._budget.within_limits(reply))

    def _as_attempt(self, number: int, reply: Reply) -> Attempt:
        self.replies[number] = reply
        task, artifact = self._cell.task, reply.text
        if reply.patch is not None:
            artifact = reply.patch.decode(errors="replace")
        else:
            outputs = output_files(task, reply.answer).values()
            artifact = next(
                (data.decode(errors="replace") for data in outputs if b"\0" not in data), artifact
            )
        if task.scenario:
            return Attempt(number, reply.text, artifact, reply.patch, reply.status)
        # A kind that plays turns may have scored the attempt already, under the name of a scorer.
        scores = {scorer.name for scorer in task.scorers if task.dialogue}
        data = {key: value for key, value in reply.data.items() if key not in scores}
        return Attempt(number, reply.text, artifact, reply.patch, reply.status, Tree.of(reply.files), data)

    def answer_of(self, attempt: Attempt) -> Answer:
        """The answer to grade. In a scenario it comes from the stored reply, which no mode may read or alter."""
        if self._cell.task.scenario:
            return self.replies.get(attempt.number, Reply()).answer
        if self._cell.task.dialogue:
            return replace(attempt.answer, data=self.replies.get(attempt.number, Reply()).data)
        return attempt.answer

    async def _check(self, number: int, key: str, answer: Answer) -> Check:
        mode = self._cell.variant.mode
        if not mode.consults_check:
            raise UsageError(f"the mode {mode.name} consulted the check; declare it with consults_check=True")
        if isinstance(stored := self._journal.steps.get(key), CheckStep):
            return stored.check
        check = await grade.check(self._cell.task, answer, self._sandbox, self._ask)
        read, check = check.files_read, check.model_copy(update={"files_read": {}})
        self._journal.append(
            CheckStep(generation_hash=self._hash, key=key, attempt=number, check=check, fingerprints=read)
        )
        return check

    async def _run(self, key: str, code: str, patch: bytes | None) -> str:
        mode = self._cell.variant.mode
        if not mode.runs_code:
            raise UsageError(f"the mode {mode.name} ran code; declare it with @mode(runs_code=True)")
        if isinstance(stored := self._journal.steps.get(key), CodeStep):
            return stored.printed
        printed = await run_code(self._cell.task, code, patch, self._sandbox)
        self._journal.append(CodeStep(generation_hash=self._hash, key=key, code=code, printed=printed))
        return printed


def _unless_empty(reply: Reply) -> Reply:
    if reply.status == "completed" and reply.answer.is_empty:
        return reply.model_copy(update={"status": "empty", "error": "the agent returned nothing"})
    return reply


def _digest(patch: bytes | None) -> str | None:
    return digest_bytes(patch) if patch else None
