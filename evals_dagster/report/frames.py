"""A run as tables, for `evals query` and `load_frames`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from evals_dagster.analysis.measures import is_refusal, metrics_frame
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.votes import shown_lengths
from evals_dagster.planning.discovery import find_experiment
from evals_dagster.planning.loading import load_plan
from evals_dagster.project import Project
from evals_dagster.records import Grade, Preference, Verdict
from evals_dagster.records.explanations import Explanation
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.pairs import Pair
from evals_dagster.stats.records import Metric
from evals_dagster.stats.vote_records import Votes
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

if TYPE_CHECKING:
    import duckdb


def _columns(**names_by_type: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}


_CELL_COLUMNS = (
    _columns(string="cell_id task model thinking agent mode", Int64="repetition")
    | _columns(string="status", boolean="passed scored stub visible_pass")
    | _columns(string="failure_class agent_status error scores", Float64="cost_usd seconds")
    | _columns(Int64="tokens input_tokens output_tokens attempts calls retries tries")
    | _columns(boolean="prompt_truncated", string="runner spec_hash output diff")
    | _columns(boolean="refused", string="stop_reason metric_values groups data")
    | _columns(string="failure_cause", Int64="tool_errors redrawn")
    | _columns(string="prompt expected row read reason cause")
)
_FIGURE_COLUMNS = _columns(string="metric model thinking agent mode rater") | _columns(
    Float64="value low high least most", Int64="n", string="unit", boolean="stub"
)
_SUSPECT_COLUMNS = _columns(string="task why signs expected agreed cell_id remedy")
_EXPLANATION_COLUMNS = _columns(
    string="cell_id explained_by about finding description quote dropped", boolean="truncated", Int64="tokens"
)
_PAIR_COLUMNS = _columns(
    string="pair_id task axis left_level right_level left_cell right_cell overall metrics",
    Int64="repetition left_length right_length masked",
    boolean="truncated stub",
)
_VERDICT_COLUMNS = (
    _columns(string="judge judge_model")
    | _PAIR_COLUMNS
    | _columns(
        boolean="invalid",
        string="infrastructure_error first_pick second_pick rationale",
        Int64="tokens",
        Float64="cost_usd",
    )
)
_PREFERENCE_COLUMNS = _columns(string="rater") | _PAIR_COLUMNS | _columns(string="note recorded_at")
_LABEL_COLUMNS = (
    _columns(string="cell_id task model thinking agent mode", Int64="repetition")
    | _columns(string="rater rater_kind value note source", boolean="counted")
    | _columns(string="status", boolean="agrees stub", Int64="tokens")
    | _columns(string="recorded_at")
)


@dataclass(frozen=True, eq=False)
class Frames:
    """The tables of a run as pandas DataFrames. `evals query` reads the same tables, and `Run` describes each."""

    cells: pd.DataFrame
    verdicts: pd.DataFrame
    preferences: pd.DataFrame
    metrics: pd.DataFrame = field(default_factory=lambda: metrics_frame((), {}))
    figures: pd.DataFrame = field(default_factory=lambda: _frame((), _FIGURE_COLUMNS))
    suspects: pd.DataFrame = field(default_factory=lambda: _frame((), _SUSPECT_COLUMNS))
    explanations: pd.DataFrame = field(default_factory=lambda: _frame((), _EXPLANATION_COLUMNS))
    labels: pd.DataFrame = field(default_factory=lambda: _frame((), _LABEL_COLUMNS))

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """An in-memory DuckDB database of these tables. It downloads no extension and writes no temporary file."""
        import duckdb  # Slow to import, and no report needs it.

        settings = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
        database = duckdb.connect(config={"temp_directory": "", **dict.fromkeys(settings, False)})
        database.execute("SET enable_progress_bar = false")
        for name, frame in vars(self).items():
            database.register(name, frame)
        return database


def load_frames(experiment: str | Path, run_id: str = "default") -> Frames:
    """Reads a run's tables, as `Frames`. `experiment` is an experiment's file, directory or id.

    Unlike `load_run`, it reads the experiment as it is now, so cells that an edit has made stale have no
    result.
    """
    project = Project.here()
    plan = load_plan(find_experiment(Path(experiment), project), project.directory, run_id=run_id)
    return frames_of(Evidence(plan, RunStore.at(project.runs, plan.id, run_id).existing()))


def frames_of(evidence: Evidence) -> Frames:
    plan, run, lengths = evidence.plan, Analysis.of(evidence), shown_lengths(evidence)
    groups = sorted({f"group_{name}" for task in plan.tasks for name in task.groups})
    rows = (_cell_row(run, cell) for cell in plan.cells.values())

    def pair_row(record: Verdict | Preference) -> dict[str, object]:
        pair = plan.pairs[record.pair_id]
        return _pair_row(pair, record) | lengths(pair)

    preferences = sorted(evidence.preferences, key=lambda given: (given.rater.id, given.pair_id))
    return Frames(
        _frame(rows, _CELL_COLUMNS | dict.fromkeys(groups, "string")),
        _frame((pair_row(given) | _verdict_row(given) for given in evidence.verdicts), _VERDICT_COLUMNS),
        _frame((pair_row(given) | _preference_row(given) for given in preferences), _PREFERENCE_COLUMNS),
        metrics_frame(evidence.results.values(), run.sample.metrics),
        _frame(_figure_rows(run), _FIGURE_COLUMNS),
        labels=_frame(_label_rows(run), _LABEL_COLUMNS),
        explanations=_frame(map(_explanation_row, evidence.explanations), _EXPLANATION_COLUMNS),
        suspects=_frame(
            (vars(each) | {"signs": json.dumps(each.signs)} for each in run.suspects), _SUSPECT_COLUMNS
        ),
    )


def frames_of_runs(runs: Iterable[Evidence]) -> Frames:
    """Each table has first the run's id, and when its last cell ended, in UTC."""
    tables = defaultdict(list)
    for run in runs:
        ended = max((result.run.finished_at for result in run.outputs.values()), default=None)
        for name, frame in vars(frames_of(run)).items():
            for column, value, kind in (
                ("run_at", ended and ended.removesuffix("Z"), "datetime64[ms]"),
                ("run_id", run.store.run_id, "string"),
            ):
                frame.insert(0, column, pd.Series(value, frame.index, kind))
            tables[name].append(frame)
    return Frames(**{name: pd.concat(frames, ignore_index=True) for name, frames in tables.items()})


