"""Values of promptfoo's files, each of which knows where it stands."""

import glob
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.spec.fields import as_json
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import shown
from evals_dagster.spec.yaml_reader import KeyPath, read_yaml

FILE = "file://"
_MOST_REFERENCES = 20


class NotCarried(Exception):
    """Something has no equivalent here. The message says what, and is the same for each case of one kind."""


@dataclass(frozen=True)
class Node:
    value: Any
    file: Path
    at: KeyPath = ()
    lines: Mapping[KeyPath, int] = field(default_factory=dict)
    root: Any = None
    """The whole file, in which a `$ref` is looked up."""

    @classmethod
    def read(cls, file: Path) -> "Node":
        text, lines = read_text(file), dict[KeyPath, int]()
        try:
            if file.suffix == ".jsonl":
                numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
                lines = {(index,): number for index, (number, _) in enumerate(numbered)}
                value = [json.loads(line) for _, line in numbered]
            elif file.suffix == ".json":
                value = json.loads(text)
            else:
                typed, lines = read_yaml(text, shown(file))
                value = as_json(typed)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{shown(file)}: this is not JSON ({error}); mend it") from None
        return cls(value, file, (), lines, value)

    @property
    def place(self) -> str:
        prefixes = (self.at[:length] for length in range(len(self.at), 0, -1))
        line = next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), None)
        keys = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.at).lstrip(".")
        return f"{shown(self.file)}{f':{line}' if line else ''}{f': {keys}' if keys else ''}"

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.place}: {problem}")

    def holding(self, value: Any) -> "Node":
        return replace(self, value=value)

    def __bool__(self) -> bool:
        return self.value not in (None, "", [], {})

    def __getitem__(self, key: str) -> "Node":
        """Its value is None if there is no such key."""
        return self._child(key, self.value.get(key) if isinstance(self.value, dict) else None)

    def each(self) -> list["Node"]:
        """The items of a list. Any other value is a list of one."""
        if isinstance(self.value, list):
            return [self._child(index, item) for index, item in enumerate(self.value)]
        return [self] if self else []

    def mapping(self) -> dict[str, "Node"]:
        if self and not isinstance(self.value, dict):
            raise self.error("expected keys and values")
        return {key: self[key] for key in self.value or {}}

    def others(self, known: Iterable[str]) -> Iterator[tuple[str, "Node"]]:
        return ((key, node) for key, node in self.mapping().items() if key not in known and node)

    def number(self) -> float | None:
        if self and (isinstance(self.value, bool) or not isinstance(self.value, int | float)):
            raise self.error("expected a number")
        return self.value if self else None

    @property
    def names_a_file(self) -> bool:
        return isinstance(self.value, str) and self.value.startswith(FILE)

    def _child(self, key: str | int, value: Any) -> "Node":
        node = replace(self, value=value, at=(*self.at, key))
        for _ in range(_MOST_REFERENCES):
            if not (isinstance(node.value, dict) and node.value.keys() == {"$ref"}):
                return node
            node = node._referred_to()
        raise node.error("this $ref leads back to itself")

    def _referred_to(self) -> "Node":
        name, _, pointer = str(self.value["$ref"]).partition("#")
        node = Node.read(self.file.parent / name) if name else replace(self, value=self.root, at=())
        try:
            for text in filter(None, pointer.split("/")):
                step = int(text) if isinstance(node.value, list) else text
                node = replace(node, value=node.value[step], at=(*node.at, step))
        except (LookupError, TypeError, ValueError):
            raise self.error(f"there is nothing at {self.value['$ref']}") from None
        return node


def files_named(node: Node, base: Path, name: str | None = None) -> list[Path]:
    """Those that a path or a glob matches, from the configuration's directory or else from the node's own file."""
    name = (name or str(node.value)).removeprefix(FILE)
    for directory in (base, node.file.parent):
        is_a_file = (directory / name).is_file()
        matches = [name] if is_a_file else glob.glob(name, root_dir=directory, recursive=True)  # noqa: PTH207
        if found := [directory / each for each in sorted(matches) if (directory / each).is_file()]:
            return found
    raise node.error(f"there is no file {name}; put it there, or remove this")


def split_function(reference: str) -> tuple[str, str | None]:
    """file.py:name as its file and its function."""
    file, colon, name = reference.removeprefix(FILE).rpartition(":")
    return (
        (file, name)
        if colon and name.replace(".", "_").isidentifier() and "." in file
        else (reference.removeprefix(FILE), None)
    )
