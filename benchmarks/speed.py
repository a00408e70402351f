"""Times whole processes of `evals all`, its peers and a bare client, in turn, against one loopback model.

    python benchmarks/speed.py [--inspect PATH] [--promptfoo PATH] [--baseline CHECKOUT] [--demo]
                               [--sizes 1,1000,10000,100000] [--rounds 3] [--command all]

Each run starts in a new directory. It prints medians, and then each target. Use an idle Linux machine.
Every tool's memory is summed over all its processes, four times a second.
The baseline runs on this interpreter's packages. Release 0.1.0 needs one more: pip install --target CHECKOUT tenacity
"""

import argparse
import compileall
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import median

import contenders
import psutil
from loopback_model import LATENCY_SECONDS

REPOSITORY = Path(__file__).parents[1]
LARGEST_FOR_PEERS = 1000
LARGEST_FOR_BARE = 10_000
LARGEST_REPEATED = 10_000

# Some work, the work that it is set against, and the highest ratio of their times for each cell.
RATIOS = [
    (("evals", 1), ("inspect", 1), 1),
    (("evals", 1), ("promptfoo", 1), 1),
    (("evals", 1000), ("inspect", 1000), 1 / 4),
    (("evals", 1000), ("promptfoo", 1000), 1 / 2),
    (("evals again", 1000), ("evals", 1000), 0.1),
    (("three scorers", 1000), ("evals", 1000), 1.1),
    (("evals", 10_000), ("bare", 10_000), 1.2),
    (("evals", 100_000), ("evals", 10_000), 1),
    *((("evals", count), ("baseline", count), 1) for count in (1, 1000, 10_000)),
]
LIMITS = [
    (("evals", 10_000), "peak_mb", 350),
    (("evals", 100_000), "peak_mb", 1000),
    (("demo", 0), "seconds", 300),
]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """Of all its processes together, where a page that several share counts once (PSS)."""
    peak_rss_mb: float
    """Where such a page counts for each."""
    first_call: float
    """0 if there was none."""


@contextmanager
def loopback_model(latency: float = LATENCY_SECONDS) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = Path(__file__).with_name("loopback_model.py")
    server = subprocess.Popen([sys.executable, script, str(port), str(latency)])
    try:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()


@contextmanager
def sampling_memory(pid: int) -> Iterator[list[tuple[int, int]]]:
    """The system's own peak is that of the largest process alone, and a tool may have several."""
    sizes, ended = [(0, 0)], threading.Event()

    def sample() -> None:
        while not ended.wait(0.25):
            sizes.append(memory_of(pid))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield sizes
    finally:
        ended.set()
        thread.join()


def memory_of(pid: int) -> tuple[int, int]:
    """The proportional and the resident set sizes, each summed over the process and all that it started."""
    sizes = [(0, 0)]
    with suppress(psutil.Error):  # A process has just ended.
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                sizes.append((memory.pss, memory.rss))
    return sum(pss for pss, _ in sizes), sum(rss for _, rss in sizes)


def measure(command: list[str], directory: Path, origin: str, calls: int) -> Measurement:
    environment = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
    os.sync()  # Or this run's syncs would wait for what the last one left unwritten.
    with tempfile.TemporaryFile("w+") as output:
        started = time.time()
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=output)
        with sampling_memory(process.pid) as sizes:
            _, status, used = os.wait4(process.pid, 0)
            seconds = time.time() - started
        counts = json.load(urllib.request.urlopen(f"{origin}/counts"))
        if status or counts["calls"] != calls:
            output.seek(0)
            sys.exit(f"{command} made {counts['calls']} of {calls} calls, status {status}:\n{output.read()}")
    first_call = counts["first"] - started if calls else 0
    # The system's peak of the largest process catches what falls between two samples.
    peaks = (max(used.ru_maxrss * 1024, *each) / 1e6 for each in zip(*sizes, strict=True))
    return Measurement(seconds, used.ru_utime + used.ru_stime, *peaks, first_call)


def check_nothing_was_dropped(directory: Path, count: int, command: str) -> None:
    # One at a time, since a child starts with its parent's peak memory.
    results = (json.loads(path.read_bytes()) for path in directory.glob("runs/*/*/cells/*/result.json"))
    assert [result["outcome"]["status"] for result in results] == ["pass"] * count
    query = (
        "select count(distinct partition) from event_logs "
        "where dagster_event_type = 'ASSET_MATERIALIZATION' and asset_key like '%cell_outputs%'"
    )
    with closing(sqlite3.connect(directory / ".dagster/history/runs/index.db")) as database:
        assert database.execute(query).fetchone() == (count,)
        verified = database.execute(
            "select execution_status from asset_check_executions where check_name = 'bundles_valid'"
        )
        assert command != "all" or set(verified) == {("SUCCEEDED",)}


