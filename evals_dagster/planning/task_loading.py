"""Finds task files, and resolves each to its tasks."""

import glob
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.kinds.formats import FORMATS, Loading, task_formats
from evals_dagster.planning.rows.reading import read_rows
from evals_dagster.planning.rows.tasks import TaskFile
from evals_dagster.planning.sampling import Draw
from evals_dagster.printable import printable
from evals_dagster.spec.document import Document
from evals_dagster.spec.earlier_reading import with_changes_noted
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import shown
from evals_dagster.spec.json_reader import json_items
from evals_dagster.spec.services import TerminalSettings
from evals_dagster.spec.task import Task

_TASK_FILES = ("task.yaml", "task.yml")


def load_tasks(
    sources: Sequence[str | Document],
    base: Path,
    cells_each: int = 1,
    settings: TerminalSettings | None = None,
    warn: Callable[[str], None] = lambda _: None,
    draw: Draw | None = None,
) -> list[Task]:
    """A source is a task itself, or the path or glob of task files."""
    tasks: dict[str, Task] = {}
    characters, draw = 0, draw or Draw()
    for document in _task_documents(sources, base):
        earlier = len(tasks)
        resolved = _tasks(document, cells_each, settings or TerminalSettings(), warn, draw)
        for task in with_changes_noted(resolved):
            if task.id in tasks:
                problem = f'the task "{task.id}" is also defined at {tasks[task.id].origin}; rename one'
                if list(tasks).index(task.id) >= earlier:
                    problem = problem.replace(
                        "rename one", "rename one, or set dataset.id to another column or to _row"
                    )
                elif task.origin == tasks[task.id].origin:
                    problem = f'another task file makes "{task.id}" of the same row; change one id'
                    raise document.error(("id",), problem)
                raise UsageError(f"{task.origin}: id: {problem}")
            tasks[task.id] = task
            characters += len(task.instruction) + len(task.source or "")
            if len(tasks) > limits.CELLS or characters > limits.PROMPT_CHARACTERS:
                raise UsageError(
                    f"{task.origin}: over the limit of {limits.CELLS:,} tasks or "
                    f"{limits.PROMPT_CHARACTERS:,} characters of prompts; split the experiment"
                )
    chosen = draw.among(tasks)
    if draw.excluded and not chosen:
        raise UsageError("--unseen leaves nothing to run: every task has a result in some run; add tasks")
    if not tasks:
        raise UsageError("every task was refused, so nothing is left to run")
    return [task for task in tasks.values() if task.id in chosen]


def _task_documents(sources: Sequence[str | Document], base: Path) -> Iterator[Document]:
    found: dict[object, Path | Document] = {}
    for index, source in enumerate(sources):
        if isinstance(source, Document):
            found[index] = source
        else:
            found.update({path.resolve(): path for path in _task_files(source, base)})
    for each in found.values():
        yield from _documents(each) if isinstance(each, Path) else [each]


def _task_files(pattern: str, base: Path) -> list[Path]:
    names = [pattern] if (base / pattern).exists() else glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    matches = [base / name for name in sorted(names)]
    files = [file for path in matches for file in (_search(path) if path.is_dir() else [path])]
    if len(matches) > 1:
        files = [
            file
            for file in files
            if file.suffix.lower() in (".yaml", ".yml", ".json") or _is_of_a_format(file)
        ]
    if not files:
        known = ["a task.yaml", "a *.json suite", *(each.description for each in task_formats().values())]
        raise UsageError(f"no task at {shown(base / pattern)}; name {', '.join(known)}, or their directory")
    return files


def _search(directory: Path) -> Iterator[Path]:
    """A directory with a task.yaml, or a format's own file, is one task, and all else in it belongs to that task."""
    entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    of_formats = [each.directory_file for each in task_formats().values() if each.directory_file]
    for names in (of_formats, _TASK_FILES):
        if own := [path for path in entries if path.name.lower() in names]:
            yield from own
            return
    # Other tools keep a registry.json and the like beside such tasks.
    is_another_tools = any((path / name).exists() for path in entries for name in of_formats)
    for path in entries:
        if path.is_dir() and path.name != "node_modules":
            yield from _search(path)
        elif _is_of_a_format(path) or (
            path.suffix.lower() == ".json"
            and path.name not in ("package.json", "tsconfig.json")
            and not is_another_tools
        ):
            yield path


def _is_of_a_format(path: Path) -> bool:
    return any(path.name == each.directory_file or each.holds_tasks(path) for each in task_formats().values())


def _documents(path: Path) -> Iterator[Document]:
    if document := next(filter(None, (each.read(path) for each in task_formats().values())), None):
        yield document
        return
    if path.suffix.lower() != ".json":
        yield Document.read(path)
        return
    if not (items := list(islice(json_items(read_text(path), shown(path)), limits.CELLS + 1))):
        raise UsageError(f"{shown(path)}:1: holds no task; add one, or remove the file")
    for line, item in items:
        if isinstance(item, dict):
            item = {"kind": "code"} | {key: value for key, value in item.items() if value is not None}
        yield Document(path, item, {(): line})


def _tasks(
    document: Document,
    cells_each: int,
    settings: TerminalSettings,
    warn: Callable[[str], None],
    draw: Draw,
) -> Iterator[Task]:
    for name, each in task_formats().items():
        if each.owns(document):
            return FORMATS.load(name).tasks(document, Loading(settings, warn, _warn_once, read_rows))
    return TaskFile(document, warn).tasks(cells_each, draw)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(printable(message))
