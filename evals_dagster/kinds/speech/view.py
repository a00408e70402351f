"""Shows a transcript: the recording, who spoke when, and the words against the reference's."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, cast

from evals_dagster.kinds.speech.scorers import REFERENCE
from evals_dagster.kinds.speech.transcripts import Segment, Unreadable, read, read_answer
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Task
from evals_dagster.views import blocks
from evals_dagster.views.text import clock

_NOBODY = "(none)"


def view(task: Task, answer: Answer, check_files: Tree) -> blocks.View:
    found = {name: json.loads(file.data) for name, file in check_files.files.items() if name in _DETAILS}
    try:
        given = read_answer(answer)
    except Unreadable:
        given = []
    # A system's way of naming speakers would give it away to a rater.
    speakers = dict.fromkeys(each.speaker for each in given)
    names = {name: f"Speaker {number}" for number, name in enumerate(speakers, start=1)}
    names |= {"": "Unnamed"} if "" in names else {}
    recordings = [blocks.Media(name, file, name) for name, file in task.attachments.files.items()]
    return [
        blocks.Audio(recordings, of_task=True),
        *_against_the_reference(task, given, names, found),
        *_as_given(task, answer, given, names),
    ]


_DETAILS = ("wer.json", "cpwer.json", "der.json")


def _against_the_reference(
    task: Task, given: list[Segment], names: Mapping[str, str], found: Mapping[str, Any]
) -> Iterator[blocks.Block]:
    if (matched := found.get("der.json")) is not None:
        expected = read(task.scorers[0].files.files[REFERENCE].data.decode(), "json")
        spans = [
            *(blocks.Span(f"Reference: {e.speaker}", e.speaker, *e.span, e.text) for e in expected if e.span),
            *(
                span._replace(lane=f"Answer: {span.lane}", label=matched.get(speaker, "unmatched"))
                for speaker, span in _spans(given, names)
            ),
        ]
        yield blocks.Timeline(
            spans, _seconds(task), title="Speakers, matched with the reference's", graded=True
        )
    if aligned := found.get("wer.json"):
        yield blocks.Words([blocks.Word(*run) for run in aligned], title="Words, as normalized")
    if pairs := found.get("cpwer.json"):
        rows = [
            (a or _NOBODY, names.get(b, _NOBODY), f"{words:,}", f"{wrong:,}") for a, b, words, wrong in pairs
        ]
        columns = ("In the reference", "In the answer", "Words", "Errors")
        yield blocks.Table(rows, columns, title="Words by speaker", graded=True)


def _as_given(
    task: Task, answer: Answer, given: list[Segment], names: Mapping[str, str]
) -> Iterator[blocks.Block]:
    if spans := [span for _, span in _spans(given, names)]:
        yield blocks.Timeline(spans, _seconds(task), title="Who spoke when")
    if not any(each.speaker or each.span for each in given):
        yield blocks.Text("\n".join(each.text for each in given) or answer.text, title="Transcript")
    elif rows := [(clock(e.span[0]) if e.span else "", names[e.speaker], e.text) for e in given if e.text]:
        yield blocks.Table(rows, ("From", "Speaker", "Words"), title="Transcript")


def _seconds(task: Task) -> float:
    """The recording's length, which its scorer of speed keeps."""
    return next(cast(float, scorer.settings["seconds"]) for scorer in task.scorers if scorer.type == "rtf")


def _spans(segments: list[Segment], names: Mapping[str, str]) -> Iterator[tuple[str, blocks.Span]]:
    for each in segments:
        if each.span and each.span[1] > (start := max(each.span[0], 0)):
            name = names[each.speaker]
            yield each.speaker, blocks.Span(name, name, start, each.span[1], each.text)
