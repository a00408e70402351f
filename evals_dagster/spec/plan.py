"""The plan: an experiment with everything that it refers to, read once and held in memory."""

import time
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.agents import Agent
from evals_dagster.spec.cells import SOLO, Cell, Image, ModeSetting, Player, Variant, expand, image_of
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.experiment import AXES, JUDGES, PASS_RATE, Axis, Experiment
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.files import shown
from evals_dagster.spec.pairs import Contrast, Pair, contrasts, make_pairs
from evals_dagster.spec.providers import Endpoint
from evals_dagster.spec.rubric import Rubric
from evals_dagster.spec.task import Task
from evals_dagster.spec.yaml_writer import write_yaml

_BASELINE_REPETITIONS = 12


@dataclass(frozen=True, eq=False)
class Judge:
    id: str
    endpoint: Endpoint
    thinking: Thinking
    rubric: Rubric

    @cached_property
    def digest(self) -> str:
        rubric = self.rubric.model_dump(exclude_defaults=True)
        sees = sorted(set(self.endpoint.model.input) - {"text"})
        return digest_of(self.endpoint.name, self.endpoint.behaviour(), self.thinking, rubric, *sees)


@dataclass(frozen=True)
class Overrides:
    """Changes to the matrix from the command line. A run that has any is not the preregistered one."""

    modes: tuple[str, ...] = ()
    trials: int | None = None
    sample: int | None = None
    seen: tuple[str, ...] = ()
    """The ids of the tasks that --unseen leaves out."""

    def __bool__(self) -> bool:
        return bool(self.modes or self.trials or self.sample or self.seen)


