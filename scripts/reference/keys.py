"""The pages of keys, from the JSON Schemas of the models that read them."""

import inspect
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from evals_dagster.kinds.base import KINDS
from evals_dagster.kinds.formats import task_formats
from evals_dagster.plugins import provided_by_kinds
from evals_dagster.runners.recorded_settings import RecordedModel
from evals_dagster.runners.registry import RUNNERS, settings_model
from evals_dagster.scorers.base import SCORERS, ScorerType
from evals_dagster.scorers.loading import Listed
from evals_dagster.spec.api_keys import FromEnv
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.providers import Model, Provider
from evals_dagster.spec.rubric import Rubric
from evals_dagster.spec.task import TaskSpec

_Schema = dict[str, Any]
_LONGEST_DEFAULT = 40
_SCORERS_AS_KEYS = {"Match", "Script", "Suite"}
_DEFAULTS = "Defaults are in parentheses."


class Keys:
    """Lists the keys of one page, and describes each nested mapping only once."""

    def __init__(self) -> None:
        self._listed_under: dict[str, str] = {}
        """For each nested model, the key under which it was listed."""

    def of(self, model: type[BaseModel], beyond: type[BaseModel] | None = None) -> str:
        schema = model.model_json_schema()
        return "\n".join(self._lines(_own_keys(schema, beyond), schema.get("$defs", {}), depth=0))

    def _lines(self, schema: _Schema, models: dict[str, _Schema], depth: int) -> Iterator[str]:
        for key, field in schema["properties"].items():
            if key == "type" and "description" not in field:  # A scorer's, which its heading gives.
                continue
            forms = list(_forms(field))
            named = dict.fromkeys(each["$ref"].rpartition("/")[2] for each in forms if "$ref" in each)
            nested = [name for name in named if "properties" in models[name]]
            default = " (required)" if key in schema.get("required", ()) else _default(field)
            parts = [f"{'    ' * depth}- `{key}`{default}:", field["description"], _choices(forms)]
            yield " ".join(filter(None, [*parts, *dict.fromkeys(map(self._reference, nested))]))
            for name in nested:
                if not self._reference(name):
                    self._listed_under[name] = key
                    beyond = Model if name == RecordedModel.__name__ else None
                    yield from self._lines(_own_keys(models[name], beyond), models, depth + 1)

    def _reference(self, name: str) -> str:
        """What stands in place of a nested model's keys, if they are not to be listed."""
        if name == FromEnv.__name__:
            return "`{env: NAME}` reads a variable."
        if name in _SCORERS_AS_KEYS:
            return "See [the scorers' keys](scorer-keys.md)."
        return f"As `{self._listed_under[name]}` above." if name in self._listed_under else ""


def _own_keys(schema: _Schema, beyond: type[BaseModel] | None) -> _Schema:
    shared = beyond.model_json_schema()["properties"] if beyond else {}
    own = {key: field for key, field in schema["properties"].items() if field != shared.get(key)}
    return schema | {"properties": own}


def _forms(field: _Schema) -> Iterator[_Schema]:
    """Each way to write the value, and each way to write an item of it."""
    yield field
    for inner in (*field.get("anyOf", ()), field.get("items"), field.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _forms(inner)


def _default(field: _Schema) -> str:
    """Nothing for one that is off, empty, a mapping of further defaults, or too long to show."""
    default = field.get("default")
    if isinstance(default, list) and len(default) == 1:
        default = default[0]
    if default is False or default in (None, "", []) or isinstance(default, dict):
        return ""
    text = default if isinstance(default, str) else json.dumps(default)
    return f" (`{text}`)" if len(text) <= _LONGEST_DEFAULT else ""


def _choices(forms: list[_Schema]) -> str:
    choices = dict.fromkeys(choice for each in forms for choice in each.get("enum", ()))
    return f"Takes {_listed(list(choices))}." if choices else ""


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _sections(keys: Keys, models: dict[str, type[BaseModel]], base: type[BaseModel]) -> Iterator[str]:
    """One for each model, under all the names that it goes by."""
    names = defaultdict(list)
    for name, model in models.items():
        names[model].append(name)
    for model, its_names in names.items():
        parent = next((each for each in model.__mro__[1:] if each in names), base)
        summary, own = inspect.cleandoc(vars(model).get("__doc__") or ""), keys.of(model, beyond=parent)
        if model is not base and (summary or own):
            yield f"### {', '.join(its_names)}"
            yield summary
            yield f"It also takes the keys of {_listed(names[parent])}." if parent is not base else ""
            yield own


def experiment_page() -> Iterator[str]:
    keys = Keys()
    yield "# Keys of an experiment"
    yield f"[Formats](formats.md) says how the file is read. {_DEFAULTS}"
    yield keys.of(Experiment)
    yield "## A judge's rubric"
    yield keys.of(Rubric)


def task_page() -> Iterator[str]:
    keys = Keys()
    specs = {name: KINDS.load(name).spec for name in KINDS.built_in}
    yield "# Keys of a task"
    yield f"[Tasks](tasks.md) has examples. {_DEFAULTS}"
    yield keys.of(TaskSpec)
    yield "## Keys of each kind"
    yield from _sections(keys, specs, TaskSpec)
    for name, task_format in task_formats().items():
        if task_format.spec:
            yield f"### {name}"
            yield "It takes only these keys."
            yield keys.of(task_format.spec)


def scorer_page() -> Iterator[str]:
    keys = Keys()
    added_by_kinds = {"kind", *provided_by_kinds("scorers")}
    types = {name: SCORERS.load(name) for name in SCORERS.built_in if name not in added_by_kinds}
    yield "# Keys of a scorer"
    yield f"Each item of a task's [`scorers`](scorers.md) takes a `type`, and these keys. {_DEFAULTS}"
    yield keys.of(Listed)
    yield "## Keys of each type"
    yield from _sections(keys, types, ScorerType)


def provider_page() -> Iterator[str]:
    keys = Keys()
    yield "# Keys of models.yaml"
    yield f"Each entry under [`providers`](providers.md) takes these keys. {_DEFAULTS}"
    yield keys.of(Provider)
    yield "## Keys of each runner"
    yield f"The [runners](runners.md) are {_listed(list(RUNNERS.built_in))}."
    yield from _sections(keys, {name: settings_model(name) for name in RUNNERS.built_in}, Provider)
