"""Scores a reply against an expected value, in process."""

import json
import re
import unicodedata
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, ValidationInfo, field_validator

from evals_dagster.errors import UsageError
from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.comparison import compared
from evals_dagster.scorers.extraction import json_in
from evals_dagster.scorers.feedback import RIGHT, WRONG, unfinished
from evals_dagster.scorers.patterns import SEARCH_SECONDS, find, pattern_problem
from evals_dagster.scorers.superseded import match_v1
from evals_dagster.spec.fields import Keyword, as_json
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Task

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2011\u2013\u2014\u2212", "'''\"\"-----")
# A letter of a script that puts spaces between words. Korean attaches its particles to them.
_SPACED = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]]"
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
"""Most of a dataset's are, and need no more reading while it loads."""


class Match(ScorerType):
    """The reply equals `expected`, holds it, begins with it, matches it within 1 s, or has it as its number or JSON."""

    version = 3
    oldest_version = 1

    type: Annotated[Literal["exact", "contains", "starts_with", "regex", "number", "json"], Keyword] = "exact"
    expected: JsonValue = Field(description="Text, or a list of which any passes. For `json`, the structure.")
    ignore_case: bool = Field(False, description="For all but number and json.")
    whole_words: bool = Field(False, description='So that "no" is not found in "know", nor 8 in 18.')
    verbatim: bool = Field(
        False, description="Compare the reply as it is: white space, typography and fences count."
    )
    tolerance: float = Field(0, ge=0, description="For number: the largest absolute difference that passes.")

    @field_validator("expected", mode="before")
    @classmethod
    def _keeps_scalars_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        def text(scalar: Any) -> Any:
            if isinstance(scalar, dict | list):
                return as_json(scalar)
            return str(scalar) if isinstance(scalar, str) else json.dumps(scalar)

        return (
            [*map(text, value)]
            if isinstance(value, list) and info.data.get("type") != "json"
            else text(value)
        )

    @property
    def _alternatives(self) -> list[str]:
        many = isinstance(self.expected, list) and self.type != "json"
        values: Any = self.expected if many else [self.expected]
        return [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values]

    def settings(self) -> dict[str, JsonValue]:
        return {"match": self.type, **super().settings()}

    def read_files(self, task: Task, directory: Path) -> Tree:
        if problem := self._problem():
            raise UsageError(problem)
        return NO_FILES

    def describe(self) -> str:
        return "\nor\n".join(self._alternatives)

    async def score(self, answer: Answer, grading: Grading) -> Check:
        self.read_files(grading.task, Path())  # A bundle's settings are a stranger's.
        reply, version = answer.text if self.verbatim else answer.text.strip(), grading.scorer.version
        if self.type == "number" and version > 1:
            return self._score_number(reply, version)
        read = json_in(reply, lenient=version > 1) if self.type == "json" and not self.verbatim else reply
        return compared(self._check(read, version) if reply else WRONG, read, self._alternatives)

    def _score_number(self, reply: str, version: int) -> Check:
        # Their patterns are slow to compile, and no other type needs them.
        from evals_dagster.scorers.final_answer import AnswerTooLong
        from evals_dagster.scorers.numbers import final_number, last_readings, number_named

        try:
            read, readings = final_number(reply) if version > 2 else ("", last_readings(reply))
        except AnswerTooLong as error:
            return unfinished(str(error))
        targets = [number_named(expected) or 0 for expected in self._alternatives]
        slack = Fraction(str(self.tolerance))
        is_near = any(abs(reading - target) <= slack for reading in readings for target in targets)
        return compared(RIGHT if is_near else WRONG, read, self._alternatives)

    def _check(self, reply: str, version: int) -> Check:
        otherwise = WRONG
        for expected in self._alternatives:
            try:
                if version == 1 and self.type != "json":
                    return RIGHT if match_v1.matches(self.settings(), reply) else WRONG
                if self._matches(expected, reply):
                    return RIGHT
            except TimeoutError:
                otherwise = unfinished(f"The search took over {SEARCH_SECONDS} s, and was stopped.")
        return otherwise

    def _matches(self, expected: str, reply: str) -> bool:
        if self.type == "json":
            try:
                return bool(_parse_json(reply) == _parse_json(expected))
            except (ValueError, RecursionError, InvalidOperation):
                return False
        if self.type == "regex" and self.verbatim:
            return bool(find(expected, reply, self.ignore_case))
        if self.type == "regex":
            pattern = unicodedata.normalize("NFC", expected)
            return any(
                find(pattern, form, self.ignore_case) for form in dict.fromkeys([reply, one_form(reply)])
            )
        if self.ignore_case:
            fold = str.lower if self.verbatim else str.casefold
            reply, expected = fold(reply), fold(expected)
        if not self.verbatim:
            reply, expected = one_form(reply), one_form(expected.strip())
        if self.type == "exact":
            return expected == reply
        if self.type == "starts_with":
            return reply.startswith(expected) and (
                not self.whole_words or bool(find(_whole(expected, r"\A"), reply))
            )
        return expected in reply and (not self.whole_words or bool(find(_whole(expected), reply)))

    def _problem(self) -> str | None:
        """Why no reply could be fairly matched against these settings, if that is so."""
        if self.tolerance and self.type != "number":
            return "tolerance applies only to type number; remove it"
        if self.whole_words and self.type not in ("contains", "starts_with"):
            return "whole_words applies only to type contains and starts_with; remove it"
        if self.verbatim and self.type == "number":
            return "verbatim does not apply to type number; use type exact"
        if self.ignore_case and self.type in ("number", "json"):
            return f"ignore_case does not apply to type {self.type}; remove it"
        values = self.expected if isinstance(self.expected, list) else [self.expected]
        if self.type != "json" and not all(isinstance(value, str) for value in values):
            return "only type json takes a mapping, or lists in a list; put the value in quotes"
        return next(filter(None, map(self._problem_with, self._alternatives or [""])), None)

    def _problem_with(self, expected: str) -> str | None:
        if not (expected if self.verbatim else expected.strip()):
            return "the expected value is empty; give one"
        if self.type == "number" and not _PLAIN_NUMBER.fullmatch(expected):
            from evals_dagster.scorers.numbers import number_named

            if number_named(expected) is None:
                return f"{expected[:60]!r} is not a number; write it like -1234.5, or use type exact or math"
        if self.type == "json":
            try:
                _parse_json(expected)
            except (ValueError, RecursionError, InvalidOperation) as error:
                return f"{expected[:60]!r} is not JSON ({error}); mend it, or use type exact"
        return pattern_problem(expected) if self.type == "regex" else None


def one_form(text: str) -> str:
    """Without the differences of width, composition and typography. A superscript is no plain digit."""
    if text.isascii():
        return text
    plain = re.sub(r"[^²³¹¼-¾\u2070-\u209f⅐-⅞]+", lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return plain.translate(_TYPOGRAPHY)


def _whole(words: str, anchor: str = "") -> str:
    """No letter runs on at either end, and no number goes on past a point or a comma."""
    unspaced = rf"[\w--{_SPACED}]"
    start = rf"(?:(?={unspaced})|(?<!{_SPACED}))(?!(?<=\d[.,])\d)"
    end = rf"(?:(?<={unspaced})|(?!{_SPACED}))(?!(?<=\d)[.,]\d)"
    return f"(?V1){anchor}{start}{re.escape(words)}{end}"


def _parse_json(text: str) -> Any:
    def number(digits: str) -> tuple[Decimal]:
        return (Decimal(digits),)  # Wrapped, since Python holds that 1 equals true.

    return json.loads(text, parse_int=number, parse_float=number)
