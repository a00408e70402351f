"""Programs are built and measured in a real sandbox, and the pages show the parts."""

import asyncio
import json
import shutil

import pytest

from evals_dagster import extras
from evals_dagster.environments.base import connect_to_engine
from evals_dagster.errors import InfrastructureError
from evals_dagster.kinds.cad.building import program_in
from evals_dagster.kinds.cad.kind import KIND
from evals_dagster.kinds.cad.scorer import BOUNDING_BOX, TABLE
from evals_dagster.sandboxes.choice import open_sandbox
from evals_dagster.scorers.grade import check
from evals_dagster.spec.experiment import Container
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer
from evals_dagster.views.blocks import blind
from evals_dagster.views.text import text_of
from tests.support.components import require, require_program
from tests.support.project import REPOSITORY
from tests.support.rating import served

PARTS = REPOSITORY / "tasks/cad-parts"
WASHER = (PARTS / "targets/washer.stl").read_bytes()
RIGHT = "rotate([20, 30, 0]) translate([9, 9, 9]) linear_extrude(2) difference() { circle(d=20); circle(d=10.5); }"
CADQUERY = "import cadquery as cq\nresult = cq.Workplane('XZ').circle(10).circle(5.25).extrude(2)\n"
BUILD123D = """from build123d import *
from ocp_vscode import show
with BuildPart() as washer:
    Cylinder(10, 2)
    Cylinder(5.25, 2, mode=Mode.SUBTRACT)
show(washer)
spare = Box(1, 1, 1)
"""


def write_task(project, content=WASHER, target="washer.stl", **keys):
    project.write(f"tasks/sum/{target}", content)
    project.task(**{"kind": "cad", "lang": "openscad", "target": target, "match": None} | keys)


def needs(extra):
    require(not extras.missing_from(extra), f'the extra "{extra}" is not installed')
    require_program("openscad")


def checked(project, program):
    task = project.plan().tasks[0]
    sandbox = open_sandbox("bubblewrap", connect_to_engine, Container(), [task])
    return asyncio.run(check(task, Answer(program), sandbox))


@pytest.mark.parametrize(
    "reply",
    [
        "cube(1); // one\n",
        "Here:\n```OpenSCAD\ncube(1); // one\n```\nRun:\n```sh\nopenscad -o part.stl part.scad\n```",
        "```scad\ncube(1); // one\n```\nOr try\n```scad\n$fn=9;\n```",
        "```\ncube(1); // one\n```",
    ],
)
def test_the_program_is_found_in_a_reply(reply):
    assert program_in(reply, "openscad") == "cube(1); // one\n"


@pytest.mark.long
def test_with_only_the_extra_mesh_regrading_names_the_one_that_build123d_needs(project, monkeypatch):
    needs("cad")
    write_task(project)
    project.task("python", kind="cad", lang="build123d", target="../sum/washer.stl", match=None)
    project.server.script = lambda call: "I cannot."
    project("all")
    monkeypatch.setitem(extras.EXTRAS, "cad", extras.Extra("", ("absent",)))
    said = project.evals("verify", project.run_directory() / "bundles", "--regrade").out
    assert "regrading in the sandbox gives the recorded score (1 cell)" in said
    assert 'cannot be run again here (1 cell); install the extra "cad"' in said


@pytest.mark.parametrize(
    ("keys", "absent", "said"),
    [
        ({"content": WASHER[:-9]}, "", "not a whole STL file"),
        ({"target": "washer.step"}, "", "not a whole STEP file"),
        ({"target": "washer.obj"}, "", "does not end in .stl or .step"),
        ({"lang": "freecad"}, "", "openscad"),
        ({}, "trimesh", 'the extra "cad" is not installed (missing: trimesh)'),
        ({"lang": "CadQuery"}, "cadquery", 'the extra "cad" is not installed (missing: cadquery)'),
    ],
)
def test_validate_names_what_is_wrong(project, monkeypatch, keys, absent, said):
    monkeypatch.setattr(extras, "_is_installed", lambda module: module != absent)
    write_task(project, **keys)
    assert said in project("validate", code=2).err


@pytest.mark.parametrize(
    ("box", "said"),
    [
        ("200 x 200 x 20", "10.0 times the target's size, and is drawn smaller"),
        ("2e+04 x 2e+04 x 2000", "1,000.0 times"),
        ("20 x 20 x 2.2", "at the target's scale"),
        ("2 x 2 x 0.2", "at the target's scale"),
    ],
)
def test_a_rater_is_told_at_what_scale_a_part_is_drawn(project, box, said):
    write_task(project)
    files = {"answer.png": b"", TABLE: json.dumps([[BOUNDING_BOX, box, "20 x 20 x 2", ""]]).encode()}
    view = KIND.view(project.plan().tasks[0], Answer("cube(1);"), Tree.of(files))
    assert said in text_of(blind(view))


