"""JSON Schemas of the files that users write and that runs store. `python -m` this module to refresh schemas/."""

import json
import operator
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, create_model

from evals_dagster.kinds.formats import task_specs
from evals_dagster.records import Label, Preference, Result, Verdict
from evals_dagster.records.explanations import Explanation
from evals_dagster.records.versions import EndedVersion
from evals_dagster.runners.recorded_settings import RecordedModel
from evals_dagster.runners.registry import RUNNERS, settings_model
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.fields import Name
from evals_dagster.spec.providers import Model, Provider, Providers
from evals_dagster.spec.rubric import Rubric


def _providers() -> type[Providers]:
    """With the keys of every built-in runner, each of which says whose it is."""
    fields: dict[str, Any] = {
        key: (settings.model_fields[key].annotation, settings.model_fields[key])
        for settings in map(settings_model, RUNNERS.built_in)
        for key in sorted(settings.own_keys())
    }
    of_recorded = RecordedModel.model_fields.keys() - Model.model_fields.keys()
    own: dict[str, Any] = {
        key: (field.annotation, field)
        for key, field in RecordedModel.model_fields.items()
        if key in of_recorded
    }
    model: Any = create_model("Model", __base__=Model, **own)
    fields["models"] = (list[model], Provider.model_fields["models"])
    entry: Any = create_model("Provider", __base__=Provider, **fields)
    return create_model("Providers", __base__=Providers, providers=(dict[Name, entry], ...))


def schema_files() -> dict[str, bytes]:
    types: dict[str, Any] = {
        "experiment": Experiment,
        "task": reduce(operator.or_, task_specs()),
        "rubric": Rubric,
        "providers": _providers(),
        "result": Result,
        "verdict": Verdict,
        "preference": Preference,
        "label": Label,
        "explanation": Explanation,
        "version": EndedVersion,
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"schemas/{name}.schema.json": f"{json.dumps(dialect | TypeAdapter(kind).json_schema(), indent=2)}\n".encode()
        for name, kind in types.items()
    }


if __name__ == "__main__":
    for name, content in schema_files().items():
        Path(name).write_bytes(content)
