"""Scorer `json_schema`: the reply is JSON, and fits a schema."""

import json
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from pydantic import BeforeValidator, Field, JsonValue
from referencing import Registry

from evals_dagster.errors import UsageError
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.extraction import json_in
from evals_dagster.scorers.feedback import RIGHT, failure
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import as_json
from evals_dagster.spec.files import Tree
from evals_dagster.spec.shared_files import once
from evals_dagster.spec.task import Answer, Task

_FILE = "schema.json"

with warnings.catch_warnings(action="ignore"):  # The key hides a deprecated method of pydantic's.

    class JsonSchema(ScorerType):
        """The reply, or its only code block, is JSON that fits the schema. No $ref is fetched."""

        schema: Annotated[dict[str, JsonValue] | str, BeforeValidator(as_json)] = Field(  # type: ignore[assignment]
            {}, description="The schema, or a .json or .yaml file of it. Without one, any JSON passes."
        )
        verbatim: bool = Field(False, description="JSON in a code block does not pass.")

        def read_files(self, task: Task, directory: Path) -> Tree:
            given = self.schema
            text = schema_in(directory / given) if isinstance(given, str) else json.dumps(given)
            validator_for(text)
            return Tree.of({_FILE: text.encode()})

        async def score(self, answer: Answer, grading: Grading) -> Check:
            try:
                value = json.loads(
                    answer.text if self.verbatim else json_in(answer.text), parse_constant=_refuse
                )
                fault = misfit(value, grading.scorer.files.files[_FILE].data.decode())
            except (ValueError, RecursionError) as error:
                return failure(f"The reply is not JSON: {error}")
            return failure(f"The JSON does not fit the schema: {fault}") if fault else RIGHT


def misfit(value: Any, schema: str) -> str | None:
    error = best_match(validator_for(schema).iter_errors(value))
    return error and f"{error.json_path}: {error.message}"


@lru_cache(maxsize=256)
def validator_for(text: str) -> Any:
    schema = json.loads(text)
    dialect = validators.validator_for(schema, Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise UsageError(f"this is not a JSON Schema: at {error.json_path}, {error.message}") from None
    # With a registry of its own, it fetches no $ref.
    return dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)


@once
def schema_in(path: Path) -> str:
    return json.dumps(as_json(Document.read(path).data))


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant}")
