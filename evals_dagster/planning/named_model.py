"""A model that a command names, as in `--model`, which the experiment need not use."""

from pathlib import Path

from evals_dagster.planning.loading import read_catalog
from evals_dagster.spec.document import Document
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Endpoint


def endpoint_named(plan: Plan, project_directory: Path, name: str) -> Endpoint:
    """From today's models.yaml, since a stored plan has no keys."""
    document = Document.read(plan.path) if plan.path else Document(project_directory / plan.id, {}, {})
    return read_catalog(plan.experiment, document, project_directory).endpoint(name)
