"""`evals all --watch`"""

import os
import re
import signal
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.cookiejar import CookieJar

import pytest

from evals_dagster.cli.watch.inputs import Inputs
from tests.support.edits import answer, compared, edit, rates, start
from tests.support.model_server import Say
from tests.support.project import EXPERIMENT
from tests.support.waiting import eventually

IDLE = "watching for a save"


class Watcher:
    def __init__(self, process):
        self.process, self.lines, self._read = process, [], 0
        threading.Thread(target=lambda: self.lines.extend(process.stdout), daemon=True).start()

    def until(self, words):
        """What it has printed since the last call, up to a line with these words."""
        found = eventually(
            lambda: [n for n, line in enumerate(self.lines) if n >= self._read and words in line]
        )
        printed, self._read = self.lines[self._read : found[0] + 1], found[0] + 1
        return "".join(printed)


@contextmanager
def watching(project, experiment=EXPERIMENT):
    with project.spawn(
        "all", experiment, "--watch", env={"XDG_CACHE_HOME": str(project.directory / ".cache")}
    ) as process:
        watcher = Watcher(process)
        try:
            yield watcher
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(60)
            print("".join(watcher.lines))
    assert process.returncode == 0 and "Traceback" not in "".join(watcher.lines)


def save_by_rename(path, text):
    path.with_name("draft~").write_text(text)
    path.with_name("draft~").replace(path)


@pytest.mark.system
def test_it_runs_on_each_save_and_survives_a_broken_file_and_a_save_during_a_run(project):
    start(project, rows=2)
    project.experiment(budget={"tokens": 130})
    edit(project, 0, 1)
    task = project.directory / "tasks/sum/task.yaml"
    whole = task.read_text()
    with watching(project) as watcher:
        address = re.search(r"view: (\S+)", watcher.until(IDLE))[1]
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
        )
        assert "/experiments/exp/runs/default" in address
        assert browser.open(address).status == 200

        task.write_text(whole[: whole.index("Say")])
        assert "error: tasks/sum/task.yaml" in watcher.until(IDLE)
        project.server.script = lambda call: Say(answer(call), delay=60 if "0 to 0" in call.prompt else 0)
        save_by_rename(task, whole.replace("0 to 1", "0 to 0"))
        eventually(lambda: len(project.server.calls) == 4)
        save_by_rename(task, whole.replace("0 to 1", "0 to 2"))
        assert "the budget is spent" in watcher.until("error:")
        assert len(project.server.calls) == 4

        project.experiment(budget={"tokens": 10_000})
        assert "p/alpha: 50% to 100%" in watcher.until("in full:")
    assert len(project.server.calls) == 6 and rates(compared(project, "--previous")) == [(0.5, 1, 2)]


@pytest.mark.system
def test_it_follows_what_a_function_imports_and_reads_but_not_what_it_writes(project):
    provider = {"runner": "python", "use": "app.py:reply", "models": [{"id": "own"}]}
    project.write("models.yaml", {"providers": {"app": provider}})
    project.experiment({"model": ["app/own"]})
    project.write(
        "app.py",
        "import atexit, helper, pathlib\n"
        "cache = pathlib.Path('cache.txt')\n"
        "atexit.register(cache.write_text, cache.read_text() + '.')\n"
        "def reply(prompt):\n"
        "    print(prompt, file=open('log.txt', 'a'))\n"
        "    return str(helper.FIRST + int(open('second.txt').read()))\n",
    )
    for name, text in (("helper.py", "FIRST = 1"), ("second.txt", "1"), ("cache.txt", "")):
        project.write(name, text)
    cells = project.run_directory() / "cells"
    with watching(project) as watcher:
        watcher.until(IDLE)
        for name, text, expected in (("helper.py", "FIRST = 2", "3"), ("second.txt", "2", "4")):
            project.write(name, text)
            assert f"--- saved: {name}" in watcher.until(IDLE)
            assert next(cells.glob("*/output.md")).read_text() == expected
        time.sleep(0.5)
    assert "".join(watcher.lines).count("--- saved") == 2


@pytest.mark.system
def test_by_its_id_it_follows_that_experiment_alone_and_shows_its_mistakes(project):
    quiz = {"id": "quiz", "matrix": {"model": "p/alpha"}, "task": {"prompt": "Speak."}}
    project.write("experiments/mine/experiment.yaml", quiz)
    with watching(project, "quiz") as watcher:
        watcher.until(IDLE)
        for name in (EXPERIMENT, "notes.txt", "experiments/notes.txt", "experiments/mine/notes.txt"):
            project.write(name, "id: other")
        time.sleep(1)
        project.write("experiments/mine/experiment.yaml", "id: [")
        printed = watcher.until(IDLE)
    assert printed.startswith("--- saved: experiments/mine/experiment.yaml\n")
    assert "error: experiments/mine/experiment.yaml:" in printed


def test_only_a_change_to_an_input_counts(tmp_path):
    (tasks := tmp_path / "tasks").mkdir()
    (target := tmp_path / "target.md").write_text("one")
    (link := tasks / "link.md").symlink_to(target)
    inputs = Inputs([link, tasks, absent := tmp_path / "later/models.yaml"])
    assert inputs.directories() == {tmp_path, tasks}
    for litter in (".link.md.swp", "link.md~", ".#link.md", "../unread.txt"):
        (tasks / litter).write_text("x")
    assert inputs.changed() == []

    before = target.stat()
    save_by_rename(target, "two")
    os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
    (tasks / "new.yaml").touch()
    absent.parent.mkdir()
    absent.touch()
    assert inputs.changed() == [absent, tasks, link]


def test_a_file_saved_before_the_run_told_of_it_counts(tmp_path):
    inputs = Inputs([])
    time.sleep(0.02)
    (saved := tmp_path / "prompt.md").write_text("new")
    inputs.add([saved])
    assert inputs.changed() == [saved]
    inputs.mark()
    assert inputs.changed() == []


def test_a_file_counts_as_saved_only_once_it_is_still(tmp_path, monkeypatch):
    (rows := tmp_path / "rows.jsonl").write_text("old")
    inputs, clock = Inputs([rows]), [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def saved_after(seconds):
        clock[0] += seconds
        return inputs.saved()

    rows.write_text("")
    assert saved_after(0) == saved_after(1) == [] and inputs.is_saving
    for lines in range(1, 20):  # A slow program writes it, and each part would parse.
        rows.write_text('{"n": 1}\n' * lines)
        assert saved_after(0) == saved_after(0.2) == []
    assert saved_after(0.2) == [rows]
    inputs.mark()
    rows.unlink()
    assert saved_after(0) == saved_after(1) == [] and saved_after(1.1) == [rows]


def test_it_refuses_to_pay_for_everything_at_each_save(project):
    assert "leave one out" in project("all", "--watch", "--rerun", code=2).err
