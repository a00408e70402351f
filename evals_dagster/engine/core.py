"""The engine: a plan and a store in, events out.

    with Engine(plan, store, Options()) as engine:
        for event in engine.run():
            ...

It works on any thread, even one whose event loop is running, and leaves logging, signals and the working
directory alone. Bad input and failed stages raise EvalsError. However it stops, every paid reply is stored.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Self

from evals_dagster.engine import annotations, bundles, cells, labels, pairs, reduction
from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import Event, Stage, StageEnded, StageStarted
from evals_dagster.engine.head_start import HeadStart
from evals_dagster.engine.order import Order
from evals_dagster.errors import UsageError
from evals_dagster.execution.options import Options
from evals_dagster.redaction import redacting_errors
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore

if TYPE_CHECKING:
    from evals_dagster.execution.reviewing import Review
    from evals_dagster.records.transcript import Role
    from evals_dagster.spec.providers import Endpoint

_STAGES: dict[Stage, Callable[[Context, StageRequest], Generator[Event]]] = {
    "cell_outputs": lambda context, request: labels.with_agreement(
        context, cells.cell_outputs(context, request)
    ),
    "verdicts": pairs.verdicts,
    "preferences": pairs.preferences,
    "labels": annotations.labels,
    "explanations": annotations.explanations,
    "reduction": reduction.reduction,
    "cell_bundles": bundles.cell_bundles,
    "run_manifest": bundles.run_manifest,
}


class Engine:
    def __init__(self, plan: Plan, store: RunStore, options: Options) -> None:
        if options.reuse and options.rerun:
            raise UsageError("--rerun runs everything again, and --reuse avoids running again; choose one")
        for name in options.reuse:
            store.other(name)
        self.plan, self.store, self.options = plan, store, options
        self._context = Context(plan, store, options)
        self._open = ExitStack()
        self._open.callback(store.files.close)
        self._open.callback(self._context.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stops any stage whose events were not read to the end."""
        self._open.close()

    def run(self, first: Stage = "cell_outputs", last: Stage = "run_manifest") -> Generator[Event]:
        """Runs the stages from `first` to `last`. Failed cells or verdicts do not stop the later stages."""
        return self._open.enter_context(closing(self._run(self.order(first, last))))

    def stage(self, stage: Stage, request: StageRequest) -> Generator[Event]:
        """Runs one stage. `request` may limit it to some cells or pairs."""
        return self._open.enter_context(closing(self._stage(stage, request)))

    def review(
        self, role: "Role", endpoint: "Endpoint", subjects: Sequence[str], review: "Review"
    ) -> Generator[Event]:
        """Has a model read stored cells, as for labels. Its calls count against the run's budget."""
        from evals_dagster.engine.reviews import run_review  # Slow to import.

        return self._open.enter_context(closing(run_review(self._context, role, endpoint, subjects, review)))

    def order(self, first: Stage, last: Stage) -> Order:
        """The order of the stages, for a caller that runs each stage elsewhere."""
        if first != "cell_outputs":
            self.store.existing()
        return Order(self._context, first, last)

    def preview(self, stage: Stage, request: StageRequest) -> StageStarted:
        """What the stage would find due and finished, without doing any of it."""
        self._context.forget()
        with closing(self._stage(stage, request)) as events:
            return next(event for event in events if isinstance(event, StageStarted))

    def cancel(self) -> None:
        """Stops the run as Ctrl-C does: the events end with KeyboardInterrupt. Any thread may call it."""
        self._context.cancelled.set()

    def _run(self, order: Order) -> Generator[Event]:
        with closing(HeadStart(self._context)) as head_start:
            for stage in order.in_turn(head_start.finish):
                with order.running(stage) as request, closing(self._stage(stage, request)) as events:
                    is_followed = stage == "cell_outputs" and "run_manifest" in order.stages
                    yield from head_start.following(events) if is_followed else events

    def _stage(self, stage: Stage, request: StageRequest) -> Generator[Event]:
        self._context.raise_if_cancelled()
        # A stage that needs existing cells must not create an empty run for a mistyped run id.
        if stage != "cell_outputs" or not self.options.generate:
            self.store.existing()
        has_started = False
        try:
            with redacting_errors(), closing(_STAGES[stage](self._context, request)) as events:
                for event in events:
                    has_started = has_started or isinstance(event, StageStarted)
                    yield event
            self.store.files.flush()
        except GeneratorExit:
            raise
        except BaseException as error:
            if has_started:
                yield StageEnded.by(stage, error)
            raise
        yield StageEnded(stage)
