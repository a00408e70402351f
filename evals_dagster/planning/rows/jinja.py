"""Fills templates that are written in Jinja."""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.planning.rows.row import Row
from evals_dagster.spec.fields import JsonText, Unquoted
from evals_dagster.spec.json_reader import NotANumber, json_text
from evals_dagster.spec.templates import column_name

_KINDS = {"text": str, "scalar": Unquoted, "json": JsonText}
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)


def is_jinja(text: str) -> bool:
    return bool(re.search(r"\{[{%#]", text))


def jinja_names(text: str) -> set[str]:
    """Every column that the text may mean."""
    tags = " ".join(_TAG.findall(text))
    quoted = (name for _, name in re.findall(r"""row\[(["'])(.*?)\1\]""", tags))
    return set(map(column_name, [*re.findall(r"(?<![.\w])\w+", tags), *quoted]))


def render(
    templates: Sequence[str], rows: Sequence[Row], error: Callable[[int, Row | None, str], UsageError]
) -> list[list[str]]:
    """For each template, its text for each row. `error` is given the template and the row at fault."""
    job = {
        "templates": templates,
        "row_seconds": limits.TEMPLATE_SECONDS,
        "seconds": 5 * limits.TEMPLATE_SECONDS + len(rows) * len(templates) / 1000,
        "memory": limits.TEMPLATE_MEMORY_BYTES,
        "value_characters": limits.REPLY_BYTES,
        "characters": limits.PROMPT_CHARACTERS,
    }
    lines = [json.dumps(job), *(json_text(_as_valid_json(row.values)) for row in rows)]
    command = [sys.executable, "-P", "-X", "utf8", str(Path(__file__).with_name("jinja_worker.py"))]
    done = subprocess.run(command, input="\n".join(lines).encode(), capture_output=True, check=False)
    said = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
    kind, text = said.pop() if said and said[-1][0] in ("error", "size") else ("", "")
    row, template = divmod(len(said), len(templates))
    if row <= len(rows):
        if kind == "size":
            text = (
                f"over the limit of {limits.REPLY_BYTES:,} characters for a value, "
                f"{limits.PROMPT_CHARACTERS:,} in all, "
                f"or {limits.TEMPLATE_MEMORY_BYTES // limits.MIB} MiB of memory; make it smaller"
            )
        elif done.returncode == -signal.SIGPROF:
            text = (
                f"over the limit of {limits.TEMPLATE_SECONDS} s for a row, "
                f"or {job['seconds']:.0f} s for all; simplify it"
            )
        text = (
            text
            or f"Jinja stopped ({done.stderr.decode(errors='replace').strip()[-200:] or done.returncode})"
        )
        raise error(template, rows[row - 1] if row else None, text)
    count = len(templates)
    return [[_KINDS[kind](text) for kind, text in said[count + index :: count]] for index in range(count)]


def _as_valid_json(value: object) -> object:
    """YAML's rows may spell True or .5, and a spreadsheet's may hold an error."""
    if isinstance(value, dict):
        return {key: _as_valid_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_valid_json(item) for item in value]
    if isinstance(value, Unquoted):
        return (
            None if isinstance(value, NotANumber) else Unquoted(re.sub(r"^(-?)\.", r"\g<1>0.", value.lower()))
        )
    return value
