"""The keys of task.yaml that turn a dataset's rows into tasks."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evals_dagster.spec.fields import AlsoWritten, Keyword, Name, OneOrMore, Spec, field_name, repeated

GivenAs = Annotated[Literal["letter", "text", "index0", "index1"], Keyword]
Language = Annotated[Literal["plain", "jinja"], Keyword]
_TAB = BeforeValidator(lambda value: "\t" if str(value).lower() in ("tab", "\\t") else value)


class Dataset(Spec):
    file: OneOrMore[Name] = Field([], description="Files or globs. With several, {{_file}} tells them apart.")
    rows: Name | list[dict[str, Any]] | None = Field(
        None,
        description="The key of a JSON file that holds the rows, as in data.test, or the rows themselves.",
    )
    columns: OneOrMore[Name] = Field([], description="Names for the columns of a file that has no header.")
    id: Name | None = Field(None, description="The column that names a row, or _row to number them.")
    join: OneOrMore[Name] = Field(
        [], description="Files with further columns of the same rows, matched by id."
    )
    skip: OneOrMore[Name] = Field([], description="Rows to leave out, by what their tasks' ids end in.")
    encoding: Name = Field("utf-8", description="Such as cp1252 or utf-16.")
    separator: Annotated[str, Field(min_length=1, max_length=1), _TAB] | None = Field(
        None, description="One character, or `tab`."
    )
    quotes: bool | None = Field(None, description='False if " is a character like any other.')
    decimal: Literal[".", ","] | None = Field(None, description="The mark in numbers that are expected.")
    sheet: Name | None = Field(
        None, description="Of a workbook. Default: the visible one with the task's columns."
    )

    @model_validator(mode="before")
    @classmethod
    def _reads_short_forms(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        is_rows = isinstance(value, list) and not all(isinstance(item, str) for item in value)
        return {"rows" if is_rows else "file": value}

    @field_validator("rows", mode="wrap")
    @classmethod
    def _reports_one_error(cls, value: Any, handler: Any) -> Any:
        if not isinstance(value, str) and not (
            isinstance(value, list) and all(isinstance(v, dict) for v in value)
        ):
            raise ValueError(
                "write each row as {question: ..., answer: ...}, or name the key that holds them"
            )
        return handler(value)

    @field_validator("columns")
    @classmethod
    def _names_each_once(cls, columns: list[str]) -> list[str]:
        if name := repeated(map(field_name, columns)):
            raise ValueError(f'"{name}" is listed twice; rename one')
        return columns

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'no encoding "{name}"; name one such as cp1252, utf-16 or shift_jis') from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.file) == isinstance(self.rows, list):
            raise ValueError("give either a `file`, or a list of `rows`")
        return self


AnyDataset = Annotated[Dataset, AlsoWritten({"type": "string"}, {"type": "array"})]


class FewShot(Spec):
    dataset: AnyDataset | None = Field(None, description="Default: the task's own.")
    count: int = Field(ge=0, le=1000, description="How many.")
    answer: str = Field(min_length=1, description="What the model is shown to have replied.")
    same: Name | None = Field(None, description="A column in which a row and its examples must agree.")
    given_as: GivenAs | None = Field(None, description="With `choices`: how `answer` names an option.")
    seed: int = Field(0, description="Of their order.")


class Choices(Spec):
    options: Any = Field(description="A list, or a column that holds one.")
    shuffle: bool = Field(True, description="False keeps the dataset's order.")
    seed: int = Field(0, description="Of the order.")

    @model_validator(mode="before")
    @classmethod
    def _reads_the_short_form(cls, value: Any) -> Any:
        is_long = isinstance(value, dict) and not cls.model_fields.keys().isdisjoint(map(field_name, value))
        return value if is_long else {"options": value}


AnyChoices = Annotated[Choices, AlsoWritten({"type": "string"}, {"type": "array"}, {"type": "object"})]
