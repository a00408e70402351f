import asyncio
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from evals_dagster.errors import InfrastructureError
from evals_dagster.sandboxes.base import Job
from evals_dagster.sandboxes.bubblewrap import BubblewrapSandbox, Toolchain
from evals_dagster.spec.experiment import Container
from tests.support.grading import sandbox_named
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def sandbox():
    return sandbox_named("bubblewrap")


def running(name):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes().startswith(name.encode()):
                return True
    return False


@pytest.mark.system
def test_a_job_dies_with_the_harness():
    name = uuid.uuid4().hex
    harness = f"""
import asyncio
from evals_dagster.sandboxes.base import Job
from evals_dagster.sandboxes.bubblewrap import BubblewrapSandbox, Container
job = Job(["setsid", "-w", "bash", "-c", "exec -a {name} sleep 60"])
asyncio.run(BubblewrapSandbox(Container()).run(job))"""
    with subprocess.Popen([sys.executable, "-c", harness]) as process:
        eventually(lambda: running(name))
        process.kill()
    eventually(lambda: not running(name), seconds=30)


def test_a_cancelled_job_is_killed(sandbox):
    name = uuid.uuid4().hex

    async def cancel_once_started():
        job = asyncio.create_task(sandbox.run(Job(["bash", "-c", f"exec -a {name} sleep 60"])))
        assert await asyncio.to_thread(eventually, lambda: running(name))
        job.cancel()
        await asyncio.wait([job])

    asyncio.run(cancel_once_started())
    eventually(lambda: not running(name), seconds=30)


def test_a_program_in_a_private_directory_is_offered_without_its_neighbours(tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "tool").write_text("#!/bin/sh\nls /opt/bin/tool /dev/shm\n")
    (tmp_path / "tool").chmod(0o755)
    found = Toolchain.find()
    toolchain = Toolchain({**found.mounts, "/opt/bin/tool": tmp_path / "tool"}, found.links)
    done = asyncio.run(BubblewrapSandbox(Container(), toolchain).run(Job(["tool"])))
    assert done.stdout.split() == [b"/opt/bin/tool", b"/dev/shm:"]


def test_a_sandbox_that_cannot_start_is_not_a_failed_job():
    broken = BubblewrapSandbox(Container(), Toolchain({}, {}))
    with pytest.raises(InfrastructureError, match="could not start"):
        asyncio.run(broken.run(Job(["true"])))


@pytest.mark.parametrize("attempt", ["python3 -c 'import os; os.memfd_create(\"x\")'", "unshare --user true"])
def test_ways_around_the_memory_limit_are_closed(sandbox, attempt):
    done = asyncio.run(sandbox.run(Job(["bash", "-c", attempt])))
    assert done.exit_code == 1
