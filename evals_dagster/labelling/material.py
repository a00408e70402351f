"""What a rater is shown of one answer: neither its variant nor its grade."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from evals_dagster.judging.material import answer_parts, instruction_of, masker_for, source_of
from evals_dagster.kinds.viewing import data_in_view, views_of
from evals_dagster.records.transcript import AttemptStep
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.names import RECORDED_SCORES
from evals_dagster.spec.task import Answer, Task
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import answer_digest
from evals_dagster.views.blocks import Code, Conversation, Diff, Text, View, blind, reworded
from evals_dagster.views.patches import readable
from evals_dagster.views.text import common_length, shortened, text_of

SHOWN_CHARACTERS = 200_000
_UNFINISHED = {
    "empty": "The model gave no answer.",
    "timeout": "The attempt ran out of time, which counts as wrong.",
    "budget_exhausted": "The attempt reached one of its limits, which counts as wrong.",
    "error": "The attempt ended in an error, which counts as wrong.",
}


@dataclass(frozen=True)
class AnswerMaterial:
    digest: str
    instruction: View
    source: View
    """The task's input, its attachments, and what its kind shows of it."""
    answer: Mapping[str, View]
    """Its parts by name, as in `judging.material.PART_TITLES`."""
    guidance: View
    """What the task's author expects, which is the same for every variant. It may be wrong."""
    notices: list[str]


def material_of(evidence: Evidence, cell: Cell) -> AnswerMaterial | None:
    """None if the cell has no answer to label."""
    result, task = evidence.output_of(cell), cell.task
    if result is None or result.outcome.status == "invalid":
        return None
    mask = masker_for(evidence.plan, {cell: result})
    (view,) = map(blind, views_of(evidence.store, [(task, result)]))
    own = [block for block in view if not block.of_task]
    parts = _parts(evidence, cell, evidence.store.answer(result), own)
    masked = [reworded(part, mask) for part in parts.values()]
    whole = [instruction_of(task), source_of(task, view), _guidance(task), *masked]
    lengths = [len(text_of(each)) for each in whole]
    is_cut = sum(lengths) > SHOWN_CHARACTERS
    room = common_length(lengths, SHOWN_CHARACTERS)
    instruction, source, guidance, *answer = (shortened(each, room) if is_cut else each for each in whole)
    notices = []
    if result.run.stub:
        notices.append("This is a stub's answer, so the label is marked as stub.")
    if unfinished := _UNFINISHED.get(result.execution.agent_status):
        notices.append(unfinished)
    if mask.count:
        notices.append(
            "[masked] stands for the name of a model or vendor. Do not count it against the answer."
        )
    if is_cut:
        notices.append("Long texts were cut. Do not count a cut against the answer.")
    return AnswerMaterial(
        digest=answer_digest(result),
        instruction=instruction,
        source=source,
        answer=dict(zip(parts, answer, strict=True)),
        guidance=guidance,
        notices=notices,
    )


def _parts(evidence: Evidence, cell: Cell, answer: Answer, view: View) -> dict[str, View]:
    """What a judge would get, and whatever more the scorers went by."""
    task = cell.task
    parts = answer_parts(task, answer, view, ["output", "diff"])
    if task.scenario:  # The answer is the state of a container, of which a diff shows only a part.
        return {"steps": _steps(evidence, cell, answer), **parts}
    hidden = {RECORDED_SCORES, *data_in_view(task), *(scorer.name for scorer in task.all_scorers)}
    data = {key: value for key, value in answer.data.items() if key not in hidden}
    if data and task.graders and not view:
        parts["data"] = [Code(json.dumps(data, indent=2, ensure_ascii=False), "json")]
    return parts


def _steps(evidence: Evidence, cell: Cell, answer: Answer) -> View:
    """Of the attempt that was handed in, without the tools' names, which would tell the runner."""
    attempts = [step.reply for step in evidence.store.transcript(cell.id) if isinstance(step, AttemptStep)]
    reply = next((each for each in reversed(attempts) if each.answer == answer), None)
    turns = Conversation.of(reply.messages if reply else []).items
    return blind([Conversation([turn._replace(tool="") for turn in turns if turn.kind != "user"])])


def _guidance(task: Task) -> View:
    shown: list[Text | Diff] = []
    if expected := task.expected:
        shown.append(Text(expected, title="Expected answer"))
    if task.reference and task.reference.patch:
        shown.append(Diff(readable(task.reference.patch), title="One right change"))
    graded = (scorer for scorer in task.all_scorers if scorer.required and scorer.models)
    for scorer in graded:
        if criteria := scorer.settings.get("criteria"):
            shown.append(Text(str(criteria), title="Must not hold" if scorer.negate else "Criteria"))
    return shown
