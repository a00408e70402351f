"""Turns promptfoo's providers into the entries of a models.yaml. No key is copied."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from evals_dagster.importing.draft import Draft
from evals_dagster.importing.promptfoo.cases import has_logic
from evals_dagster.importing.promptfoo.code import Code
from evals_dagster.importing.promptfoo.nodes import Node, NotCarried, files_named, split_function
from evals_dagster.planning.well_known import WELL_KNOWN

Json = dict[str, Any]


class _Service(NamedTuple):
    base_url: str
    key_variable: str | None
    url_variable: str | None = None


def _service(name: str) -> _Service:
    known = WELL_KNOWN[name]
    # promptfoo reads no other provider's address from a variable.
    url_variable = known.url_variable if name in ("openai", "anthropic") else None
    return _Service(known.address + known.path, known.key_variables[0], url_variable)


_NAMED_ALIKE = (
    "openai",
    "anthropic",
    "google",
    "openrouter",
    "groq",
    "mistral",
    "deepseek",
    "xai",
    "cerebras",
)
_SERVICES = {name: _service(name) for name in _NAMED_ALIKE} | {
    "togetherai": _service("together"),
    "ollama": _Service("http://localhost:11434/v1", None),
}
_MODEL = re.compile(
    r"(\w+):(?:(chat|completion|responses|messages|embeddings?|image|assistant|realtime):)?(.+)"
)
_SAMPLING = {"temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty"}
_SAMPLING |= {"response_format", "reasoning_effort", "reasoning", "thinking", "verbosity"}
_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
_CONNECTION = ("apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "apiKeyRequired", "headers", "passthrough")
_REASONS = re.compile(r"(^|/)(o\d|gpt-([5-9]|oss))")
"""OpenAI's models to which promptfoo sends no default temperature or length."""
_FROM_ENV = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_HOLDS_A_SECRET = re.compile(r'(?i)"\w*(api_?key|token|secret|password|authorization)": "|\{\{\s*env\.')
_DEFAULT_GRADER, _DEFAULT_EMBEDDER = "openai:gpt-6-luna", "openai:embedding:text-embedding-3-large"


