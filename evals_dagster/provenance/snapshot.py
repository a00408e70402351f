"""Makes a plan again from its snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from evals_dagster.errors import UsageError
from evals_dagster.execution.snapshot import (
    EXPERIMENT,
    SNAPSHOT,
    Snapshot,
    SnapshotTasks,
    content_path,
)
from evals_dagster.planning.consistency import check_size
from evals_dagster.planning.loading import overridden
from evals_dagster.provenance.archive import BundleError, check_paths
from evals_dagster.provenance.bundles import parsed
from evals_dagster.runners.registry import settings_model
from evals_dagster.scorers.base import rule_of
from evals_dagster.spec.agents import Agent
from evals_dagster.spec.cells import SOLO, ModeSetting
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.parts import Media
from evals_dagster.spec.plan import Judge, Plan
from evals_dagster.spec.task import Scorer, Task
from evals_dagster.spec.yaml_reader import read_yaml

_TYPES = {"evaluator": "evaluator", "script": "script", "sources": "tests", "command": "command"}
_BATCH = 500


def read_snapshot(data: bytes | None, name: str) -> Snapshot:
    """The tasks go round pydantic, which would first build a tree of them that is as large again."""
    fields = None
    with suppress(ValueError):
        fields = from_json(data or b"", cache_strings="keys")  # Cached values would keep its memory in use.
    match fields:
        case {"tasks": list(tasks), **others} if all(isinstance(task, dict) for task in tasks):
            return parsed(Snapshot, to_json(others | {"tasks": []}), name).model_copy(update={"tasks": tasks})
    return parsed(Snapshot, data, name)  # Says what is wrong.


def restore_plan(snapshot: Snapshot, files: Mapping[str, bytes]) -> Plan:
    """What the experiment file says is read from the file, so that the two cannot disagree. Nothing is imported."""
    try:
        source = files[EXPERIMENT]
        document = Document(Path(EXPERIMENT), *read_yaml(source.decode("utf-8-sig"), EXPERIMENT))
        experiment = overridden(document.parse(Experiment), snapshot.overrides)
        endpoints = {endpoint.name: endpoint for endpoint in snapshot.endpoints}
        reader = TaskReader(snapshot, files)
        plan = Plan(
            written=source,
            is_from_python=snapshot.is_from_python,
            experiment=experiment,
            tasks=tuple(reader.read(snapshot.tasks)),
            endpoints=endpoints,
            agents={name: _restored_agent(snapshot.agents[name], reader.trees) for name in experiment.agents},
            modes={
                name: ModeSetting(name, **dict(snapshot.modes[name]))
                for name in (SOLO, *experiment.matrix.mode)
            },
            judges=tuple(
                Judge(judge.id, endpoints[judge.model], judge.thinking, snapshot.rubrics[judge.id])
                for judge in experiment.judges
            ),
            overrides=snapshot.overrides,
        )
        check_size(plan, document)
        if len({task.id for task in plan.tasks}) < len(plan.tasks) or not plan.cells:
            raise UsageError("it holds a task twice, or no cell")
    except KeyError as error:
        raise BundleError(f"the bundled specs lack {error}") from None
    except (UsageError, ValueError, TypeError, AttributeError) as error:
        raise BundleError(f"the bundled specs are not valid: {error}") from None
    return plan


class TaskReader:
    """Restores any of a snapshot's tasks."""

    def __init__(self, snapshot: Snapshot, files: Mapping[str, bytes]) -> None:
        self.trees = _restored_trees(snapshot, files)
        self._files, self._release = files, snapshot.harness_version
        self._source = cache(lambda path: files[path].decode())

    def read(self, stored: Sequence[dict[str, Any]]) -> Iterator[Task]:
        for start in range(0, len(stored), _BATCH):
            batch = [
                task | {"source": task.get("source") and self._source(task["source"])}
                for task in stored[start : start + _BATCH]
            ]
            for task in SnapshotTasks.model_validate({"tasks": batch}, context=self.trees.__getitem__).tasks:
                task = _with_media(task, self._files)
                yield _with_typed_scorers(task) if self._release == "0.1.0" else task


def _restored_trees(snapshot: Snapshot, files: Mapping[str, bytes]) -> dict[str, Tree]:
    trees = {}
    for key, tree in snapshot.trees.items():
        check_paths(SNAPSHOT, tree)
        trees[key] = Tree({path: File(files[f.content], f.executable, f.symlink) for path, f in tree.items()})
    return trees


def _restored_agent(stored: JsonValue, trees: Mapping[str, Tree]) -> Agent:
    agent = Agent.model_validate(stored, context=trees.__getitem__)
    return agent.model_copy(update={"runner_settings": settings_model(agent.runner or "")})


def _with_media(task: Task, files: Mapping[str, bytes]) -> Task:
    """Each digest is taken anew from the content, so that the task's hash covers what the bundle holds."""

    def restored(media: Media) -> Media:
        return Media.of(media.name, File(files[content_path(media.digest)]), at=media.at, detail=media.detail)

    if not any(turn.media for turn in task.messages):
        return task
    turns = (turn.model_copy(update={"media": list(map(restored, turn.media))}) for turn in task.messages)
    return task.replace(messages=tuple(turns))


def _with_typed_scorers(task: Task) -> Task:
    """That release named no scorer's type: a built-in kind told it by the settings."""

    def typed(scorer: Scorer | None) -> Scorer | None:
        if scorer is None or task.kind.partition("-")[0] not in ("transform", "worktree", "code"):
            return scorer
        name = scorer.settings.get("match") or next(
            (_TYPES[k] for k in _TYPES if k in scorer.settings), "kind"
        )
        return replace(
            rule_of(replace(scorer, type=str(name))).bound(task, scorer.files),
            settings=scorer.settings,
            version=1,
        )

    starter = task.check.settings.get("starter") if task.check and task.kind == "code" else None
    return replace(
        task, check=typed(task.check), holdout=typed(task.holdout), starter=cast(str | None, starter)
    )
