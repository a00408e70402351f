"""Generates, grades and stores each cell that is due."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from functools import partial

from evals_dagster.cores import usable_cores
from evals_dagster.execution.generation import Generation, generate
from evals_dagster.execution.graders import Graders
from evals_dagster.execution.needs import Need, asks_for_another_sandbox, is_due, need_of
from evals_dagster.execution.redraws import answers_drawn, regraded, with_redraws
from evals_dagster.execution.reuse import earlier_steps
from evals_dagster.execution.scoring import INVALID, UNSCORED, answer_files, output_digest, score
from evals_dagster.execution.session import CellSession
from evals_dagster.execution.stage import StageContext, now
from evals_dagster.execution.task_images import TaskImages
from evals_dagster.records import ExperimentInfo, Result, VariantInfo
from evals_dagster.records.transcript import addresses_of, fingerprints_of
from evals_dagster.sandboxes.base import Sandbox, image_id_of
from evals_dagster.sandboxes.choice import open_sandboxes
from evals_dagster.spec.cells import STUB, Cell
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.task import Task
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.journal import TRANSCRIPT, Journal, work_under
from evals_dagster.store.standing import ImageDigests, is_generated, is_graded, is_made_from
from evals_dagster.store.versions import in_version


@asynccontextmanager
async def open_worker(
    stage: StageContext, needs: Mapping[Cell, Need], images: ImageDigests
) -> AsyncIterator["CellWorker"]:
    """Sets up a CellWorker. Raises before any call if a key, a runner or a sandbox is missing."""
    variants = {cell.variant for cell, need in needs.items() if need == "generation"}
    afresh = [
        cell.id for cell, need in needs.items() if need == "generation" and cell.variant.is_called_afresh
    ]
    # Under a lock, an application with no version counts as unchanged.
    stage.images, stage.asked_afresh = images, set() if stage.lock_digest else set(afresh)
    # Withdraw old answers first: if the application is down, they must not pass for its current ones.
    if afresh and not stage.options.stub:
        await stage.version()
        for cell_id in afresh:
            stage.store.withdraw_cell(cell_id, before=stage.opened_at)
    task_images = TaskImages(stage, images)
    try:
        stage.runners.open(endpoint for variant in variants for endpoint in variant.endpoints)
        talks = (cell.task for cell, need in needs.items() if need == "generation")
        stage.runners.open(stage.plan.endpoints[name] for task in talks for name in task.other_speakers)
        # Stored answers may need no grader's key, since its replies are stored too.
        fresh = (cell.task for cell, need in needs.items() if need == "generation" and stage.options.grade)
        stage.runners.open(stage.plan.endpoints[name] for task in fresh for name in task.graders)
        worker = CellWorker(stage, needs, images, task_images, _sandboxes(stage, needs))
        stage.begin("cells")
        yield worker
    finally:
        await stage.close()
        await task_images.close()


def _sandboxes(stage: StageContext, needs: Mapping[Cell, Need]) -> Callable[[Task], Sandbox]:
    def uses_sandbox(cell: Cell, need: Need) -> bool:
        mode, generates = cell.variant.mode, need == "generation"
        checks = stage.options.grade or (generates and mode.consults_check)
        return (checks and cell.task.needs_sandbox) or (generates and mode.runs_code)

    tasks = [cell.task for cell, need in needs.items() if uses_sandbox(cell, need)]
    return open_sandboxes(stage.options.sandbox, stage.engine, stage.plan.experiment.container, tasks)


class CellWorker:
    def __init__(
        self,
        stage: StageContext,
        needs: Mapping[Cell, Need],
        images: ImageDigests,
        task_images: TaskImages,
        sandbox_of: Callable[[Task], Sandbox],
    ) -> None:
        self._stage = stage
        self._store = stage.store
        self._evidence = Evidence(stage.plan, stage.store)
        self._needs = needs
        self._images = images
        self._task_images = task_images
        self._sandbox_of = sandbox_of
        # Limits concurrent checks, which would otherwise compete for cores and could time out.
        self._finishing = asyncio.Semaphore(usable_cores() + 2)

    def lane(self, cell: Cell) -> tuple[str, int]:
        """The cell's provider, and that provider's concurrency."""
        return cell.variant.endpoint.provider_name, self._stage.runners.concurrency(cell.variant.endpoint)

    async def complete(self, cell: Cell) -> Result | None:
        """Does what the cell needs, and returns its result. None if another process has claimed the cell."""
        for store in (*self._stage.reused_runs, self._store):
            await store.prefetch_cell(cell.id)
        return await work_under(self._store.claim_cell(cell.id), partial(self._complete, cell))

    async def _complete(self, cell: Cell, journal: Journal) -> Result | None:
        options, previous = self._stage.options, self._evidence.to_grade(cell)
        need = need_of(cell, previous, options, self._images, image_id_of(self._sandbox_of(cell.task)))
        if previous and (not is_due(need, previous, options) or self._made_meanwhile(cell, previous)):
            return previous
        await journal.sync()
        if previous and self._is_of_another_plan(cell, previous, need):
            self._stage.yield_to_later_plan(cell.id)
        if previous and need == "grading":
            if previous.run.lock_digest != self._stage.lock_digest:
                previous = previous.without_lock()
            with Graders(self._stage, cell.id, previous) as graders:
                answer, sandbox = self._store.answer(previous), self._sandbox_of(cell.task)
                result, files = await score(cell, previous, answer, sandbox, graders)
                result = regraded(previous, result) if options.rerun else result
                result = in_version(result, await self._stage.version())
                await self._stage.save(self._store.update_grade, result, files)
                graders.stored()
            return result
        if options.stub and journal.steps:
            return await self._stub_in_spare_journal(cell, previous)
        async with self._task_images.held(cell):
            return await self._generate(cell, journal, previous)

    async def _stub_in_spare_journal(self, cell: Cell, previous: Result | None) -> Result | None:
        """Stubs the cell in a separate journal, so that its paid attempts are kept for the next real run."""
        if (spare := self._store.claim_stub(cell.id)) is None:
            return None
        with spare:
            return await self._generate(cell, spare, previous)

    def _made_meanwhile(self, cell: Cell, result: Result) -> bool:
        """Whether another command finished the cell since this one began, so that two reruns share the work."""
        is_new = (
            result.run.finished_at > self._stage.opened_at and result.run.stub == self._stage.options.stub
        )
        return is_new and is_made_from(result, cell, cell.generation_hash(self._image_digest(cell)))

    def _is_of_another_plan(self, cell: Cell, result: Result, need: Need | None) -> bool:
        """Whether another command has stored the cell, from an edited experiment, since this one loaded its plan."""
        agrees = is_generated(cell, result, self._images) and (
            not result.grading_hash or is_graded(cell, result)
        )
        return not agrees and (self._stage.is_since_plan(result.run) or need != self._needs[cell])

    def _image_digest(self, cell: Cell) -> str | None:
        return STUB if self._stage.options.stub else self._task_images.digest_of(cell)

    async def _generate(self, cell: Cell, journal: Journal, previous: Result | None) -> Result:
        variant, started_at = cell.variant, now()
        generation_hash = cell.generation_hash(self._image_digest(cell))
        options = self._stage.options
        afresh = options.rerun or bool(previous and asks_for_another_sandbox(previous, options))
        self._resume(cell, journal, generation_hash, previous, afresh or variant.is_called_afresh)
        redrawn = self._redrawn(cell, journal, generation_hash, previous, afresh)
        retried = (
            previous
            and is_made_from(previous, cell, generation_hash)
            and previous.outcome.status == "invalid"
        )
        with Graders(self._stage, cell.id, previous) as graders:
            sandbox = self._sandbox_of(cell.task)
            session = CellSession(self._stage, cell, journal, sandbox, graders.ask, generation_hash)
            made = await generate(
                variant.mode, session, previous.execution.tries + 1 if previous and retried else 1
            )
            # A grader's call uses no core, so it needs no such limit.
            async with nullcontext() if cell.task.graders else self._finishing:
                result, files = await self._finish(cell, journal, made, graders, generation_hash, started_at)
            result = in_version(with_redraws(result, redrawn), await self._stage.version())
            await self._stage.save(self._store.prepare_commit(journal, result, files))
            graders.stored()
            return result

    async def _finish(
        self,
        cell: Cell,
        journal: Journal,
        made: Generation,
        graders: Graders,
        generation_hash: str,
        started_at: str,
    ) -> tuple[Result, dict[str, bytes]]:
        task, variant = cell.task, cell.variant
        ran = made.execution.agent_status != "not_run"
        files = answer_files(task, made.answer) if ran else {}
        files |= graders.files()
        runner = self._stage.runners.runner(variant.endpoint)
        container = runner.isolation(tools=task.environment is not None, network=task.network)
        if cell.image and self._task_images.digest_of(cell):
            container = container.model_copy(
                update={"image": cell.image.name, "digest": self._image_digest(cell)}
            )
        if task.scenario and container.isolation == "container":
            networks = ", ".join(dict.fromkeys(step.network for step in task.scenario.steps))
            container = container.model_copy(update={"isolation": "terminal", "network": networks})
        result = Result(
            cell_id=cell.id,
            spec_hash=cell.spec_hash_with(generation_hash),
            generation_hash=generation_hash,
            grading_hash=None,
            output_digest=output_digest(made.answer),
            run=self._stage.run_info(started_at, [s.reused for s in journal.steps.values() if s.reused]),
            experiment=ExperimentInfo(
                id=self._stage.plan.id, kind=task.kind, task_id=task.id, repetition=cell.repetition
            ),
            variant=VariantInfo(
                harness=variant.endpoint.provider.runner,
                provider=variant.endpoint.provider_name,
                requested_model=variant.endpoint.model.id,
                thinking=variant.thinking,
                agent=variant.agent,
                mode=variant.mode.name,
            ),
            container=container,
            answered_at=addresses_of(journal.steps.values()),
            fingerprints=fingerprints_of(journal.steps.values()),
            execution=made.execution,
            outcome=UNSCORED if ran else INVALID,
            artifacts={
                name: digest_bytes(data) for name, data in {**files, TRANSCRIPT: journal.content}.items()
            },
        )
        if ran and self._stage.options.grade:
            result, grade_files = await score(cell, result, made.answer, self._sandbox_of(cell.task), graders)
            files |= grade_files
        return result, files

    def _redrawn(
        self, cell: Cell, journal: Journal, generation_hash: str, previous: Result | None, afresh: bool
    ) -> int:
        # A new answer from an application with no version is a rerun only under a lock: else it may have changed.
        if afresh or (cell.variant.is_called_afresh and self._stage.lock_digest):
            return answers_drawn(self._store, cell, generation_hash)
        earlier = [step.reused.redrawn for step in journal.steps.values() if step.reused]
        if previous and previous.generation_hash == generation_hash:
            earlier.append(previous.run.redrawn)
        return max(earlier, default=0)

    def _resume(
        self, cell: Cell, journal: Journal, generation_hash: str, previous: Result | None, afresh: bool
    ) -> None:
        """Leaves in the journal every finished step that still applies, so that none is paid for twice."""
        if not all(is_made_from(step, cell, generation_hash) for step in journal.steps.values()):
            self._store.retire(journal)
        if not journal.steps and not afresh:
            for step in earlier_steps(self._stage, cell, generation_hash, previous):
                journal.append(step)