class Providers:
    def __init__(self, draft: Draft, config: Node, code: Code) -> None:
        self._draft, self._config, self._code, self._base = draft, config, code, config.file.parent
        self.entries: dict[str, Json] = {}

    def contestants(self) -> list[str]:
        names = []
        for node in self._listed(self._config["providers"] or self._config["targets"]):
            try:
                names.append(self._add(node))
            except NotCarried as reason:
                self._draft.left_out(
                    node.place, f"{reason}; add it to models.yaml and to the matrix yourself"
                )
        return list(dict.fromkeys(names))

    def grader(self, given: Node | None, *, embeds: bool) -> str:
        if given and given.value and (given["text"] or given["embedding"]):
            given = given["embedding" if embeds else "text"]
        elif given and embeds and "embed" not in json.dumps(given.value):
            given = None
        if not given:
            given = self._config.holding(_DEFAULT_EMBEDDER if embeds else _DEFAULT_GRADER)
            said = f"Where promptfoo would pick a model to {'embed' if embeds else 'grade'}, it is {given.value}."
            self._draft.summary += [] if said in self._draft.summary else [said]
        name = self._add(self._listed(given)[0], is_grader=True)
        if self.entries[name.partition("/")[0]]["runner"] != "api":
            raise NotCarried("a grader that is not a model behind an API")
        return name

    def _listed(self, listed: Node) -> list[Node]:
        nodes = []
        for node in listed.each():
            if node.names_a_file and node.value.endswith((".yaml", ".yml", ".json")):
                nodes += Node.read(files_named(node, self._base)[0]).each()
            elif isinstance(node.value, dict) and "id" not in node.value:  # As {"openai:x": {config: ...}}.
                nodes += [
                    each.holding({**(each.mapping() and each.value), "id": id})
                    for id, each in node.mapping().items()
                ]
            else:
                nodes.append(node)
        return nodes

    def _add(self, node: Node, *, is_grader: bool = False) -> str:
        """Gives its name, as provider/model."""
        id, config, label = str(node["id"].value or node.value), node["config"], node["label"].value
        if node["transform"]:
            raise NotCarried("a provider with a transform")
        for key, other in node.others({"id", "label", "config"}) if node["id"] else ():
            self._draft.left_out(other.place, f"a provider's {key}")
        if id == "echo":
            name, entry = "echo", self._application(self._code.function("echo", "prompt", "echo"))
        elif re.match(r"https?(://|$)", id):
            name, entry = "service", self._service(id, config)
        elif split_function(id)[0].endswith(".py"):
            _refuse_secrets(config.value)
            reference, _ = self._code.reference(node, id.removeprefix("python:"))
            name = Path(split_function(reference)[0]).stem
            arguments = ("prompt, row, messages", "answer_by_provider", reference, config.value or {})
            entry = self._application(self._code.function(f"answer_by_{name}", *arguments))
        else:
            name, entry = self._api(id, config, is_grader)
        return self._merged(re.sub(r"[^\w.-]+", "-", str(label or name)).strip("-") or name, entry)

    def _merged(self, wanted: str, entry: Json) -> str:
        """Models share an entry where its other keys agree."""
        (model,), name, number = entry["models"], wanted, 1
        while (taken := self.entries.setdefault(name, entry)) is not entry:
            same_id = [each for each in taken["models"] if each["id"] == model["id"]]
            if taken | {"models": None} == entry | {"models": None} and same_id in ([], [model]):
                taken["models"] += [] if same_id else [model]
                break
            name = f"{wanted}-{(number := number + 1)}"
        return f"{name}/{model['id']}"

    def _application(self, use: str) -> Json:
        return {"runner": "python", "use": use, "models": [{"id": "default"}]}

    def _api(self, id: str, config: Node, is_grader: bool) -> tuple[str, Json]:
        found = _MODEL.fullmatch(id)
        if (
            not found
            or found[1] not in _SERVICES
            or "{{" in id
            or found[2] in ("image", "assistant", "realtime")
        ):
            raise NotCarried(f"the provider {id[:80]}")
        name, form, model_id = found.groups()
        service, entry = _SERVICES[name], dict[str, Any](runner="api")
        if name == "anthropic" or form == "responses":
            entry["api"] = "anthropic-messages" if name == "anthropic" else "openai-responses"
        entry |= self._address(name, config) | self._key(service, config) | self._headers(config["headers"])
        for key, other in config.others({*_SAMPLING, *_LENGTHS, *_CONNECTION}):
            self._draft.left_out(other.place, f"the provider's setting {key}")
        sampling = {key: self._setting(node) for key, node in config.mapping().items() if key in _SAMPLING}
        length = next((config[key].number() for key in _LENGTHS if config[key]), None)
        has_defaults = name in (
            "openai",
            "openrouter",
            "groq",
            "deepseek",
            "togetherai",
        ) and not _REASONS.search(model_id)
        if has_defaults and not str(form).startswith("embed"):
            sampling, length = {"temperature": 0, **sampling}, length or (None if is_grader else 1024)
        # promptfoo says nothing of thinking unless the config does.
        model = {"id": model_id, "reasoning": False, "max_tokens": length}
        model["sampling"] = sampling | (config["passthrough"].value or {}) or None
        return name, entry | {"models": [{key: value for key, value in model.items() if value is not None}]}

    def _setting(self, node: Node) -> Any:
        return Node.read(files_named(node, self._base)[0]).value if node.names_a_file else node.value

    def _address(self, name: str, config: Node) -> Json:
        service, host = _SERVICES[name], config["apiHost"].value
        given = (
            config["apiBaseUrl"].value
            or (host and f"https://{host}/v1")
            or self._config["env"][service.url_variable or ""].value
        )
        if name == "ollama" and (origin := given or os.environ.get("OLLAMA_BASE_URL")):
            given = f"{str(origin).rstrip('/').removesuffix('/v1')}/v1"
        if given and not (variable := _FROM_ENV.fullmatch(str(given))):
            if not re.fullmatch(r"https?://[^\s@?#{]+", str(given)):
                raise NotCarried("a provider whose address is a template, or may hold a key")
            return {"base_url": given}
        overriding = variable[1] if given and variable else service.url_variable
        # An address that must come from a variable gets no default, so that its key goes nowhere else.
        return ({} if given else {"base_url": service.base_url}) | (
            {"base_url_env": overriding} if overriding else {}
        )

    def _key(self, service: _Service, config: Node) -> Json:
        named = _FROM_ENV.fullmatch(str(config["apiKey"].value))
        variable = named[1] if named else config["apiKeyEnvar"].value or service.key_variable
        if config["apiKey"] and not named:
            self._draft.left_out(
                config["apiKey"].place, f"a key is never copied; set {variable or 'api_key'}"
            )
        return (
            {"api_key": {"env": variable}} if variable and config["apiKeyRequired"].value is not False else {}
        )

    def _headers(self, given: Node) -> Json:
        headers: Json = {}
        for name, node in given.mapping().items():
            if whole := _FROM_ENV.fullmatch(text := str(node.value)):
                headers[name] = {"env": whole[1]}
            elif "{{" in text or re.search(r"auth|key|token|secret|cookie", name, re.IGNORECASE):
                headers[name] = {"env": (variable := "HEADER_" + re.sub(r"\W", "_", name).upper())}
                self._draft.left_out(
                    node.place, f"this header may be a secret; set {variable} to its whole value"
                )
            elif name.lower() != "content-type":
                headers[name] = text
        return {"headers": headers} if headers else {}

    def _service(self, id: str, config: Node) -> Json:
        _refuse_secrets(config["body"].value)
        url, body = str(config["url"].value or id), config["body"].value
        parser = str((config["transformResponse"] or config["responseParser"]).value or "json").strip()
        path = re.fullmatch(r"json((?:\??\.\w+|\[\d+\])*)", parser)
        known = {"url", "method", "headers", "body", "transformResponse", "responseParser"}
        method = str(config["method"].value or "get").lower()
        is_plain = not (has_logic(json.dumps([url, body], indent=1)) or isinstance(body, str))
        if not (path and is_plain and method in ("get", "post", "put")) or any(config.others(known)):
            raise NotCarried("a service that needs more than a JSON body and a path into its reply")
        if not (variable := _FROM_ENV.fullmatch(url)) and re.search(
            r"\{\{\s*env\.|@|[?&]\w*(key|token)=", url, re.I
        ):
            raise NotCarried("a provider whose address is a template, or may hold a key")
        entry = {"runner": "http", "url": {"env": variable[1]} if variable else url, "method": method}
        entry |= self._headers(config["headers"]) | ({"body": body} if body else {})
        return entry | {"output": path[1].replace("?", "").lstrip(".") or ".", "models": [{"id": "default"}]}


def _refuse_secrets(settings: Any) -> None:
    if _HOLDS_A_SECRET.search(json.dumps(settings)):
        raise NotCarried("a provider whose settings may hold a secret, which is never copied")
