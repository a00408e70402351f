"""The notes after a new report: how the last edit changed the results, and how to test it on unseen tasks."""

import shlex
from collections.abc import Iterator
from itertools import chain, count

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.comparison import compare
from evals_dagster.analysis.run import Analysis
from evals_dagster.engine.events import Noted, Warned
from evals_dagster.errors import EvalsError
from evals_dagster.provenance.stored_runs import analysis_as_run
from evals_dagster.report.comparison import comparison_summary
from evals_dagster.spec.files import shown
from evals_dagster.spec.plan import Plan
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.versions import Versions, at_version, previous_version, tasks_seen


def last_edit(evidence: Evidence) -> Iterator[Noted | Warned]:
    """For a run that has an earlier version."""
    plan, store = evidence.plan.whole or evidence.plan, evidence.store
    warnings: list[str] = []
    try:
        now, lines = Analysis.of(evidence), []
        for earlier in _worth_comparing(store, {task.id for task in plan.tasks}):
            lines += comparison_summary(compare(analysis_as_run(earlier, plan, warnings.append), now))
    except EvalsError as error:  # The report stands without it.
        yield Warned(f"the previous version cannot be compared: {error}")
        return
    yield from map(Warned, warnings)
    lines.append(f"in full: {_command('compare', plan, store.run_id)} --previous")
    yield Noted("\n".join(["", *lines, *_offer_of_a_check(plan, store), ""]))


def _worth_comparing(store: RunStore, tasks: set[str]) -> Iterator[RunStore]:
    """The previous version. If that saw few tasks, as when it was cut short, also the last one that saw most."""
    yield previous_version(store)
    ended = Versions(store.files).ended()
    fuller = [version for version in ended if 2 * len(tasks.intersection(version.tasks)) > len(tasks)]
    if fuller and fuller[-1] is not ended[-1]:
        yield at_version(store, fuller[-1].number)


def _offer_of_a_check(plan: Plan, store: RunStore) -> Iterator[str]:
    unseen = {*plan.undrawn, *(task.id for task in plan.tasks)} - tasks_seen([store])
    if not (unseen and plan.path):
        return
    runs = store.siblings()
    if unseen := unseen - tasks_seen(runs):
        names = chain(["check"], (f"check-{number}" for number in count(2)))
        run_id = next(name for name in names if name not in {run.run_id for run in runs})
        yield (
            f"No version has seen {w.count(len(unseen), 'other task')}. To test this version on them: "
            f"{_command('all', plan, run_id)} --unseen"
        )


def _command(name: str, plan: Plan, run_id: str) -> str:
    experiment = plan.id
    if path := plan.path:
        experiment = shown(path.parent if path.name == "experiment.yaml" else path)
    return shlex.join(["evals", name, experiment, *([] if run_id == "default" else ["--run-id", run_id])])
