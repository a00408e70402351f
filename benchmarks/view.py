"""Times `evals view` in Chromium on a large run, and measures the server's memory.

    python benchmarks/view.py [--cells 100000] [--keep DIR]

The records are made up, and written straight to the store. Each time runs from the request until the page is drawn.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from reduction import MODELS, REPETITIONS, print_medians, write_cell, write_project

from evals_dagster.execution.kept_plan import keep_plan
from evals_dagster.planning.loading import load_plan
from evals_dagster.records import Usage
from evals_dagster.spec.addresses import run_path
from evals_dagster.store.ledger import Charge, ledger_bytes
from evals_dagster.store.record_store import CELLS_CHANGED
from evals_dagster.store.run_store import RunStore

RUN = run_path("large", "default")
ROUNDS = 5


def write_run(project, cells):
    """One repetition of many tasks, since tasks take more memory than repetitions."""
    chance = random.Random(0)
    write_project(project, cells * REPETITIONS, 0, chance)
    experiment = json.loads((project / "experiment.yaml").read_text())
    experiment["matrix"]["repetitions"] = 1
    (project / "experiment.yaml").write_text(json.dumps(experiment))
    plan, store = load_plan(project, project), RunStore.at(project / "runs", "large", "default")
    keep_plan(plan, store)
    for cell in plan.cells.values():
        write_cell(store, cell, chance)
    charge = Charge(tokens=325, usd=None, answered=True, model=f"p/{min(MODELS)}", usage=Usage.of(100, 225))
    store.files.put("spending/made-up.jsonl", ledger_bytes([charge] * cells))
    store.files.touch(CELLS_CHANGED)


@contextmanager
def view(project):
    """Yields the process, its origin and its token."""
    command = [sys.executable, "-m", "evals_dagster", "view"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, *server.stdout.readline().split()[1].split("/?token=")
        finally:
            server.terminate()


def wait_until_indexed(origin, token):
    started = time.perf_counter()
    while b'id="indexing-progress"' in urllib.request.urlopen(f"{origin}{RUN}?token={token}").read():
        pass
    print(f"start and index: {time.perf_counter() - started:.1f} s", flush=True)


def time_pages(page, origin, cell, round_number):
    # Each round searches anew, so that no answer is remembered.
    search = ["refund+was+sent", "late+customer", "new+date", "asks+for", "the+order"][round_number]
    pages = {
        "the project": ("/", ".intervals"),
        "the run": (RUN, ".intervals"),
        "the tasks": (f"{RUN}/tasks?page={round_number + 1}", "#grid a"),
        "a page of cells": (f"{RUN}/cells?page={100 + round_number}", "#list a"),
        "a filter": (
            f"{RUN}/cells?status=fail&metric=tokens&min={100 + round_number}&sort=highest",
            "#list a",
        ),
        "a search": (f"{RUN}/cells?q={search}", "#list a"),
        "a cell": (f"{RUN}/cells/{cell.id}", ".answer pre"),
    }
    seconds = {}
    for name, (path, drawn) in pages.items():
        started = time.perf_counter()
        page.goto(origin + path)
        page.wait_for_selector(drawn)
        seconds[name] = time.perf_counter() - started
    return seconds


def time_finished_cell(page, origin, store, cell):
    """Takes a cell out, and times from its return until the open overview lists it."""
    folder, link = f"cells/{cell.id}", f"#latest a[href*='/{cell.id}']"
    store.files.move(folder, "aside")
    store.files.touch(CELLS_CHANGED)
    page.goto(origin + RUN)
    page.wait_for_selector("#progress .missing", state="attached")
    result = json.loads(store.files.get("aside/result.json"))
    result["run"]["finished_at"] = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
    store.files.put("aside/result.json", json.dumps(result).encode())
    started = time.perf_counter()
    store.files.move("aside", folder)
    store.files.touch(CELLS_CHANGED)
    page.wait_for_function("(link) => document.querySelector(link)", arg=link)
    return {"a finished cell": time.perf_counter() - started}


def peak_megabytes(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def main():
    from playwright.sync_api import sync_playwright

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="Build the run here, or use the one that is here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        project = (options.keep or Path(scratch)).absolute()
        if not (project / "runs").exists():
            project.mkdir(parents=True, exist_ok=True)
            write_run(project, options.cells)
        store = RunStore.at(project / "runs", "large", "default")
        cells = random.sample(list(load_plan(project, project).cells.values()), ROUNDS)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        with view(project) as (server, origin, token):
            wait_until_indexed(origin, token)
            page = browser.new_context(bypass_csp=True).new_page()
            page.goto(f"{origin}{RUN}/cells/{cells[0].id}?token={token}")
            print_medians([time_pages(page, origin, cell, number) for number, cell in enumerate(cells)])
            print_medians([time_finished_cell(page, origin, store, cell) for cell in cells])
            print(f"the server's peak memory: {peak_megabytes(server):.0f} MB")


if __name__ == "__main__":
    main()
