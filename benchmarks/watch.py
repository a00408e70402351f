"""Times `evals all --watch`, from saving a prompt until Chromium shows all 20 new cells on the run's page.

    python benchmarks/watch.py [--saves 7] [--pause 5]

The model is on loopback, and answers at once. Each save turns every cell from pass to fail, or back.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright
from speed import loopback_model

CELLS = 20
TARGET_SECONDS = 1.5


def write_project(project, url):
    provider = {"runner": "api", "base_url": f"{url}/v1", "concurrency": 8, "models": [{"id": "instant"}]}
    (project / "models.yaml").write_text(json.dumps({"providers": {"p": provider}}))
    task = {
        "dataset": [{"n": n} for n in range(CELLS)],
        "prompt": "{{n}}",
        "match": {"type": "exact", "expected": "{{n}}"},
    }
    experiment = {
        "id": "loop",
        "task": task,
        "agents": {"mine": "prompt.md"},
        "matrix": {"model": "p/instant", "agent": "mine"},
    }
    (project / "experiment.yaml").write_text(json.dumps(experiment))


def save(project, edit):
    """Returns the status that the cells will have. The model repeats only a number that follows "Say"."""
    verb, status = [("Say", "pass"), ("Guess", "fail")][edit % 2]
    (project / "prompt.md").write_text(f"Edit {edit}. {verb} {{{{prompt}}}}")
    return status


def wait_for_cells(page, status):
    shown = f"document.querySelector('#progress .legend').innerText.trim() === '{CELLS} {status}'"
    while not page.evaluate(shown):
        time.sleep(0.02)


def time_saves(project, saves, pause):
    status = save(project, 0)
    command = [sys.executable, "-m", "evals_dagster", "all", "experiment.yaml", "--watch"]
    environment = os.environ | {"XDG_CACHE_HOME": str(project / ".cache")}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with (
        subprocess.Popen(command, cwd=project, env=environment, **output) as watch,
        sync_playwright() as play,
    ):
        try:
            address = watch.stdout.readline().split()[1]
            page = play.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            next(line for line in watch.stdout if line.startswith("watching"))
            threading.Thread(target=watch.stdout.read, daemon=True).start()
            page.goto(address)
            wait_for_cells(page, status)
            for edit in range(1, saves + 1):
                time.sleep(pause)
                started = time.perf_counter()
                wait_for_cells(page, save(project, edit))
                yield time.perf_counter() - started
        finally:
            watch.send_signal(signal.SIGINT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saves", type=int, default=7)
    parser.add_argument("--pause", type=float, default=5, help="Seconds between a result and the next save.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, loopback_model(latency=0) as url:
        write_project(Path(directory), url)
        seconds = list(time_saves(Path(directory), arguments.saves, arguments.pause))
    print("seconds from a save to the page:", *(f"{each:.2f}" for each in seconds))
    print(f"median {median(seconds):.2f} s, slowest {max(seconds):.2f} s; the target is {TARGET_SECONDS} s")
