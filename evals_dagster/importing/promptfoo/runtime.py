"""Calls code and templates that were written for promptfoo, as promptfoo would.

`evals import` copies this file into an experiment, where it is yours to change. JavaScript runs in `node`.
"""

import asyncio
import importlib.util
import inspect
import json
import math
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
Json = dict[str, Any]

_CALL_IN_NODE = """
const [file, name, args] = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log = console.error;
import(require("url").pathToFileURL(file))
  .then((module) => (name ? module[name] ?? module.default[name] : module.default)(...args))
  .then((value) => ({ value }), (error) => ({ error: String(error) }))
  .then((result) => process.stdout.write("\\n" + JSON.stringify(result)));
"""


class CodeFailed(Exception):
    """The called code raised. In a check, promptfoo takes that for a failure."""


def variables(row: Json) -> Json:
    """The columns that the importer added begin with an underscore."""
    added = ("_id", "_checks", "_code", "_metadata", "_prefix", "_suffix", "_prompts")
    return {name: value for name, value in row.items() if name not in added}


def call(reference: str, default_name: str, *arguments: Any) -> Any:
    """`reference` is `file` or `file:function`. A Python file's function defaults to `default_name`."""
    file, _, name = reference.partition(":")
    (HERE / file).read_bytes()  # The harness notes what is read, and grades again when it changes.
    if file.endswith(".py"):
        try:
            value = getattr(_module(file), name or default_name)(*arguments)
            return asyncio.run(value) if inspect.iscoroutine(value) else value
        except (ImportError, OSError):
            raise  # A missing package or file says nothing of the answer.
        except Exception as error:
            raise CodeFailed(repr(error)) from error
    given = json.dumps([str(HERE / file), name, arguments])
    printed = subprocess.run(
        ["node", "-e", _CALL_IN_NODE], input=given.encode(), stdout=subprocess.PIPE, check=True
    )
    result = json.loads(printed.stdout.rpartition(b"\n")[2])
    if "error" in result:
        is_missing = re.search(r"Cannot find (module|package)|ENOENT", result["error"])
        raise (ImportError if is_missing else CodeFailed)(result["error"])
    return result.get("value")


