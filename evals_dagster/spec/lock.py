"""experiment.lock.json: the digests of all that an experiment rests on, taken before it runs."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from evals_dagster.spec.cells import Image
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.spec.fingerprints import TASK
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.task import Task
from evals_dagster.spec.yaml_reader import read_yaml

_SET_BY_OVERRIDES = ("mode", "model", "image")


class Lock(BaseModel):
    """Bundles hold their lock, so what goes into each digest must never change."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    schema_version: Literal[2] = 2
    experiment: str
    locked_at: str
    file: str = Field(description="The digest of the experiment file's bytes.")
    settings: str = Field(description="The digest of its values, which leaves out comments and layout.")
    digests: dict[str, dict[str, str | None]] = Field(description="By kind of thing, then by name.")
    fingerprints: dict[str, str] = Field(
        {}, description="By model, what its digest leaves out, such as headers."
    )

    @classmethod
    def of(cls, plan: Plan, images: Mapping[Image, str], locked_at: str = "") -> "Lock":
        """An image that is neither pinned nor among `images` gets no digest."""
        plan = plan.whole or plan
        values, _ = read_yaml(plan.source.decode("utf-8-sig"), plan.origin)
        shows_rows = any(endpoint.is_an_application for endpoint in plan.endpoints.values())
        wordings = [agent for agent in plan.agents.values() if agent.prompt or agent.use]

        def unhashed(task: Task) -> list[object]:
            """What decides its cells or their report, and is in none of its own digests."""
            worded = [agent.worded(task) for agent in wordings]
            figures = list(map(vars, task.figures))
            return [part for part in (task.groups, shows_rows and task.row, worded, figures) if part]

        return cls(
            experiment=plan.id,
            locked_at=locked_at,
            file=digest_bytes(plan.source),
            settings=digest_of(values),
            fingerprints=plan.fingerprints
            | {name: d for t in plan.tasks for name, d in t.fingerprints.items()},
            digests={
                "task": {
                    t.id: digest_of(
                        t.generation_digest, t.grading_digest, t.metrics, t.tags, t.dataset_id, *unhashed(t)
                    )
                    for t in plan.tasks
                },
                "agent": {name: digest_of(agent.identity) for name, agent in plan.agents.items()},
                "mode": {
                    name: digest_of(mode.options, mode.source, mode.consults_check, mode.runs_code)
                    for name, mode in plan.modes.items()
                },
                "model": {name: digest_of(endpoint.behaviour()) for name, endpoint in plan.endpoints.items()},
                "rubric": {j.id: digest_of(j.rubric.model_dump(exclude_defaults=True)) for j in plan.judges},
                "image": {
                    image.label: image.pinned or images.get(image)
                    for image in sorted(plan.images, key=lambda image: image.label)
                },
            },
        )

    def differences(self, plan: Plan, images: Mapping[Image, str], *, comments: bool = True) -> list[str]:
        """Each way in which the plan is not what was locked, apart from what its overrides ask for."""
        now, found = Lock.of(plan, images), []
        if self.settings != now.settings or (comments and self.file != now.file):
            found.append("the experiment file has changed")
        for kind, current in now.digests.items():
            locked = self.digests.get(kind, {})
            noun = "the rubric of the judge" if kind == "rubric" else f"the {kind}"
            for name in sorted(locked.keys() | current.keys()):
                if name in locked and name in current:
                    if current[name] not in (None, locked[name]):
                        found.append(f'{noun} "{name}" has changed')
                elif not (plan.overrides and kind in _SET_BY_OVERRIDES) and not (
                    (plan.overrides.sample or plan.overrides.seen) and kind == "task"
                ):
                    found.append(f'{noun} "{name}" was {"removed" if name in locked else "added"}')
        for name, digest in self.fingerprints.items():
            noun = "task" if name.startswith(TASK) else "model"
            changed = f'the {noun} "{name.removeprefix(TASK)}" has changed'
            if now.fingerprints.get(name, digest) != digest and changed not in found:
                found.append(changed)
        return found
