"""Starts cells in a stopping rule's order, a little ahead of its decisions, and skips those after it stops."""

import asyncio
import math
from collections.abc import Collection

from evals_dagster.engine.events import DifferenceMoved
from evals_dagster.engine.stream import Stream
from evals_dagster.execution.cells import CellWorker
from evals_dagster.execution.stage import StageContext
from evals_dagster.execution.workers import work_through
from evals_dagster.judging.verdicts import judge_now
from evals_dagster.spec.cells import Cell
from evals_dagster.store.stopping import StoppingState

_POLL_SECONDS = 0.1
# A slow cell holds up the others only once they are this share of the tasks so far ahead of it.
_SHARE_AHEAD = 0.1


class StoppingScheduler:
    def __init__(
        self,
        stopping: StoppingState,
        due: Collection[Cell],
        stage: StageContext,
        worker: CellWorker,
        stream: Stream,
    ) -> None:
        self._stopping, self._due = stopping, due
        self._stage, self._worker, self._stream = stage, worker, stream
        # A crash can leave stored cells whose pairs have yet to be judged.
        paired = (cell for pair in stopping.pairs_to_come() for cell in (pair.left, pair.right))
        self._cells = sorted(dict.fromkeys([*due, *paired]), key=lambda cell: stopping.position[cell.task.id])
        self._unmade, self._unsettled = set(self._cells), set(self._cells)
        variants = {cell.variant for cell in self._cells}
        slots = {each.endpoint.provider_name: each.endpoint.provider.concurrency for each in variants}
        self._ahead = math.ceil(sum(slots.values()) / max(sum(each.repetitions for each in variants), 1)) + 1
        self._moved = asyncio.Condition()
        self._has_failed = False

    async def run(self) -> None:
        await work_through(self._cells, self._complete, lambda _: None, self._worker.lane, self._stream.warn)

    async def _complete(self, cell: Cell) -> Cell:
        async with self._moved:
            await self._moved.wait_for(lambda: self._has_failed or self._may_start(cell))
        try:
            if not (self._has_failed or self._stopping.skips(cell)):
                if cell in self._due:
                    # Waited for in place: at the back of its lane, it would wait for cells that wait for it.
                    while (result := await self._worker.complete(cell)) is None:
                        await asyncio.sleep(_POLL_SECONDS)
                    self._stream.put(result)
                await self._judge_pairs_of(cell)
            if not self._has_failed:
                self._unsettled.discard(cell)
                self._advance()
        except BaseException:
            self._has_failed = True
            raise
        finally:
            async with self._moved:
                self._moved.notify_all()
        return cell

    async def _judge_pairs_of(self, cell: Cell) -> None:
        """Judges the pairs that this cell completes: those in which it is the later of the two."""
        self._unmade.discard(cell)
        own = (pair for pair in self._stopping.pairs_on(cell.task.id) if cell in (pair.left, pair.right))
        for pair in [pair for pair in own if self._unmade.isdisjoint((pair.left, pair.right))]:
            await judge_now(self._stage, pair)

    def _may_start(self, cell: Cell) -> bool:
        stopping, done = self._stopping, self._stopping.contest.tasks
        is_near = stopping.position[cell.task.id] < done + max(self._ahead, _SHARE_AHEAD * done)
        # If the rule awaits a cell that this stage will not make, there is nothing to wait for.
        return is_near or self._unsettled.isdisjoint(stopping.awaited()[0])

    def _advance(self) -> None:
        before = self._stopping.contest.tasks
        if self._stopping.advance(self._unsettled).contest.tasks > before:
            self._stream.put(DifferenceMoved(self._stopping.running_difference()))
