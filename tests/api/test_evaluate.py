"""`evaluate`, `run` and `Run`, in the test's own process."""

import asyncio
import gzip
import json
import logging
import os
import signal
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evals_dagster as evals
from evals_dagster.functions import live
from evals_dagster.planning.rows.from_python import plain_rows
from tests.support.model_server import Fault
from tests.support.project import EXPERIMENT

ROWS = [{"n": n, "twice": 2 * n} for n in range(1, 7)]
EXACT = {"type": "exact", "expected": "{{twice}}"}


def evaluate(rows=ROWS, **keys):
    return evals.evaluate(
        rows, **{"id": "exp", "prompt": "{{n}}", "models": "p/alpha", "scorers": EXACT} | keys
    )


def times(factor):
    return lambda prompt: str(int(prompt) * factor)


def rates(run):
    return {variant.model: variant.pass_rate for variant in run.variants}


@pytest.fixture(autouse=True)
def doubling(server):
    server.script = lambda call: str(2 * int(call.prompt.split()[-1]))


def test_models_and_functions_are_evaluated_inside_a_running_loop_and_the_process_is_left_alone(here):
    async def squared(prompt, row):
        await asyncio.sleep(0)
        return str(row["n"] ** 2)

    async def is_even(output, row):
        return {"pass": int(output) % 2 == 0, "reason": f"{output} is odd"}

    def state():
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        root = logging.getLogger()
        return handlers, root.level, list(root.handlers), root.manager.disable, Path.cwd(), dict(os.environ)

    async def program():
        before = state()
        run = evaluate(
            models=["p/alpha", squared, times(2), times(3)], scorers=[EXACT, is_even], repetitions=2
        )
        assert state() == before
        return run

    run = asyncio.run(program())
    assert rates(run) == {
        "p/alpha": 1,
        "python/squared": pytest.approx(1 / 6, abs=1e-5),
        "python/lambda": 1,
        "python/lambda-2": 0,
    }
    assert run.results == here.reduction()
    cell = run.cells.query("model == 'python/squared' and task == 'exp-3'").iloc[0]
    assert cell[["prompt", "expected", "read", "cause"]].tolist() == ["3", "6", "9", "scorer:exact"]
    assert json.loads(cell["row"]) == {"n": 3, "twice": 6}
    assert "is_even: 9 is odd" in cell["reason"]
    assert run.cells.query("status == 'pass'")["cause"].isna().all()


@pytest.mark.system
def test_a_changed_function_gets_no_stale_result_and_an_unchanged_one_with_a_version_is_not_called(here):
    log = here.directory / "calls.log"

    def application(factor):
        def answer(prompt):
            with log.open("a") as file:
                file.write(".")
            return str(int(prompt) * factor)

        return evals.Application(answer, name="app", version="1")

    def under(limit):
        return lambda output: int(output) < limit

    first = evaluate(models=application(2), scorers=under(5))
    assert evaluate(models=application(2), scorers=under(100)).variants[0].pass_rate == 1
    assert len(log.read_text()) == len(ROWS), "another scorer grades the stored answers"
    assert evaluate(models=application(50), scorers=under(100)).cells["passed"].sum() == 1
    assert first.cells["passed"].sum() == 2, "a Run keeps its own results"


@pytest.mark.system
def test_a_function_with_no_version_is_asked_again(here):
    factor = here.write("factor.txt", "2")

    def answer(prompt):
        return str(int(prompt) * int(factor.read_text()))

    good = evaluate(models=answer)
    factor.write_text("3")
    bad = evaluate(models=answer)
    assert (rates(good), rates(bad)) == ({"python/answer": 1}, {"python/answer": 0})
    with pytest.raises(evals.GateFailed, match="0% against 100%"):
        bad.gate(baseline=good)


def test_dicts_a_frame_and_a_file_give_the_same_cells(here, server):
    frame = pd.DataFrame(ROWS)
    frame.to_csv("rows.csv", index=False)
    for rows in (ROWS, iter(ROWS), frame, frame.set_index("n"), "rows.csv", Path("rows.csv")):
        assert rates(evaluate(rows)) == {"p/alpha": 1}
    assert len(server.calls) == len(ROWS)