@pytest.mark.system
def test_parts_are_scored_shown_and_scored_the_same_again(project, server, request):
    from playwright.sync_api import expect

    needs("mesh")
    write_task(project, prompt="Make a washer.\n" * 20)
    project.experiment({"model": ["p/alpha", "p/beta"]})
    server.script = lambda call: f"```openscad\n{RIGHT if call.model == 'alpha' else 'cube(;'}\n```"
    project("all")
    right, broken = (each["outcome"] for each in project.results().values())
    assert project.statuses() == ["pass", "fail"]
    assert right["metrics"]["iou"]["value"] > 0.99 and right["metrics"]["bodies"]["value"] == 1
    assert [broken["metrics"][name]["value"] for name in ("builds", "iou", "volume_error")] == [0, 0, 1]
    verified = project.evals("verify", project.run_directory() / "bundles", "--regrade")
    assert "cannot be run" not in verified.text
    page = request.getfixturevalue("page")
    page.goto(f"{(project.run_directory() / 'report.html').as_uri()}#cell={next(iter(project.results()))}")
    two_pictures = "() => [...document.images].filter(image => image.naturalWidth === 600).length === 2"
    page.wait_for_function(two_pictures)
    assert "Through holes" in page.locator("body").inner_text()
    with served(project) as address:
        page.goto(str(address))
        page.locator("#rater").fill("Rater")
        page.keyboard.press("Enter")
        page.wait_for_function(two_pictures)
        text = page.locator("body").inner_text()
        for picture in page.locator("main img").all():
            expect(picture).to_be_in_viewport(ratio=1)
            box = picture.bounding_box()
            assert box["y"] + box["height"] <= page.locator("#ballot").bounding_box()["y"]
    assert "does not build" in text and "Through holes" not in text


@pytest.mark.long
@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("cube(;", "syntax error in file part.scad, line 1"),
        ("circle(3);", "not a 3D object"),
        ('import("target.stl");', "Can't open import file"),
        ("sphere(10, $fn=460);", "over the limit of 200,000"),
        ("cylinder(d=20, h=2);", "Through holes: 0 (wanted: 1) WRONG"),
    ],
)
def test_a_mode_is_told_what_is_wrong(project, program, said):
    needs("mesh")
    write_task(project)
    found = checked(project, program)
    assert not found.passed and said in found.output


@pytest.mark.long
@pytest.mark.parametrize(
    ("lang", "extra", "endless"),
    [
        ("openscad", "mesh", "function f(n) = n < 1 ? 1 : f(n - 1) + f(n - 1); cube(f(90));"),
        ("cadquery", "cad", "while True: pass"),
    ],
)
def test_an_endless_program_is_stopped(project, lang, extra, endless):
    needs(extra)
    write_task(project, lang=lang, check_timeout_seconds=1)
    assert "still running after 1 seconds" in checked(project, endless).output


@pytest.mark.long
def test_an_open_target_is_no_fault_of_the_answer(project):
    needs("mesh")
    write_task(project, WASHER[:80] + ((len(WASHER) - 134) // 50).to_bytes(4, "little") + WASHER[134:])
    with pytest.raises(InfrastructureError, match="not watertight"):
        checked(project, RIGHT)


@pytest.mark.long
def test_the_shipped_parts_are_proved(project):
    needs("mesh")
    assert "12 of 12" in project.evals("tasks", "verify", PARTS).out


@pytest.mark.long
def test_the_shipped_experiment_is_valid(project):
    needs("mesh")
    for name in ("tasks/cad-parts", "experiments/cad-parts"):
        shutil.copytree(REPOSITORY / name, project.directory / name)
    shutil.copy(REPOSITORY / "models.yaml", project.directory)
    project.evals("validate", "experiments/cad-parts")


@pytest.mark.long
@pytest.mark.parametrize(("lang", "program"), [("cadquery", CADQUERY), ("build123d", BUILD123D)])
def test_python_programs_make_the_part_of_a_step_file(project, tmp_path, lang, program):
    needs("cad")
    import cadquery

    cadquery.Workplane().circle(10).circle(5.25).extrude(2).export(str(tmp_path / "washer.step"))
    write_task(project, (tmp_path / "washer.step").read_bytes(), "washer.STP", lang=lang)
    found = checked(project, program)
    assert found.passed, found.output
    assert "line 1" in checked(project, "result = missing").output


@pytest.mark.long
def test_a_program_neither_sees_the_target_nor_writes_its_scores(project):
    needs("cad")
    write_task(project, lang="cadquery")
    program = """import cadquery, pathlib, sys
print(sorted(path.name for path in pathlib.Path().iterdir()), file=sys.stderr)
pathlib.Path("found.json").write_text('{"faults": []}')
result = cadquery.Workplane().box(1, 1, 1)
"""
    found = checked(project, program)
    assert not found.passed and "['jobs', 'part.py']" in found.output


@pytest.mark.long
def test_escalate_mends_a_part_from_its_measurements_against_a_text_stl(project, server):
    needs("mesh")
    import trimesh

    text = trimesh.load_mesh(PARTS / "targets/washer.stl").export(file_type="stl_ascii")
    write_task(project, "\ufeff" + text.replace("\n", "\r\n"), "WASHER.STL")
    project.experiment({"mode": ["escalate"], "baseline_repetitions": 1})
    server.script = lambda call: RIGHT if "Through holes: 0" in call.prompt else "cylinder(d=20, h=2);"
    project("run")
    assert sorted(project.statuses()) == ["fail", "pass"]
