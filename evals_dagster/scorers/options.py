"""The options of a multiple-choice question: where a prompt lists them, and which one a dataset names."""

import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from evals_dagster.errors import UsageError


class Option(NamedTuple):
    label: str
    """As it is shown. Empty in a list of bullets."""
    text: str

    @property
    def shown(self) -> str:
        return ". ".join(filter(None, self))


_READ = 20_000
_LISTED = re.compile(r"^[ \t]*(?:[-*] +)?[(\[]?([A-Za-z]|\d\d?)(?:[)\]]\.?|[.:、．])[ \t]*(.*)", re.MULTILINE)  # noqa: RUF001
_INLINE = re.compile(r"(?<!\S)\(?([A-Z])[).][ \t]*(.*?)(?=\s+\(?[A-Z][).]|$)", re.MULTILINE)
_BULLETS = re.compile(r"(?:^[-*•] +.+\n?){2,}", re.MULTILINE)
_MARKUP = re.compile(r"[*`$]|(?<!\w)_+|_+(?!\w)|\\[()\[\]]|\\(?:text|math)\w*")


def options_in(prompt: str) -> list[Option]:
    """The last list in a prompt that is lettered or, failing that, the last of bullets or of numbers."""
    prompt = prompt[-_READ:]
    listed = _runs(_LISTED, prompt)
    lettered = [run for run in listed if run[0].label == "A"] or _runs(_INLINE, prompt)
    bullets = [
        [Option("", line[1:].strip()) for line in block.splitlines()] for block in _BULLETS.findall(prompt)
    ]
    return (lettered or bullets or listed or [[]])[-1]


def _runs(pattern: re.Pattern[str], prompt: str) -> list[list[Option]]:
    runs: list[list[Option]] = []
    for label, text in pattern.findall(prompt):
        if _position(label) == 0:
            runs.append([Option(label.upper(), text.strip())])
        elif runs and _position(label) == len(runs[-1]) and label.isdigit() == runs[-1][0].label.isdigit():
            runs[-1].append(Option(label.upper(), text.strip()))
    return [run for run in runs if len(run) > 1]


def _position(label: str) -> int:
    return int(label) - 1 if label.isdigit() else ascii_uppercase.index(label.upper())


def letter_in(text: str) -> int | None:
    """The position of the letter that is all of `text`, as in B, (b) or B."""
    found = re.fullmatch(r"[(\[]?([A-Za-z])[)\].]?", text.strip())
    return _position(found[1]) if found else None


def position_named(name: str, texts: Sequence[str], given_as: str | None) -> int:
    """Which of the options, in the dataset's own order, its answer names. Nothing is guessed."""
    name, letter = name.strip(), letter_in(name)
    same = [index for index, text in enumerate(texts) if text.strip() == name]
    same = same or [
        index for index, text in enumerate(texts) if text and plain(text).lower() == plain(name).lower()
    ]
    number = int(found[1]) if (found := re.fullmatch(r"(\d{1,9})(?:\.0)?", name)) else None
    letter = letter if letter is not None and letter < len(texts) else None
    position: int | None
    if given_as == "text":
        position = same[0] if same else None
    elif given_as in ("index0", "index1") and number is not None:
        position = number - int(given_as[-1])
    elif given_as:
        position = letter
    elif number is not None and number <= len(texts):
        raise UsageError(
            f"{name} could count the options from 0 or from 1{', or be the text of one' if same else ''}; "
            f"set given_as to index0{', index1 or text' if same else ' or index1'}"
        )
    elif letter is not None and same and letter not in same:
        raise UsageError(f"{name} is one option's letter and another's text; set given_as to letter or text")
    else:
        labelled = re.fullmatch(r"\(?([A-Z])[).:] *(.+)", name, re.DOTALL)
        if labelled and not same and list(texts[_position(labelled[1]) :][:1]) == [labelled[2]]:
            letter = _position(labelled[1])
        position = letter if letter is not None else same[0] if same else None
    if position is None or not 0 <= position < len(texts):
        raise UsageError(
            f"{name[:60]!r} names none of the {len(texts)} options{f' as {given_as}' if given_as else ''}; "
            "mend it, or list the row under dataset.skip"
        )
    return position


def plain(text: str) -> str:
    """Without Markdown, LaTeX's delimiters or a closing full stop."""
    bare = _MARKUP.sub("", unicodedata.normalize("NFKC", text)).replace(
        "\N{RIGHT SINGLE QUOTATION MARK}", "'"
    )
    return re.sub(r"[^\S\n]+", " ", bare).strip().removesuffix(".") or text.strip()
