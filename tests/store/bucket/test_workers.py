"""Workers with no disk in common finish one run, whatever happens to them and to the store."""

import signal
import threading
import time
from collections import Counter

import pytest

from evals_dagster.launch.recorder import wait_for_store
from evals_dagster.store.base import StoreUnavailable, find
from evals_dagster.store.bucket import objects
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from tests.support.buckets import Minio
from tests.support.model_server import Say
from tests.support.project import EXPERIMENT, Project

CELLS, SLOTS, LEASE = 400, 3, 8


class Worker:
    """Has its own project, temporary directory and key for the model, by which the server tells its calls."""

    def __init__(self, directory, server, variables, cells, **experiment):
        self.key, self.project = f"key-of-{directory.name}", Project(directory / "project", server)
        self.project.models(concurrency=SLOTS, api_key={"env": "MODEL_KEY"})
        self.project.dataset(cells)
        self.project.experiment(**experiment)
        (directory / "tmp").mkdir()
        self._output = directory / "output"
        with self._output.open("w") as output:
            own = {"MODEL_KEY": self.key, "TMPDIR": str(directory / "tmp")}
            self.process = self.project.spawn("run", EXPERIMENT, env=variables | own, stdout=output)

    def calls(self):
        return [call for call in self.project.server.calls if self.key in call.headers["Authorization"]]

    def said(self):
        return self._output.read_text()


@pytest.fixture
def start(tmp_path, server):
    workers = []

    def start_worker(variables, cells, **experiment):
        workers.append(Worker(tmp_path / f"worker{len(workers)}", server, variables, cells, **experiment))
        return workers[-1]

    yield start_worker
    for worker in workers:
        worker.process.kill()
        worker.process.wait()


def until(condition, seconds=240):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def until_it_calls(worker):
    before = len(worker.calls())
    until(lambda: len(worker.calls()) > before or worker.process.poll() is not None)
    assert worker.process.poll() is None, worker.said()


@pytest.fixture
def own_minio(tmp_path):
    minio = Minio(tmp_path / "minio")
    yield minio
    minio.stop()


@pytest.mark.system
def test_a_recorder_that_starts_in_an_outage_waits_for_the_store(own_minio, monkeypatch, tmp_path):
    for name, value in own_minio.variables().items():
        monkeypatch.setenv(name, value)
    url = own_minio.variables()["EVALS_STORE"]
    monkeypatch.setattr(objects, "_FIRST_PATIENCE_SECONDS", 0)
    own_minio.stop()
    with pytest.raises(StoreUnavailable):
        objects.Objects(url).get("absent")
    (restart := threading.Timer(0.5, own_minio.start)).start()
    wait_for_store(store := RunStore.at(tmp_path, "exp", "default"))
    assert store.files.get("absent") is None
    restart.join()


@pytest.mark.long
def test_two_are_killed_one_is_paused_and_the_store_restarts(own_minio, start, server, monkeypatch):
    variables, pace = own_minio.variables() | {"EVALS_LEASE_SECONDS": str(LEASE)}, [2]
    server.script = lambda call: Say(call.prompt.split()[-1], delay=pace[0])
    *killed, paused, steady = workers = [start(variables, CELLS) for _ in range(4)]
    until(lambda: all(len(worker.calls()) > SLOTS for worker in workers))

    own_minio.stop()
    time.sleep(3)
    own_minio.start()
    for worker in killed:
        until_it_calls(worker)
        worker.process.kill()
    until_it_calls(paused)
    paused.process.send_signal(signal.SIGSTOP)
    pace[0], cut_off = 0.05, paused.calls()[-1].prompt
    # It wakes with a reply in hand, for a cell that another has made since.
    until(lambda: cut_off in {call.prompt for call in steady.calls()})
    time.sleep(2)
    paused.process.send_signal(signal.SIGCONT)
    for worker in (paused, steady):
        assert worker.process.wait(240) == 0, worker.said()

    for name, value in (variables | {"MODEL_KEY": steady.key}).items():
        monkeypatch.setenv(name, value)
    project, asked = steady.project, Counter(call.prompt for call in server.calls)
    project("all")
    store = RunStore.at(project.directory / "runs", "exp", "default")
    project.evals("verify", store.files.where("bundles"))
    evidence = Evidence(project.plan(), store)
    assert [result.outcome.status for result in evidence.results.values()] == ["pass"] * CELLS
    assert not find(store.files, "history/*/*/result.json"), "no result was replaced"

    # A call is in flight until its reply is stored, and it holds one of its worker's slots for as long.
    repeated = {prompt for prompt, count in asked.items() if count > 1}
    in_flight = 0
    for worker in (*killed, paused):
        others_calls = [call for call in server.calls if worker.key not in call.headers["Authorization"]]
        last = {call.prompt: call.number for call in others_calls}
        lost = [call for call in worker.calls() if last.get(call.prompt, -1) > call.number]
        assert 1 <= len(lost) <= SLOTS
        in_flight += len(lost)
    assert cut_off in repeated and len(server.calls) == CELLS + in_flight

    charges = [charge for part in evidence.spending.values() for charge in part]
    counted = sum(charge.calls for charge in charges if not charge.estimated)
    assert len(server.calls) - in_flight <= counted <= len(server.calls)
    assert sum(charge.calls for charge in charges if charge.estimated) <= 3 * SLOTS


@pytest.mark.long
def test_a_budget_holds_across_workers(minio, start, server):
    server.script = lambda call: Say("0", input=10, output=5, delay=1 if call.number < 90 else 0.1)
    variables = minio.variables()
    workers = [start(variables, CELLS, budget={"tokens": 15 * 120}) for _ in range(3)]
    for worker in workers:
        assert worker.process.wait(240) == 1 and "the budget is spent" in worker.said()
    assert sum(bool(worker.calls()) for worker in workers) > 1
    assert 120 <= len(server.calls) < 120 + 3 * SLOTS