def _label_rows(run: Analysis) -> Iterator[dict[str, object]]:
    evidence, sampled = run.evidence, run.sample.labels.counted.values() if run.sample.labels else ()
    counted = {(label.cell_id, label.rater.key) for each in sampled for label in each.labels}
    for label in evidence.labels:
        cell, status = evidence.plan.cells[label.cell_id], evidence.status_of(label.cell_id)
        is_comparable = label.passed is not None and status in ("pass", "fail")
        yield {
            **label.model_dump(include={"cell_id", "value", "note", "source", "stub", "recorded_at"}),
            **{str(axis): level for axis, level in cell.variant.levels.items()},
            "task": cell.task.id,
            "repetition": cell.repetition,
            "rater": label.rater.id,
            "rater_kind": label.rater.kind,
            "counted": (label.cell_id, label.rater.key) in counted,
            "status": status,
            "agrees": label.passed == (status == "pass") if is_comparable else None,
            "tokens": label.usage.total_tokens if label.usage else None,
        }


def _figure_rows(run: Analysis) -> Iterator[dict[str, object]]:
    def row(metric: str, value: float | None, found: Metric | Votes) -> dict[str, object]:
        (low, high), (least, most) = found.ci or (None, None), found.range_with_invalid or (value, value)
        ends = {"low": low, "high": high, "least": least, "most": most}
        return {
            "metric": metric,
            "value": value,
            **ends,
            "n": found.n,
            "unit": found.unit,
            "stub": run.sample.stub,
        }

    for entry in run.variants:
        figures = entry.figures | {"pass_rate": entry.scorer_rate}
        if entry.corrected:
            figures["corrected_pass_rate"] = entry.rate
        yield from (row(name, each.value, each) | entry.variant._asdict() for name, each in figures.items())
    for rate in run.win_rates:
        metric = "win_rate" if rate.metric == "overall" else f"win_rate.{rate.metric}"
        whose = {"rater": rate.rater, rate.axis: rate.level}
        yield row(metric, rate.win_rate, rate) | whose
        if rate.corrected:
            yield row(f"corrected_{metric}", rate.corrected.win_rate, rate.decisive) | whose


def error_of(result: Stored) -> str | None:
    return result.execution.infrastructure_error or result.execution.agent_error


def _frame(rows: Iterable[Mapping[str, object]], columns: Mapping[str, str]) -> pd.DataFrame:
    # As tuples, which take a quarter of the memory.
    listed = [tuple(map(row.get, columns)) for row in rows]
    values = zip(*listed, strict=True) if listed else [()] * len(columns)
    return pd.DataFrame(
        {name: pd.Series(list(each), dtype=columns[name]) for name, each in zip(columns, values, strict=True)}
    )


