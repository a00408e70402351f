"""SQL over a run, and its result in each format."""

import csv
import io
import tempfile
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import duckdb
from pydantic_core import from_json, to_json

from evals_dagster.analysis.wording import count, shortened
from evals_dagster.errors import UsageError
from evals_dagster.printable import spreadsheet_text
from evals_dagster.report.frames import Frames
from evals_dagster.report.tables import Table, markdown_table, terminal_table

_TABLES = "cells, metrics, verdicts, preferences, labels and figures"
_JSON_COLUMNS = ("scores", "metrics", "metric_values", "groups", "data")
_SHOWN_ROWS = 1000
_SHOWN_CHARACTERS = 80


def rows_as(form: str, frames: Frames, sql: str) -> bytes:
    with frames.connect() as database:
        # A query runs only as its rows are fetched, so its errors can come at any point.
        try:
            statements = database.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise UsageError(f"give one SELECT statement over the tables {_TABLES}")
            return _written(database.sql(sql), form)
        except duckdb.Error as error:
            hint = f"The tables are {_TABLES}; `DESCRIBE cells` lists the columns of one."
            raise UsageError(f"{error}\n{hint}") from error


def _written(relation: duckdb.DuckDBPyRelation, form: str) -> bytes:
    if form == "parquet":
        with tempfile.TemporaryDirectory() as scratch:
            relation.write_parquet(str(path := Path(scratch, "rows.parquet")))
            return path.read_bytes()
    if form in ("json", "jsonl"):
        # Selecting from it once more gives columns of one name a key each.
        names = relation.query("found", "FROM found").columns  # type: ignore[union-attr]
        rows = [
            {name: _nested(name, value) for name, value in zip(names, row, strict=True)}
            for row in relation.fetchall()
        ]
        parts = [rows] if form == "json" else rows
        return b"".join(to_json(part, inf_nan_mode="null", bytes_mode="base64") + b"\n" for part in parts)
    if form in ("csv", "tsv"):
        return _separated(relation, "," if form == "csv" else "\t").encode()
    return f"{_shown_table(relation, markdown_table if form == 'markdown' else terminal_table)}\n".encode()


def _nested(column: str, value: object) -> object:
    if column in _JSON_COLUMNS and isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            return from_json(value)
    return float(value) if isinstance(value, Decimal) else value


def _shown_table(relation: duckdb.DuckDBPyRelation, drawn: Callable[[Table], str]) -> str:
    rows = relation.limit(_SHOWN_ROWS + 1).fetchall()
    numeric = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(relation.columns))]
    shown = Table(relation.columns, numeric, [[_shown(value) for value in row] for row in rows[:_SHOWN_ROWS]])
    more = f"the first {_SHOWN_ROWS:,} rows; --format csv gives all"
    return f"{drawn(shown)}\n\n({more if len(rows) > _SHOWN_ROWS else count(len(rows), 'row')})"


def _separated(relation: duckdb.DuckDBPyRelation, separator: str) -> str:
    """Text is always quoted, so that a spreadsheet that splits at semicolons finds no formula inside it."""
    writer = csv.writer(
        text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
    writer.writerow(map(_inert, relation.columns))
    writer.writerows([_inert(value) for value in row] for row in relation.fetchall())
    return text.getvalue()


def _inert(value: object) -> object:
    return spreadsheet_text(value) if isinstance(value, str) else value


def _shown(value: object) -> str:
    if value is None:
        return ""
    return shortened(str(round(value, 6) if isinstance(value, float) else value), _SHOWN_CHARACTERS)
