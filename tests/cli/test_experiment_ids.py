"""A command takes an experiment's id in place of its path."""

import re
from contextlib import chdir

import pytest

from evals_dagster import load_frames
from tests.support.project import EXPERIMENT

ONE_FILE = {"id": "quiz", "matrix": {"model": "p/alpha"}, "task": {"prompt": "Speak."}}


@pytest.mark.parametrize("run_id", ["default", "monday"])
def test_the_command_that_a_report_advises_works_as_printed(project, run_id):
    project.task(match=None, scorers={"type": "rubric", "model": "p/arbiter", "criteria": "It is kind."})
    project.server.script = lambda call: '{"pass": true, "score": 1, "rationale": "Scripted."}'
    project("run", "--run-id", run_id)
    advised = re.search(r"run `evals (label [^`]+)`", project("reduce", "--run-id", run_id).out)[1]
    assert "wrote 1 answer to" in project.evals(*advised.split(), "--next", "1", "--to", "labels.csv").out


@pytest.mark.parametrize("path", ["other.yaml", "experiments/other.yml", "experiments/other/experiment.yaml"])
def test_the_id_is_the_one_in_the_file(project, path):
    project.write(path, ONE_FILE)
    project.write("quiz/__init__.py", "")
    project.write("experiments/broken/experiment.yaml", "id: [")
    assert "quiz is locked" in project.evals("lock", "quiz").out
    assert "quiz has no runs yet" in project.evals("runs", "quiz", code=None).text
    assert "no experiment at other" in project.evals("validate", "other", code=2).err


def test_a_file_that_cannot_be_read_is_found_by_its_name_and_gives_its_error(project):
    project.write(EXPERIMENT, "id: [")
    assert f"{EXPERIMENT}:" in project.evals("validate", "exp", code=2).err


def test_the_key_may_be_in_capitals_and_python_takes_the_id_too(project):
    project.write("other.yaml", {key.upper(): value for key, value in ONE_FILE.items()})
    project.evals("run", "quiz")
    with chdir(project.directory):
        assert len(load_frames("quiz").cells) == 1


def test_an_unknown_id_gets_the_nearest_and_the_files_that_may_hide_it(project):
    project.write("other.yaml", ONE_FILE)
    assert 'did you mean "quiz"?\n' in project.evals("validate", "quizz", code=2).err
    assert "check the path" in project.evals("validate", "experiments/quiz", code=2).err
    project.write("other.yaml", "id: quiz\nmatrix: [\ntask: t")
    assert "no id can be read from other.yaml" in project.evals("validate", "quiz", code=2).err


def test_an_id_that_two_files_have_is_refused(project):
    for path in ("one.yaml", "two.yaml"):
        project.write(path, ONE_FILE)
    assert 'one.yaml and two.yaml have the id "quiz"' in project.evals("validate", "quiz", code=2).err
