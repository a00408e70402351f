"""Asks a task's kind how to show an answer. That happens whenever a report is made or verified."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import TaskKind, kind_named
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Task
from evals_dagster.store.entries import Stored
from evals_dagster.store.run_store import CHECK_FILES, RunStore
from evals_dagster.views.blocks import Text, View
from evals_dagster.views.text import text_of

_Viewer = Callable[[Task, Answer, Tree], View]


def views_of(store: RunStore, cells: Iterable[tuple[Task, Stored]]) -> list[View]:
    """An empty view for each cell whose kind has none, or is not installed."""
    viewer_of = cache(_viewer_of)
    return [
        _view(viewer, store, task, result) if (viewer := viewer_of(task.kind)) else []
        for task, result in cells
    ]


def data_in_view(task: Task) -> Collection[str]:
    kind = _installed(task.kind)
    return kind.data_in_view if kind else ()


def _viewer_of(name: str) -> _Viewer | None:
    """None for the default view, which is empty, so that those cells' files need not be read."""
    kind = _installed(name)
    return kind.view if kind and getattr(kind.view, "__func__", None) is not TaskKind.view else None


def _installed(name: str) -> TaskKind | None:
    try:
        return kind_named(name)
    except UsageError:
        return None


def _view(viewer: _Viewer, store: RunStore, task: Task, result: Stored) -> View:
    names = (name for name in result.artifacts if name.startswith(CHECK_FILES))
    files = Tree.of({name.removeprefix(CHECK_FILES): store.artifact(result, name) or b"" for name in names})
    answer = store.answer(result)
    try:
        view = list(viewer(task, answer, files))
        text_of(view)  # Meets a block of the wrong shape here, and not in the middle of a page.
    except Exception as error:  # One odd answer must not cost the whole report.
        return [Text(f'The kind "{task.kind}" could not show this answer: {error!r}', graded=True)]
    return view
