"""Asks each judge about each pair, in both orders."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.execution.calls import Caller
from evals_dagster.execution.needs import observe_images
from evals_dagster.execution.options import Options
from evals_dagster.execution.redraws import verdicts_drawn, with_redraws
from evals_dagster.execution.reuse import earlier_verdict
from evals_dagster.execution.stage import StageContext, now
from evals_dagster.execution.workers import work_through
from evals_dagster.judging.material import Material, material_of
from evals_dagster.judging.prompt import (
    RETRY,
    as_attachments,
    judge_prompt,
    media_for_judge,
    parse_presentation,
    reply_schema,
)
from evals_dagster.judging.questions import Question, due_questions, is_due
from evals_dagster.models.request import Request
from evals_dagster.records import Choice, JudgeInfo, Pick, Presentation, Reply, Side, Usage, Verdict
from evals_dagster.records.transcript import addresses_of
from evals_dagster.scorers.lenient_json import UnreadableJson
from evals_dagster.spec.cells import image_of
from evals_dagster.spec.files import Tree
from evals_dagster.spec.media import input_needed
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Judge
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.journal import Journal, work_under
from evals_dagster.store.preregistration import check_lock, lock_path
from evals_dagster.store.standing import verdict_hash
from evals_dagster.store.versions import in_version
from evals_dagster.views.blocks import Media

_RESERVED_TOKENS = 400
_TOKENS_PER_PICTURE = 1600


async def run_judges(
    stage: StageContext,
    evidence: Evidence,
    questions: Sequence[Question],
    finished: Callable[[Verdict], None],
) -> None:
    if not questions:
        return
    try:
        if stage.plan.path and lock_path(stage.plan).exists():
            images = (image_of(judge.endpoint, stage.plan.experiment.container) for judge, _ in questions)
            check_lock(stage.plan, observe_images(images, stage.engine, stage.options))
        _refuse_blind_judges(questions, stage.options)
        stage.runners.open(judge.endpoint for judge, _ in questions)
        stage.begin("verdicts")

        def lane(asked: Question) -> tuple[str, int]:
            return asked[0].endpoint.provider_name, stage.runners.concurrency(asked[0].endpoint)

        await work_through(questions, partial(_complete, stage, evidence), finished, lane, stage.warn)
    finally:
        await stage.close()


async def judge_now(stage: StageContext, pair: Pair) -> None:
    """For a stopping rule that cannot wait for the judges' own stage. That stage records the verdicts."""
    evidence = Evidence(stage.plan.only((pair.left, pair.right), [pair]), stage.store)
    questions = due_questions(evidence, [pair], stage.options)
    _refuse_blind_judges(questions, stage.options)
    await work_through(
        questions, partial(_complete, stage, evidence), lambda _: None, lambda _: (0, 1), stage.warn
    )


def _refuse_blind_judges(questions: Sequence[Question], options: Options) -> None:
    """A judge may go without a task's pictures or PDFs only if its entry says that it takes none."""
    for judge, pair in () if options.stub else questions:
        model, task = judge.endpoint.model, pair.left.task
        unseen = sorted(
            {input_needed(media.name) for media in task.media} & {"image", "pdf"} - set(model.input)
        )
        if unseen and "input" not in model.model_fields_set:
            raise UsageError(
                f"the judge {judge.id} would not see the {'pictures' if 'image' in unseen else 'PDFs'} of "
                f'"{task.id}"; in models.yaml, give {judge.endpoint.name} `input: [text, {", ".join(unseen)}]`, '
                "or `input: text` to judge without them"
            )


async def _complete(stage: StageContext, evidence: Evidence, question: Question) -> Verdict | None:
    judge, pair = question
    for cell in (pair.left, pair.right):
        await stage.store.prefetch_cell(cell.id)
    for store in (*stage.reused_runs, stage.store):
        await store.prefetch_verdict(judge.id, pair.id)
    return await work_under(
        stage.store.claim_verdict(judge.id, pair.id), partial(_decide, stage, evidence, judge, pair)
    )


async def _decide(
    stage: StageContext, evidence: Evidence, judge: Judge, pair: Pair, journal: Journal
) -> Verdict:
    previous = evidence.verdict_of(judge, pair)
    if previous and (not is_due(previous, stage.options) or previous.run.finished_at > stage.opened_at):
        return previous
    if not previous and (held := stage.store.verdict(judge.id, pair.id)) and stage.is_since_plan(held.run):
        stage.yield_to_later_plan(f"the verdict on {pair.id}")
    verdict = earlier_verdict(stage, judge, pair.id, evidence.materials[pair.id], previous)
    verdict = verdict or await _Hearing(stage, judge, material_of(evidence, pair), journal).verdict()
    verdict = in_version(with_redraws(verdict, verdicts_drawn(previous)), await stage.version())
    await stage.save(stage.store.save_verdict, verdict)
    if not verdict.infrastructure_error:
        journal.clear()
    return verdict


