"""A real Postgres on loopback, whose user `dagster` needs no password."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import tempfile
from dataclasses import dataclass

from tests.support.components import require, require_program
from tests.support.deployment import free_port, kill_tree
from tests.support.waiting import patiently


@dataclass
class Postgres:
    port: int

    def new_database(self):
        """Returns its URL."""
        name = f"dagster_{secrets.token_hex(4)}"
        subprocess.run(
            ["createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "dagster", name], check=True
        )
        return f"postgresql+psycopg2://dagster@127.0.0.1:{self.port}/{name}"


def postgres_server(request):
    """It lasts as long as the test or fixture that asks."""
    initdb, port = require_program("initdb"), str(free_port())
    require(importlib.util.find_spec("psycopg2"), "psycopg2 is missing; install the extra `cluster`")
    data = tempfile.mkdtemp()
    request.addfinalizer(lambda: shutil.rmtree(data))
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # Postgres refuses to run as root.
    if user:
        shutil.chown(data, **user)
    subprocess.run([initdb, "-D", data, "-U", "dagster", "-A", "trust", "-N"], check=True, cwd=data, **user)
    settings = ["-h", "127.0.0.1", "-p", port, "-k", data, "-F"]
    server = subprocess.Popen([require_program("postgres"), "-D", data, *settings], cwd=data, **user)
    request.addfinalizer(lambda: kill_tree(server))
    patiently(lambda: not subprocess.run(["pg_isready", "-qh", "127.0.0.1", "-p", port]).returncode)
    return Postgres(int(port))
