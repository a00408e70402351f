"""Reads the rows of one file, in the format that its suffix names."""

import gzip
import io
import zlib
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.planning.rows.parquet_bytes import ByteColumns
from evals_dagster.planning.rows.row import Rows, Source
from evals_dagster.planning.rows.tables import Table, read_separated
from evals_dagster.planning.rows.workbooks import parquet_as_json, read_workbook
from evals_dagster.spec.datasets import Dataset
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Unquoted, as_json
from evals_dagster.spec.file_reader import read_bytes, text_of
from evals_dagster.spec.json_reader import json_items
from evals_dagster.spec.templates import BadValue, column_name, value_at
from evals_dagster.spec.yaml_reader import read_yaml

SEPARATED_KEYS = {"columns", "encoding", "separator", "quotes"}
_JSON_KEYS = {"rows", "columns", "encoding"}
_YAML = (".yaml", ".yml")
KEYS_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), SEPARATED_KEYS),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", *_YAML), _JSON_KEYS),
    ".parquet": set(),
    ".xlsx": {"columns", "sheet"},
}
"""The keys of `dataset` that apply to each format."""


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_into(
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
        return found.add(Source(name, label), items)
    if suffix == ".xlsx":
        table = read_workbook(data, name, dataset, wanted)
    else:
        text = text_of(data, name, dataset.encoding, ", or state it as dataset.encoding")
        if KEYS_BY_SUFFIX.get(suffix) == _JSON_KEYS:
            read = _yaml_items if suffix in _YAML else json_items
            items = list(islice(read(text, name, str(dataset.rows or "")), limits.CELLS + 1))
            source = Source(name, label, by_line=len(items) < 2 or items[0][0] < items[1][0])
            return found.add(source, _objects(items, name, dataset, wanted))
        table = read_separated(text, name, "\t" if suffix == ".tsv" else ",", dataset, wanted, warn)
    found.header = found.header or f"{name}:{table.header_line}"
    if hidden := sum(line in table.hidden for line, _ in table.records):
        warn(
            f"{name}: {hidden:,} of its rows are hidden or filtered out, and make no tasks; unhide them to run them"
        )
    return found.add(Source(name, label, table.separator), table.rows(), table.hidden)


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
        yield document.line(*at, index), from_yaml(row)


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


def from_yaml(value: Any) -> Any:
    """As the JSON reader gives it: only numbers are Unquoted."""
    if isinstance(value, dict):
        return {key: from_yaml(item) for key, item in value.items()}
    if isinstance(value, list):
        return [from_yaml(item) for item in value]
    if not isinstance(value, Unquoted) or not isinstance(plain := as_json(value), str | None):
        return value
    return None if value in ("", "~") else plain