def measure_size(
    count: int, arguments: argparse.Namespace, origin: str, scratch: str
) -> Iterator[tuple[str, Measurement]]:
    tools = {"evals": partial(contenders.evals, REPOSITORY, arguments.command)}
    if count <= LARGEST_FOR_PEERS:
        programs = {name: getattr(arguments, name) for name in ("inspect", "promptfoo")}
        tools |= {name: partial(getattr(contenders, name), path) for name, path in programs.items() if path}
    if count == LARGEST_FOR_PEERS:
        tools["three scorers"] = partial(tools["evals"], scorers=True)
    if count <= LARGEST_FOR_BARE:
        tools["bare"] = contenders.bare
        if arguments.baseline:
            tools["baseline"] = partial(contenders.evals, arguments.baseline, arguments.command)
    for name, prepare in list(tools.items()) * (arguments.rounds if count <= LARGEST_REPEATED else 1):
        directory = Path(tempfile.mkdtemp(dir=scratch))
        command = prepare(directory, f"{origin}/v1", count)
        yield name, measure(command, directory, origin, count)
        if name in ("evals", "baseline"):
            yield f"{name} again", measure(command, directory, origin, 0)
            check_nothing_was_dropped(directory, count, arguments.command)


def measure_demo(origin: str) -> Measurement:
    """In a fresh clone, so with its set-up. The caches of packages and models are the machine's."""
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "--quiet", REPOSITORY, clone], check=True)
        return measure(["env", "-u", "PYTHONPATH", "scripts/demo.sh"], Path(clone), origin, 0)


def print_targets(medians: dict[tuple[str, int], Measurement]) -> None:
    print("\n| Figure | Measured | Target | |\n| --- | --- | --- | --- |")

    def row(figure: str, value: float, most: float) -> None:
        print(f"| {figure} | {value:.2f} | at most {most:.2f} | {'met' if value <= most else 'MISSED'} |")

    for work, other, most in RATIOS:
        if work in medians and other in medians:
            each = [medians[name, count].seconds / count for name, count in (work, other)]
            row(f"Time for each cell: {label(*work)} over {label(*other)}", each[0] / each[1], most)
    for work, quantity, most in LIMITS:
        if work in medians:
            row(f"{label(*work)}: {quantity}", getattr(medians[work], quantity), most)


def label(name: str, count: int) -> str:
    return f"{name}, {count:,}" if count else name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", help="Inspect AI's program; it needs the package openai beside it")
    parser.add_argument("--promptfoo", help="promptfoo's program")
    parser.add_argument("--baseline", type=Path, help="a checkout of another version of evals")
    parser.add_argument("--demo", action="store_true", help="also scripts/demo.sh, with its real models")
    parser.add_argument("--command", choices=["all", "run"], default="all")
    parser.add_argument("--rounds", type=int, default=3, help=f"one only past {LARGEST_REPEATED:,} cells")
    parser.add_argument("--sizes", default="1,1000,10000")
    arguments = parser.parse_args()

    for checkout in filter(None, [REPOSITORY, arguments.baseline]):
        contenders.check_is_imported(checkout)
        compileall.compile_dir(checkout / "evals_dagster", quiet=1)
    taken: dict[tuple[str, int], list[Measurement]] = defaultdict(list)
    # Nothing is deleted before the end: ext4 without a journal makes files slowly just after many were deleted.
    with loopback_model() as origin, tempfile.TemporaryDirectory() as scratch:
        for count in map(int, arguments.sizes.split(",")):
            for name, measured in measure_size(count, arguments, origin, scratch):
                taken[name, count].append(measured)
                print(f"{label(name, count)}: {measured.seconds:.1f} s", file=sys.stderr)
        for words in [["--help"], ["validate", "experiments/demo"]] * 5:
            command = [*contenders.program_of(REPOSITORY), *words]
            taken[f"evals {words[0]}", 0].append(measure(command, REPOSITORY, origin, 0))
        if arguments.demo:
            taken["demo", 0].append(measure_demo(origin))

    medians = {
        work: Measurement(*map(median, zip(*map(astuple, rounds), strict=True)))
        for work, rounds in taken.items()
    }
    print("| Work | Seconds | CPU seconds | Peak MB, PSS | Peak MB, RSS | First call, seconds |")
    print("| --- | --- | --- | --- | --- | --- |")
    for work, m in medians.items():
        first = f"{m.first_call:.2f}" if m.first_call else ""
        peaks = f"{m.peak_mb:.0f} | {m.peak_rss_mb:.0f}"
        print(f"| {label(*work)} | {m.seconds:.2f} | {m.cpu_seconds:.2f} | {peaks} | {first} |")
    if arguments.command == "all":
        print_targets(medians)


if __name__ == "__main__":
    main()
