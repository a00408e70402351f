"""The kind `transcription`: its keys, and the task that they resolve to."""

from dataclasses import replace
from pathlib import Path

from pydantic import Field

from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import TaskKind, reading
from evals_dagster.kinds.speech.files import read_recording, read_reference, read_unscored
from evals_dagster.kinds.speech.scorers import REFERENCE, ErrorRate, Normalization, Rate, RealTimeFactor
from evals_dagster.kinds.speech.transcripts import Segment, as_json
from evals_dagster.kinds.speech.view import view
from evals_dagster.scorers.base import ScorerType
from evals_dagster.spec.fields import Name
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Scorer, Task, TaskSpec

_FOR_WORDS = "Transcribe the recording word for word. Reply with the transcript alone."
_FOR_SPEAKERS = (
    "Transcribe the recording word for word, and tell its speakers apart. Reply with JSON alone, as "
    '{"segments": [{"speaker": "A", "start": 0.0, "end": 2.5, "text": "..."}]}, with times in seconds. '
    "Where people speak at once, give each a segment."
)
_LACKING = {"wer": "words", "cpwer": "words by named speakers", "der": "named speakers with times"}


class TranscriptionSpec(TaskSpec):
    prompt: str = Field("", description="For a chat model or a program. Default: it asks for what is scored.")
    audio: Name = Field(description="The recording.")
    transcript: Name = Field(description="What it holds: a .txt, .rttm, .stm, .srt, .vtt or .json file.")
    normalize: Normalization = Field(
        "basic", description="Whisper's rules for any language or for English, applied to both sides."
    )
    collar: float = Field(
        0,
        ge=0,
        le=60,
        description="The seconds around a turn's boundary that `der` skips. NIST's 0.25 is 0.5 here.",
    )
    max_error: dict[Rate, float] = Field(
        {}, description="Such as {wer: 0.2}: a cell passes up to these. Without it, tasks are only measured."
    )


class Transcription(TaskKind):
    spec = TranscriptionSpec
    needs_extra = "audio"
    view = staticmethod(view)

    def resolve(self, spec: TranscriptionSpec, task: Task, directory: Path) -> Task:
        audio = directory / spec.audio
        with reading("audio"):
            recording, seconds = read_recording(audio)
        with reading("transcript"):
            segments = read_reference(directory / spec.transcript, audio.stem)
        unscored = read_unscored(directory / spec.transcript, segments)
        rates, reference = _rates_for(segments), as_json(segments)
        for name in spec.max_error.keys() - rates:
            raise UsageError(f"max_error.{name}: it needs {_LACKING[name]}, which {spec.transcript} lacks")
        files = Tree.of({REFERENCE: reference.encode()})

        def scorer(rule: ScorerType, name: str, files: Tree, *, required: bool = False) -> Scorer:
            return replace(rule.bound(task, files), name=name, required=required)

        def rule(name: Rate, most: float | None = None) -> ErrorRate:
            if name == "der":
                return ErrorRate(type=name, collar=spec.collar, unscored=unscored, max=most)
            return ErrorRate(type=name, normalize=spec.normalize, unscored=unscored, max=most)

        limits = (scorer(rule(k, v), f"max_{k}", files, required=True) for k, v in spec.max_error.items())
        return task.replace(
            instruction=task.instruction or (_FOR_WORDS if rates == ["wer"] else _FOR_SPEAKERS),
            attachments=Tree({audio.name: recording}),
            scorers=(
                *(scorer(rule(name), name, files) for name in rates),
                scorer(RealTimeFactor(type="rtf", seconds=seconds), "rtf", NO_FILES),
                *limits,
            ),
        )

    def for_proof(self, task: Task) -> Task:
        """Without `max_error`, the reference must have no error, and a wrong answer some."""
        transcript = task.scorers[0].files.files[REFERENCE].data.decode()
        scorers = (replace(each, required=each.type != "rtf") for each in task.scorers)
        return task.replace(
            scorers=task.scorers if task.is_scored else tuple(scorers),
            reference=task.reference or Answer(transcript),
            wrong=task.wrong or (Answer("Thanks for watching!"),),
        )


def _rates_for(segments: list[Segment]) -> list[Rate]:
    has_words, has_speakers = any(each.text for each in segments), any(each.speaker for each in segments)
    allowed: dict[Rate, bool] = {
        "wer": has_words or not has_speakers,
        "cpwer": has_words and has_speakers,
        "der": has_speakers and all(each.span for each in segments),
    }
    return [name for name, allows in allowed.items() if allows]


KIND = Transcription()
