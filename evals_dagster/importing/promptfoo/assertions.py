"""Turns assertions into scorers that pass no more than they do."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.importing.draft import Draft
from evals_dagster.importing.promptfoo.cases import FAILS, Case, filled
from evals_dagster.importing.promptfoo.code import Code
from evals_dagster.importing.promptfoo.graded import GRADED, graded_scorer
from evals_dagster.importing.promptfoo.nodes import Node, NotCarried, files_named
from evals_dagster.importing.promptfoo.patterns import as_python
from evals_dagster.importing.promptfoo.providers import Providers
from evals_dagster.importing.promptfoo.runtime import as_javascript_prints
from evals_dagster.scorers.json_schema import validator_for
from evals_dagster.spec.fields import as_json
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.yaml_reader import read_yaml

Json = dict[str, Any]

_KEYS = {"type", "value", "threshold", "weight", "metric", "provider", "rubricPrompt", "transform", "config"}
_KEYS |= {"assert", "description"}
_CONTAINS = {f"{case}contains{many}" for case in ("", "i") for many in ("", "-any", "-all")}
_MATCHES = {"equals": "exact", "starts-with": "starts_with", "regex": "regex"}
_ONLY_IN_CODE = {"contains-json", "levenshtein", "word-count"}
_OTHER_CONTEXT = re.compile(
    r"""context\s*(?:\??\.get\(\s*["']|\??\.|\[\s*["'])(?!vars|config|test|get\b)\w"""
)
_LISTED = re.compile(r'\s*(?:"((?:\\.|""|[^"\\])*)"\s*|([^,]+))')


@dataclass
class Checks:
    scorers: list[Json] = field(default_factory=list)
    code: list[Json] = field(default_factory=list)
    """Those that the experiment's own `promptfoo_code.py` makes."""

    def add(self, other: "Checks") -> None:
        self.scorers += other.scorers
        self.code += other.code


def todo(note: str) -> Json:
    return {"type": "todo", "note": note}


class Assertions:
    def __init__(self, draft: Draft, base: Path, code: Code, providers: Providers) -> None:
        self._draft, self._base, self._code, self._providers = draft, base, code, providers
        self._named: set[str] = set()

    def checks(self, nodes: list[Node], case: Case, threshold: float | None = None) -> Checks:
        """With a threshold, the assertions' weighted mean decides, and not each of them."""
        found = Checks()
        if threshold is not None and nodes:
            found.scorers.append(self._or_todo(nodes[0], lambda: self._mean(nodes, case, threshold)))
            return found
        for node in nodes:
            is_a_plain_set = node["type"].value == "assert-set" and not node["threshold"]
            own = self.checks(node["assert"].each(), case) if is_a_plain_set else self._one(node, case)
            for check in (*own.scorers, *own.code):
                if node["metric"]:
                    check.setdefault("name", self._metric(node, case))
                if node["weight"].number() == 0:
                    check["required"] = False
            found.add(own)
        return found

    def _metric(self, node: Node, case: Case) -> str:
        try:
            return filled(str(node["metric"].value), case.variables).strip() or "unnamed"
        except NotCarried:
            return str(node["metric"].value)

    def _one(self, node: Node, case: Case) -> Checks:
        check = self._or_todo(node, lambda: self._converted(node, case))
        return Checks(code=[check]) if check.pop("in_code", False) else Checks([check])

    def _or_todo(self, node: Node, convert: Callable[[], Json]) -> Json:
        try:
            return convert()
        except NotCarried as reason:
            self._left_out(node, f"{reason}{FAILS}")
            return todo(f"{reason}: {json.dumps(_without_providers(node.value), ensure_ascii=False)[:2000]}")

    def _left_out(self, node: Node, what: str) -> None:
        if node.place not in self._named:  # A default assertion is met once for each test.
            self._named.add(node.place)
            self._draft.left_out(node.place, what)

    def _mean(self, nodes: list[Node], case: Case, threshold: float) -> Json:
        members = []
        for node in nodes:
            member, weight = self._converted(node, case), node["weight"].number()
            if member.get("in_code") or (member.get("negate") and "model" in member):
                raise NotCarried("a threshold over code, a transform or a negated grade")
            if member["type"] == "all_of" and node["type"].value != "assert-set":
                # promptfoo gives contains-all no partial score.
                opposite = [each | {"negate": True} for each in member["scorers"]]
                member = {"type": "any_of", "scorers": opposite, "negate": not member.get("negate")}
            members.append(member if weight in (None, 1) else member | {"weight": weight})
        weights = [each.get("weight", 1) for each in members]
        if not (0 <= threshold <= 1 and min(weights, default=0) >= 0 and any(weights)):
            raise NotCarried("a threshold outside 0 to 1, or over no weight")
        return {"type": "mean_of", "threshold": threshold, "scorers": members}

    def _converted(self, node: Node, case: Case) -> Json:
        if not isinstance(named := node["type"].value, str):
            raise node.error("an assertion needs a type")
        for key, other in node.others(_KEYS):
            if key in ("contextTransform", "normalizeUnicode"):
                raise NotCarried(f"an assertion's {key}")
            self._left_out(other, f"an assertion's {key}, which promptfoo ignores too")
        kind, threshold = named.removeprefix("not-"), node["threshold"].number()
        negation = {"negate": True} if kind != named else {}
        transforms = [case.options.get("transform") or case.options.get("postprocess"), node["transform"]]
        if kind == "assert-set":
            if threshold is None:
                raise NotCarried("a set with no threshold, under another threshold")
            return self._mean(node["assert"].each(), case, threshold)
        if kind in ("latency", "cost") and threshold is not None and threshold > 0:
            is_time = kind == "latency"
            return {
                "type": "seconds" if is_time else "cost",
                "max": threshold / (1000 if is_time else 1),
            } | negation
        if kind in GRADED:
            if any(transforms):
                raise NotCarried("a grader's assertion after a transform")
            return (
                graded_scorer(kind, self._value(node["value"], case), node, case, self._providers) | negation
            )
        if kind in ("javascript", "python"):
            check: dict[str, Any] = {"type": kind, "file": self._program(kind, node["value"], case.variables)}
            check |= {"config": node["config"].value} if node["config"] else {}
        elif kind in {*_CONTAINS, *_MATCHES, *_ONLY_IN_CODE, "is-json"}:
            check = {"type": kind, "value": _expected(kind, self._value(node["value"], case))}
            if not (kind in _ONLY_IN_CODE or any(transforms)):
                return _scorer(kind, check["value"]) | negation
            if kind == "contains-json" and negation:
                raise NotCarried("not-contains-json, for which promptfoo also repairs broken JSON")
        else:
            raise NotCarried(f"the assertion {kind}")
        if any(transforms):
            check["transforms"] = [self._program("javascript", each, None) for each in transforms if each]
        return check | ({} if threshold is None else {"threshold": threshold}) | negation | {"in_code": True}

    def _program(self, language: str, node: Node, variables: Json | None) -> str:
        if not isinstance(node.value, str) or node.value.startswith("package:"):
            raise NotCarried("code that is neither text nor a file")
        if node.names_a_file:
            reference, source = self._code.reference(node)
        else:
            source = node.value if variables is None else filled(node.value, variables)
            reference = self._code.inline(language, source)
        if _OTHER_CONTEXT.search(source):
            raise NotCarried("code that reads more of its context than vars, config and test")
        return reference

    def _value(self, node: Node, case: Case) -> Any:
        if isinstance(node.value, list):
            return [self._value(each, case) for each in node.each()]
        if not node.names_a_file:
            return filled(node.value, case.variables) if isinstance(node.value, str) else node.value
        if not node.value.endswith((".txt", ".json", ".yaml", ".yml")):
            raise NotCarried("an expected value from a program")
        file = files_named(node, self._base)[0]
        return read_text(file).strip() if file.suffix == ".txt" else Node.read(file).value


def _without_providers(value: Any) -> Any:
    """A grader's settings may hold its key."""
    if isinstance(value, dict):
        return {key: _without_providers(each) for key, each in value.items() if key != "provider"}
    return list(map(_without_providers, value)) if isinstance(value, list) else value


def _expected(kind: str, value: Any) -> Any:
    """The value in one form for each type."""
    if kind.endswith("-json"):
        try:
            schema = (
                as_json(read_yaml(value, "the schema")[0])
                if value and isinstance(value, str)
                else value or {}
            )
            # That is the dialect of promptfoo's validator.
            schema = schema and {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
            validator_for(json.dumps(schema))
        except (UsageError, TypeError):
            raise NotCarried("a schema that is not a JSON Schema") from None
        return schema
    if kind == "word-count":
        is_exact = re.fullmatch(r"\d{1,9}", str(value))
        if not (is_exact or (isinstance(value, dict) and all(type(each) is int for each in value.values()))):
            raise NotCarried("a word count that is not a number")
        return {"min": int(value), "max": int(value)} if is_exact else value
    if kind == "equals" and isinstance(value, dict | list):
        return value
    if kind.endswith(("-any", "-all")) and isinstance(value, str):
        value = [
            bare.strip() or re.sub(r'\\(["\\])|"(")', r"\1\2", quoted)
            for quoted, bare in _LISTED.findall(value)
        ]
    is_many = kind.endswith(("-any", "-all")) and isinstance(value, list)
    if not is_many and isinstance(value, dict | list):
        raise NotCarried(f"a list or a mapping as the value of {kind}")
    texts = list(map(as_javascript_prints, value if is_many else [value]))
    if not (texts and all(texts)):
        raise NotCarried("an empty expected value")
    return texts if kind in _CONTAINS else as_python(texts[0]) if kind == "regex" else texts[0]


def _scorer(kind: str, value: Any) -> Json:
    if kind == "is-json":
        return {"type": "json_schema", "verbatim": True} | ({"schema": value} if value else {})
    if kind in _MATCHES:
        is_text = isinstance(value, str)
        return {"type": _MATCHES[kind] if is_text else "json", "expected": value, "verbatim": True}
    keys = {"verbatim": True} | ({"ignore_case": True} if kind.startswith("i") else {})
    if kind.endswith("-all") and len(value) > 1:
        return {
            "type": "all_of",
            "scorers": [{"type": "contains", "expected": each} | keys for each in value],
        }
    return {"type": "contains", "expected": value if len(value) > 1 else value[0]} | keys
