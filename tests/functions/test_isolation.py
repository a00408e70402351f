"""Whatever a user's function does, it fails only its own call, and leaves nothing running."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from evals_dagster import InfrastructureError
from evals_dagster.errors import UsageError


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_whatever_it_raises_or_returns_fails_that_call_alone(ask):
    source = """
    class Unprintable(Exception):
        __str__ = __repr__ = None

    async def cancelled():
        asyncio.current_task().cancel()
        await asyncio.sleep(1)

    async def exits():
        sys.exit(0)

    async def exits_in_a_task():
        await asyncio.gather(exits())

    def fail(error):
        raise error

    def endless():
        while True:
            yield "x" * 100_000

    def circular():
        (value := []).append(value)
        return value

    def answer(prompt):
        return eval(prompt)
    """
    faults = {
        "fail(asyncio.CancelledError())": "CancelledError",
        "cancelled()": "CancelledError",
        "fail(KeyboardInterrupt())": "KeyboardInterrupt",
        "fail(TimeoutError())": "TimeoutError",
        "fail(Unprintable())": "Unprintable",
        "sys.exit(0)": "SystemExit",
        "exits_in_a_task()": "SystemExit",
        "input()": "EOFError",
        "circular()": "RecursionError",
        "'x'*17*2**20": "over 16 MiB",
        "endless()": "over 16 MiB",
    }
    *failed, odd, first, last = ask(
        source, " ".join(faults), "{'answer':'a','lock':asyncio.Lock()} str(os.getpid())", "str(os.getpid())"
    )
    for reply, cause in zip(failed, faults.values(), strict=True):
        assert (reply.status, cause in reply.error) == ("error", True), reply.error
    assert (odd.text, "Lock" in odd.data["lock"]) == ("a", True)
    assert first.text == last.text != str(os.getpid())


def test_it_names_an_outside_cause_with_infrastructure_error(ask):
    source = """
    from evals_dagster import InfrastructureError

    def answer(prompt):
        raise InfrastructureError("the index is down")
    """
    with pytest.raises(InfrastructureError, match="the index is down"):
        ask(source, "a")


@pytest.mark.parametrize(
    ("crash", "said"),
    [
        ("os._exit(0)", "exited with status 0"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        pytest.param("os.killpg(0, signal.SIGKILL)", "SIGKILL", marks=pytest.mark.system),
    ],
)
def test_a_crash_fails_the_call_that_caused_it_and_none_beside_it(ask, crash, said):
    source = f"""
    def answer(prompt):
        time.sleep(0.1 if prompt == "bad" else 0.3)
        return {crash} if prompt == "bad" else prompt
    """
    first, bad, last = ask(source, "a bad b")
    assert (first.text, last.text, bad.status) == ("a", "b", "error")
    assert said in bad.error
    assert first.retries == 1


def test_a_late_call_has_ended_with_its_children_before_the_next_begins(ask):
    source = """
    import psutil

    def answer(prompt):
        if prompt == "next":
            return str([psutil.pid_exists(int(pid)) for pid in pathlib.Path("pids").read_text().split()])
        if prompt == "start":
            daemon = subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True, text=True)
            child = os.fork() or time.sleep(600)
            pathlib.Path("pids").write_text(f"{os.getpid()} {child} {daemon}")
            return "started"
        time.sleep(600)
    """
    _, late, following = ask(source, "start", "late", "next", seconds={"late": 0.1})
    assert (late.status, following.text) == ("timeout", "[False, False, False]")


@pytest.mark.system
def test_a_late_call_stops_working_while_the_calls_beside_it_finish(ask):
    source = """
    steps = []

    def answer(prompt):
        while prompt == "late":
            steps.append(time.sleep(0.01))
        while len(steps) == 0 or len(steps) != (time.sleep(0.3), len(steps))[1]:
            pass
        return "it stopped"
    """
    late, beside = ask(source, "late beside", seconds={"late": 0.2})
    assert (late.status, beside.text, beside.retries) == ("timeout", "it stopped", 0)


@pytest.mark.system
@pytest.mark.parametrize(
    "hang",
    [
        "time.sleep(600)",
        "await asyncio.to_thread(time.sleep, 600)",
        pytest.param("ctypes.PyDLL(None).sleep(600)", id="holding the GIL"),
    ],
)
def test_an_async_call_that_hangs_takes_no_other_with_it(ask, hang):
    source = f"""
    async def answer(prompt):
        await asyncio.sleep(0.05 if prompt == "late" else 0.2)
        if prompt == "late":
            {hang}
        return prompt
    """
    late, beside = ask(source, "late beside", seconds={"late": 0.4})
    assert (late.status, beside.text) == ("timeout", "beside")


@pytest.mark.system
def test_async_calls_that_block_are_not_charged_each_others_time(ask):
    source = """
    async def answer(prompt):
        await asyncio.sleep(0)
        started = time.monotonic()
        time.sleep(0.3)
        return {"answer": str(os.getpid()), "seconds": time.monotonic() - started}
    """
    replies = ask(source, "a b c d", "a b c d", seconds=dict.fromkeys("abcd", 0.8))
    assert [reply.status for reply in replies] == ["completed"] * 8
    assert all(reply.data["seconds"] <= reply.seconds < 2 * reply.data["seconds"] for reply in replies)


def test_fifty_calls_at_once_share_one_copy_and_one_event_loop(ask):
    threads = "import threading; everyone = threading.Barrier(50)\ndef answer(prompt): everyone.wait(); "
    tasks = "everyone = asyncio.Barrier(50)\nasync def answer(prompt): await everyone.wait(); "
    for source in (threads, tasks):
        replies = ask(source + "return os.getpid()", "a " * 50)
        assert len({reply.text for reply in replies}) == 1
        assert replies[0].status == "completed"


@pytest.mark.system
def test_the_time_of_importing_is_no_part_of_an_answers(ask):
    source = "time.sleep(0.5)\ndef answer(prompt): return os._exit(1) if prompt == 'bad' else prompt"
    replies = ask(source, "a", "bad", "a", seconds={"a": 0.4})
    assert [reply.status for reply in replies] == ["completed", "error", "completed"]


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.system)])
def test_it_may_use_a_pool_of_processes_change_directory_and_print(ask, tmp_path, capsys, method):
    source = f"""
    import atexit, concurrent.futures, multiprocessing

    log = open("log", "a")
    atexit.register(print, "goodbye")

    def twice(text):
        return text * 2

    def answer(prompt):
        print("hello", end="")
        os.write(1, b" from C \\xff\\n")
        log.write("unflushed")
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("{method}")) as pool:
            doubled = pool.submit(twice, prompt).result()
        os.chdir("/")
        return doubled
    """
    assert ask(source, "a")[0].text == "aa"
    printed = capsys.readouterr()
    assert (printed.out, "hello from C" in printed.err, "goodbye" in printed.err) == ("", True, True)
    assert (Path.cwd(), (tmp_path / "log").read_text()) == (tmp_path, "unflushed")


@pytest.mark.system
def test_an_edit_during_a_run_never_answers_for_the_code_that_was_read(ask):
    source = """
    def answer(prompt):
        pathlib.Path("app.py").write_text("def answer(prompt): return 'edited'")
        os._exit(1)
    """
    with pytest.raises(UsageError, match="has changed since"):
        ask(source, "a", "b")


def application(project, source, **keys):
    project.write("app.py", source)
    provider = {"runner": "python", "use": "app.py:answer", "models": [{"id": "alpha"}]} | keys
    project.write("models.yaml", {"providers": {"p": provider}})


def test_a_function_that_is_cancelled_on_half_of_the_rows_scores_half(project):
    project.dataset(20)
    source = """
