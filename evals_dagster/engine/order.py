"""Which stages run, in which order, and which failures let the later ones go on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evals_dagster.engine.context import Context, StageRequest
from evals_dagster.engine.events import STAGES, Stage
from evals_dagster.engine.unfinished import PartitionsFailed
from evals_dagster.errors import EvalsError, Overtaken
from evals_dagster.models.keys import Credentials
from evals_dagster.store.base import CannotAfford, StoreUnavailable


class Order:
    """Iterate over it, and run each stage inside `running`. Deferred failures are raised after the last stage."""

    def __init__(self, context: Context, first: Stage, last: Stage) -> None:
        self._context = context
        self.stages = STAGES[STAGES.index(first) : STAGES.index(last) + 1]
        self.passed: list[Stage] = []
        self._problems: dict[str, EvalsError] = {}

    def __iter__(self) -> Iterator[Stage]:
        return self.in_turn(lambda: False)

    def in_turn(self, are_cells_bundled: Callable[[], bool]) -> Iterator[Stage]:
        context = self._context
        self._check_judges_keys()
        for stage in filter(self._applies, self._sorted_stages(are_cells_bundled)):
            if self._problems and not context.store.has("cells"):
                break
            if stage != "cell_outputs" and context.evidence().is_overtaken():
                raise Overtaken("some of these cells")
            yield stage
        if len(self._problems) > 1:
            kinds = {type(problem) for problem in self._problems.values()}
            raise (PartitionsFailed if kinds == {PartitionsFailed} else EvalsError)("\n".join(self._problems))
        if self._problems:
            raise self._problems.popitem()[1]

    def _sorted_stages(self, are_cells_bundled: Callable[[], bool]) -> Iterator[Stage]:
        """Reports come before bundles, in case bundling fails.

        If the cells are already bundled, that stage comes first, so that Dagster can record it meanwhile.
        """
        waiting = list(self.stages)
        while waiting:
            if waiting[0] == "reduction" and "cell_bundles" in waiting and are_cells_bundled():
                waiting.remove("cell_bundles")
                yield "cell_bundles"
            yield waiting.pop(0)

    @contextmanager
    def running(self, stage: Stage) -> Iterator[StageRequest]:
        # A full run skips reports and bundles that are up to date. Asking for them directly rewrites them.
        renew = "cell_outputs" not in self.passed or self._context.options.restore
        try:
            yield StageRequest(renew=renew)
        except EvalsError as problem:
            if not self._can_still_report(problem):
                raise
            self._problems[str(problem)] = problem
        else:
            self.passed.append(stage)

    def _check_judges_keys(self) -> None:
        """Fails early on a judge's missing key, which would otherwise show only after every cell was paid for."""
        context, options = self._context, self._context.options
        pays_for_both = {"cell_outputs", "verdicts"} <= {*self.stages} and options.generate
        if pays_for_both and not options.stub and not context.store.has("judgments"):
            for judge in context.plan.judges:
                Credentials(judge.endpoint.provider_name, judge.endpoint.provider)

    def _can_still_report(self, problem: EvalsError) -> bool:
        if isinstance(problem, StoreUnavailable):
            return False
        return isinstance(problem, PartitionsFailed | CannotAfford) or (
            problem.stops_one_provider and self._has_outputs()
        )

    def _has_outputs(self) -> bool:
        return any(map(self._context.evidence().output_of, self._context.plan.cells.values()))

    def _applies(self, stage: Stage) -> bool:
        """Whether to run the stage. A restore skips the reports and bundles that do not exist."""
        if not self._context.options.restore or STAGES.index(stage) < STAGES.index("reduction"):
            return True
        published = self._context.store.published
        made = {"reduction": published.report(), "run_manifest": published.manifest()}
        return self._has_outputs() and bool(made.get(stage, self._context.store.has("bundles")))