@dataclass(frozen=True, eq=False)
class Plan:
    experiment: Experiment
    """With any overrides applied."""
    tasks: tuple[Task, ...]
    endpoints: Mapping[str, Endpoint]
    """By provider/model: those that the matrix, the modes and the judges name."""
    agents: Mapping[str, Agent]
    modes: Mapping[str, ModeSetting]
    """Solo first."""
    judges: tuple[Judge, ...] = ()
    overrides: Overrides = field(default_factory=Overrides)
    path: Path | None = None
    """Of the experiment's file. None if the plan was made in Python, or restored from a run or a bundle."""
    written: bytes | None = None
    """That file as it was read."""
    is_from_python: bool = False
    files: Set[Path] = frozenset()
    """Those that it was read from."""
    undrawn: Set[str] = frozenset()
    """The ids of the tasks that its sample leaves out. A restored plan does not know them."""
    doubts: tuple[str, ...] = ()
    """Warnings about how its files were read. A bundle has none, so no report may rest on them."""
    read_at: float = field(default_factory=time.time)
    """Of two commands on one run, tells which has the newer files."""

    whole: "Plan | None" = None
    """If this plan holds only some cells: the one with all, which is what is locked and bundled."""

    def only(self, cells: Iterable[Cell], pairs: Iterable[Pair]) -> "Plan":
        kept = {cell.id: cell for cell in cells}
        tasks = tuple({cell.task.id: cell.task for cell in kept.values()}.values())
        part = replace(self, tasks=tasks, whole=self.whole or self)
        vars(part).update(variants=self.variants, cells=kept, pairs={pair.id: pair for pair in pairs})
        return part

    @cached_property
    def source(self) -> bytes:
        """The experiment as YAML, for locks and bundles."""
        if self.written is not None:
            return self.written
        return write_yaml(self.experiment.model_dump(mode="json", exclude_unset=True)).encode()

    @property
    def file(self) -> Path:
        """For what reads the experiment again, or writes beside it."""
        if self.path is None:
            raise UsageError(f'"{self.id}" was defined in Python, and has no file; run that program again')
        return self.path

    @property
    def origin(self) -> str:
        return shown(self.path) if self.path else "Python"

    @property
    def deciding_metric(self) -> str:
        """What a stopping rule looks at."""
        named = self.experiment.stop and self.experiment.stop.metric
        return named or (PASS_RATE if any(task.is_scored for task in (self.whole or self).tasks) else JUDGES)

    @property
    def id(self) -> str:
        return self.experiment.id

    @cached_property
    def variants(self) -> tuple[Variant, ...]:
        matrix = self.experiment.matrix
        return tuple(
            Variant(
                endpoint=(settings := self.agents.get(agent, Agent())).applied_to(self.endpoints[model]),
                thinking=thinking,
                agent=agent,
                settings=settings,
                mode=mode,
                other_endpoints={
                    name: settings.applied_to(self.endpoints[name]) for name in mode.other_models
                },
                limits=self.experiment.limits.for_model(model),
                container=self.experiment.container,
                repetitions=min(
                    self.repetitions_of(mode.name),
                    self.endpoints[model].model.most_repetitions or limits.CELLS,
                ),
                reviewer=self._reviewer(mode, model, agent) if mode.has_reviewer else None,
                model_fingerprints=self.fingerprints,
            )
            for model, thinking, agent, mode in product(
                matrix.model, matrix.thinking, matrix.agent, self.modes.values()
            )
        )

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {
            name: digest for each in self.endpoints.values() for name, digest in each.fingerprints.items()
        }

    def _reviewer(self, mode: ModeSetting, model: str, agent: str) -> Player:
        agent = mode.of_reviewer("reviewer_agent") or agent
        settings = self.agents.get(agent, Agent())
        return Player(
            settings.applied_to(self.endpoints[mode.of_reviewer("reviewer") or model]), agent, settings
        )

    @cached_property
    def playing_agents(self) -> set[str]:
        return {player.agent for variant in self.variants for player in variant.players}

    def repetitions_of(self, mode: str) -> int:
        matrix = self.experiment.matrix
        if mode != SOLO or len(self.modes) == 1:
            return matrix.repetitions
        return matrix.baseline_repetitions or max(_BASELINE_REPETITIONS, matrix.repetitions)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The independent variables that do vary."""
        declared = self.experiment.independent_variables or AXES
        varying = [axis for axis in AXES if len({variant.levels[axis] for variant in self.variants}) > 1]
        return tuple(axis for axis in varying if axis in declared)

    @cached_property
    def cells(self) -> Mapping[str, Cell]:
        return expand(self.tasks, self.variants)

    @cached_property
    def contrasts(self) -> tuple[Contrast, ...]:
        return tuple(contrasts(self.variants, self.axes))

    @cached_property
    def pairs(self) -> Mapping[str, Pair]:
        judging = self.experiment.judging
        most = judging.max_pairs or self.pair_count
        return make_pairs(self.cells.values(), self.contrasts, most, judging.seed)

    @property
    def pair_count(self) -> int:
        if self.whole:
            return len(self.pairs)
        every = len(self.tasks) * sum(contrast.repetitions for contrast in self.contrasts)
        # Without judges the pairs are only there to be rated, and nobody misses those past the limit.
        return min(every, self.experiment.judging.max_pairs or (every if self.judges else limits.PAIRS))

    @cached_property
    def images(self) -> frozenset[Image]:
        """Those that agents and judges run in. A mode's other models share the image of its cell."""
        container = self.experiment.container
        programs = {(v.endpoint.name, v.endpoint.program): v.endpoint for v in self.variants}.values()
        tasks = {task.environment and task.environment.digest: task for task in self.tasks}.values()
        used = [image_of(endpoint, container, task) for endpoint in programs for task in tasks]
        used += [image_of(judge.endpoint, container) for judge in self.judges]
        return frozenset(image for image in used if image)

    def priced_as(self, other: "Plan") -> "Plan":
        """With the other's prices, for the models that it has too. No hash rests on a price."""
        endpoints = dict(self.endpoints)
        for name in endpoints.keys() & other.endpoints.keys():
            model = endpoints[name].model.model_copy(update={"price": other.endpoints[name].model.price})
            endpoints[name] = endpoints[name].model_copy(update={"model": model})
        judges = tuple(replace(judge, endpoint=endpoints[judge.endpoint.name]) for judge in self.judges)
        return replace(self, endpoints=endpoints, judges=judges)

    def with_figures_of(self, other: "Plan") -> "Plan":
        """With the other's figures, on the tasks that it grades alike. No hash rests on a figure."""
        if not (figures := {(t.id, t.grading_digest): t.figures for t in other.tasks if t.figures}):
            return self
        tasks = (t.replace(figures=figures.get((t.id, t.grading_digest), t.figures)) for t in self.tasks)
        return replace(self, tasks=tuple(tasks))

    def human_metrics(self, task: Task) -> tuple[str, ...]:
        from_rubrics = (metric.id for judge in self.judges for metric in judge.rubric.metrics)
        names = self.experiment.human.metrics or task.metrics or from_rubrics
        return tuple(name for name in dict.fromkeys(names) if name != "overall")
