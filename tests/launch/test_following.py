import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from evals_dagster.errors import EvalsError
from evals_dagster.launch import following
from evals_dagster.launch.following import RunEnded, follow
from evals_dagster.launch.shards import SHARD_TAG, SUBMISSION_TAG, Shard, Submission

TWO_SHARDS = Submission("s", "default", [Shard("1", 5), Shard("2", 5)])


def run(name, status):
    return {"id": name, "status": status, "tags": [{"key": SHARD_TAG, "value": name}]}


@pytest.fixture
def dagster(monkeypatch):
    """Lists `shards(now)` and `last(now)` as Dagster would, by a clock on which each poll takes a minute."""
    state = SimpleNamespace(now=0)

    def sleep(_):
        state.now += 60

    class Runs(BaseHTTPRequestHandler):
        def do_POST(self):
            tag = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["variables"]["tag"]
            runs = (state.shards if tag["key"] == SUBMISSION_TAG else state.last)(state.now)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": {"runsOrError": {"results": runs}}}).encode())

    monkeypatch.setattr(following, "time", SimpleNamespace(monotonic=lambda: state.now, sleep=sleep))
    with HTTPServer(("127.0.0.1", 0), Runs) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


def test_a_long_run_is_waited_for_even_if_one_that_ended_is_deleted(dagster):
    def shards(now):
        second = run("2", "STARTED" if now < 1000 else "CANCELED")
        return [run("1", "SUCCESS"), second] if now < 200 else [second]

    dagster.shards = shards
    dagster.last = lambda now: [run("last", "SUCCESS")] if now > 1200 else []
    assert list(follow(dagster.url, TWO_SHARDS)) == [
        RunEnded("shard 1", None),
        RunEnded("shard 2", "terminated"),
        RunEnded("verdicts, reports and bundles", None),
    ]


def test_a_shard_that_was_deleted_is_not_waited_for(dagster):
    dagster.shards = lambda now: [run("1", "SUCCESS")]
    ended = follow(dagster.url, TWO_SHARDS)
    assert next(ended) == RunEnded("shard 1", None)
    with pytest.raises(EvalsError, match="a shard's run was deleted"):
        next(ended)


def test_reports_that_no_sensor_launches_are_not_waited_for(dagster):
    dagster.shards = lambda now: [run("1", "SUCCESS"), run("2", "SUCCESS")]
    dagster.last = lambda now: []
    with pytest.raises(EvalsError, match="the sensor finish_shards is on"):
        list(follow(dagster.url, TWO_SHARDS))
