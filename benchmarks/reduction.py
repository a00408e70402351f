"""Times `evals reduce` on a large run, and the opening of its report in Chromium.

    python benchmarks/reduction.py [--cells 20000] [--verdicts 2000] [--labels 0] [--keep DIR]

The records are made up, and written straight to the store: only the reduction is measured.
"""

import argparse
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from evals_dagster import records
from evals_dagster.execution.scoring import outcome_of, output_digest
from evals_dagster.labelling.queue import queue_of
from evals_dagster.labelling.saving import Mark, save_marks
from evals_dagster.planning.loading import load_plan
from evals_dagster.records.transcript import AttemptStep, step_bytes
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.task import Answer
from evals_dagster.store.atomic import record_bytes
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.standing import verdict_hash

MODELS = {"a": 0.4, "b": 0.5, "c": 0.6, "d": 0.7}
REPETITIONS = 5
WORDS = [
    "invoice",
    "the",
    "order",
    "refund",
    "was",
    "sent",
    "late",
    "customer",
    "asks",
    "for",
    "a",
    "new",
    "date",
]
RUN = records.RunInfo(id="default", harness_version="0", started_at="2000-01-01", finished_at="2000-01-01")


def prose(chance, words):
    return " ".join(chance.choices(WORDS, k=words))


