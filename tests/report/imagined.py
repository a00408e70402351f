"""Evidence made up in memory, for tests that need many results and no run."""

import json

from evals_dagster import records
from evals_dagster.report.reduction import reduce
from evals_dagster.report.writing import render_reports
from evals_dagster.stats.rules import RULES
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

RUN = records.RunInfo(
    id="default", harness_version="0", started_at="2026-01-01T00:00:00Z", finished_at="2026-01-01T00:00:01Z"
)


def matrix(project, tasks, models, agents=("default",), **keys):
    """The plan of `tasks` tasks, numbered by `number_of`, with models priced at $1 for 1,000 tokens."""
    project.dataset(tasks)
    project.models(
        models=[{"id": name, "price": {"input": 1000, "output": 1000}} for name in [*models, "arbiter"]]
    )
    for name in set(agents) - {"default"}:
        project.write(f"experiments/exp/{name}.md", name)
    given = {
        "model": [f"p/{name}" for name in models],
        "agent": list(agents),
        "repetitions": keys.pop("repetitions", 1),
    }
    project.experiment(given, agents={name: f"{name}.md" for name in agents if name != "default"}, **keys)
    return project.plan()


def number_of(cell):
    return int(cell.task.id.rpartition("-")[2]) - 1


def name_of(cell):
    return cell.variant.endpoint.name.removeprefix("p/")


def result_of(cell, status, tokens=100, seconds=1.0, metrics=None, scores=None, stub=False, **session):
    """`status` may be True or False, or `empty` for an agent that gave no answer."""
    word = {True: "pass", False: "fail", "empty": "fail"}.get(status, status)
    if scores is None:
        scores = {"check": {"value": word == "pass"}} if status in (True, False) else {}
    levels, usage = cell.variant.levels, records.Usage.of(output=tokens) if tokens else records.Usage()
    return records.Result(
        cell_id=cell.id,
        spec_hash="",
        generation_hash="",
        grading_hash=cell.grading_hash,
        output_digest="",
        run=RUN.model_copy(update={"stub": stub}),
        experiment={"id": "exp", "kind": "transform", "task_id": cell.task.id, "repetition": cell.repetition},
        variant={"harness": "api", "provider": "p", "requested_model": name_of(cell)} | levels,
        container={},
        execution={
            "agent_status": "empty" if status == "empty" else "completed",
            "session": {"usage": usage, "cost_usd": tokens and tokens / 1000, "wall_clock_seconds": seconds}
            | session,
        },
        outcome={
            "status": word,
            "scores": scores,
            "metrics": metrics or {},
            "scorer_versions": {each.name: each.version for each in cell.task.all_scorers},
        },
        artifacts={},
    )


def imagined(plan, outcome, vote=None, rules=RULES):
    """`outcome(cell)` is a status, the arguments of `result_of`, or None for a cell that is missing.

    `vote(pair)` is each judge's choice, or None for no verdict.
    """
    evidence = Evidence(plan, RunStore(plan.path.parent / "no-run"), rules=rules)
    given = {cell: outcome(cell) for cell in plan.cells.values()}
    vars(evidence)["entries"] = vars(evidence)["outputs"] = {
        cell.id: result_of(cell, **(said if isinstance(said, dict) else {"status": said}))
        for cell, said in given.items()
        if said is not None
    }
    vars(evidence)["verdicts"] = [
        records.Verdict(
            pair_id=pair.id,
            spec_hash="",
            run=RUN,
            judge={"id": judge.id, "model": judge.endpoint.name, "rubric_version": "1"},
            comparison={
                "left": pair.left.id,
                "right": pair.right.id,
                "blinding_seed": 0,
                "presented_order": ("left", "right"),
                "material_digest": "",
            },
            overall_preference=choice,
        )
        for judge in plan.judges
        for pair in evidence.comparable_pairs
        if vote and (choice := vote(pair))
    ]
    return evidence


def figures(plan, outcome, vote=None, **options):
    return json.loads(reduce(imagined(plan, outcome, vote, **options)).model_dump_json())


def page_of(plan, outcome, vote=None):
    """The address of report.html."""
    path = plan.path.with_name("report.html")
    path.write_bytes(render_reports(imagined(plan, outcome, vote))["report.html"])
    return path.as_uri()