def _cell_row(run: Analysis, cell: Cell) -> dict[str, object]:
    evidence, metrics = run.evidence, run.sample.metrics.get(cell.id)
    status, scored = evidence.status_of(cell.id), cell.task.is_scored
    row: dict[str, object] = {
        "cell_id": cell.id,
        "task": cell.task.id,
        "repetition": cell.repetition,
        "status": status,
        "scored": scored,
        "passed": status == "pass" if scored and status in ("pass", "fail") else None,
        "stub": False,
        "prompt": cell.variant.prompt_for(cell.task),
        "expected": cell.task.expected,
        "row": json.dumps(cell.task.row, ensure_ascii=False) if cell.task.row else None,
        "groups": json.dumps(dict(cell.task.groups)),
        "metric_values": None
        if metrics is None
        else json.dumps({name: m.value for name, m in metrics.items()}),
        **{f"group_{name}": level for name, level in cell.task.groups.items()},
    }
    row.update(cell.variant.levels.items())
    if (result := evidence.outputs.get(cell.id)) is None:
        return row
    execution, session, answer = result.execution, result.execution.session, evidence.store.answer(result)
    if status != "ungraded":
        scores = {name: vars(score) for name, score in result.outcome.scores.items()}
        row |= {
            "visible_pass": result.outcome.visible_pass,
            "failure_class": result.outcome.failure_class,
            "scores": json.dumps(scores),
            "cause": failure.cause if (failure := run.failures.get(cell.id)) else None,
            **_scorers_words(evidence.store.grade(result)),
        }
        row["reason"] = error_of(result) or row.get("reason")
    return row | {
        "stub": result.run.stub,
        "agent_status": execution.agent_status,
        "error": error_of(result),
        "cost_usd": session.cost_usd,
        "seconds": session.wall_clock_seconds,
        "tokens": session.usage.total_tokens,
        "input_tokens": session.usage.input,
        "output_tokens": session.usage.output,
        "attempts": session.attempts,
        "calls": session.calls,
        "retries": session.retries,
        "tries": execution.tries,
        "prompt_truncated": session.prompt_truncated,
        "runner": result.variant.harness,
        "spec_hash": result.spec_hash,
        "refused": is_refusal(result),
        "stop_reason": session.stop_reason,
        "failure_cause": execution.failure_cause,
        "tool_errors": session.tool_errors,
        "redrawn": result.run.redrawn,
        "data": json.dumps(answer.data, ensure_ascii=False) if answer.data else None,
        "output": answer.text,
        "diff": None if answer.patch is None else answer.patch.decode(errors="replace"),
    }


def _scorers_words(grade: Grade | None) -> dict[str, str]:
    """`read` and `expected` are one scorer's: of those that give them, the first that failed the cell."""
    if grade is None:
        return {}
    failed = [each for each in grade.scorers if each.required and not each.check.passed]
    checks = [each.check for each in (*failed, *grade.scorers)]
    words = {}
    if compared := next((check for check in checks if check.read is not None), None):
        words = compared.model_dump(include={"read", "expected"})
    said = {each.name: each.check.reason or each.check.output for each in failed} or {
        each.name: each.check.reason for each in grade.scorers if each.check.reason
    }
    if said:
        words["reason"] = "\n".join(
            f"{name}: {text}" if len(grade.scorers) > 1 else text for name, text in said.items()
        )
    return words


def _explanation_row(given: Explanation) -> dict[str, object]:
    found = {"finding": given.finding.name, "description": given.finding.description} if given.finding else {}
    return {**vars(given), **found, "explained_by": given.model, "tokens": given.usage.total_tokens}


def _pair_row(pair: Pair, record: Verdict | Preference) -> dict[str, object]:
    return {
        "pair_id": record.pair_id,
        "task": pair.left.task.id,
        "repetition": pair.left.repetition,
        "axis": pair.axis,
        "left_level": pair.left.variant.levels[pair.axis],
        "right_level": pair.right.variant.levels[pair.axis],
        "left_cell": pair.left.id,
        "right_cell": pair.right.id,
        "overall": record.overall_preference,
        "metrics": json.dumps(record.metrics),
        "masked": record.comparison.masked,
        "truncated": record.comparison.truncated,
    }


def _verdict_row(verdict: Verdict) -> dict[str, object]:
    picks = [shown.overall for shown in verdict.presentations]
    return dict(zip(("first_pick", "second_pick"), picks, strict=False)) | {
        "judge": verdict.judge.id,
        "judge_model": verdict.judge.model,
        "stub": verdict.run.stub,
        "invalid": verdict.invalid,
        "infrastructure_error": verdict.infrastructure_error,
        "rationale": verdict.rationale,
        "tokens": verdict.usage.total_tokens,
        "cost_usd": verdict.cost_usd,
    }


def _preference_row(preference: Preference) -> dict[str, object]:
    return {
        "rater": preference.rater.id,
        "stub": preference.stub,
        "note": preference.note,
        "recorded_at": preference.recorded_at,
    }