@cache
def _module(file: str) -> Any:
    sys.path.append(str((HERE / file).parent))
    spec = importlib.util.spec_from_file_location(re.sub(r"\W", "_", file), HERE / file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def as_javascript_prints(value: Any) -> str:
    """Except a mapping, which is JSON here and "[object Object]" there."""
    if isinstance(value, list):
        return ",".join(map(as_javascript_prints, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | dict):
        return _dump(value)
    return "" if value is None else str(value)


def _dump(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"))


@cache
def templates() -> Any:
    """Jinja, from which Nunjucks was made, with the few things that Nunjucks does otherwise."""
    from jinja2 import ChainableUndefined
    from jinja2.sandbox import SandboxedEnvironment

    class Nunjucks(SandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            if isinstance(obj, dict):
                return obj.get(attribute, self.undefined())
            return (
                len(obj)
                if attribute == "length" and isinstance(obj, list | str)
                else super().getattr(obj, attribute)
            )

    environment = Nunjucks(
        undefined=ChainableUndefined, finalize=as_javascript_prints, keep_trailing_newline=True
    )
    environment.filters.update(dump=_dump, load=json.loads)
    return environment


def _rendered(value: Any, values: Json) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_rendered(each, values) for each in value]
    return templates().from_string(value).render(values) if isinstance(value, str) else value


def as_chat(text: str) -> list[Json] | None:
    """A prompt that is a list of messages, in JSON or YAML, is sent as those."""
    import yaml

    with suppress(ValueError, RecursionError, yaml.YAMLError):
        value = yaml.safe_load(text) if text.strip().startswith("- role:") else json.loads(text)
        if (
            isinstance(value, list)
            and value
            and all(isinstance(each, dict) and "role" in each for each in value)
        ):
            return value
    return None


def _prompt(template: str, row: Json) -> str | list[Json]:
    template = row.get("_prefix", "") + template + row.get("_suffix", "")
    try:
        structure = json.loads(template)
    except ValueError:
        text = _rendered(template, variables(row))
    else:  # Its texts are filled one by one, so that a quote in a value cannot break it.
        text = _dump(_rendered(structure, variables(row)), 2)
    return as_chat(text) or text


def prompt_from_template(file: str, row: Json) -> str | list[Json]:
    return _prompt((HERE / file).read_text(encoding="utf-8"), row)


def prompt_from_code(reference: str, row: Json) -> str | list[Json]:
    context = {"vars": variables(row), "provider": {}, "config": {}}
    if reference.endswith(".py"):  # With no function named, the file is a script that prints the prompt.
        command = [sys.executable, str(HERE / reference), json.dumps(context)]
        value = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode().removesuffix("\n")
    else:
        value = call(reference, "", context)
    if isinstance(value, dict) and "prompt" in value:
        if value.get("config"):
            raise ValueError("a prompt cannot set a config; move it to its agent's `sampling`")
        value = value["prompt"]
    return _prompt(value if isinstance(value, str) else json.dumps(value), row)


def answer_by_provider(reference: str, config: Json, prompt: str, row: Json, messages: list[Json]) -> Json:
    sent = json.dumps(messages) if len(messages) > 1 else prompt
    result = call(reference, "call_api", sent, {"config": config}, {"vars": variables(row)})
    if result.get("error"):
        raise CodeFailed(result["error"])
    output = result.get("output")
    return {"output": output if isinstance(output, str) else _dump(output)}


def echo(prompt: str) -> str:
    return prompt


def all_pass(shared: list[Json], output: str, row: Json) -> Json:
    """The checks that every row has, and then the row's own."""
    failures, metrics = [], {}
    for check in (*shared, *row["_code"]):
        try:
            passed, score, reason = _verdict(check, output, row)
            passed = passed != check.get("negate", False)
        except CodeFailed as error:
            passed, score, reason = False, 0, str(error)
        if not passed and check.get("required", True):
            failures.append(f"{check.get('file') or check['type']}: {reason or 'failed'}")
        if "name" in check:
            metrics[check["name"]] = score
    return {"pass": not failures, "reason": "\n".join(failures), "metrics": metrics}


def _verdict(check: Json, output: Any, row: Json) -> tuple[bool, float, str]:
    context = {"vars": variables(row), "config": check.get("config", {})}
    context["test"] = {"vars": context["vars"], "metadata": row.get("_metadata", {})}
    for transform in check.get("transforms", []):
        if (output := call(transform, "get_transform", output, context)) is None:
            raise CodeFailed(f"{transform} returned nothing")
    if "file" not in check:
        holds = _holds(check, output if isinstance(output, str) else _dump(output))
        return holds, float(holds), ""
    result, least = call(check["file"], "get_assert", output, context), check.get("threshold")
    if isinstance(result, str) and check["type"] == "python":
        with suppress(ValueError):
            result = json.loads(result if result.startswith("{") else result.lower())
    if isinstance(result, bool):
        return result, float(result), ""
    if _is_a_number(result):
        return (result > 0 if least is None else result >= least), result, f"scored {result}"
    given = result if isinstance(result, dict) else {}
    passed, score = given.get("pass", given.get("pass_")), given.get("score", math.nan)
    if not (isinstance(passed, bool) and _is_a_number(score) and isinstance(given.get("reason"), str)):
        raise CodeFailed(
            f"returned {result!r}, which is not a boolean, a number, or an object with pass, score and reason"
        )
    is_too_low = check["type"] == "python" and least is not None and score < least
    return passed and not is_too_low, score, given["reason"]


def _is_a_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _holds(check: Json, text: str) -> bool:
    """For a check that needs no code of yours, and has no scorer or follows a transform."""
    kind, value = check["type"], check.get("value", "")
    if kind == "word-count":
        return bool(value.get("min", 0) <= len(text.split()) <= value.get("max", math.inf))
    if kind == "levenshtein":
        from rapidfuzz.distance.Levenshtein import distance

        return bool(distance(text, value) <= check.get("threshold", 5))
    if kind in ("is-json", "contains-json"):
        from jsonschema import Draft7Validator
        from referencing import Registry

        found = _objects_in(text) if kind == "contains-json" else _as_json(text)
        return any(map(Draft7Validator(value or {}, registry=Registry()).is_valid, found))
    if kind == "equals":
        return text == value if isinstance(value, str) else _as_json(text) == [value]
    if kind == "regex":
        return bool(re.search(value, text))
    if kind == "starts-with":
        return text.startswith(value)
    folded = str.lower if kind.startswith("i") else str
    return (all if kind.endswith("-all") else any)(folded(each) in folded(text) for each in value)


def _as_json(text: str) -> list[Any]:
    with suppress(ValueError):
        return [json.loads(text, parse_constant=int)]  # `int` refuses NaN, as JavaScript does.
    return []


def _objects_in(text: str) -> list[Any]:
    found, at = [], 0
    while (at := text.find("{", at)) >= 0:
        try:
            value, at = json.JSONDecoder().raw_decode(text, at)
            found.append(value)
        except ValueError:
            at += 1
    return found
