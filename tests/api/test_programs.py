"""The API in processes of its own: a script, an interrupted script and a Jupyter kernel."""

import signal
import subprocess
import sys

import pytest
from jupyter_client.manager import start_new_kernel

import evals_dagster as evals
from tests.support.project import clean_environment
from tests.support.waiting import eventually

# The third row waits until the file `go` exists, which gives an interrupt a known place to fall.
PROGRAM = """
import asyncio, os
import evals_dagster as evals

async def answer(prompt):
    with open("factor.txt") as file:
        factor = int(file.read())
    with open("calls.log", "a") as log:
        log.write(prompt)
    while prompt == "3" and not os.path.exists("go"):
        await asyncio.sleep(0.05)
    return str(int(prompt) * factor)

def evaluate():
    rows = [{"n": n} for n in (1, 2, 3, 4)]
    is_double = lambda output, row: int(output) == 2 * row["n"]
    return evals.evaluate(rows, id="exp", prompt="{{n}}", models=answer, scorers=is_double, concurrency=1)
"""


def python(project, *arguments):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=project.directory,
        env=clean_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def calls(project):
    log = project.directory / "calls.log"
    return log.read_text() if log.exists() else ""


def wait_for_the_third_call(project):
    eventually(lambda: "3" in calls(project) and len(project.results()) == 2, 120)


def test_importing_the_package_imports_no_library(project):
    code = (
        "import sys, evals_dagster; print(*{'dagster', 'pandas', 'pydantic', 'click'} & sys.modules.keys())"
    )
    assert python(project, "-c", code).communicate()[0] == "\n"


@pytest.mark.system
@pytest.mark.parametrize(("factor", "asked", "passed"), [("2", "12334", 4), ("3", "1231234", 0)])
def test_an_interrupted_script_resumes_unless_a_file_that_it_read_has_changed(here, factor, asked, passed):
    here.write("factor.txt", "2")
    here.write("script.py", f"{PROGRAM}\nprint('passed', evaluate().results['counts']['passed'])")
    process = python(here, "script.py")
    wait_for_the_third_call(here)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate()[0]
    assert evals.load_run("exp").cells["status"].tolist() == ["pass", "pass", "missing", "missing"]

    here.write("go", "")
    here.write("factor.txt", factor)
    assert f"passed {passed}" in python(here, "script.py").communicate()[0]
    assert calls(here) == asked


@pytest.mark.system
def test_a_kernel_runs_it_shows_it_and_survives_an_interrupt(project):
    project.write("factor.txt", "2")
    manager, kernel = start_new_kernel(cwd=project.directory, env=clean_environment(), startup_timeout=120)

    def shown(code):
        messages = []
        reply = kernel.execute_interactive(code, output_hook=messages.append, timeout=240)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [(each["msg_type"], each["content"]["data"]) for each in messages if "data" in each["content"]]

    try:
        shown(f"{PROGRAM}\nassert asyncio.get_running_loop()")
        kernel.execute("evaluate()", stop_on_error=False)  # Or the next cell may be aborted too.
        wait_for_the_third_call(project)
        manager.interrupt_kernel()
        assert kernel.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"

        project.write("go", "")
        *bars, (kind, result) = shown("run = evaluate()\nrun.gate(min_pass_rate=1)\nrun")
        assert calls(project) == "12334"
        assert bars[-1][0] == "update_display_data"
        assert '<progress value="2" max="2">' in bars[-1][1]["text/html"]
        assert kind == "execute_result"
        assert all(part in result["text/html"] for part in ("<svg", "<table", "100%"))

        redefined = "def answer(prompt):\n    return prompt\nevaluate().variants[0].pass_rate"
        assert shown(redefined)[-1][1]["text/plain"] == "0.0"
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "verified" in project.evals("verify", project.run_directory() / "bundles").out
