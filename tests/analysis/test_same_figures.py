"""The report, `runs`, `compare`, `gate` and `query` give the same figures, on seeded runs of every shape."""

import json
import random
import shutil

import pytest
from pytest import approx

from evals_dagster.analysis import wording as w
from tests.report.runs import judges, number_in, picks_by
from tests.support.model_server import Fault

CLOSENESS = "def closeness(output, row):\n    return len(output) % 7 / 6\n"
SHAPES = ("whole", "partial", "invalid", "stopped")


def make_run(project, shape, rng):
    tasks = 60 if shape == "stopped" else rng.randint(6, 12)
    repetitions = 1 if shape == "stopped" else rng.choice([1, 2])
    project.models(retries=0)
    project.write("tasks/sum/checks.py", CLOSENESS)
    scorers = [
        {"type": "contains", "expected": "right"},
        {"type": "python", "use": "checks.py:closeness", "name": "closeness", "required": False},
    ]
    project.task(dataset=[{"n": n} for n in range(tasks)], prompt="Say {{n}}", match=None, scorers=scorers)
    keys = {"stop": {"margin": 0.05}} if shape == "stopped" else {}
    project.experiment(
        {"model": ["p/alpha", "p/beta"], "repetitions": repetitions}, judges=judges(j="arbiter"), **keys
    )
    skill = {"alpha": 0.95, "beta": 0.05 if shape == "stopped" else 0.5}
    replies = {
        (model, n): [
            Fault()
            if shape == "invalid" and n > 1 and (n == 2 or rng.random() < 0.2)
            else ("right" if rng.random() < skill[model] else "wrong") + "!" * rng.randrange(7)
            for _ in range(repetitions)
        ]
        for model in skill
        for n in range(tasks)
    }
    project.server.script = lambda call: (
        picks_by(call, lambda text: "right" in text)
        if call.model == "arbiter"
        else replies[call.model, number_in(call)].pop()
    )
    project("run", code=int(shape == "invalid"))
    if shape == "partial":
        for cell in rng.sample(sorted(project.run_directory().glob("cells/*")), 4):
            shutil.rmtree(cell)
    project("judge")
    project("reduce")
    shutil.copytree(project.run_directory(), project.run_directory("twin"))
    return project.reduction()


def printed(project, *arguments):
    found = project(*arguments, "--format", "json")
    assert "made them stale" not in found.err
    return json.loads(found.out)


@pytest.mark.parametrize(
    ("shape", "seed"),
    [
        ("invalid", 0),
        *(pytest.param(shape, 0, marks=pytest.mark.system) for shape in ("whole", "partial", "stopped")),
        *(pytest.param(shape, seed, marks=pytest.mark.long) for shape in SHAPES for seed in range(1, 6)),
    ],
)
def test_the_five_commands_agree(project, shape, seed):
    report = make_run(project, shape, random.Random(seed))
    assert bool(report["stopped"]) == (shape == "stopped")

    [listed] = printed(project, "runs", "--runs", "default")
    assert listed["variants"] == report["variants"]
    assert listed["planned"] == report["counts"]["cells"] == listed["cells"] + report["counts"]["missing"]

    rows = printed(project, "query", "FROM figures")
    queried = {(row["metric"], row["model"], row["rater"]): row for row in rows}
    compared = printed(project, "compare", "twin")
    changes = {("pass_rate", c["model"]): (c["candidate_rate"], c["n"]) for c in compared["variants"]}
    changes |= {(c["metric"], c["model"]): (c["candidate_value"], c["n"]) for c in compared["metrics"]}
    claims = (
        "--min-pass-rate",
        "0",
        "--min",
        "closeness=0",
        "--better",
        "p/alpha",
        "p/beta",
        "--baseline",
        "twin",
    )
    metrics = ("--metric", "pass_rate", "--metric", "closeness")
    gate = project("gate", *claims, *metrics, "--allow-incomplete", code=None).out
    for variant in report["variants"]:
        own = {
            "pass_rate": variant | {"value": variant["pass_rate"]},
            "closeness": variant["metrics"]["closeness"],
        }
        for name, figure in own.items():
            row = queried[name, variant["model"], None]
            expected = [
                figure["value"],
                *figure["ci"],
                *(figure["range_with_invalid"] or [figure["value"]] * 2),
            ]
            assert [row[key] for key in ("value", "low", "high", "least", "most")] == approx(
                expected, abs=1e-6
            )
            assert (
                changes[name, variant["model"]] == (figure["value"], figure["n"]) and row["n"] == figure["n"]
            )
            assert f"(95% interval {w.figure_span(name, figure['ci'])}) on {figure['n']} tasks." in gate
            assert 0 <= figure["ci"][0] <= figure["value"] <= figure["ci"][1] <= 1

    closeness = next(each for each in report["metric_differences"] if each["metric"] == "closeness")
    for name, difference in (("pass_rate", report["differences"][0]), ("closeness", closeness)):
        low, high = difference["ci"]
        assert -1 <= low <= high <= 1
        assert f"(95% interval {w.change_span(name, (-high, -low))}) on {difference['n']} tasks." in gate
    for change in compared["variants"]:
        assert f"(95% interval {w.points_span(change['ci'])}) on {change['n']} tasks." in gate

    met = report["head_to_head"][0]
    row, [voted] = queried["win_rate", met["level"], "j"], compared["votes"]
    assert [row["value"], row["low"], row["high"]] == approx([met["win_rate"], *met["ci"]], abs=1e-6)
    assert (voted["n"], voted["invalid"]) == (met["n"], 2 * met["invalid"])
    by_votes = ("--better", met["level"], met["opponent"], "--by", "j", "--allow-incomplete")
    assert (
        f"{w.percent(met['win_rate'])} (95% interval {w.span(met['ci'])})"
        in project("gate", *by_votes, code=None).out
    )
