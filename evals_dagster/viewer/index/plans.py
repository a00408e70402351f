"""The plans that the view reads runs under. A large one takes seconds to load, and much memory."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.planning.discovery import experiment_files
from evals_dagster.planning.loading import load_plan
from evals_dagster.project import Project
from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.as_run import plan_as_run, restored_plan
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.names import directory_name
from evals_dagster.spec.plan import Plan
from evals_dagster.store.run_store import RunStore

_CELLS_HELD = limits.CELLS * 6 // 5
_held: dict[tuple[str, str], Plan] = {}
_loading = threading.Lock()


class RunPlan:
    """The one that a run keeps. Until its first cell is stored it keeps none, and the experiment's files serve."""

    def __init__(self, project: Project, experiment: str, store: RunStore) -> None:
        self._project, self._experiment, self._store = project, experiment, store
        self._kept = store.plans.latest()
        self.name = self._kept.name if self._kept else f"files {os.getpid()} {store.revision()[1]!r}"

    @property
    def is_loaded(self) -> bool:
        return (self._store.files.address, self.name) in _held

    def load(self) -> Plan:
        address = self._store.files.address
        if plan := _held.get((address, self.name)):
            return plan
        with _loading:
            if (address, self.name) not in _held:
                for outdated in [key for key in _held if key[0] == address]:
                    del _held[outdated]
                _held[address, self.name] = self._read()
                while sum(len(each.cells) for each in _held.values()) > _CELLS_HELD:
                    del _held[next(iter(_held))]
            return _held[address, self.name]

    def _read(self) -> Plan:
        store = self._store
        try:
            plan = restored_plan(store.plans.snapshot(self._kept.name)) if self._kept else plan_as_run(store)
        except BundleError as error:
            raise UsageError(f"the plan that {store} keeps cannot be read: {error}") from None
        return plan or load_plan(self._file(), self._project.directory, store.overrides(), store.run_id)

    def _file(self) -> Path:
        for path in experiment_files(self._project):
            with suppress(EvalsError):
                if directory_name(Document.read(path).parse(Experiment).id) == self._experiment:
                    return path
        raise UsageError(
            f'{self._store} keeps no plan, and no experiment file with the id "{self._experiment}" loads'
        )