def _pictures(judge: Judge, material: Material, order: tuple[Side, Side]) -> list[Media]:
    return media_for_judge(material, order, judge.endpoint.model.input)


def _room(judge: Judge, pictures: int) -> int:
    """How many characters of material its context window holds."""
    room = judge.endpoint.model.room_for_text(_RESERVED_TOKENS + pictures * _TOKENS_PER_PICTURE)
    return max(200, room - len(judge.rubric.model_dump_json(exclude_defaults=True)))


class _Hearing:
    """One judge on one pair."""

    def __init__(self, stage: StageContext, judge: Judge, material: Material, journal: Journal) -> None:
        self._stage = stage
        self._judge = judge
        self._limit = stage.plan.experiment.judging.max_characters
        self._fitting = min(material.length, _room(judge, len(_pictures(judge, material, ("left", "right")))))
        self._material = material.within(min(self._fitting, self._limit or self._fitting))
        self._hash = verdict_hash(stage.plan, judge, material.digest, stub=stage.options.stub)
        self._journal = journal
        self._caller = Caller(stage, journal, self._hash)
        self._replies: list[Reply] = []

    async def verdict(self) -> Verdict:
        judge, started_at = self._judge, now()
        comparison = self._material.comparison(self._stage.plan.experiment.judging.seed, judge.id)
        first, second = comparison.presented_order
        heard = await asyncio.gather(
            self._hear((first, second)), self._hear((second, first)), return_exceptions=True
        )
        errors = [outcome for outcome in heard if isinstance(outcome, BaseException)]
        for error in errors:
            if not isinstance(error, InfrastructureError):
                raise error
        both = [outcome for outcome in heard if isinstance(outcome, Presentation)]
        valid = not errors and all(presentation.overall for presentation in both)
        metrics = {m.id: agreed(both, [p.metrics[m.id] for p in both]) for m in judge.rubric.metrics if valid}
        if any(reply.prompt_truncated for reply in self._replies):
            comparison = comparison.model_copy(update={"truncated": True})
        usage = Usage.sum(reply.usage for reply in self._replies)
        return Verdict(
            pair_id=self._material.pair.id,
            spec_hash=self._hash,
            run=self._stage.run_info(started_at),
            judge=JudgeInfo(id=judge.id, model=judge.endpoint.name, rubric_version=judge.rubric.version),
            comparison=comparison,
            metrics=metrics,
            overall_preference=agreed(both, [p.overall for p in both]) if valid else None,
            rationale=both[0].rationale if valid else "",
            invalid=not valid,
            infrastructure_error=str(errors[0]) if errors else None,
            presentations=both,
            usage=usage,
            cost_usd=usage.cost(judge.endpoint.model.price),
            seconds=round(sum(reply.seconds for reply in self._replies), 3),
            max_characters=self._limit,
            answered_at=addresses_of(self._journal.steps.values()),
            fingerprints=judge.endpoint.fingerprints,
            characters=self._fitting if self._fitting <= (self._limit or self._fitting) else None,
        )

    async def _hear(self, order: tuple[Side, Side]) -> Presentation:
        pictures = _pictures(self._judge, self._material, order)
        prompt = asked = judge_prompt(self._material, order, self._judge.rubric, pictures)
        files = as_attachments(pictures)
        texts: list[str] = []
        for number in (1, 2):
            reply = await self._ask(asked, files, f"{self._hash}-{order[0]}-{number}", number)
            if reply.prompt_truncated:  # The provider may have dropped one response, or the rubric.
                return Presentation(order=order)
            texts.append(reply.text)
            try:
                return parse_presentation(texts[-1], self._judge.rubric, order).model_copy(
                    update={"replies": texts}
                )
            except UnreadableJson as problem:
                asked = f"{prompt}\n\n{RETRY.format(problem=problem)}"
        return Presentation(order=order, replies=texts)

    async def _ask(self, prompt: str, files: Tree, key: str, number: int) -> Reply:
        judge, endpoint = self._judge, self._judge.endpoint
        limits = self._stage.plan.experiment.limits.for_model(endpoint.name)
        request = Request(
            model=endpoint.model,
            prompt=prompt,
            attachments=files,
            thinking=judge.thinking,
            reply_schema=reply_schema(judge.rubric),
            timeout_seconds=limits.cell_timeout_seconds,
        )
        self._replies.append(reply := await self._caller.ask("judge", endpoint, request, key, number))
        return reply


def side_picked(pick: Pick | None, order: tuple[Side, Side]) -> Choice:
    return order[0] if pick == "A" else order[1] if pick == "B" else "tie"


def agreed(both: Sequence[Presentation], picks: Sequence[Pick | None]) -> Choice:
    first, second = (side_picked(pick, shown.order) for pick, shown in zip(picks, both, strict=True))
    return first if first == second else "tie"
