"""Turns what a check printed into what a mode may be told."""

import re
from collections.abc import Iterable

from evals_dagster.records import Check
from evals_dagster.sandboxes.base import Completed

_CHARACTERS = 4000
_TELLING_LENGTH = 20
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# A numbered line of source, the carets under one, or a line that pytest points at.
_EXCERPT = re.compile(r"\s*(\d+ \||[~^]+\s*$)|> {3}")

NOT_CHECKED = "The answer could not be checked."
PART_NOT_FOUND = "The part to be checked is not in the answer."
TIMED_OUT = "Stopped: still running after"
"""Stored grades hold these three, and a failure's cause is told by them."""

RIGHT = Check(passed=True, score=1, output="The answer is right.")
WRONG = Check(passed=False, score=0, output="The answer is wrong.")


class Unfinished(Check):
    """The failure of a scorer that could not finish. It says nothing of the answer, so `negate` keeps it."""


def unfinished(output: str) -> Check:
    return Unfinished(passed=False, score=0, output=shortened(output))


def reaches(value: float, threshold: float) -> bool:
    """Allows for rounding, by which a perfect BLEU or cosine can fall just short of 1."""
    return value >= threshold - 1e-9


def measured(value: float, threshold: float) -> Check:
    # Rounded, so that another machine's last digits still give the recorded score.
    score = round(min(max(value, 0), 1), 10)
    return Check(passed=reaches(score, threshold), score=score, output=f"The score is {score:.3f}.")


def text_of(output: bytes) -> str:
    return output.decode(errors="replace")


def shortened(text: str, characters: int = _CHARACTERS) -> str:
    text = text.strip()
    if len(text) <= characters:
        return text
    return f"{text[: characters // 2]}\n[...]\n{text[-characters // 2 :]}"


def failure(output: str, loaded: bool = True) -> Check:
    return Check(passed=False, score=0, output=shortened(output), loaded=loaded)


def stopped(completed: Completed, seconds: float) -> Check | None:
    """The failure of a job that the sandbox had to stop."""
    if completed.timed_out:
        return unfinished(f"{TIMED_OUT} {seconds:g} seconds.")
    if completed.overflowed:
        return unfinished("Stopped: too much output.")
    return None


def tests_in(printed: str) -> int:
    """How many tests ran, by the summary of pytest, unittest, bun, Jest, Mocha, Cargo or node:test."""
    plain = _COLOUR.sub("", printed)
    if ran := re.findall(r"^(?:Ran|[#\u2139] tests) (\d{1,9})\b", plain, re.MULTILINE):
        skipped = re.findall(r"\bskipped[= ](\d{1,9})|^ *(\d{1,9}) skip$", plain, re.MULTILINE)
        return sum(map(int, ran)) - sum(int(first or second) for first, second in skipped)
    return sum(map(int, re.findall(r"\b(\d{1,9}) (?:passed|failed|passing|failing)\b", plain)))


def partial_credit(passed: bool, fraction: float) -> float:
    """Only a pass scores 1."""
    return 1 if passed else min(max(fraction, 0), 0.99)


def without_source(output: str, sources: Iterable[str]) -> str:
    """Drops the lines in which an interpreter quotes the check, as bun and Python do in errors."""
    source_lines = {line.strip() for source in sources for line in source.splitlines()}
    long_lines = [line for line in source_lines if len(line) >= _TELLING_LENGTH]
    kept = [
        line
        for line in _ends(_COLOUR.sub("", output).splitlines())
        if not _EXCERPT.match(line)
        and line.strip() not in source_lines
        and not any(quoted in line for quoted in long_lines)
    ]
    return shortened("\n".join(kept))


def _ends(lines: list[str]) -> list[str]:
    return lines if len(lines) <= 400 else [*lines[:200], "[...]", *lines[-200:]]
