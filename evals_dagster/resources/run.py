"""The run store, and what the launchpad can set for a run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import dagster as dg
from pydantic import Field

from evals_dagster.execution.options import Options
from evals_dagster.project import Project
from evals_dagster.resources.heartbeat import beating
from evals_dagster.resources.liveness import claiming
from evals_dagster.store.locations import configured_bucket
from evals_dagster.store.run_store import RunStore


class RunResource(dg.ConfigurableResource[Any]):
    """The files under runs/<experiment>/<run_id>/, and how to make those that are lacking."""

    run_id: str = Field(default="default", description="Names the directory that holds the results.")
    rerun: bool = Field(default=False, description="Pay again for finished cells and verdicts.")
    stub: bool = Field(default=False, description="Call no model, and mark every record as stub.")
    generate: bool = Field(default=True, description="If off, only grade stored outputs; that needs no key.")
    grade: bool = Field(default=True, description="If off, only generate.")
    restore: bool = Field(
        default=False, description="Only record what is stored: call no model, and change no file."
    )
    keep_workspaces: bool = Field(default=False, description="Keep each worktree attempt's final files.")
    sandbox: str = Field(
        default="auto", description="Where checks run: auto, bubblewrap, docker, or host for none."
    )
    filters: list[str] = Field(default=[], description="Such as model=openai/gpt-5-mini.")
    signing_key: str | None = Field(
        default=None, description="The path of a private key to sign the manifest with."
    )
    project: str | None = Field(
        default=None, description="Holds runs/. Default: EVALS_PROJECT, or the working directory."
    )
    reuse: list[str] = Field(default=[], description="Other runs to take equal attempts and verdicts from.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        assert context.run and context.instance
        heartbeat = beating(context.instance, context.run.run_id) if configured_bucket() else nullcontext()
        with claiming(self.where, context.run.run_id), heartbeat:
            yield self

    @classmethod
    def of(cls, run_id: str, options: Options) -> "RunResource":
        settings: dict[str, Any] = {
            name: value for name, value in vars(options).items() if name in cls.model_fields
        }
        settings |= {"filters": list(options.filters), "reuse": list(options.reuse)}
        return cls(run_id=run_id, **settings)

    def store(self, experiment_id: str) -> RunStore:
        return RunStore.at(self.where.runs, experiment_id, self.run_id)

    @property
    def where(self) -> Project:
        return Project(Path(self.project)) if self.project else Project.here()

    @property
    def options(self) -> Options:
        return Options(**self.model_dump(exclude={"run_id", "project"}))
