"""What Dagster's record of each result shows."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import dagster as dg
from pydantic_core import from_json

from evals_dagster.assets.outline import Outline
from evals_dagster.engine.events import SKIPPED, Checked, Stage, StageStarted
from evals_dagster.project import REPORTS_VARIABLE
from evals_dagster.records import Usage
from evals_dagster.spec.addresses import cell_path, run_path
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.journal import TRANSCRIPT
from evals_dagster.store.run_store import OUTPUT, RunStore

VIEW_PATH = "/evals/view"
"""Under this path `evals ui` forwards to the view, so that a record need hold neither its port nor its token."""

_QUESTION_CHARACTERS, _ANSWER_CHARACTERS = 500, 1000
_TRANSCRIPT_BYTES = 32_000
Metadata = Mapping[str, Any]


def of_partition(
    outline: Outline, store: RunStore, started: StageStarted, key: str, version: str
) -> Metadata | None:
    """None if another command has meanwhile withdrawn the result."""
    if version == SKIPPED:
        return {"status": "skipped", "why": "The stopping rule did not need it."}
    if started.stage == "cell_outputs":
        return _of_cell(outline, store, key)
    if started.stage == "cell_bundles":
        return _of_bundle(store, key, started.facts.get(key, {}))
    if started.stage == "verdicts":
        return _of_verdicts(outline, store, key)
    return started.facts.get(key, {"raters": 0, "stub": False})


def of_whole(outline: Outline, store: RunStore, stage: Stage, facts: Metadata) -> Metadata:
    if stage == "run_manifest":
        return facts
    return {
        "answer": facts["answer"],
        "open_report": report_link(outline.id, store.run_id),
        "open_run": view_link(run_path(outline.id, store.run_id)),
        "report": dg.MetadataValue.md((store.published.report("report.md") or b"").decode(errors="replace")),
        "report_html": dg.MetadataValue.path(store.published.page),
        **{name: fact for name, fact in facts.items() if name != "headline"},
    }


def of_check(check: Checked) -> Metadata:
    metadata = {"summary": check.summary, **check.details}
    if "comparison" in metadata:
        metadata["comparison"] = dg.MetadataValue.md(metadata["comparison"])
    return metadata


def report_link(experiment_id: str, run_id: str) -> dg.UrlMetadataValue | None:
    served = os.environ.get(REPORTS_VARIABLE)
    return dg.MetadataValue.url(f"{served}/{quote(experiment_id, safe='')}/{run_id}") if served else None


def view_link(path: str) -> dg.UrlMetadataValue:
    return dg.MetadataValue.url(VIEW_PATH + path)


def _of_cell(outline: Outline, store: RunStore, cell_id: str) -> Metadata | None:
    if (result := store.result(cell_id)) is None:
        return None
    session, scores = result.execution.session, result.outcome.scores
    answer = store.preview(cell_id, OUTPUT, 4 * _ANSWER_CHARACTERS + 4)  # A character has up to four bytes.
    return {
        # As text: rendered Markdown would fetch whatever image a model named.
        "question": _excerpt(_question(store, cell_id), _QUESTION_CHARACTERS),
        "answer": _excerpt(answer, _ANSWER_CHARACTERS),
        "status": result.status_word,
        "open_cell": view_link(cell_path(outline.id, store.run_id, cell_id)),
        "passed": {"pass": 1, "fail": 0}.get(result.outcome.status),
        **{f"score/{name}": float(score.value) for name, score in scores.items()},
        # The asset's overview shows its newest cell's record, where a plain "cost" would pass for a total.
        "cell_tokens": session.usage.total_tokens,
        "cell_cost_usd": session.cost_usd,
        "cell_seconds": session.wall_clock_seconds and float(session.wall_clock_seconds),
        "model": f"{result.variant.provider}/{result.variant.requested_model}",
        "stub": result.run.stub,
        "spec_hash": result.spec_hash,
        "image_digest": result.container.digest,
        "output_digest": result.output_digest,
        "made_by_run": result.run.dagster_run_id and dg.MetadataValue.dagster_run(result.run.dagster_run_id),
    }


def _question(store: RunStore, cell_id: str) -> str | None:
    """The prompt of the cell's first call. Only the start of its transcript is read, however long that is."""
    start = store.preview(cell_id, TRANSCRIPT, _TRANSCRIPT_BYTES) or ""
    for line in start.split("\n"):
        with suppress(ValueError, KeyError, TypeError):
            return str(from_json(line, allow_partial="trailing-strings")["prompt"]).replace("\0", "")
    return None


def _excerpt(text: str | None, characters: int) -> str | None:
    if text is None or len(text) <= characters:
        return text
    return f"{text[:characters]}\N{HORIZONTAL ELLIPSIS} [cut here; open_cell shows all of it]"


def _of_bundle(store: RunStore, cell_id: str, facts: Metadata) -> Metadata | None:
    if (data := store.published.cell_bundle(cell_id)) is None:
        return None
    return {"digest": digest_bytes(data), "bytes": len(data), "stub": False, **facts}


def _of_verdicts(outline: Outline, store: RunStore, pair_id: str) -> Metadata | None:
    if not outline.judges:
        return {"judges": 0}
    if not (verdicts := [found for judge in outline.judges if (found := store.verdict(judge, pair_id))]):
        return None
    compared = verdicts[0].comparison
    metadata: dict[str, Any] = {
        "left": compared.left,
        "right": compared.right,
        "material_digest": compared.material_digest,
        "tokens": Usage.sum(verdict.usage for verdict in verdicts).total_tokens,
        "stub": any(verdict.run.stub for verdict in verdicts),
    }
    for verdict in verdicts:
        metadata[f"{verdict.judge.id}/overall"] = verdict.overall_preference or "invalid"
        metadata[f"{verdict.judge.id}/model"] = verdict.judge.model
        metadata[f"{verdict.judge.id}/spec_hash"] = verdict.spec_hash
        metadata[f"{verdict.judge.id}/rationale"] = verdict.rationale[:1000].replace("\0", "")
    return metadata
