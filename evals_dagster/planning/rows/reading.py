"""Reads a dataset's rows, with every value as it was typed."""

import glob
import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.planning.rows.parquet_bytes import ByteColumns
from evals_dagster.planning.rows.tables import Table, read_separated
from evals_dagster.planning.rows.workbooks import parquet_as_json, read_workbook
from evals_dagster.spec.datasets import Dataset
from evals_dagster.spec.document import Arguments, Document
from evals_dagster.spec.fields import Unquoted, as_json
from evals_dagster.spec.files import File, read_bytes, shown, text_of
from evals_dagster.spec.json_reader import json_items
from evals_dagster.spec.templates import BadValue, column_name, path_to, typed, value_at
from evals_dagster.spec.yaml_reader import KeyPath, read_yaml

FILE = "_file"
"""The column that tells a dataset's files apart."""

_SEPARATED = {"columns", "encoding", "separator", "quotes"}
_JSON = {"rows", "columns", "encoding"}
_YAML = (".yaml", ".yml")
_KEYS = {
    **dict.fromkeys((".csv", ".tsv"), _SEPARATED),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", *_YAML), _JSON),
    ".parquet": set(),
    ".xlsx": {"columns", "sheet"},
}
_WILDCARD = re.compile(r"[*?]|\[[^]]+\]")
_DATASET_ADVICE = re.compile(r"[,;] (?:or state it as|or set|for lists, name|set|write) dataset[.:].*$")
"""Ends a message with a key to set, which a file that a command names does not have."""


@dataclass(frozen=True)
class Source:
    """One file of a dataset."""

    name: str
    label: str = ""
    """Its value of FILE, if the dataset may have several."""
    separator: str | None = None
    """None unless its values are all text."""
    by_line: bool = True
    """False if rows share lines."""
    is_argument: bool = False
    """A row's `line` is then its index."""


class Row(NamedTuple):
    values: dict[str, Any]
    source: Source
    line: int
    number: int

    @property
    def origin(self) -> str:
        name = self.source.name
        return f"{name}[{self.line}]" if self.source.is_argument else f"{name}:{self.line}"

    def error(self, problem: object) -> UsageError:
        return UsageError(f"{self.origin}: {'' if self.source.by_line else f'row {self.number}: '}{problem}")

    def as_json(self) -> dict[str, Any]:
        return self.values if self.source.separator is not None else _plain(self.values)


@dataclass
class Rows:
    dataset: Dataset
    rows: list[Row] = field(default_factory=list)
    columns: set[str] = field(default_factory=set)
    """Those of any row, by `column_name`."""
    directories: list[Path] = field(default_factory=list)
    header: str = ""
    """Where the columns are first named."""
    ids: list[str] = field(default_factory=list)
    commits: set[str] = field(default_factory=set)
    """For files on a hub: each repository with its commit."""
    bytes_in_rows: dict[str, File] = field(default_factory=dict)
    """By the text that stands for them."""

    def read_ids(self) -> list[str]:
        stated = self.dataset.id
        path = None if stated == "_row" else path_to(stated or "id", self.columns)
        if stated not in (None, "_row") and path is None:
            raise UsageError(
                f'{self.header}: no column "{stated}" for dataset.id; {suggest(str(stated), self.columns)}'
            )
        ids = []
        for row in self.rows:
            try:
                own = typed(value_at(row.values, path)).strip() if path else ""
            except BadValue as error:
                if stated or "twice" in str(error):
                    raise row.error(error) from error
                own = ""
            ids.append(
                f"{row.source.label}-{own or row.number}" if row.source.label else own or str(row.number)
            )
        return ids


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
            suffix = _suffix_of(path)
            if suffix not in _KEYS and not dataset.separator:
                problem = (
                    f"cannot read {name} as a dataset; save it as {', '.join(_KEYS)}, or give its `separator`"
                )
                raise document.error(at, problem)
            _refuse_other_keys(dataset, _KEYS.get(suffix, _SEPARATED), f"a {suffix} file", document, at)
            found.directories.append(path.parent)
            with document.blame(*at):
                _read(found, path, suffix, Source(name, label), wanted, warn)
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
    if (suffix := _suffix_of(path)) not in _KEYS:
        raise UsageError(f"cannot read {shown(path)} as a table; save it as {', '.join(_KEYS)}")
    found = Rows(Dataset(file=[path.name], quotes=True if suffix == ".csv" else None))
    try:
        _read(found, path, suffix, Source(shown(path)), set(map(column_name, wanted)), warn)
    except UsageError as error:
        raise UsageError(_DATASET_ADVICE.sub("", str(error))) from None
    return found


def table_of_rows(rows: list[dict[str, Any]], argument: str) -> Rows:
    """Plain rows that a program gives as this argument."""
    found = Rows(Dataset(rows=[{}]))
    _add(found, Source(f"argument {argument}", is_argument=True), enumerate(rows))
    return found


def _suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _add_written(found: Rows, rows: list[dict[str, Any]], document: Document, at: KeyPath) -> None:
    if isinstance(document, Arguments):
        _add(found, Source(document.place(*at, "rows"), is_argument=True), enumerate(rows))
        return
    lines = (max(document.line(*at, index), document.line(*at, "rows", index)) for index in range(len(rows)))
    _add(found, Source(shown(document.path)), zip(lines, map(_from_yaml, rows), strict=True))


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


