import gc
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from evals_dagster import redaction

# A shell's background job ignores SIGINT, and so would each command that a test stops with Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As the command does: at the default threshold, much of the time goes on walking Dagster's and pandas' objects.
gc.set_threshold(500_000, 20, 20)
# rouge-score logs through absl, whose handler would close pytest's captured stream when Dagster configures logging.
with suppress(ImportError):
    import absl.logging

    absl.logging.get_absl_handler().python_handler.setStream(sys.__stderr__)

pytest_plugins = [
    "tests.support.project",  # First, since others import it, and pytest could then not rewrite its asserts.
    "tests.support.browser",
    "tests.support.cluster",
    "tests.support.buckets",
    "tests.support.containers",
    "tests.support.firefox",
    "tests.support.model_server",
    "tests.support.ollama",
    "tests.support.local_models",
    "tests.support.tiers",
]


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Freezes what a module's tests imported. Else each full collection, such as pytest's own, takes seconds."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_the_disk():
    """Only a power cut could tell the difference. A closed descriptor still fails, and spawned commands still sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    """Each test begins as a new process would."""
    monkeypatch.setattr(redaction, "_known", frozenset())
    monkeypatch.setattr(redaction, "_public", frozenset())


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """`evals` saves addresses and tokens in the user's cache. Other tools keep their downloads there."""
    users, own = (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"),
        tmp_path_factory.mktemp("cache"),
    )
    # Its library notes the place on import, perhaps before this, and our subprocesses must find the same one.
    (users / "huggingface").mkdir(parents=True, exist_ok=True)
    for path in users.glob("*"):
        if not path.name.startswith("evals"):
            (own / path.name).symlink_to(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(own))
        yield
