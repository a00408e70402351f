"""Finds the answer that a reply settles on. `math`, `number` and `choice` do this before they compare anything."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

T = TypeVar("T")

LONGEST_ANSWER = 2000
"""In characters. A longer one is never read in part."""
_MOST_STATEMENTS = 200
_LONG_REPLY = 500

_GAP = r"[*_` ]{0,6}"
_IS = (
    r"(?:is|are|(?:would|should|must|will|has to|seems to|appears to) be|remains|becomes"
    r"|ist|lautet|est|es|é|è)\b"
)
_CUE = re.compile(
    r"(?P<box>\\(?:boxed|fbox|framebox)(?![a-z])\s*)"
    r"|(?P<tag><(?:final_)?answer>)"
    r"|(?P<field>\"(?:final[_ ]?)?answer\"\s*:\s*)"
    r"|(?P<hashes>####(?= ?[^\n]{1,60}\s*\Z))"
    r"|答案(?:应该|应)?[是为為选:：]+|故选|正解は|答えは|정답은?"  # noqa: RUF001
    r"|\b(?:answer|answers(?= are)|antwort|réponse|respuesta|resposta|risposta|ответ)"
    r"(?: (?:correcte|correcta|correta|corretta|finale?|choice|option))?"
    r"(?: (?:to|for|from|among|in|here|then|therefore|that)\b[^.:\n]{0,60}?(?= is\b))?"
    rf"['\"]?{_GAP}(?:,? {_GAP}{_IS}|(?<= ){_IS}|\}}? ?[:=：]|(?<= )[-\u2013\u2014](?= )|(?P<heading>(?=\n)))"  # noqa: RUF001
    rf"|\b(?:correct|right|best|final|my|closest) (?:option|choice|one|letter|result){_GAP}(?:{_IS}|:)"
    r"|\bI(?:'d|'ll| would| will)? (?P<picks>choose|pick|select|go with|say)\b"
    r"|\b(?:wait|actually|no|sorry|oops|that(?:'s| is) (?:wrong|incorrect))[,.!:;]?"
    r" (?:it's|it is|it should be|make that|I meant?)\b"
    r"|\b(?:wait|actually),? (?=\S{1,20} is (?:correct|right|the answer)\b)",
    re.IGNORECASE,
)
_FILLER = re.compile(
    r"(?:[\s:,：>]|[*_`]+(?=[\s:])|\}|\\[ ,;]|\\q?quad\b"  # noqa: RUF001
    r"|\b(?:therefore|thus|then|clearly|indeed|actually|still|simply|just|probably|definitely|(?:most )?likely)\b)*",
    re.IGNORECASE,
)
# Each of these ends where the cue begins.
_ARTICLE = r"(?: that)?(?: (?:the|my|our|your|an?))?(?: (?:correct|right|final|best))? [*_]*$"
_DENIED = re.compile(
    r"(?:(?:n['\u2019]t|\bnot|\bnever|\bcannot) (?:\w+ )?(?:think|believe|say|mean|conclude|true|agree|sure)"
    r"|\b(?:wrong|incorrect|mistake|false) to \w+"
    rf"|\bI doubt|\bunlikely|\bno way){_ARTICLE}|\b(?:not|n['\u2019]t) \$?$",
    re.IGNORECASE,
)
_DISOWNED = re.compile(
    r"\b(?:if|whether|unless|suppose|assume|assuming|(?<!I )(?:might|may) (?:think|say|guess|assume|believe)"
    rf"|tempt\w+ to \w+|(?:some|many|people|students|others)(?: \w+)? (?:think|say|believe|claim)){_ARTICLE}"
    r"|\b(?:wrong|incorrect|mistaken|false|tempting|common|naive|trap|previous|earlier|initial|worst"
    r"|second|next|another)"
    r"(?: \w+)? [*_]*$",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\W*(?:if|had|otherwise|without|note that if)\b", re.IGNORECASE)
_NOT = re.compile(
    r"[*_]*not\b(?! (?:listed|among|in|one of|given|provided|available))[*_ ]*|不", re.IGNORECASE
)
_ROUGHLY = re.compile(r"(?:approximately|about|roughly|around|close to)\b", re.IGNORECASE)
_REASON = re.compile(r"\b(?:since|because|using|given|where)\b", re.IGNORECASE)
_CORRECTION = re.compile(r"\b(?:wait|oops|actually|sorry|mistake|correction|instead|but)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?][*_\"')]*(?:\s|$)|[。\n]")
_BETWEEN_BOXES = re.compile(
    r"(?:[\s$,;*]|\\[()\[\] ,;]|\\q?quad|\\text\s*\{|\}|\b[a-zA-Z](?:_\{?\w\}?)? ?=|\b(?:and|or|maybe)\b|[或和])*"
)
_BROKEN_OFF = re.compile(r"[^\n]{60}(?:[a-z]{2}|[-+*/=,(\\{])(?<![\w.]\*)(?<!\*\*)\Z")
_QUESTION = re.compile(r"^(?:Question|Problem|Q):", re.MULTILINE)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_FIELD = re.compile(r'"((?:[^"\\]|\\.)*+)"|(\[[^\]]*\]|[^\s,}]+)', re.DOTALL)
# A model that writes LaTeX in JSON often leaves a backslash single, so that \frac would begin with a form feed.
_SINGLE_BACKSLASH = re.compile(r'(\\\\|\\"|\\u[0-9a-fA-F]{4}|\\n(?!eq?\b|ot|u\b))|\\')


class AnswerTooLong(Exception):
    """The final answer was not read, so it is neither right nor wrong."""

    def __init__(self, limit: int = LONGEST_ANSWER) -> None:
        super().__init__(f"The final answer is over the limit of {limit:,} characters.")


@dataclass(frozen=True)
class Statement:
    """A place where a reply gives an answer."""

    text: str
    """What a box, a tag or a JSON field holds. For words such as "the answer is", all that follows them."""
    form: Literal["box", "field", "words"]
    start: int
    end: int
    stance: Literal["firm", "tentative", "denied", "disowned"] = "firm"
    is_too_long: bool = False


def final_answer(
    reply: str, read: Callable[[Statement], T | None], read_unstated: Callable[[str], T | None]
) -> T | None:
    """What `read` makes of the last statement that it can read, or else `read_unstated` of the reply.

    An answer that the reply later denies, only supposes, or calls wrong does not count. A tentative one, such as
    "the answer is about 0.3", displaces a firm one only if the reply corrects itself in between. A long reply
    that states none and breaks off in mid-sentence, as at a token limit, has none. Raises AnswerTooLong.
    """
    statements = _statements(reply := _without_further_questions(reply))
    denied: list[T] = []
    tentative: tuple[T, int] | None = None
    for statement in reversed(statements):
        if statement.is_too_long and statement.stance == "firm":
            raise AnswerTooLong
        if statement.stance == "disowned" or (answer := read(statement)) is None:
            continue
        if statement.stance == "denied":
            denied.append(answer)
        elif statement.stance == "tentative":
            tentative = tentative or (None if answer in denied else (answer, statement.start))
        elif tentative and _CORRECTION.search(reply, statement.end, tentative[1]):
            break
        else:
            return None if answer in denied else answer
    if tentative:
        return tentative[0]
    if breaks_off(reply):
        return None
    for statement in reversed(statements):
        if statement.stance in ("denied", "disowned"):
            sentence = _SENTENCE_END.search(reply, statement.end)
            reply = reply[: _sentence_start(reply, statement.start)] + (
                reply[sentence.end() :] if sentence else ""
            )
    answer = read_unstated(reply)
    return None if answer in denied else answer


def breaks_off(reply: str) -> bool:
    """Whether a long reply ends in mid-sentence."""
    return len(reply) > _LONG_REPLY and bool(_BROKEN_OFF.search(reply.rstrip()[-100:]))


def braced(text: str, start: int) -> str | None:
    """From `start`, just inside a brace, to the one that closes it. None if none does within the longest answer."""
    depth = 1
    for brace in _BRACE.finditer(text, start, start + LONGEST_ANSWER + 1):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start : brace.start()]
    return None


def _without_further_questions(reply: str) -> str:
    """A model that was shown examples may answer, and then go on to ask and answer questions of its own."""
    if not (question := _QUESTION.search(reply)):
        return reply
    own = reply[: question.start()].strip()
    has_answered = _CUE.search(own[-LONGEST_ANSWER:]) or (own and len(own.split()) < 4 and ":" not in own)
    return own if has_answered else reply


def _statements(reply: str) -> list[Statement]:
    found: list[Statement] = []
    for statement in _each_stated(reply):
        last = found[-1] if found else None
        between = reply[last.end : statement.start] if last else ""
        if last and last.form != "words" and statement.start < last.end:
            continue
        if last and last.form == statement.form == "box" and _are_one_answer(between):
            text = last.text if last.text == statement.text else f"{last.text}, {statement.text}"
            is_too_long = last.is_too_long or statement.is_too_long
            found[-1] = replace(last, text=text, end=statement.end, is_too_long=is_too_long)
        elif last and _REASON.search(between) and not _SENTENCE_END.search(between):
            found.append(replace(statement, stance="tentative"))  # It is part of the reason for the last one.
        else:
            found.append(statement)
    return found


def _are_one_answer(between_boxes: str) -> bool:
    return len(between_boxes) < 60 and bool(_BETWEEN_BOXES.fullmatch(between_boxes))


def _each_stated(reply: str) -> Iterator[Statement]:
    for cue in list(_CUE.finditer(reply))[-_MOST_STATEMENTS:]:
        before = reply[_sentence_start(reply, cue.start()) : cue.start()]
        statement = (
            _enclosed(reply, cue) if cue["box"] or cue["tag"] or cue["field"] else _in_words(reply, cue)
        )
        if cue["heading"] is not None and not re.fullmatch(
            r"[\W\d_]*(?:the |final |correct )*", before, re.I
        ):
            continue
        sentence_end = _SENTENCE_END.search(statement.text)
        if statement.form == "field":
            yield statement
        elif _DENIED.search(before):
            yield replace(statement, stance="denied")
        elif _DISOWNED.search(before) or (
            statement.form == "words" and sentence_end and "?" in sentence_end[0]
        ):
            yield replace(statement, stance="disowned")
        elif "would" in cue[0] and _CONDITION.match(before) and statement.stance == "firm":
            yield replace(statement, stance="tentative")
        else:
            yield statement


def _enclosed(reply: str, cue: re.Match[str]) -> Statement:
    """One that never closes, as in a reply that was cut off, is empty."""
    start, rest = cue.end(), reply[cue.end() : cue.end() + LONGEST_ANSWER]
    goes_on = len(rest) == LONGEST_ANSWER
    if cue["tag"]:
        closed = re.match(r"(.*?)</", rest, re.DOTALL)
        text = closed[1] if closed else ""
        return Statement(
            text.strip(), "field", cue.start(), start + len(text), is_too_long=goes_on and not closed
        )
    if cue["field"]:
        value = _FIELD.match(rest)
        text = (value[1] or value[2] or "") if value else ""
        with suppress(ValueError):
            text = json.loads(
                '"' + _SINGLE_BACKSLASH.sub(lambda at: at[1] or r"\\", text) + '"', strict=False
            )
        length = value.end() if value else 0
        is_open = length == len(rest) or (rest[:1] in ('"', "[") and not rest[:length].endswith(('"', "]")))
        return Statement(text.strip(), "field", cue.start(), start + length, is_too_long=goes_on and is_open)
    if rest.startswith("{"):
        inside = braced(reply, start + 1)
        text, is_too_long = inside or "", goes_on and inside is None
        return Statement(text.strip(), "box", cue.start(), start + len(text) + 2, is_too_long=is_too_long)
    text = re.split(r"[$\s]", rest, maxsplit=1)[0]
    return Statement(text, "box", cue.start(), start + len(text), is_too_long=goes_on and text == rest)


def _in_words(reply: str, cue: re.Match[str]) -> Statement:
    rest = reply[cue.end() : cue.end() + 2 * LONGEST_ANSWER]
    text = _FILLER.sub("", rest, count=1)
    if "\n" not in rest[: len(rest) - len(text)]:  # Then a dash is a minus sign, and not a bullet.
        text = re.sub(r"^- (?=[\d\\])", "-", text)
    if denial := _NOT.match(text):
        return Statement(text[denial.end() :], "words", cue.start(), cue.end(), "denied")
    is_tentative = cue["picks"] or _ROUGHLY.match(text)
    return Statement(text, "words", cue.start(), cue.end(), "tentative" if is_tentative else "firm")


def _sentence_start(text: str, position: int) -> int:
    ends = [end.end() for end in _SENTENCE_END.finditer(text, max(position - 300, 0), position)]
    return ends[-1] if ends else max(position - 300, 0)