def _read(
    found: Rows, path: Path, suffix: str, source: Source, wanted: Collection[str], warn: Callable[[str], None]
) -> None:
    dataset, name, label = found.dataset, source.name, source.label
    data = read_bytes(path, limits.PARQUET_BYTES if suffix == ".parquet" else limits.INPUT_BYTES)
    if path.suffix.lower() == ".gz":
        data = _unpacked(data, name)
    table: Table
    if suffix == ".parquet":
        byte_columns = ByteColumns(set(wanted) - {"id"}, found.bytes_in_rows)
        items = list(json_items(parquet_as_json(data, name, byte_columns), name))
        for (_, values), more in zip(items, byte_columns.rows, strict=False):
            values.update(more)
        return _add(found, Source(name, label), items)
    if suffix == ".xlsx":
        table = read_workbook(data, name, dataset, wanted)
    else:
        text = text_of(data, name, dataset.encoding, ", or state it as dataset.encoding")
        if _KEYS.get(suffix) == _JSON:
            read = _yaml_items if suffix in _YAML else json_items
            items = list(islice(read(text, name, str(dataset.rows or "")), limits.CELLS + 1))
            source = Source(name, label, by_line=len(items) < 2 or items[0][0] < items[1][0])
            return _add(found, source, _objects(items, name, dataset, wanted))
        table = read_separated(text, name, "\t" if suffix == ".tsv" else ",", dataset, wanted, warn)
    found.header = found.header or f"{name}:{table.header_line}"
    if hidden := sum(line in table.hidden for line, _ in table.records):
        warn(
            f"{name}: {hidden:,} of its rows are hidden or filtered out, and make no tasks; unhide them to run them"
        )
    return _add(found, Source(name, label, table.separator), table.rows(), table.hidden)


def _yaml_items(text: str, name: str, under: str) -> Iterator[tuple[int, Any]]:
    if len(text) > limits.SPEC_BYTES:
        raise UsageError(
            f"{name} is over the limit of {limits.SPEC_BYTES // limits.MIB} MiB for YAML; save it as .jsonl"
        )
    document, at = Document(Path(name), *read_yaml(text, name)), under.split(".") if under else []
    try:
        rows = value_at(document.data, tuple(map(column_name, at))) if document.data else []
    except BadValue:
        raise UsageError(f'{name}:1: there is no key "{under}" here; mend or remove `rows`') from None
    for index, row in enumerate(rows if isinstance(rows, list) else [rows]):
        yield document.line(*at, index), _from_yaml(row)


def _unpacked(data: bytes, name: str) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.INPUT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"cannot unpack {name} ({error}); download it again, or take .gz off its name"
        ) from error
    if len(data) > limits.INPUT_BYTES:
        raise UsageError(
            f"{name} is over the limit of {limits.INPUT_BYTES // limits.MIB} MiB unpacked; split it"
        )
    return data


def _objects(
    items: list[tuple[int, Any]], name: str, dataset: Dataset, wanted: Collection[str]
) -> Iterator[tuple[int, Any]]:
    for line, item in items:
        if dataset.columns:
            item = item if isinstance(item, list | dict) else [item]
            if isinstance(item, dict) or len(item) != len(dataset.columns):
                raise UsageError(
                    f"{name}:{line}: under dataset.columns, a row must be a list of {len(dataset.columns)} values"
                )
            item = dict(zip(dataset.columns, item, strict=True))
        elif not isinstance(item, dict):
            raise UsageError(
                f'{name}:{line}: a row must be an object, as in {{"question": "..."}}; for lists, name dataset.columns'
            )
        elif len(items) == 1 and not dataset.rows and not {*map(column_name, item)} & {*wanted} - {"id"}:
            for key, value in item.items():
                if value and isinstance(value, list) and isinstance(value[0], dict):
                    raise UsageError(
                        f'{name}:{line}: the rows seem to be under "{key}"; '
                        f"write dataset: {{file: {Path(name).name}, rows: {key}}}"
                    )
        yield line, item


def _add(
    found: Rows, source: Source, items: Iterable[tuple[int, dict[str, Any]]], hidden: Collection[int] = ()
) -> None:
    # A hidden row keeps its number, so that hiding it renames no other task.
    numbered = enumerate(items, start=1)
    rows = [Row(values, source, line, number) for number, (line, values) in numbered if line not in hidden]
    if not rows:
        raise UsageError(f"{source.name} has no rows; add one")
    if len(found.rows) + len(rows) > limits.CELLS:
        raise UsageError(f"{source.name} takes the dataset over the limit of {limits.CELLS:,} rows; split it")
    for row in rows if source.label else ():
        row.values[FILE] = source.label
    found.rows += rows
    found.columns.update(map(column_name, set().union(*(row.values for row in rows))))
    found.header = found.header or rows[0].origin


def _from_yaml(value: Any) -> Any:
    """As the JSON reader gives it: only numbers are Unquoted."""
    if isinstance(value, dict):
        return {key: _from_yaml(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_yaml(item) for item in value]
    if not isinstance(value, Unquoted) or not isinstance(plain := as_json(value), str | None):
        return value
    return None if value in ("", "~") else plain


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if type(item) is str else _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.isdecimal() and len(value) < 100:
        return int(value)
    number = as_json(value) if len(value) < 100 else str(value)
    if value in ("NaN", "Infinity", "-Infinity"):
        return None
    return str(value) if isinstance(number, float) and not math.isfinite(number) else number
