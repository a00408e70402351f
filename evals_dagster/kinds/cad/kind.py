"""The kind `cad`: its keys, and the task that they resolve to."""

import json
import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from pydantic import Field

from evals_dagster import extras
from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import TaskKind, reading
from evals_dagster.kinds.cad.building import Language, file_name, program_in
from evals_dagster.kinds.cad.scorer import BOUNDING_BOX, TABLE, Part, Tolerances
from evals_dagster.spec.fields import Name
from evals_dagster.spec.file_reader import read_file
from evals_dagster.spec.files import Tree, shown
from evals_dagster.spec.shared_files import once
from evals_dagster.spec.task import Answer, Task, TaskSpec
from evals_dagster.views import blocks

_FOR_PYTHON = "Python code block that makes the part with {}, and assigns it to the variable `result`"
_REPLY_FORMATS = {
    "openscad": "OpenSCAD code block that makes the part, with no library",
    "cadquery": _FOR_PYTHON.format("CadQuery"),
    "build123d": _FOR_PYTHON.format("build123d"),
}
_FORMATS = {".stl": "stl", ".step": "step", ".stp": "step"}
_SEEN_IN_BUBBLEWRAP = "/usr/bin"
_FRAME_MARGIN = 1.15
"""How much wider than the target jobs/measure.py makes its frame."""


class CadSpec(TaskSpec):
    lang: Language = Field(description="The program's language.")
    target: Name = Field(description="The right part: an .stl or .step file. No agent sees it.")
    tolerances: Tolerances = Field(Tolerances(), description="How far from the target a part may be.")


def _find_openscad() -> str:
    remedy = "sudo apt install openscad"
    elsewhere = extras.find_program("openscad", remedy)
    if found := shutil.which("openscad", path=_SEEN_IN_BUBBLEWRAP):
        return found
    raise UsageError(f"bubblewrap sees {_SEEN_IN_BUBBLEWRAP}, and not {elsewhere}; run `{remedy}`")


class Cad(TaskKind):
    spec = CadSpec
    host_programs = (extras.HostProgram("OpenSCAD", "parts in that language, in bubblewrap", _find_openscad),)

    @property
    def needs_extra(self) -> str | None:
        """`cad` includes `mesh`, which is enough for OpenSCAD and STL."""
        return "cad" if extras.missing_from("mesh") else None

    def resolve(self, spec: CadSpec, task: Task, directory: Path) -> Task:
        with reading("target"):
            target = _read_target(directory / spec.target)
            extras.require("cad" if "target.step" in target.files else None)
        with reading("lang"):
            extras.require(None if spec.lang == "openscad" else "cad")
        reply_format = f"Reply with one {_REPLY_FORMATS[spec.lang]}. One unit is a millimetre."
        return task.replace(
            instruction=f"{task.instruction.rstrip()}\n\n{reply_format}",
            check=Part(lang=spec.lang, tolerances=spec.tolerances).bound(task, target),
        )

    def outputs(self, task: Task, answer: Answer) -> Mapping[str, bytes]:
        lang = _language_of(task)
        return {file_name(lang): program_in(answer.text, lang).encode(errors="replace")}

    def view(self, task: Task, answer: Answer, check_files: Tree) -> blocks.View:
        lang, files = _language_of(task), check_files.files
        shown: list[blocks.Block] = []
        if picture := files.get("target.png"):
            shown.append(
                blocks.Images(
                    [blocks.Media("target.png", picture.data, "The target, from four sides")],
                    title="Target",
                    of_task=True,
                )
            )
        rows = json.loads(files[TABLE].data) if TABLE in files else []
        if picture := files.get("answer.png"):
            caption = (
                f"The part that the program makes, turned to lie as the target does. {_scale_note(rows)}"
            )
            shown.append(blocks.Images([blocks.Media("answer.png", picture.data, caption)], title="Part"))
        elif files:
            shown.append(blocks.Text("The program does not build."))
        if rows:
            columns = ("Measure", "Answer", "Wanted", "Fault")
            shown.append(blocks.Table(rows, columns, title="Measurements", graded=True))
        language = "openscad" if lang == "openscad" else "python"
        return [*shown, blocks.Code(program_in(answer.text, lang), language, title="Program")]


def _scale_note(rows: list[list[str]]) -> str:
    """A part that outgrows the target's frame is shrunk to fit, and would otherwise look right."""
    boxes = next(row[1:3] for row in rows if row[0] == BOUNDING_BOX)
    part, target = (math.hypot(*map(float, box.split(" x "))) for box in boxes)
    if part <= _FRAME_MARGIN * target:
        return "It is drawn at the target's scale."
    return f"It is {part / target:,.1f} times the target's size, and is drawn smaller to fit."


def _language_of(task: Task) -> Language:
    assert task.check
    return cast(Language, task.check.settings["lang"])


@once
def _read_target(path: Path) -> Tree:
    """Looks only at how the file begins: a mesh is parsed in the sandbox."""
    if not (form := _FORMATS.get(path.suffix.lower())):
        raise UsageError(
            f"{shown(path)} does not end in .stl or .step; export the part in one of those formats"
        )
    data = (file := read_file(path)).data
    if form == "step":
        is_whole = b"ISO-10303-21" in data[:200] and b"END-ISO-10303-21" in data
    else:
        is_binary = len(data) > 84 and len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
        is_whole = is_binary or all(word in data.lower() for word in (b"vertex", b"endsolid"))
    if not is_whole:
        raise UsageError(f"{shown(path)} is not a whole {form.upper()} file; export it again")
    return Tree({f"target.{form}": file})


KIND = Cad()
