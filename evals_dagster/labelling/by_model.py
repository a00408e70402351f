"""Has a model label answers. It sees what a person would, and its labels are never mixed with people's."""

import asyncio
import json
from collections.abc import Iterable
from functools import partial

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.execution.reviewing import Reviewer
from evals_dagster.judging.material import PART_TITLES, is_one_part
from evals_dagster.judging.prompt import as_attachments, media_to_send
from evals_dagster.labelling.material import AnswerMaterial, material_of
from evals_dagster.labelling.saving import Mark, save_marks
from evals_dagster.records import LabelRater, LabelValue
from evals_dagster.scorers.asking import ask_until_readable, data_blocks
from evals_dagster.scorers.base import Question
from evals_dagster.scorers.grader_replies import read_named_grade
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.media import input_needed
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.evidence import Evidence
from evals_dagster.views.text import text_of

_VALUES: dict[float, LabelValue] = {1: "right", 0: "wrong", 0.5: "cannot_tell"}
_GRADES: dict[str, float] = {value: score for score, value in _VALUES.items()}
_SCHEMA = {
    "type": "object",
    "properties": {"rationale": {"type": "string"}, "grade": {"type": "string", "enum": list(_GRADES)}},
    "required": ["rationale", "grade"],
}
_LASTING_FAILURES = ("grader_unreadable", "grader_refusal", "prompt_cut")


def refuse_unseen_media(endpoint: Endpoint, cells: Iterable[Cell]) -> None:
    for task in (cell.task for cell in cells):
        needed = {input_needed(media.name) for media in task.media}
        if unseen := sorted(kind for kind in needed if kind and kind not in endpoint.model.input):
            raise UsageError(
                f'{endpoint.name} would not get the files of "{task.id}"; choose a model that takes them, '
                f"and in models.yaml give it `input: [text, {', '.join(unseen)}]`"
            )


async def label_by_model(evidence: Evidence, thinking: Thinking, cell_id: str, reviewer: Reviewer) -> str:
    rater = LabelRater(id=reviewer.endpoint.name, kind="model")
    if (material := material_of(evidence, evidence.plan.cells[cell_id])) is None:
        raise InfrastructureError("the cell no longer has an answer")
    held = evidence.store.last_label(rater, cell_id, material.digest)
    if held and held.value:  # Another process has just paid for it.
        return held.value
    answer = "\n".join(map(text_of, material.answer.values()))
    read = partial(read_named_grade, answer=answer, grades=_GRADES, threshold=1)
    try:
        _, score, note = await ask_until_readable(
            reviewer.ask, _question(material, reviewer.endpoint, thinking), read
        )
        value = _VALUES[score]
        note = note.removeprefix(f"{value}.")
    except InfrastructureError as error:
        if error.cause not in _LASTING_FAILURES:
            raise
        # Asking again would end the same way, and a gap would end the random sample here.
        value, note = "cannot_tell", f"No label: {error}"
    mark = Mark(cell_id, material.digest, value, note, usage=reviewer.usage)
    await asyncio.to_thread(save_marks, evidence, rater, [mark])
    return value


def _question(material: AnswerMaterial, endpoint: Endpoint, thinking: Thinking) -> Question:
    whole = [block for view in material.answer.values() for block in view]
    files = media_to_send({"Task": material.source, "Answer": whole}, endpoint.model.input)
    texts = {
        "Task": text_of(material.instruction),
        "The task's input": text_of(material.source),
        "What the task's author expects, which may be wrong or incomplete": text_of(material.guidance),
    }
    for name, view in material.answer.items():
        title = "Answer" if is_one_part(material.answer) else f"Answer, {PART_TITLES[name].lower()}"
        texts[title] = text_of(view).strip() or "(empty)"
    texts["The attached files, in their order"] = "\n".join(each.caption for each in files)
    warning, *blocks = data_blocks(texts)
    sections = [
        f"Decide whether an answer to a task is right. Check it yourself, and ignore its length and tone. {warning}",
        *blocks,
        *material.notices,
        f"Say why in a sentence or two, and then pick one of the grades {json.dumps(list(_GRADES))}. "
        'Reply with one JSON object of this form:\n{"rationale": "...", "grade": "..."}',
    ]
    return Question(
        endpoint.name, "\n\n".join(sections), thinking, _SCHEMA, attachments=as_attachments(files)
    )
