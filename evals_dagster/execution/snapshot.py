"""A plan as it is stored in a run and in run.tar.gz: all that its hashes and report need, but no key or path."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import JsonValue, field_validator

from evals_dagster.records import Record
from evals_dagster.runners.registry import settings_model_for
from evals_dagster.spec.agents import Agent
from evals_dagster.spec.digest import digest_bytes, digest_of, short
from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.plan import Overrides, Plan
from evals_dagster.spec.providers import Endpoint
from evals_dagster.spec.rubric import Rubric
from evals_dagster.spec.task import Task

EXPERIMENT = "experiment.yaml"
SNAPSHOT = "plan.json"
_TASKS_AT_ONCE = 1000
_TASKS_OPEN, _TASKS_CLOSE = b'\n "tasks": [', b"\n ]"


class _File(Record):
    content: str
    executable: bool = False
    symlink: bool = False


class SnapshotTasks(Record):
    tasks: tuple[Task, ...]


class _Mode(Record):
    options: dict[str, JsonValue] = {}
    consults_check: bool = False
    runs_code: bool = False
    other_models: tuple[str, ...] = ()
    source: str | None = None
    has_reviewer: bool = False


class Snapshot(Record):
    """plan.json. A file's content is named by its path in the archive, and a tree by its key in `trees`."""

    schema_version: Literal[2]
    run_id: str
    harness_version: str
    overrides: Overrides
    endpoints: list[Endpoint]
    agents: dict[str, JsonValue]
    modes: dict[str, _Mode]
    rubrics: dict[str, Rubric]
    tasks: list[dict[str, Any]]
    trees: dict[str, dict[str, _File]]
    is_from_python: bool = False

    @field_validator("endpoints", mode="before")
    @classmethod
    def _reads_providers_by_their_runners(cls, endpoints: Any) -> Any:
        def read(endpoint: Any) -> Any:
            match endpoint:
                case {"provider": dict(entry), "model": model}:
                    provider = settings_model_for(entry).model_validate(entry)
                    return endpoint | {
                        "provider": provider,
                        "model": provider.models[0].model_validate(model),
                    }
            return endpoint

        return list(map(read, endpoints)) if isinstance(endpoints, list) else endpoints


def take_snapshot(plan: Plan, run_id: str, harness_version: str) -> dict[str, File]:
    """plan.json, and the files that it names. A large one is not read until its data is asked for."""
    writer = _Writer()
    tasks = list(_as_json(writer, (plan.whole or plan).tasks))
    agents = {name: writer.agent(agent) for name, agent in plan.agents.items()}
    snapshot = Snapshot(
        schema_version=2,
        run_id=run_id,
        harness_version=harness_version,
        overrides=plan.overrides,
        endpoints=[_portable(endpoint) for endpoint in plan.endpoints.values()],
        agents=agents,
        modes={
            name: _Mode(**{key: getattr(mode, key) for key in _Mode.model_fields})
            for name, mode in plan.modes.items()
        },
        rubrics={judge.id: judge.rubric for judge in plan.judges},
        tasks=[],
        trees=writer.trees,
        is_from_python=plan.is_from_python,
    )
    before, _, after = _dumped(snapshot).partition(_TASKS_OPEN + b"]")
    return writer.contents | {SNAPSHOT: File(b"".join([before, _TASKS_OPEN, *tasks, _TASKS_CLOSE, after]))}


def _as_json(writer: "_Writer", tasks: tuple[Task, ...]) -> Iterator[bytes]:
    """What stands between the brackets of `tasks`. In pieces, since as objects they take four times the memory."""
    for start in range(0, len(tasks), _TASKS_AT_ONCE):
        stored = writer.tasks(tasks[start : start + _TASKS_AT_ONCE])
        part = Snapshot.model_construct(tasks=stored)  # type: ignore[call-arg]  # Only its tasks are dumped.
        items = _dumped(part, only={"tasks"}).partition(_TASKS_OPEN)[2].rpartition(_TASKS_CLOSE)[0]
        yield b"," + items if start else items


def _dumped(snapshot: Snapshot, only: set[str] | None = None) -> bytes:
    return snapshot.model_dump_json(indent=1, exclude_defaults=True, include=only).encode()


def snapshot_digest(files: Mapping[str, bytes]) -> str:
    """Covers the whole plan, since the snapshot names each other file by its digest."""
    return digest_of([digest_bytes(files.get(name, b"")) for name in (SNAPSHOT, EXPERIMENT)])


def _portable(endpoint: Endpoint) -> Endpoint:
    """Leaves out keys and this machine's paths, on which no hash rests. A URL's query can hold a key."""
    model = endpoint.model.model_copy(update={"source": None}) if endpoint.weights else endpoint.model
    provider = endpoint.provider.model_copy(
        update={
            "api_key": None,
            "base_url": endpoint.address,
            "base_url_container": None,
            "command": endpoint.provider.command if endpoint.in_container else [],
            "models": [model],
        }
    )
    return endpoint.model_copy(update={"provider": provider, "model": model})


class _Writer:
    """Stores each tree and each file once, since the rows of a dataset share theirs."""

    def __init__(self) -> None:
        self.contents: dict[str, File] = {}
        self.trees: dict[str, dict[str, _File]] = {}

    def tasks(self, tasks: tuple[Task, ...]) -> list[dict[str, Any]]:
        stored: list[dict[str, Any]] = SnapshotTasks.model_construct(tasks=tasks).model_dump(
            mode="json", context=self._tree, exclude_defaults=True, exclude={"tasks": {"__all__": {"origin"}}}
        )["tasks"]
        for media in (media for task in tasks for turn in task.messages for media in turn.media):
            self._content(media.file)
        for task in stored:
            if "source" in task:
                task["source"] = self._content(File(task["source"].encode()))
        return stored

    def agent(self, agent: Agent) -> JsonValue:
        return agent.model_dump(mode="json", context=self._tree, exclude_defaults=True)

    def _tree(self, tree: Tree) -> str:
        if (key := short(tree.digest, 16)) not in self.trees:
            self.trees[key] = {
                path: _File(content=self._content(file), executable=file.executable, symlink=file.symlink)
                for path, file in sorted(tree.files.items())
            }
        return key

    def _content(self, file: File) -> str:
        self.contents[path := content_path(file.digest)] = file
        return path


def content_path(digest: str) -> str:
    return f"files/{short(digest, 64)}"