def test_a_programs_values_become_json():
    @dataclass
    class Case:
        day: date
        tags: tuple

    frame = pd.DataFrame({"n": [4, None], "x": [0.5, np.nan], "at": pd.to_datetime(["2026-01-02", None])})
    assert json.dumps(plain_rows(frame)) == json.dumps(
        [{"n": 4, "x": 0.5, "at": "2026-01-02T00:00:00"}, {"n": None, "x": None, "at": None}]
    )
    rows = [Case(date(2026, 1, 2), ("a",)), {1: np.int64(2), "v": np.array([True])}]
    assert json.dumps(plain_rows(rows)) == '[{"day": "2026-01-02", "tags": ["a"]}, {"1": 2, "v": [true]}]'


@pytest.mark.system
def test_the_commands_read_a_run_without_its_program(here):
    settings = {
        "question": "1e5: \N{SNOWMAN}?\n",
        "sample": 6,
        "limits": {"cell_timeout_seconds": 1e-05 * 1e7},
    }
    evaluate(id="app", models=evals.Application(times(2), name="app"), run_id="old", **settings)
    evaluate(id="app", models=evals.Application(times(3), name="app"), scorers=[EXACT, lambda _: True])
    live._pickled.clear()  # As in another process, which could not run them if it tried.
    assert "old" in here.evals("runs", "app").out
    assert "worse" in here.evals("compare", "app", "old").out.lower()
    assert (
        here.evals("query", "runs/app/old", "SELECT max(read) FROM cells", "--format", "csv").out.split()[1]
        == '"8"'
    )
    here.evals("gate", "app", "--run-id", "old", "--min-pass-rate", "1")
    here.evals("gate", "app", "--min-pass-rate", "1", code=1)
    for run_id in ("old", "default"):
        assert "verified" in here.evals("bundle", "app", "--run-id", run_id, "--validate").out
    assert evals.load_run("app", "old").results["question"] == settings["question"]
    for command in ("run", "all", "grade"):
        assert "was defined in Python" in here.evals(command, "app", code=2).err
    assert "holds no cells" in here.evals("reduce", "app", "--run-id", "typo", code=2).err


def test_a_run_holds_nothing_of_a_function_but_its_name(here):
    private = "what-only-the-closure-holds"
    run = evaluate(models=lambda prompt: str(len(private)), scorers=lambda output: output != private)
    files = [path.read_bytes() for path in run.directory.rglob("*") if path.is_file()]
    contents = b"".join(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in files)
    assert b"live:lambda@" in contents
    for part in (private, "cloudpickle", *live._pickled.values()):
        assert part.encode() not in contents


def test_every_part_of_an_experiment_can_be_given_and_its_bundle_verifies(here, server):
    here.write("terse.md", "Be terse.")
    verdict = json.dumps({"metrics": {"fidelity": "tie"}, "overall": "tie", "rationale": "Alike."})
    server.script = lambda call: verdict if call.model == "arbiter" else "2"
    run = evaluate(
        ROWS[:2],
        agents={"terse": "terse.md", "worded": {"prompt": "Double {{n}}"}},
        agent=("terse", "worded"),
        judges=[{"id": "j", "model": "p/arbiter", "rubric": Path("judges/rubric.yaml")}],
        judging={"seed": 3},
        budget={"tokens": 1_000_000},
        modes={"fusion": {}},
        dataset={"id": "twice"},
    )
    assert run.verdicts["overall"].tolist() == ["tie", "tie"]
    assert run.cells.query("task == 'exp-4'")["prompt"].tolist() == ["2", "Double 2"]
    assert "verified" in here.evals("verify", run.directory / "bundles").out


def test_run_is_evals_all(here, server, capsys):
    here.dataset(9)
    run = evals.run("experiments/exp", run_id="monday", sample=4)
    assert "4/4 done" in capsys.readouterr().out
    assert (run.id, run.run_id, len(run.cells)) == ("exp", "monday", 4)
    here("all", "--run-id", "monday", "--sample", "4")
    assert len(server.calls) == 4
    assert run.results == here.reduction("monday") == evals.load_run(EXPERIMENT, "monday").results
    evals.run(EXPERIMENT, progress=False)
    assert not capsys.readouterr().out


@pytest.mark.system
@pytest.mark.dagster
def test_dagster_records_a_run_from_python_as_it_does_one_from_the_command(here):
    def records():
        assets = ("cell_outputs", "reduction", "cell_bundles", "run_manifest")
        return {
            asset: sorted((r.partition, sorted(r.metadata), sorted(r.tags)) for r in here.records(asset))
            for asset in assets
        }

    task = {"prompt": "{{n}}", "dataset": ROWS[:2], "scorers": [EXACT]}
    here.experiment(task=task)
    here("all", "--run-id", "command")
    once = records()
    evaluate(ROWS[:2], run_id="python")
    assert records() == {asset: sorted(found * 2) for asset, found in once.items()}
    assert "cell_outputs exp-2-p-alpha" in here.evals("lineage", "exp", "--run-id", "python", "report").out


