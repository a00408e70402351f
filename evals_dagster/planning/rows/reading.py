"""Reads a dataset's rows, with every value as it was typed."""

import glob
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError, suggest
from evals_dagster.planning.rows.file_formats import (
    KEYS_BY_SUFFIX,
    SEPARATED_KEYS,
    from_yaml,
    read_into,
    suffix_of,
)
from evals_dagster.planning.rows.row import FILE, Row, Rows, Source
from evals_dagster.spec.datasets import Dataset
from evals_dagster.spec.document import Arguments, Document
from evals_dagster.spec.files import shown
from evals_dagster.spec.templates import BadValue, column_name, typed, value_at
from evals_dagster.spec.yaml_reader import KeyPath

_WILDCARD = re.compile(r"[*?]|\[[^]]+\]")
_DATASET_ADVICE = re.compile(r"[,;] (?:or state it as|or set|for lists, name|set|write) dataset[.:].*$")
"""Ends a message with a key to set, which a file that a command names does not have."""


def read_rows(
    dataset: Dataset, document: Document, at: KeyPath, wanted: Collection[str], warn: Callable[[str], None]
) -> Rows:
    """`wanted` are the columns that the task may use, by which a table's header is found."""
    found = Rows(dataset)
    wanted = {*wanted, column_name(dataset.id or "id")}
    if isinstance(dataset.rows, list):
        _refuse_other_keys(dataset, {"rows"}, "rows that are written here", document, at)
        with document.blame(*at):
            _add_written(found, dataset.rows, document, at)
    for pattern in dataset.file:
        with document.blame(*at):
            pinned, directory = "", document.path.parent
            if pattern.startswith("hf://"):
                from evals_dagster.planning.rows.hub import download

                pinned, directory, pattern = download(pattern, directory, warn)
                found.commits.add(pinned)
            files = _files(pattern, directory, len(dataset.file) > 1)
        for path, label in files:
            name = f"{pinned}/{path.relative_to(directory)}" if pinned else shown(path)
            suffix = suffix_of(path)
            if suffix not in KEYS_BY_SUFFIX and not dataset.separator:
                formats = ", ".join(KEYS_BY_SUFFIX)
                problem = f"cannot read {name} as a dataset; save it as {formats}, or give its `separator`"
                raise document.error(at, problem)
            _refuse_other_keys(
                dataset, KEYS_BY_SUFFIX.get(suffix, SEPARATED_KEYS), f"a {suffix} file", document, at
            )
            found.directories.append(path.parent)
            with document.blame(*at):
                read_into(found, path, suffix, Source(name, label), wanted, warn)
    found.ids = found.read_ids()
    if skipped := set(dataset.skip):
        if unknown := sorted(skipped.difference(found.ids)):
            raise document.error(
                (*at, "skip"), f'no row "{unknown[0]}"; {suggest(unknown[0], found.ids[:5000])}'
            )
        found.rows = [row for row, name in zip(found.rows, found.ids, strict=True) if name not in skipped]
        found.ids = [name for name in found.ids if name not in skipped]
        if not found.rows:
            raise document.error((*at, "skip"), "this leaves no row; keep one")
    for pattern in dataset.join:
        _join(found, read_rows(Dataset(file=[pattern]), document, (*at, "join"), wanted, warn))
    return found


def read_table(path: Path, wanted: Collection[str], warn: Callable[[str], None]) -> Rows:
    """One file that a command names, in any of a dataset's formats."""
    if (suffix := suffix_of(path)) not in KEYS_BY_SUFFIX:
        raise UsageError(f"cannot read {shown(path)} as a table; save it as {', '.join(KEYS_BY_SUFFIX)}")
    found = Rows(Dataset(file=[path.name], quotes=True if suffix == ".csv" else None))
    try:
        read_into(found, path, suffix, Source(shown(path)), set(map(column_name, wanted)), warn)
    except UsageError as error:
        raise UsageError(_DATASET_ADVICE.sub("", str(error))) from None
    return found


def table_of_rows(rows: list[dict[str, Any]], argument: str) -> Rows:
    """Plain rows that a program gives as this argument."""
    found = Rows(Dataset(rows=[{}]))
    found.add(Source(f"argument {argument}", is_argument=True), enumerate(rows))
    return found


def _add_written(found: Rows, rows: list[dict[str, Any]], document: Document, at: KeyPath) -> None:
    if isinstance(document, Arguments):
        found.add(Source(document.place(*at, "rows"), is_argument=True), enumerate(rows))
        return
    lines = (max(document.line(*at, index), document.line(*at, "rows", index)) for index in range(len(rows)))
    found.add(Source(shown(document.path)), zip(lines, map(from_yaml, rows), strict=True))


def _join(found: Rows, further: Rows) -> None:
    """A row keeps its own value of a column that both have."""
    column = found.dataset.id or "id"

    def id_of(row: Row) -> str:
        try:
            return str(typed(value_at(row.values, (column_name(column),))).strip())
        except BadValue:
            raise row.error(
                f'dataset.join matches rows by "{column}", and this one has none; add it'
            ) from None

    by_id: dict[str, Row] = {}
    for row in further.rows:
        if (first := by_id.setdefault(id_of(row), row)) is not row:
            raise row.error(f'"{id_of(row)}" is also the {column} of {first.origin}; keep one')
    for row in found.rows:
        if (other := by_id.get(id_of(row))) is None:
            raise row.error(
                f'{further.rows[0].source.name} has no row "{id_of(row)}"; add it, or list it under dataset.skip'
            )
        own = {column_name(name) for name in row.values} | {FILE}
        row.values.update(
            {name: value for name, value in other.values.items() if column_name(name) not in own}
        )
    found.columns |= further.columns - {FILE}
    found.directories += further.directories
    found.commits |= further.commits
    found.bytes_in_rows |= further.bytes_in_rows


def _refuse_other_keys(
    dataset: Dataset, keys: set[str], subject: str, document: Document, at: KeyPath
) -> None:
    if others := sorted(dataset.model_fields_set - {"file", "id", "join", "skip", "decimal", *keys}):
        raise document.error((*at, others[0]), f"does not apply to {subject}; remove it")


def _files(pattern: str, directory: Path, several: bool) -> list[tuple[Path, str]]:
    """Each with its label, which for a glob is the part of its path that the wildcards stand for."""
    if (directory / pattern).exists() or not _WILDCARD.search(pattern):
        return [(directory / pattern, Path(pattern.removesuffix(".gz")).stem if several else "")]
    names = sorted(glob.glob(pattern, root_dir=directory, recursive=True))  # noqa: PTH207
    if not (names := [name for name in names if (directory / name).is_file()]):
        raise UsageError(f"no file matches {shown(directory / pattern)}; check the path")
    before, *_, after = _WILDCARD.split(pattern)
    return [
        (directory / name, name.removeprefix(before).removesuffix(after) or Path(name).stem) for name in names
    ]
