"""The rows of a dataset, each with the file and line that it came from."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.spec.datasets import Dataset
from evals_dagster.spec.fields import Unquoted, as_json
from evals_dagster.spec.files import File
from evals_dagster.spec.templates import BadValue, column_name, path_to, typed, value_at

FILE = "_file"
"""The column that tells a dataset's files apart."""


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

    def add(
        self, source: Source, items: Iterable[tuple[int, dict[str, Any]]], hidden: Collection[int] = ()
    ) -> None:
        """`items` are a file's rows, each with its line."""
        # A hidden row keeps its number, so that hiding it renames no other task.
        numbered = enumerate(items, start=1)
        rows = [
            Row(values, source, line, number) for number, (line, values) in numbered if line not in hidden
        ]
        if not rows:
            raise UsageError(f"{source.name} has no rows; add one")
        if len(self.rows) + len(rows) > limits.CELLS:
            raise UsageError(
                f"{source.name} takes the dataset over the limit of {limits.CELLS:,} rows; split it"
            )
        for row in rows if source.label else ():
            row.values[FILE] = source.label
        self.rows += rows
        self.columns.update(map(column_name, set().union(*(row.values for row in rows))))
        self.header = self.header or rows[0].origin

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


@lru_cache(maxsize=4096, typed=True)
def _shared(key: object) -> object:
    """Each row of JSON has its own copy of every column's name."""
    return key


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shared(key): item if type(item) is str else _plain(item) for key, item in value.items()}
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
