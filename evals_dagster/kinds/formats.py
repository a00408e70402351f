"""How a kind reads task files that are not a task.yaml with the common keys, such as a benchmark's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from evals_dagster.kinds.base import KINDS
from evals_dagster.plugins import Registry, load_object, provided_by_kinds
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Spec
from evals_dagster.spec.services import TerminalSettings
from evals_dagster.spec.task import Task

if TYPE_CHECKING:
    from evals_dagster.planning.rows.row import Rows


@dataclass(frozen=True)
class Loading:
    """What a format has beside its file."""

    settings: TerminalSettings
    warn: Callable[[str], None]
    refuse: Callable[[str], None]
    """Tells the user of tasks that are left out."""
    read_rows: Callable[..., "Rows"]
    """The reader of datasets."""


class TaskFormat(Protocol):
    """A kind provides it under `formats`. Every load imports it, so its module must be light."""

    description: str
    """For the error that no task was found, as in "a task.toml"."""
    directory_file: str | None = None
    """A directory that has this file is one task."""

    @property
    def spec(self) -> type[Spec] | None:
        """The keys of a task.yaml that it reads, for the JSON Schema."""
        return None

    def holds_tasks(self, path: Path) -> bool:
        """For a file that is met while a directory is searched."""
        return False

    def read(self, path: Path) -> Document | None:
        """None for a file of another format."""

    def owns(self, document: Document) -> bool: ...

    def tasks(self, document: Document, loading: Loading) -> Iterator[Task]: ...


# A format's name can be a task file's `kind`, so no plugin's kind may have it.
FORMATS = Registry[TaskFormat](KINDS.noun, KINDS.entry_point_group, provided_by_kinds("formats"))


@cache
def task_formats() -> dict[str, TaskFormat]:
    return {name: cast(TaskFormat, load_object(path)) for name, path in FORMATS.built_in.items()}


def task_specs() -> list[type[Spec]]:
    """The keys of every built-in sort of task.yaml."""
    of_formats = [each.spec for each in task_formats().values() if each.spec]
    return [*(KINDS.load(name).spec for name in KINDS.built_in), *of_formats]