def write_project(project, cells, verdicts, chance):
    models = [{"id": name} for name in (*MODELS, "judge")]
    judged = {
        "judges": [{"id": "j", "model": "p/judge", "rubric": "rubric.yaml"}],
        "judging": {"max_pairs": verdicts},
    }
    matrix = {"model": [f"p/{name}" for name in MODELS], "repetitions": REPETITIONS}
    files = {
        "models.yaml": {
            "providers": {"p": {"runner": "api", "base_url": "http://127.0.0.1/v1", "models": models}}
        },
        "rubric.yaml": {"metrics": [{"id": "fidelity"}, {"id": "brevity"}]},
        "rows.json": [{"text": prose(chance, 80)} for _ in range(cells // len(MODELS) // REPETITIONS)],
        "task.yaml": {
            "id": "note",
            "kind": "transform",
            "prompt": "{{text}}",
            "dataset": "rows.json",
            "match": {"type": "contains", "expected": "refund"},
        },
        "experiment.yaml": {"id": "large", "task": "task.yaml", "matrix": matrix}
        | (judged if verdicts else {}),
    }
    for name, content in files.items():
        (project / name).write_text(json.dumps(content))


def write_cell(store, cell, chance):
    text, model, generation = prose(chance, 80), cell.variant.endpoint.model.id, cell.generation_hash(None)
    passed, usage = chance.random() < MODELS[model], records.Usage.of(100, chance.randint(50, 400))
    reply = records.Reply(text=text, usage=usage, messages=[records.Message(role="assistant", text=text)])
    step = AttemptStep(
        generation_hash=generation, key="1", number=1, model=model, prompt=cell.task.prompt, reply=reply
    )
    grade = records.Grade(check=records.Check(passed=passed, score=passed))
    files = {
        "output.md": text.encode(),
        "evaluator.json": record_bytes(grade),
        "transcript.jsonl": step_bytes(step),
    }
    levels = {axis: level for axis, level in cell.variant.levels.items() if axis != "model"}
    result = records.Result(
        cell_id=cell.id,
        spec_hash=cell.spec_hash(None),
        generation_hash=generation,
        grading_hash=cell.grading_hash,
        output_digest=output_digest(Answer(text)),
        run=RUN,
        experiment={
            "id": "large",
            "kind": "transform",
            "task_id": cell.task.id,
            "repetition": cell.repetition,
        },
        variant={"harness": "api", "provider": "p", "requested_model": model} | levels,
        container={},
        execution={"agent_status": "completed", "session": {"usage": usage, "response_models": [model]}},
        outcome=outcome_of(cell.task, grade, None),
        artifacts={name: digest_bytes(data) for name, data in files.items()},
    )
    for name, data in (files | {"result.json": record_bytes(result)}).items():
        store.files.put(f"cells/{cell.id}/{name}", data, durable=False)


def write_verdict(evidence, judge, pair, chance):
    winner, material = chance.choice(["left", "right"]), evidence.materials[pair.id]
    orders = [("left", "right"), ("right", "left")]
    shown = {"blinding_seed": 0, "presented_order": orders[0], "material_digest": material}
    verdict = records.Verdict(
        pair_id=pair.id,
        spec_hash=verdict_hash(evidence.plan, judge, material, stub=False),
        run=RUN,
        judge={"id": judge.id, "model": judge.endpoint.name, "rubric_version": "1"},
        comparison={"left": pair.left.id, "right": pair.right.id} | shown,
        metrics={metric.id: winner for metric in judge.rubric.metrics},
        overall_preference=winner,
        presentations=[
            {"order": o, "overall": "AB"[o.index(winner)], "rationale": prose(chance, 30)} for o in orders
        ],
    )
    evidence.store.save_verdict(verdict)


def write_run(project, cells, verdicts):
    chance = random.Random(0)
    write_project(project, cells, verdicts, chance)
    evidence = Evidence(load_plan(project, project), RunStore.at(project / "runs", "large", "default"))
    for cell in evidence.plan.cells.values():
        write_cell(evidence.store, cell, chance)
    for judge in evidence.plan.judges:
        for pair in evidence.comparable_pairs:
            write_verdict(evidence, judge, pair, chance)


def write_labels(project, labels):
    """At the start of the queue. One in ten disagrees with the scorer."""
    chance = random.Random(0)
    evidence = Evidence(load_plan(project, project), RunStore.at(project / "runs", "large", "default"))
    marks = []
    for cell in islice(queue_of(evidence), labels):
        is_right = (evidence.output_of(cell).outcome.status == "pass") == (chance.random() < 0.9)
        marks.append(Mark(cell.id, evidence.answers[cell.id], "right" if is_right else "wrong"))
    save_marks(evidence, records.LabelRater(id="made-up"), marks)


def time_reduce(project):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-m", "evals_dagster", "reduce", "."]
    started, used = time.perf_counter(), cpu()
    subprocess.run(command, cwd=project, check=True, stdout=subprocess.DEVNULL)
    return {"evals reduce": time.perf_counter() - started, "evals reduce, CPU": cpu() - used}


def time_page(browser, report):
    page, seconds = browser.new_page(), {}
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def lap(name, action):
        started = time.perf_counter()
        action()
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
        seconds[name] = time.perf_counter() - started

    lap("open the report", lambda: (page.goto(report.as_uri()), page.wait_for_selector("#list tbody tr")))
    metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    seconds["open the report, CPU of its thread"] = metrics["TaskDuration"]
    lap("open the first cell", lambda: (page.click("#grid td a"), page.wait_for_selector("dialog pre")))
    page.keyboard.press("Escape")
    lap("search every transcript", lambda: page.fill("#search", "refund was sent late"))
    page.close()
    return seconds


def print_medians(rounds):
    for name in rounds[0]:
        times = [each[name] for each in rounds]
        print(
            f"{name}: {statistics.median(times):.2f} s (from {min(times):.2f} to {max(times):.2f})",
            flush=True,
        )


def main():
    from playwright.sync_api import sync_playwright

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=20_000)
    parser.add_argument("--verdicts", type=int, default=2_000)
    parser.add_argument("--labels", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="Build the run here, or use the one that is here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        project = (options.keep or Path(scratch)).absolute()
        if not (project / "runs").exists():
            project.mkdir(parents=True, exist_ok=True)
            write_run(project, options.cells, options.verdicts)
        if options.labels:
            write_labels(project, options.labels)
        print_medians([time_reduce(project) for _ in range(options.rounds)])
        report = project / "runs/large/default/report.html"
        counts = json.loads(report.with_name("results.json").read_text())["counts"]
        stored, megabytes = counts["passed"] + counts["failed"], report.stat().st_size / 1e6
        print(f"report.html: {megabytes:.1f} MB for {stored:,} cells and {counts['verdicts']:,} verdicts")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-gpu"]
            )
            print_medians([time_page(browser, report) for _ in range(options.rounds)])


if __name__ == "__main__":
    main()
