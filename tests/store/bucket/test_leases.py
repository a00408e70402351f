"""A claim lasts while its holder is heard from, and a holder that was taken for dead changes nothing."""

import threading
import time
from contextlib import closing

import pytest

from evals_dagster.store import locations
from evals_dagster.store.base import ClaimLost, files_under
from evals_dagster.store.bucket import objects, writer
from evals_dagster.store.locations import open_run
from tests.support.buckets import as_new_process

pytestmark = pytest.mark.system

KEY = "work/a/journal"
LEASE = 2


@pytest.fixture
def opened(minio, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALS_LEASE_SECONDS", str(LEASE))
    monkeypatch.setattr(locations, "_LEASES_IN_AN_OUTAGE", 30)

    def open_as_another_process(*, direct=False):
        as_new_process()
        monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint if direct else proxy.endpoint)
        files = open_run(tmp_path, "exp", "run")
        files.exists("")
        return files

    return open_as_another_process


def holding(files, key=KEY):
    claim = files.claim(key)
    claim.append(b"first\n")
    claim.sync().result()
    return claim


def try_claim(files):
    if (claim := files.claim(KEY)) and claim.sync().exception():
        claim.close()
        return None
    return claim


def is_taken_within(seconds, files):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        if claim := try_claim(files):
            return claim
        time.sleep(0.1)
    return None


def test_a_worker_that_lost_its_lease_overwrites_nothing_and_keeps_its_other_work(opened, proxy):
    late, resumed = opened(), threading.Event()
    lost, kept = holding(late), holding(late, "work/b/journal")
    proxy.before = lambda *_: resumed.wait() and None
    with closing(is_taken_within(60, successor := opened(direct=True))) as claim:
        assert claim.read() == b"first\n"
        claim.finish({"result": b"successor"}, "cells/a", None)
    successor.flush()

    late.append("spending/late").append(b"charge\n")
    for each, folder in ((lost, "cells/a"), (kept, "cells/b")):
        with closing(each), late.under_claim(each.key):
            each.finish({"result": b"late"}, folder, None)
    resumed.set()
    with pytest.raises(ClaimLost):
        lost.sync().result()
    late.flush()
    for files in (late, opened(direct=True)):
        assert {key: files.get(key) for key in files_under(files) if "journal" not in key} == {
            "cells/a/result": b"successor",
            "cells/b/result": b"late",
            "spending/late": b"charge\n",
        }


def test_an_inner_claim_goes_with_the_outer_one(opened, proxy):
    late, resumed, inner_key = opened(), threading.Event(), "work/calls/a.1/journal"
    outer, inner = holding(late), late.claim(inner_key, within=KEY)
    assert late.claim(inner_key, within=KEY) is None
    inner.append(b"paid\n")
    inner.sync().result()
    proxy.before = lambda *_: resumed.wait() and None
    with closing(is_taken_within(60, successor := opened(direct=True))):
        inner.append(b"late\n")
        resumed.set()
        assert isinstance(inner.sync().exception(), ClaimLost)
        successor.refresh()
        with closing(successor.claim(inner_key, within=KEY)) as taken:
            assert taken.read() == b"paid\n"
    inner.close()
    outer.close()


def test_a_living_worker_keeps_its_claim_even_from_a_machine_whose_clock_is_ahead(opened, monkeypatch):
    class Ahead:
        monotonic, sleep = time.monotonic, time.sleep

        @staticmethod
        def time():
            return time.time() + 3600

    monkeypatch.setenv("EVALS_LEASE_SECONDS", "30")
    with closing(holding(opened())):
        rival = opened()
        for module in (objects, writer):
            monkeypatch.setattr(module, "time", Ahead)
        assert not is_taken_within(1, rival)


def test_a_lease_is_renewed_without_any_write(opened, monkeypatch):
    monkeypatch.setenv("EVALS_LEASE_SECONDS", "4")
    with closing(holding(opened())):
        assert not is_taken_within(6, opened())


def test_an_outage_longer_than_a_lease_costs_no_worker_its_claim(opened, proxy, monkeypatch):
    monkeypatch.setenv("EVALS_LEASE_SECONDS", "4")
    with closing(holding(opened())) as claim:
        rival = opened()
        proxy.before = lambda *_: (503, b"")
        threading.Timer(5, lambda: setattr(proxy, "before", lambda *_: None)).start()
        assert not is_taken_within(8, rival)
        claim.sync().result()


def test_a_write_whose_answer_was_lost_is_made_once(opened, proxy):
    files, drops = opened(), [0, 500, 0]
    ledger = files.append("ledger")
    proxy.after = lambda method, path, status: (
        drops.pop() if drops and "/log/" in path and status == 200 else status
    )
    for line in (b"1", b"2", b"3"):
        ledger.append(line)
        files.flush()
    assert not drops
    assert files.get("ledger") == opened().get("ledger") == b"123"
