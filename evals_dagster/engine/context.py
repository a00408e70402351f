"""What the stages of one engine share."""

import threading
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from evals_dagster.environments.base import ContainerEngine, connect_to_engine
from evals_dagster.execution.options import Options
from evals_dagster.provenance.bundles import CheckedCells
from evals_dagster.provenance.freshness import Freshness
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore


@dataclass(frozen=True)
class StageRequest:
    keys: Collection[str] | None = None
    """Only these cells or pairs. Default: all."""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    renew: bool = True
    """Write the reports or the manifest even if those in the store are up to date."""

    def among(self, keys: Iterable[str]) -> Iterable[str]:
        return keys if self.keys is None else self.keys


class Context:
    def __init__(self, plan: Plan, store: RunStore, options: Options) -> None:
        self.plan, self.store, self.options = plan, store, options
        self.cancelled = threading.Event()
        self.bundled: dict[str, tuple[str, str]] = {}
        """By cell id, the version and the digest of each bundle that this engine made or found to be right."""
        self.checked: CheckedCells | None = None
        self._freshness: Freshness | None = None
        self._read_at: object = None
        self._cells_read_at: object = None
        self._containers: ContainerEngine | None = None

    def freshness(self, *, of_cells: bool = False) -> Freshness:
        """Rereads the run only if a record was added or removed. With `of_cells`, only cells count."""
        read_at = self._cells_read_at if of_cells else self._read_at
        if self._freshness is None or read_at != self.store.revision(of_cells=of_cells):
            self._read_at = self.store.revision()
            self._cells_read_at = self.store.revision(of_cells=True)
            self._freshness = Freshness(Evidence(self.plan, self.store))
        return self._freshness

    def evidence(self, *, of_cells: bool = False) -> Evidence:
        return self.freshness(of_cells=of_cells).evidence

    def forget(self) -> None:
        self._freshness = None

    def containers(self) -> ContainerEngine:
        """Connects on first use, so that a run without containers needs no container engine."""

        if self._containers is None:
            self._containers = connect_to_engine(self.options.container_url, self.plan.experiment.container)
        return self._containers

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise KeyboardInterrupt

    def close(self) -> None:
        if self._containers:
            self._containers.close()
            self._containers = None
