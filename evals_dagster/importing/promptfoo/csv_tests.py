"""promptfoo's tests as a CSV file, in which a column such as `__expected` is no variable."""

import csv
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.importing.promptfoo.nodes import Node
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import shown

_TYPES = """agent-rubric answer-relevance bleu classifier contains contains-all contains-any contains-html
contains-json contains-sql contains-xml context-faithfulness context-recall context-relevance conversation-relevance
cost equals factuality finish-reason g-eval gleu guardrails icontains icontains-all icontains-any is-html is-json
is-refusal is-sql is-valid-function-call is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript
latency levenshtein llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity
perplexity-score pi python regex rouge-l rouge-n rouge-s ruby search-rubric similar similar:cosine similar:dot
similar:euclidean skill-used starts-with tool-call-f1 trace-error-spans trace-span-count trace-span-duration
trajectory:goal-success trajectory:step-count trajectory:tool-args-match trajectory:tool-sequence trajectory:tool-used
webhook word-count"""
_SHORT_FORM = re.compile(
    rf"((?:not-)?(?:{'|'.join(sorted(_TYPES.split(), key=len, reverse=True))}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?",
    re.DOTALL,
)
_OTHER_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLDS = {"similar": 0.8} | dict.fromkeys(
    ("context-faithfulness", "cost", "latency", "levenshtein"), 0.75
)
"""A CSV file has other defaults than a YAML file."""


def read_csv_tests(file: Path) -> list[Node]:
    csv.field_size_limit(limits.INPUT_BYTES)
    reader, lines = csv.reader(io.StringIO(read_text(file), newline="")), {}
    tests: list[dict[str, Any]] = []
    try:
        header = [name.strip() for name in next(reader, [])]
        if len(header) == 1 and "__expected" in header[0].removeprefix("__expected"):
            raise csv.Error("its columns are not split by commas")
        for values in filter(None, reader):
            if len(values) != len(header):
                raise csv.Error(f"the row has {len(values)} values, and the header {len(header)}")
            lines[(len(tests),)] = reader.line_num
            tests.append(_test(list(zip(header, values, strict=True))))
    except csv.Error as error:
        raise UsageError(f"{shown(file)}:{reader.line_num}: {error}; save it as CSV with commas") from None
    return Node(tests, file, (), dict(lines.items())).each()


def _test(row: list[tuple[str, str]]) -> dict[str, Any]:
    special = {name: value for name, value in row if name.startswith("__") and value.strip()}
    assertions = [
        _assertion(value.strip()) for name, value in row if name.startswith("__expected") and value.strip()
    ]
    test: dict[str, Any] = {"vars": {}, "assert": assertions, "options": {}, "metadata": {}}
    for name, value in row:
        if not re.match(
            r"__(expected|metadata:|config:|(prefix|suffix|description|providerOutput|metric|threshold)$)",
            name,
        ):
            test["vars"][name] = value
    for name, value in special.items():
        key = name.removeprefix("__")
        if key in ("prefix", "suffix"):
            test["options"][key] = value
        elif key in ("description", "providerOutput", "threshold"):
            test[key] = _number(value) if key == "threshold" else value
        elif key == "metric":
            for assertion in assertions:
                assertion["metric"] = value
        elif found := re.fullmatch(r"metadata:(.+?)(\[\])?", key):
            parts = [part.strip().replace("\\,", ",") for part in re.split(r"(?<!\\),", value)]
            test["metadata"][found[1]] = parts if found[2] else value
        elif found := re.fullmatch(r"config:__expected([1-9]\d{0,3})?:threshold", key):
            for assertion in assertions[int(found[1] or 1) - 1 :][:1]:
                assertion["threshold"] = _number(value)
        elif key.startswith("config:"):
            test["options"][name] = value  # To be named as an unknown option.
    return test


def _number(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def _assertion(text: str) -> dict[str, Any]:
    if found := re.fullmatch(r"file://.*\.(py|[cm]?[jt]s)(:\w+)?", text):
        return {"type": "python" if found[1] == "py" else "javascript", "value": text}
    name, colon, rest = text.partition(":")
    if not (found := _SHORT_FORM.fullmatch(f"{_OTHER_NAMES.get(name, name)}:{rest}" if colon else text)):
        return {"type": "equals", "value": text}
    threshold = float(found[2]) if found[2] else _THRESHOLDS.get(found[1].removeprefix("not-"))
    return {"type": found[1], "value": found[3] and found[3].strip(), "threshold": threshold}
