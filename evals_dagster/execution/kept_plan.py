"""Stores in a run the plan that it is made with, unless that would store an API key."""

import os
from collections.abc import Mapping
from itertools import chain

from evals_dagster import __version__
from evals_dagster.errors import UsageError
from evals_dagster.execution.snapshot import (
    EXPERIMENT,
    take_snapshot,
)
from evals_dagster.models.keys import given_secrets
from evals_dagster.models.known_secrets import IF_IT_IS_PUBLIC, secrets_in_environment, secrets_in_settings
from evals_dagster.redaction import known_secrets, redacted
from evals_dagster.spec.files import File
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore


def specs_of(plan: Plan, run_id: str) -> dict[str, bytes]:
    return {name: file.data for name, file in _spec_files(plan, run_id).items()}


def _spec_files(plan: Plan, run_id: str) -> dict[str, File]:
    """The plan as a run and its bundles hold it. Raises if that would store a key."""
    specs = take_snapshot(plan, run_id, __version__)
    specs[EXPERIMENT] = File(_without_keys(plan, specs))
    return specs


def keep_plan(plan: Plan, store: RunStore, stub: bool = False) -> str:
    return store.plans.keep(plan, _spec_files(plan, store.run_id), stub=stub)


def _without_keys(plan: Plan, snapshot: Mapping[str, File]) -> bytes:
    """The experiment file, with any key removed from its comments. The rest must stay, since it is hashed."""
    source, values = plan.source, plan.experiment.model_dump_json().encode()
    providers = [each.provider for each in plan.endpoints.values()]
    variables = secrets_in_environment() | secrets_in_settings(providers, plan.experiment)
    names = dict.fromkeys(known_secrets(), "a key of models.yaml")
    names |= {secret: f"the secret in {name}" for secret, name in variables.items()}
    for each in plan.endpoints.values():
        for key in given_secrets(each.provider):
            names[key] = f'the API key of the provider "{each.provider_name}"'
            variables.pop(key, None)
    for content in chain([values], (file.data for file in snapshot.values())) if names else ():
        for secret, name in names.items():
            if os.fsencode(secret) in content:
                raise UsageError(
                    f"{name} is also in a setting, a task, an agent or a rubric, and a bundle would publish it; "
                    "keep it under api_key alone, or in the environment"
                    + (f"; {IF_IT_IS_PUBLIC}" if secret in variables else "")
                )
    return redacted(source, {secret for secret in names if os.fsencode(secret) not in values})
