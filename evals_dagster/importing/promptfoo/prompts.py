"""Turns each of promptfoo's prompts into an agent."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import TemplateError, nodes

from evals_dagster.errors import UsageError
from evals_dagster.importing.draft import Draft
from evals_dagster.importing.promptfoo.cases import PLACEHOLDER, Case, filled, has_logic
from evals_dagster.importing.promptfoo.code import Code
from evals_dagster.importing.promptfoo.nodes import FILE, Node, NotCarried, files_named, split_function
from evals_dagster.importing.promptfoo.runtime import as_chat, templates
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.templates import column_name

_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")


class _Prompt(NamedTuple):
    name: str
    template: str = ""
    code: str = ""


class Prompts:
    def __init__(self, draft: Draft, config: Node, code: Code, cases: list[Case]) -> None:
        self._draft, self._code, self._cases, self._base = draft, code, cases, config.file.parent
        self.agents: dict[str, dict[str, Any]] = {}
        self.variables: dict[str, None] = {}
        """Those that the templates name, in order."""
        listed = config["prompts"]
        if not listed and all(case.variables.get("prompt") for case in cases):
            listed = listed.holding("{{prompt}}")  # promptfoo's default.
        if isinstance(listed.value, dict):  # By file, its label.
            listed = listed.holding([{"id": file, "label": label} for file, label in listed.value.items()])
        for node in listed.each():
            try:
                for prompt in list(self._read(node)):
                    self._add(prompt, node)
            except NotCarried as reason:
                draft.left_out(node.place, f"{reason}; this prompt is not run")

    def _read(self, node: Node) -> Iterator[_Prompt]:
        source = node["raw"] or node["id"] or node
        if not isinstance(text := source.value, str):
            raise node.error("a prompt is text, a file, or has `raw` or `id`")
        label = node["label"].value
        if re.match(r"(exec:|(portkey|langfuse|helicone)://)", text):
            raise NotCarried("a prompt from a program or a service")
        if not (text.startswith(FILE) or _PATH.fullmatch(text)):
            yield _Prompt(label or "prompt", text)
            return
        name, function = split_function(text)
        for file in files_named(source, self._base, name):
            if re.fullmatch(r"\.(py|[cm]?[jt]s)", file.suffix):
                reference, code = self._code.reference(
                    source, f"{file.absolute()}:{function or ''}".rstrip(":")
                )
                if re.search(r"""\bprovider\??\.(id|label)|["']provider["']""", code):
                    raise NotCarried("a prompt that depends on its provider")
                yield _Prompt(label or function or file.stem, code=reference)
            else:
                yield from (_Prompt(label or file.stem, each) for each in _templates_in(file))

    def _add(self, prompt: _Prompt, node: Node) -> None:
        stem = re.sub(r"[^\w.-]+", "-", str(prompt.name)).strip("-.")[:40] or "prompt"
        taken = {name.lower() for name in self.agents}
        name = next(
            each
            for each in (stem, *(f"{stem}-{n + 2}" for n in range(len(taken))))
            if each.lower() not in taken
        )
        agent: dict[str, Any]
        if prompt.code:
            agent = {"use": self._code.function(name, "row", "prompt_from_code", prompt.code)}
        elif self._is_plain(prompt.template):
            agent = {"prompt": PLACEHOLDER.sub(r"{{\1}}", prompt.template)}
        else:
            _check_template(prompt.template)
            file = f"prompts/{name}.{'json' if _is_json(prompt.template) else 'txt'}"
            self._draft.write(file, prompt.template.encode(errors="replace"))
            agent = {"use": self._code.function(name, "row", "prompt_from_template", file)}
        self.variables |= dict.fromkeys(re.findall(r"\{\{\s*(\w+)", prompt.template))
        self.agents[name] = agent | ({"sampling": node["config"].value} if node["config"] else {})

    def _is_plain(self, template: str) -> bool:
        """Whether the harness's own placeholders give the same text for every test."""
        names = PLACEHOLDER.findall(template)
        if has_logic(template) or _is_json(template) or not names or any("." in name for name in names):
            return False
        for case in self._cases:
            columns = list(map(column_name, case.variables))
            if (
                case.options.keys() & {"prefix", "suffix"}
                or len(set(columns)) < len(columns)
                or not all(type(case.variables.get(name)) in (str, int) for name in names)
                or as_chat(filled(template, case.variables))
            ):
                return False
        # In an agent, {{prompt}} is the task's prompt.
        return names == ["prompt"] or "prompt" not in map(column_name, names)


def _templates_in(file: Path) -> list[str]:
    text = read_text(file)
    if file.suffix == ".txt":
        return [part.strip() for part in re.split(r"(?m)^[ \t]*---[ \t]*\r?$", text) if part.strip()]
    if file.suffix == ".jsonl":
        return [line for line in text.split("\n") if line.strip()]
    if file.suffix in (".yaml", ".yml"):
        with suppress(UsageError):  # It may be YAML only once it is filled.
            text = json.dumps(Node.read(file).value, ensure_ascii=False, indent=2)
    if file.suffix == ".csv" or (file.suffix not in (".md", ".j2") and f'"{FILE}' in text):
        raise NotCarried("prompts in a CSV file, or with parts in further files")
    return [text]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [
            text
            for each in (value.values() if isinstance(value, dict) else value)
            for text in _texts_in(each)
        ]
    return [value] if isinstance(value, str) else []


def _check_template(template: str) -> None:
    """It is parsed, and not run."""
    for text in _texts_in(json.loads(template)) if _is_json(template) else [template]:
        try:
            tree = templates().parse(text)
        except (TemplateError, RecursionError):
            raise NotCarried("a template that Jinja cannot read") from None
        if any(each.name not in templates().filters for each in tree.find_all(nodes.Filter)):
            raise NotCarried("a template with a filter of your own")
        if {each.name for each in tree.find_all(nodes.Name)} & {"env", "_conversation"}:
            raise NotCarried("a template that reads the environment or earlier tests")
        if any(tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport))):
            raise NotCarried("a template that includes another")
    if (chat := as_chat(template)) and chat[-1]["role"] != "user":
        raise NotCarried("a chat that does not end with the user's message")
