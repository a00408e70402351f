"""The scorer of the kind `cad`."""

import json
import math
from pathlib import Path
from typing import Any

from pydantic import Field

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.kinds.cad.building import MESH, Language, NotBuilt, build, program_in, python_job
from evals_dagster.records import Check, Measure
from evals_dagster.sandboxes.base import OWN_PYTHON
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.feedback import partial_credit, text_of
from evals_dagster.spec.fields import Spec
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Scorer, Task

BOUNDING_BOX = "Bounding box, mm"
TABLE = "measurements.json"
_MEASURING_SECONDS = 120
_ERRORS = ("bbox_error", "volume_error", "surface_distance", "max_surface_distance")


class Tolerances(Spec):
    distance: float | None = Field(
        None, gt=0, description="Between the surfaces, in mm. Default: 0.3% of the target's diagonal."
    )
    volume: float = Field(0.02, ge=0, le=1, description="The error allowed, as a fraction of the target's.")
    overlap: float = Field(0.9, ge=0, le=1, description="The least intersection over union.")


class Part(ScorerType):
    needs_sandbox = True
    needs_extra = "mesh"

    type: str = "part"
    lang: Language
    tolerances: Tolerances = Tolerances()

    @classmethod
    def extra_for(cls, scorer: Scorer) -> str | None:
        is_plain = scorer.settings.get("lang") == "openscad" and "target.step" not in scorer.files.files
        return cls.needs_extra if is_plain else "cad"

    def read_files(self, task: Task, directory: Path) -> Tree:
        raise UsageError("a task of kind cad always has this scorer; remove this entry, and set `tolerances`")

    def programs(self, task: Task) -> set[str]:
        return {OWN_PYTHON, "openscad"} if self.lang == "openscad" else {OWN_PYTHON}

    def describe(self) -> str:
        allowed = self.tolerances
        distance = f"{allowed.distance:g} mm" if allowed.distance else "0.3% of its diagonal"
        return (
            f"The part is watertight and has the target's bodies and holes, its surface within {distance}, "
            f"its volume within {allowed.volume:.1%}, and an overlap of {allowed.overlap:.1%} or more."
        )

    def method(self) -> str:
        return (
            "Each part is turned and moved onto its target. Errors and distances are fractions of the target's "
            "size, at most 1; a program that does not build has 1 for each, and an iou of 0."
        )

    async def score(self, answer: Answer, grading: Grading) -> Check:
        program, seconds = program_in(answer.text, self.lang), grading.task.check_timeout_seconds
        try:
            mesh, warnings = await build(program, self.lang, grading.sandbox, seconds)
            files = await self._measure(Tree({MESH: mesh}), grading)
        except NotBuilt as error:
            # If the target alone cannot be measured either, the fault is not the answer's.
            return _not_built(str(error), await self._measure(NO_FILES, grading))
        found = json.loads(files.pop("found.json"))
        if reason := found.get("unreadable"):
            return _not_built(f"The mesh is refused: {reason}.", files)
        rows, passed = _rows(found, self.tolerances), not found["faults"]
        lines = [
            f"{name}: {own} (wanted: {wanted}){' WRONG' if bad else ''}" for name, own, wanted, bad in rows
        ]
        verdict = "The part matches the target." if passed else "The part builds, but is not the target."
        return Check(
            passed=passed,
            score=partial_credit(passed, found["overlap"]),
            output="\n".join([verdict, *lines, warnings]).strip(),
            metrics=_metrics(found),
            files=files | {TABLE: json.dumps(rows).encode()},
        )

    async def _measure(self, mesh: Tree, grading: Grading) -> dict[str, bytes]:
        """In a job of its own, where nothing that the model wrote is run."""
        target, seconds = grading.scorer.files, max(grading.task.check_timeout_seconds, _MEASURING_SECONDS)
        arguments = [*target.files, self.tolerances.model_dump_json(exclude_none=True)]
        job = python_job("measure", arguments, target | mesh, seconds, ["found.json", "*.png"])
        done = await grading.sandbox.run(job)
        if not done.exit_code and "found.json" in done.files.files:
            return {name: file.data for name, file in done.files.files.items()}
        if mesh.files:
            raise NotBuilt("The mesh cannot be read and measured within the limits of time and memory.")
        reason = text_of(done.stderr).strip().rpartition("\n")[2] or "it took too long"
        raise InfrastructureError(
            f"the target cannot be measured in the {grading.sandbox.name} sandbox ({reason}); "
            'it must be a closed solid, and the sandbox must have the extra "cad"',
            cause="task_error",
        )


def _not_built(reason: str, files: dict[str, bytes]) -> Check:
    return Check(
        passed=False,
        score=0,
        output=f"The program does not build.\n{reason}",
        loaded=False,
        metrics=_metrics(None),
        files={"target.png": files["target.png"]},
    )


def _metrics(found: Any) -> dict[str, Measure]:
    """An answer that does not build has the worst of each, so that failing cannot improve a mean."""
    merits = dict.fromkeys(("builds", "watertight", "iou"), 0.0)
    errors, bodies = [1.0] * len(_ERRORS), 0
    if found:
        own, wanted = found["answer"], found["target"]
        diagonal, bodies = math.hypot(*wanted["size"]), own["bodies"]
        merits = {"builds": 1, "watertight": own["watertight"], "iou": found["overlap"]}
        errors = [
            max(abs(a - b) / max(b, 1e-5) for a, b in zip(own["size"], wanted["size"], strict=True)),
            abs(own["volume"] / wanted["volume"] - 1),
            found["mean"] / diagonal,
            found["farthest"] / diagonal,
        ]
    return {
        **{name: Measure(value=float(value), better="higher") for name, value in merits.items()},
        **{
            k: Measure(value=round(min(v, 1), 5), better="lower")
            for k, v in zip(_ERRORS, errors, strict=True)
        },
        "bodies": Measure(value=bodies),
    }


def _rows(found: Any, allowed: Tolerances) -> list[tuple[str, str, str, str]]:
    """What is measured, the answer's value, the wanted one, and whether it fails the part."""
    sides = found["answer"], found["target"]
    place = ", ".join(f"{round(each, 2) + 0.0:g}" for each in found["place"])
    where = f", at ({place})" if "distance" in found["faults"] else ""
    rows: dict[str, tuple[str, ...]] = {
        "watertight": ("Watertight", *("yes" if side["watertight"] else "no" for side in sides)),
        "bodies": ("Bodies", *(str(side["bodies"]) for side in sides)),
        "holes": ("Through holes", *(str(side["holes"]) for side in sides)),
        "cavities": ("Closed cavities", *(str(side["cavities"]) for side in sides)),
        "size": (BOUNDING_BOX, *(" x ".join(f"{n:.4g}" for n in side["size"]) for side in sides)),
        "volume": (
            "Volume, cubic mm",
            f"{sides[0]['volume']:g}",
            f"{sides[1]['volume']:g} ± {allowed.volume:.1%}",
        ),
        "overlap": ("Overlap of volume", f"{found['overlap']:.1%}", f"at least {allowed.overlap:.1%}"),
        "mean": ("Mean distance between the surfaces, mm", f"{found['mean']:.3g}", "near 0"),
        "distance": (
            "Largest distance, mm",
            f"{found['farthest']:.3g}{where}",
            f"at most {found['reach']:.3g}",
        ),
    }
    return [(row[0], row[1], row[2], "wrong" if key in found["faults"] else "") for key, row in rows.items()]
