import json
import shutil

import pytest

from evals_dagster.extras import missing_from
from tests.kinds.speech.support import reply
from tests.support.components import require
from tests.support.project import REPOSITORY

pytestmark = pytest.mark.system


def prepare(project, request):
    require(not missing_from("audio"), 'the extra "audio" is not installed')
    shutil.copytree(
        REPOSITORY / "tasks/synthetic-meetings/recordings", project.directory / "meetings/recordings"
    )
    project.server.script = lambda call: reply([("A", 0.3, 3, "The morning ferry is cancelled")])


def check(project):
    found = json.loads((project.directory / "runs/meetings/default/results.json").read_text())
    assert [0 < each["metrics"]["wer"]["value"] < 1 for each in found["variants"]] == [True, True]
    assert {call.path for call in project.server.calls} == {"/v1/audio/transcriptions"}