import asyncio, os
async def answer(row, messages):
    os.chdir("/")
    if row["n"] % 2:
        raise asyncio.CancelledError
    return messages[-1]["content"].removeprefix("Say ")
"""
    application(project, source)
    project("run")
    assert sorted(project.statuses()) == ["fail"] * 10 + ["pass"] * 10


def test_editing_a_versioned_functions_code_makes_its_cells_stale(project):
    application(project, "def answer(prompt):\n    import helper\n    return helper.SAYS", version="1")
    project.write("helper.py", "SAYS = '4'")
    project("run")
    made = project.result()
    project.write("unrelated.py", "")
    project("run")
    assert (project.result(), project.statuses()) == (made, ["pass"])
    project("gate", "--min-pass-rate", "0.5")
    project.write("helper.py", "SAYS = '5'")
    assert project("gate", "--min-pass-rate", "0.5", code=None).code != 0
    project("run")
    assert project.statuses() == ["fail"]


def test_validate_refuses_a_function_that_cannot_be_called(project):
    application(project, "def answer(prompt, row, context): pass")
    assert "missing a required argument: 'context'" in project("validate", code=2).err
    application(project, "import a_library_that_this_machine_lacks")
    assert 'warning: models.yaml:2: providers.p.use: cannot load "app.py:answer"' in project("validate").err


@pytest.mark.system
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, None])
def test_nothing_outlives_the_command(project, ending):
    source = f"""
import concurrent.futures, ctypes, os, pathlib, time
def answer(prompt):
    if not (child := os.fork()):
        os.setsid()
        time.sleep(600)
    pathlib.Path("pids").write_text(f"{{os.getpid()}} {{child}}")
    concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600)
    return ctypes.PyDLL(None).sleep(600) if {bool(ending)} else "4"
"""
    application(project, source)
    command, pids = project.spawn("run", "experiments/exp"), project.directory / "pids"
    wait_until(lambda: pids.exists() and pids.read_text())
    if ending:
        command.send_signal(ending)
    command.communicate(timeout=60)
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))
    application(project, "def answer(prompt): return '4'")
    project("run")
    assert project.statuses() == ["pass"]
