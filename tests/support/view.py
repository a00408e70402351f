"""A project's view, served in the test's process, and what its pages hand to their scripts."""

import json
import re
from contextlib import contextmanager

import pytest

from evals_dagster.project import Project
from evals_dagster.viewer.app import serving
from tests.support.rating import fetch, in_thread

RUN = "/experiments/exp/runs/default"


class View:
    def __init__(self, address):
        self.address = address

    def fetch(self, path, **headers):
        return fetch(self.address.sign_in_url(path), **headers)

    def html(self, path):
        """Once the run is indexed."""
        while True:
            status, text, _ = self.fetch(path)
            assert status == 200, text
            if 'id="indexing-progress"' not in text and ">reading<" not in text:
                return text

    def drawn(self, path, name):
        found = re.findall(rf'data-draw="{name}"><script[^>]*>(.*?)</script>', self.html(path))
        return [json.loads(each) for each in found]

    def cells(self, query=""):
        return self.drawn(f"{RUN}/cells?{query}", "list")[0]["cells"]

    def cell(self, cell_id):
        return self.drawn(f"{RUN}/cells/{cell_id}", "cell")[0]

    def rates(self, path=RUN):
        return {
            row["label"]: [row["value"], *row["ci"]]
            for plot in self.drawn(path, "plot")
            for row in plot["rows"]
        }


@contextmanager
def viewing(project):
    with in_thread(serving(Project(project.directory))) as address:
        yield View(address)


@pytest.fixture
def view(project):
    with viewing(project) as served:
        yield served
