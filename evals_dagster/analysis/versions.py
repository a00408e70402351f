"""How many versions of a run have seen its tasks. The best of many edits on the same tasks is flattered."""

from typing import NamedTuple

from evals_dagster.analysis.wording import count
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.versions import Versions, is_real, results_digest


class Exposure(NamedTuple):
    versions: int
    """The current one included. Versions with the same results count once, as after going back to a prompt."""
    tasks: int
    seen_before: int
    """How many of the tasks an earlier version has seen."""

    @property
    def warning(self) -> str:
        where = "these tasks"
        if self.seen_before < self.tasks:
            where = f"{self.seen_before:,} of these {count(self.tasks, 'task')}"
        return (
            f"{self.versions:,} versions of this run have seen {where}. The best of many edits looks better on "
            "those than it is, so test it on fresh tasks, with `--unseen`."
        )


def exposure(evidence: Evidence) -> Exposure:
    if not (ended := Versions(evidence.store.files).ended()):
        return Exposure(1, len(evidence.plan.tasks), 0)
    results = list(filter(is_real, evidence.outputs.values()))
    tasks, own = {result.experiment.task_id for result in results}, results_digest(results)
    others = [each for each in ended if each.results_digest != own and not tasks.isdisjoint(each.tasks)]
    seen = tasks.intersection(task for each in others for task in each.tasks)
    return Exposure(len({each.results_digest for each in others}) + 1, len(tasks), len(seen))
