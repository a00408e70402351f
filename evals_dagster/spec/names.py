"""Turns what users call things into names that are safe as files and as partition keys."""

import re
import unicodedata
from functools import lru_cache

from evals_dagster.errors import RaterError, UsageError
from evals_dagster.limits import NAME_CHARACTERS
from evals_dagster.spec.digest import digest_of, short

RECORDED_SCORES = "recorded_scores"
"""The key of an answer's data that holds the scores which came with a recorded answer."""

# Two cell ids and a suffix must fit in one file name of 255 bytes.
_LONGEST_STEM = 108


@lru_cache(maxsize=1024)
def slug(text: str) -> str:
    words = re.findall(r"[a-z0-9]+", text.lower())
    if not words or not text.isascii():
        words.append(short(digest_of(text)))
    return "-".join(words)


def bounded(stem: str, identity: object, *, taken: bool = False) -> str:
    """`stem`, or its start and a digest of `identity` where it is too long or already taken."""
    if len(stem) <= _LONGEST_STEM and not taken:
        return stem
    return f"{stem[: _LONGEST_STEM - 9].rstrip('-')}-{short(digest_of(identity))}"


def directory_name(text: str) -> str:
    """One path component for an experiment, judge or rater: the text itself where that is safe."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", text):
        return text
    return bounded(slug(text), text, taken=True)


def rater_name(typed: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(typed.split()))
    if not (
        rater_identity(name).strip() and rater_identity(name).isprintable() and len(name) <= NAME_CHARACTERS
    ):
        raise RaterError(f"a rater's name must be 1 to {NAME_CHARACTERS} printable characters")
    return name


def rater_identity(name: str) -> str:
    """Ann and ann are one person, and on some file systems one directory. Joiners are spelling, as in Persian."""
    return name.casefold().replace("\u200c", "").replace("\u200d", "")


def checked_run_id(run_id: str) -> str:
    if directory_name(run_id) != run_id:
        raise UsageError(
            f"the run id {run_id!r} cannot name a directory; "
            "use up to 100 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
        )
    return run_id
