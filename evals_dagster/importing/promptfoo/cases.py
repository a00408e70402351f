"""Reads promptfoo's tests, and gives each its defaults and one value for every variable."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.importing.draft import Draft
from evals_dagster.importing.promptfoo.csv_tests import read_csv_tests
from evals_dagster.importing.promptfoo.nodes import FILE, Node, NotCarried, files_named
from evals_dagster.importing.promptfoo.runtime import as_javascript_prints
from evals_dagster.spec.file_reader import read_text

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z_]\w*(?:\.\w+)*)\s*\}\}")
_DATA_FILES = (".yaml", ".yml", ".json", ".jsonl")
_NOT_TEXT = re.compile(
    r"\.(py|[cm]?[jt]s|pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|m4a|ogg|flac|webm|mov)", re.I
)
_KEYS = {"description", "vars", "assert", "options", "threshold", "metadata"}
_OPTIONS = {"provider", "rubricPrompt", "transform", "postprocess", "prefix", "suffix", "factuality"}
_OPTIONS |= {"disableDefaultAsserts", "disableVarExpansion"}
_DECISIVE_KEYS = {"provider", "providerOutput", "assertScoringFunction"}
_HARMLESS_OPTIONS = {"repeat", "runSerially", "storeOutputAs", "disableConversationVar"}
"""Any other option may change what is asked. Any other key of a test only narrows or labels it."""
FAILS = "; its test fails until you replace the scorer `todo`"


@dataclass(frozen=True)
class Case:
    test: Node
    variables: dict[str, Any]
    default_assertions: list[Node]
    assertions: list[Node]
    options: dict[str, Node]
    threshold: float | None
    metadata: dict[str, Any]
    obstacles: list[str]
    """What it needs and cannot have here, so that it must not pass."""


def filled(text: str, variables: dict[str, Any]) -> str:
    """With its plain placeholders filled. Raises NotCarried for any other part of a template."""

    def value_of(placeholder: re.Match[str]) -> str:
        if placeholder[1].startswith("env."):
            raise NotCarried("a value from the environment is not copied, since it may be a secret")
        value: Any = variables
        for step in placeholder[1].split("."):
            value = value.get(step) if isinstance(value, dict) else None
        return as_javascript_prints(value)

    if has_logic(text):
        raise NotCarried("only a prompt may have a template with filters or tags")
    return PLACEHOLDER.sub(value_of, text)


def has_logic(template: str) -> bool:
    return bool(re.search(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", PLACEHOLDER.sub("", template), re.DOTALL))


class Cases:
    def __init__(self, config: Node, draft: Draft) -> None:
        self._config, self._draft, self._base = config, draft, config.file.parent
        self._default = self._loaded(config["defaultTest"])

    def __iter__(self) -> Iterator[Case]:
        scenarios = [each for node in self._config["scenarios"].each() for each in self._loaded(node).each()]
        if self._config["tests"] or not scenarios:
            for test in self._tests(self._config["tests"]):
                yield from self._cases([test])
        for scenario in scenarios:
            for settings, test in product(*(list(self._tests(scenario[key])) for key in ("config", "tests"))):
                yield from self._cases([settings, test])

    def _loaded(self, node: Node) -> Node:
        return Node.read(files_named(node, self._base)[0]) if isinstance(node.value, str) and node else node

    def _tests(self, listed: Node) -> Iterator[Node]:
        if not listed:
            yield listed.holding({})  # promptfoo then asks each prompt once.
        for node in listed.each():
            source = node["path"] if node["path"] else node
            if not isinstance(source.value, str):
                yield node
            elif "://" in source.value.removeprefix(FILE) or re.search(
                r"\.(py|[cm]?[jt]s|xlsx?)\b", source.value
            ):
                self._draft.left_out(
                    source.place, "tests from a program, a workbook or the web; save them as CSV"
                )
            else:
                for file in files_named(source, self._base):
                    yield from self._tests_in(file)

    def _tests_in(self, file: Path) -> list[Node]:
        if file.suffix not in _DATA_FILES:
            return read_csv_tests(file)
        return [each for node in Node.read(file).each() for each in self._loaded(node).each()]

    def _cases(self, own: list[Node]) -> Iterator[Case]:
        """`own` is a test, after its scenario's settings if it has any."""
        layers, obstacles = [self._default, *own], []
        options = {key: node for layer in layers for key, node in layer["options"].mapping().items() if node}
        for layer in layers:
            others = [(key, node, key in _DECISIVE_KEYS) for key, node in layer.others(_KEYS)]
            others += [
                (key, node, key not in _HARMLESS_OPTIONS) for key, node in layer["options"].others(_OPTIONS)
            ]
            for key, node, is_decisive in others:
                self._draft.left_out(node.place, f"a test's {key}{FAILS if is_decisive else ''}")
                obstacles += [f"promptfoo's {key}"] if is_decisive else []
        given = {
            name: node
            for layer in layers
            for source in layer["vars"].each()
            for name, node in self._loaded(source).mapping().items()
        }
        choices = [self._values(node, not _is_set(options, "disableVarExpansion")) for node in given.values()]
        if prod(map(len, choices)) > limits.CELLS:
            raise own[-1].error(f"its variables make over {limits.CELLS:,} tests; list fewer values")
        thresholds = [layer["threshold"].number() for layer in layers if layer["threshold"]]
        for nodes in product(*choices):
            problems = list(obstacles)
            yield Case(
                own[-1],
                self._variables(dict(zip(given, nodes, strict=True)), problems),
                [] if _is_set(options, "disableDefaultAsserts") else self._assertions([self._default]),
                self._assertions(own),
                options,
                thresholds[-1] if thresholds else None,
                {key: node.value for layer in layers for key, node in layer["metadata"].mapping().items()},
                problems,
            )

    def _assertions(self, layers: list[Node]) -> list[Node]:
        return [
            each for layer in layers for node in layer["assert"].each() for each in self._loaded(node).each()
        ]

    def _values(self, node: Node, expands: bool) -> list[Node]:
        """A list of texts, or a glob, makes one test of each."""
        if node.names_a_file and not _NOT_TEXT.search(node.value):
            return [node.holding(f"{FILE}{file.absolute()}") for file in files_named(node, self._base)]
        is_a_list_of_texts = isinstance(node.value, list) and node.value and isinstance(node.value[0], str)
        return node.each() if expands and is_a_list_of_texts else [node]

    def _variables(self, given: dict[str, Node], problems: list[str]) -> dict[str, Any]:
        values = {}
        for name, node in given.items():
            try:
                values[name] = self._value(node)
            except NotCarried as reason:
                self._draft.left_out(node.place, f"{reason}{FAILS}")
                problems.append(str(reason))
                values[name] = node.value
        for name, node in given.items():
            try:
                values[name] = _with_other_variables(values[name], values)
            except NotCarried as reason:
                self._draft.left_out(node.place, f"{reason}{FAILS}")
                problems.append(str(reason))
        return values

    def _value(self, node: Node) -> Any:
        if not node.names_a_file:
            return node.value.removesuffix("\n") if isinstance(node.value, str) else node.value
        if _NOT_TEXT.fullmatch(Path(node.value).suffix):
            raise NotCarried("a variable from a program, a picture, a recording or a PDF")
        file = files_named(node, self._base)[0]
        if file.suffix in (".yaml", ".yml"):
            return json.dumps(Node.read(file).value, ensure_ascii=False, separators=(",", ":"))
        return read_text(file).strip()


def _is_set(options: dict[str, Node], key: str) -> bool:
    return key in options and options[key].value is True


def _with_other_variables(value: Any, variables: dict[str, Any]) -> Any:
    """A text that names a variable which does not exist stays as it is, as in promptfoo."""
    for _ in range(5):
        names = set(re.findall(r"\{\{\s*(\w+)", value)) if isinstance(value, str) else set()
        if not names or not names <= {*variables, "env"}:
            break
        if len(value := filled(value, variables)) > limits.SPEC_BYTES:
            raise NotCarried("variables that refer to each other in a loop")
    return value
