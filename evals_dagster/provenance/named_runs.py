"""Opens what a user names as one side of a comparison: a run, a version of one, or bundles."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evals_dagster.analysis.run import Analysis
from evals_dagster.errors import UsageError
from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.stored_runs import analysis_as_run
from evals_dagster.provenance.verification import opened_bundles
from evals_dagster.spec.files import shown
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.published import BUNDLES, MANIFEST, RUN_BUNDLE
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.versions import at_version

_VERSION = re.compile(r"([\w.-]*)@(\d{1,9})")


def find_side(name: str, own: RunStore, besides: RunStore | Path | None = None) -> RunStore | Path:
    """A run, or the directory of some bundles. `name` is a run id, a run's address, RUN@N, @N or a path to bundles.

    `besides` is the other side, which this must not be.
    """
    side: RunStore | Path
    if numbered := _VERSION.fullmatch(name):
        side = at_version(own.other(numbered[1]) if numbered[1] else own.existing(), int(numbered[2]))
    else:
        side = _bundles(name, own) or own.other(name)
    if besides is not None and _are_one(side, besides):
        place = shown(besides) if isinstance(besides, Path) else besides
        raise UsageError(f"{place} would be compared with itself; name another run")
    return side


@contextmanager
def analysis_of(side: RunStore | Path, today: Plan, warn: Callable[[str], None]) -> Iterator[Analysis]:
    """As it was made, with today's prices and figures. Bundles are verified first, and unpacked until the end."""
    if isinstance(side, RunStore):
        yield analysis_as_run(side, today, warn)
        return
    try:
        with opened_bundles(side) as (_, bundled):
            plan = (bundled.plan.whole or bundled.plan).priced_as(today).with_figures_of(today)
            yield Analysis.of(Evidence(plan, bundled.store))
    except BundleError as error:
        raise BundleError(f"the bundles in {shown(side)} do not verify: {error}") from None


def _bundles(name: str, own: RunStore) -> Path | None:
    """A run that has its cells is read from those."""
    if run := next((run for run in own.siblings() if run.run_id == name), None):
        if run.has("cells"):
            return None
        if run.has("bundles"):
            return run.published.bundles
    path = Path(name)
    if path.name in (MANIFEST, RUN_BUNDLE) and path.is_file():
        return path.parent
    places = () if (path / "cells").is_dir() else (path, path / BUNDLES)
    return next(
        (each for each in places if (each / MANIFEST).is_file() or (each / RUN_BUNDLE).is_file()), None
    )


def _are_one(first: RunStore | Path, second: RunStore | Path) -> bool:
    if isinstance(first, RunStore) and isinstance(second, RunStore):
        return first.is_same(second) and str(first) == str(second)
    places = [each if isinstance(each, Path) else each.files.directory / BUNDLES for each in (first, second)]
    return places[0].resolve() == places[1].resolve()
