"""Makes the words of a model, a provider or a bundle safe to show."""

import re

# Control characters other than tab and newline, the bidirectional overrides and isolates, and what has no width.
# Joiners, direction marks and tags spell words and emoji, so they count only amid ASCII.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
    r"|(?<![^\x00-\x7f])[\u200c-\u200f\U000e0000-\U000e007f]+(?![^\x00-\x7f])"
)
# What a spreadsheet may read as the start of a formula, in full-width forms and after spaces too.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def printable(text: str) -> str:
    """One line that cannot drive a terminal, or reorder the text around it."""
    return "".join(character if character.isprintable() else " " for character in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def visible(text: str) -> str:
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def spreadsheet_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