def test_the_gate_raises_an_assertion_that_says_why(here, server):
    server.script = lambda call: str(2 * int(call.prompt)) if call.model == "alpha" else "<b>no</b>"
    run = evaluate(models=["p/alpha", "p/beta"], groups={"size": "<i>all</i>"})
    assert all(ruling.holds for ruling in run.gate(better=("p/alpha", "p/beta"), max={"seconds": 600}))
    with pytest.raises(AssertionError, match="p/beta passes at least 90%") as failed:
        run.gate(min_pass_rate=0.9, junit="gate.xml")
    assert [ruling.holds for ruling in failed.value.rulings] == [True, True, False]
    assert 'failures="1"' in Path("gate.xml").read_text()
    for options, message in [
        ({"min_pass_rate": 90}, "^min_pass_rate: give a fraction"),
        ({"min_pass_rate": "high"}, "^min_pass_rate: give a number"),
        ({"better": "p/alpha"}, "^better: give two levels"),
        ({"baseline": run}, "with itself"),
        ({}, "nothing to check"),
    ]:
        with pytest.raises(evals.EvalsError, match=message) as refused:
            run.gate(**options)
        assert not isinstance(refused.value, AssertionError)


def test_invalid_cells_are_in_the_run_and_fail_its_gate(here, server):
    here.models(retries=0)
    server.script = lambda call: Fault(500) if call.prompt == "2" else str(2 * int(call.prompt))
    run = evaluate()
    assert run.cells.query("status == 'invalid'")["cause"].notna().tolist() == [True]
    with pytest.raises(evals.GateFailed, match="1 invalid"):
        run.gate(min_pass_rate=0.5)
    with pytest.raises(evals.EvalsError):
        evaluate(ROWS[1:2], run_id="nothing")


def test_a_notebook_is_shown_text_as_text(here, server):
    providers = {
        "p": {"runner": "api", "base_url": server.base_url, "models": [{"id": "<img>"}, {"id": "b"}]}
    }
    page = evaluate(models=["p/<img>", "p/b"], providers=providers)._repr_html_()
    assert "<img>" not in page
    assert (page.count("<circle"), page.count("<table>")) == (2, 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rows": []}, "argument rows: there are none"),
        ({"rows": {"n": [1]}}, "argument rows: give a list of dicts"),
        ({"rows": [ROWS[0], "two"]}, r"argument rows\[1\]: a row must be a dict"),
        ({"rows": [{"n": object()}]}, r"argument rows\[0\]: JSON cannot hold"),
        (
            {"rows": [ROWS[0], {"n": None, "twice": 1}]},
            r'argument rows\[1\]: "n" is null.*see argument prompt',
        ),
        ({"rows": "lost.csv"}, "argument (rows|dataset): cannot read lost.csv"),
        ({"prompt": "{{m}}"}, r'argument rows\[0\]: no column "m"'),
        ({"prompt": lambda row: ""}, "argument prompt: a function can be"),
        ({"models": []}, "argument models: empty"),
        ({"models": ["p/alpha", "p/alpah"]}, r'argument models\[1\]: no model "alpah"'),
        ({"models": [7]}, r"argument models\[0\]: give"),
        ({"models": lambda: ""}, r"argument models\[0\]: .*takes no prompt"),
        ({"models": times(1), "concurrency": 0}, "argument concurrency: "),
        ({"scorers": [EXACT, {"type": "exakt"}]}, r'argument scorers\[1\].type: .*did you mean "exact"'),
        ({"scorers": "exact"}, r"argument scorers\[0\]: "),
        ({"repetitions": 0}, "argument repetitions: should be greater"),
        ({"repetition": 2}, 'argument repetition: unknown; did you mean "repetitions"'),
        ({"limits": {"cell_timeout": 1}}, "argument limits.cell_timeout: unknown key"),
        ({"providers": {"p": {"models": []}}}, "argument providers.p.models: empty"),
        ({"rerun": True, "reuse": "old"}, "^rerun runs everything again, and reuse"),
        ({"figures": {"type": "f1", "positive": 3}}, "^argument figures: "),
        ({"run_id": "a/b"}, "cannot name a directory"),
    ],
)
def test_an_error_names_the_argument(here, server, keys, message):
    with pytest.raises(evals.EvalsError, match=message):
        evaluate(**keys)
    assert not server.calls
