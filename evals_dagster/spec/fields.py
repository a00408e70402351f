"""The bases of specs and records, and field types that read values the way people type them."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    JsonValue,
    StringConstraints,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError

from evals_dagster.errors import suggest

T = TypeVar("T")

_NULLS = {"", "~", "null"}
_BARE_POINT = re.compile(r"^(-?)\.(?=\d)")
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")


def _encodable(value: Any) -> Any:
    # JSON can carry half of a surrogate pair, which no file can hold.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_encodable)]


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64", defer_build=True
    )


class Unquoted(str):
    """A scalar as typed. The field that receives it decides whether `off`, `007` or `1.10` is text."""


class JsonText(str):
    """A row's list or mapping. It stays JSON text for a key that takes only text."""

    @property
    def value(self) -> Any:
        return json.loads(self, parse_int=Unquoted, parse_float=Unquoted, parse_constant=lambda _: None)


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        values, fields = {}, cls.__pydantic_fields__
        for typed_key, value in data.items():
            key = field_name(typed_key)
            if key in values or (key not in fields and cls.model_config["extra"] == "forbid"):
                remedy = "given twice; keep one" if key in values else None
                problem = remedy or f"unknown key; {suggest(key, fields)}"
                raise PydanticCustomError("key", "{problem}", {"problem": problem, "key": typed_key})
            if type(value) is JsonText and key in fields and _takes_structures(fields[key].annotation):
                value = value.value
            left_empty = isinstance(value, Unquoted) and value.lower() in _NULLS
            if not left_empty or (value and key in fields and fields[key].is_required()):
                values[key] = value
        return values


def _takes_structures(annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    if kind in (Any, JsonValue) or (
        isinstance(kind, type) and issubclass(kind, list | tuple | Mapping | BaseModel)
    ):
        return True
    return any(map(_takes_structures, get_args(annotation)))


@lru_cache(maxsize=4096)
def field_name(typed_key: str | int) -> str:
    return re.sub(r"[-\s]+", "_", str(typed_key).strip().lower())


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def as_json(value: Any) -> Any:
    """Gives unquoted scalars their JSON types, for free-form settings that no field describes."""
    value = value.value if isinstance(value, JsonText) else value
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Unquoted):
        spelt = _BARE_POINT.sub(r"\g<1>0.", value.lower())
        return json.loads(spelt) if _JSON_SCALAR.fullmatch(spelt) else str(value)
    return value


class _OneOrMore:
    """Tells editors that a single value may stand for a list of one."""

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(core)
        return {"anyOf": [many, many["items"]]}


class AlsoWritten:
    """Tells editors of the short forms that a model reads."""

    def __init__(self, *schemas: dict[str, Any]) -> None:
        self._schemas = schemas

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), *self._schemas]}


Keyword = BeforeValidator(
    lambda value: sys.intern(value.strip().lower()) if isinstance(value, str) else value
)
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), _OneOrMore()
]
Settings = Annotated[dict[str, JsonValue], BeforeValidator(as_json)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Thinking = Annotated[Literal["off", "minimal", "low", "medium", "high"], Keyword]
SchemaVersion = Annotated[Literal[2], BeforeValidator(lambda value: 2 if value == "2" else value)]
