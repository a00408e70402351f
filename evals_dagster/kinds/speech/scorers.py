"""The scorers of the kind `transcription`: its error rates, and the real-time factor."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.functions.limited import LimitedFunction
from evals_dagster.kinds.speech.transcripts import VERSION
from evals_dagster.records import Check, Measure
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.spec.fields import Keyword
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Task

REFERENCE = "reference.json"
Rate = Literal["wer", "cpwer", "der"]
Normalization = Annotated[Literal["basic", "english", "none"], Keyword]

_NORMALIZATIONS = {
    "basic": "lower case, without punctuation or words in brackets",
    "english": "as basic, without fillers, and with one spelling of numbers, contractions and British words",
    "none": "case and punctuation count",
}
_WORKER = LimitedFunction(f"{__package__}.alignment:count_errors")


class _OfTheKind(ScorerType):
    def read_files(self, task: Task, directory: Path) -> Tree:
        raise UsageError(
            "a task of kind transcription always has this scorer; remove this entry, and set `max_error`"
        )


class ErrorRate(_OfTheKind):
    version = VERSION
    oldest_version = 1
    needs_extra = "audio"

    type: Annotated[Rate, Keyword]
    normalize: Normalization = "basic"
    collar: float = 0
    unscored: list[tuple[float, float]] = Field([], description="The times in which an answer is ignored.")
    max: float | None = Field(
        None, description="If set, it passes or fails, and leaves measuring to another."
    )

    def describe(self) -> str:
        return "" if self.max is None else f"{self.type} is at most {self.max:g}."

    def method(self) -> str:
        if self.max is not None:
            return ""
        if self.type == "der":
            collar = f"Collar: {self.collar:g} s"
            if self.collar:
                collar += f", or {self.collar / 2:g} s each side of a boundary"
            return f"Diarization error rate, by pyannote.metrics. {collar}. Overlapping speech is scored."
        name = (
            "Word error rate, by jiwer"
            if self.type == "wer"
            else "Speaker-attributed word error rate, by MeetEval"
        )
        return f"{name}. Normalization: {self.normalize} ({_NORMALIZATIONS[self.normalize]})."

    async def score(self, answer: Answer, grading: Grading) -> Check:
        found = await self._count(answer, grading)
        total, errors = found["total"], found["errors"]
        # With nothing to get right, the rate is the count of errors itself, as in jiwer.
        rate = round(sum(errors.values()), 6) / (total or 1)
        unit = "s of speech" if self.type == "der" else "words"
        told = ", ".join(f"{round(size, 2):,g} {name.replace('_', ' ')}" for name, size in errors.items())
        output = f"{self.type} is {rate:.1%}. Of {round(total, 2):,g} {unit}: {told}."
        if found["fault"]:
            output = f"The answer counts as empty, since it cannot be read: {found['fault']}.\n{output}"
        if self.max is not None:
            return Check(passed=rate <= self.max, score=rate <= self.max, output=output)
        metrics: dict[str, Measure] = {self.type: Measure(value=rate, better="lower", weight=total)}
        if self.type == "der":  # No part has a direction: silence has no false alarm and no confusion.
            metrics |= {f"der_{k}": Measure(value=v / (total or 1), weight=total) for k, v in errors.items()}
        return Check(
            passed=rate == 0,
            score=max(1 - rate, 0),
            output=output,
            metrics=metrics,
            files={f"{self.type}.json": json.dumps(found["detail"], ensure_ascii=False).encode()},
        )

    async def _count(self, answer: Answer, grading: Grading) -> dict[str, Any]:
        reference, seconds = grading.scorer.files.files[REFERENCE], grading.task.check_timeout_seconds
        expected = reference.data.decode()

        async def count(text: str, segments: object = None) -> Any:
            return await _WORKER.call(
                seconds,
                self.type,
                expected,
                text,
                segments,
                self.normalize,
                self.collar,
                grading.scorer.version,
                self.unscored,
            )

        if found := await count(answer.text, answer.data.get("segments")):
            return dict(found)
        too_costly = f"{self.type} took over {seconds:g} s of processor time, or 2 GB"
        # If a perfect answer can be counted within the limits, this one is to blame.
        if await count(expected) and (found := await count("")):
            return {**found, "fault": too_costly}
        raise InfrastructureError(f"{too_costly}; raise check_timeout_seconds", cause="task_error")


class RealTimeFactor(_OfTheKind):
    scores_the_cell = True

    seconds: float = Field(gt=0, description="The recording's length.")

    def describe(self) -> str:
        return ""

    def method(self) -> str:
        return "Real-time factor: the seconds taken to answer, for each second of audio."

    async def score(self, answer: Answer, grading: Grading) -> Check:
        taken = grading.session.wall_clock_seconds if grading.session else 0
        if taken is None:
            return Check(passed=True, score=1, output="No time was recorded.")
        return Check(
            passed=True,
            score=1,
            output=f"It took {taken:g} s for {self.seconds:g} s of audio.",
            metrics={"rtf": Measure(value=taken / self.seconds, better="lower", weight=self.seconds)},
        )
