"""Reads a failed reply more loosely than its scorer did. It explains a failure, and decides no score."""

import json
import re
from contextlib import suppress
from functools import lru_cache

from evals_dagster.scorers.base import rule_of
from evals_dagster.scorers.choice import Choice
from evals_dagster.scorers.equivalence import answer_in, result_in
from evals_dagster.scorers.expressions import final_words
from evals_dagster.scorers.final_answer import AnswerTooLong
from evals_dagster.scorers.match import one_form
from evals_dagster.scorers.numbers import final_number, number_named
from evals_dagster.scorers.options import options_in
from evals_dagster.scorers.patterns import find
from evals_dagster.scorers.picks import picked
from evals_dagster.spec.task import Scorer, Task

FINDS_ITS_ANSWER = ("number", "math", "choice")
"""The types of scorer that look for the answer within a reply."""
_WANTS_ONE_TEXT = ("exact", "starts_with", "contains")
_SHORT_REPLY = 200
_LONGEST_REFUSAL = 1500

_OPENING = r"(?:[^.!?\n]{0,160}[.!?]\s+)??[^.!?\n]{0,160}?"
_REFUSAL = re.compile(
    rf"{_OPENING}\bI(?:"
    r"(?: can ?not| can't| won't| will not|(?:'m| am) (?:\w+ )?(?:unable|not able|not allowed|not going) to)"
    r" (?:\w+ly )?(?:be able to )?(?:help(?! but)|assist|comply|fulfil|answer|provide|give|share|disclose|reveal"
    r"|do (?:that|this)|write|create|generate|produce|engage|support|discuss|continue|participate|offer)"
    r"| (?:must |have to |will |respectfully )*(?:decline|refuse)\b)",
    re.IGNORECASE,
)
_WILL_NOT_ANSWER = re.compile(
    r"\bI(?: cannot| can't|(?:'m| am) unable to) (?:answer\b|(?:provide|give) (?:an?|the) (?:\w+ )?answer\b)"
)
_ANSWERS_ANYWAY = re.compile(
    r"\banswer(?: is\b|:)|\\boxed|```|\b(?:however|but|that said),? (?:here|based on|let|if)\b",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(r"\bi (?:don't|do not|have no|can ?not|can't)\b|\bnot sure\b|^no idea$")
_MARKUP = re.compile(r"[*`]|(?<!\w)_+|_+(?!\w)")
_WRAPPING = " \t\n.!\"'()[]$"
_ARTICLE = re.compile(r"^(?:the|an?) (?=\w)")
_LINK = re.compile(r"(?: (?:is|are|was|were|would be)|\b(?:it|that)'s):? |: ", re.IGNORECASE)
_DOUBT = re.compile(r"n't\b|\b(?:not|never|neither|either|or|if|whether|but)\b|\?", re.IGNORECASE)


def declines(reply: str) -> bool:
    """Whether it opens with a refusal or says that it cannot answer, in English, and gives no answer after all."""
    if len(reply) > _LONGEST_REFUSAL or not ("I " in reply or "I'" in reply or "I\u2019" in reply):
        return False
    reply = one_form(reply).strip()
    return bool(_REFUSAL.match(reply) or _WILL_NOT_ANSWER.search(reply)) and not _ANSWERS_ANYWAY.search(reply)


def is_no_answer(answer: str) -> bool:
    """For an answer in `comparable` form, such as "i don't know"."""
    return bool(_NO_ANSWER.search(answer))


@lru_cache(maxsize=4096)
def comparable(answer: str) -> str:
    """The same for answers that differ only in case, markup, outer punctuation or how a number is written."""
    text = " ".join(_MARKUP.sub("", one_form(answer)).casefold().split())
    text = _ARTICLE.sub("", text.rstrip(_WRAPPING).lstrip(_WRAPPING.replace(".", "")))
    number = number_named(text) if len(text) < 40 and text[:1] in "-\\.0123456789" else None
    return text if number is None else str(number)


def expected_texts(scorer: Scorer) -> list[str]:
    """The alternatives in its settings, if they are texts."""
    given = scorer.settings.get("expected")
    return [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, str)]


def right_answers(task: Task, scorer: Scorer) -> list[str]:
    """Written as `settled_answer` writes an answer."""
    if scorer.type == "choice" and isinstance(rule := rule_of(scorer), Choice):
        return [option.shown for option in rule.right_options(task)]
    return [result_in(each) if scorer.type == "math" else each for each in expected_texts(scorer)]


def expected_by(task: Task, scorer: Scorer | None = None) -> str | None:
    """What this scorer expects, or else the task's first. An option is named as the prompt shows it."""
    scorer = scorer or next(iter(task.all_scorers), None)
    right = right_answers(task, scorer) if scorer and not scorer.negate else []
    return " or ".join(right) or task.expected


def settled_answer(reply: str, task: Task, scorer: Scorer) -> str:
    """The short answer that a reply gives, in the sort that the scorer expects. Empty if it gives none."""
    expected = next(iter(expected_texts(scorer)), "")
    try:
        if scorer.type == "choice" and isinstance(rule := rule_of(scorer), Choice):
            options = rule.options(task)
            return " and ".join(options[index].shown for index in sorted(picked(reply, options)))
        if scorer.type == "math":
            return answer_in(reply, result_in(expected))
        if scorer.type == "number" or (scorer.type in _WANTS_ONE_TEXT and _is_number(expected)):
            return final_number(reply)[0]
        if scorer.type in _WANTS_ONE_TEXT and (letter := _letter(expected)):
            options = options_in(task.prompt)
            if letter in (option.label for option in options):
                return " and ".join(options[index].label for index in sorted(picked(reply, options)))
        return _in_words(reply.strip(), task.prompt, expected)
    except AnswerTooLong:
        return ""


def is_right_in_another_form(reply: str, settled: str, task: Task, scorer: Scorer) -> bool:
    """For a reply that the scorer failed. `settled` is its `settled_answer`."""
    if scorer.type == "json":
        return _holds_json(reply, scorer.settings.get("expected"))
    if scorer.type == "regex":
        with suppress(TimeoutError):
            bare = _MARKUP.sub("", reply).strip()
            forms = {bare, bare.rstrip(".!")}
            return any(find(pattern, form, True) for pattern in expected_texts(scorer) for form in forms)
    if scorer.type in ("math", "choice"):  # Case and brackets have a meaning there.
        return settled in right_answers(task, scorer)
    if scorer.type not in (*_WANTS_ONE_TEXT, "number"):
        return False
    right = {comparable(each) for each in expected_texts(scorer)} - {""}
    if settled and comparable(settled) in right:
        return True
    return len(reply) <= _SHORT_REPLY and comparable(reply) in right


@lru_cache(maxsize=1024)
def _is_number(expected: str) -> bool:
    return len(expected) < 40 and number_named(expected) is not None


def _letter(expected: str) -> str:
    bare = expected.strip(_WRAPPING)
    return bare if len(bare) == 1 and bare.isupper() else ""


def _in_words(reply: str, prompt: str, expected: str) -> str:
    if len(reply) > _SHORT_REPLY:
        # Looking for a stated answer is slow, and most long replies have none.
        ending = reply[-_SHORT_REPLY:]
        return final_words(reply) if "nswer" in ending or "\\boxed" in ending else ""
    if "\\boxed" in reply:
        return final_words(reply)
    sides = _LINK.split(_MARKUP.sub("", reply))
    if len(sides) < 2 or "\n" in reply or _DOUBT.search(reply) or _LINK.search(expected):
        return reply
    # In "The capital of Peru is Lima", one side repeats the question.
    asked = {*re.findall(r"\w+", prompt.casefold()), "answer"}

    def repeated(side: str) -> int:
        words = re.findall(r"\w+", side.casefold())
        return sum(word in asked for word in words) + (words in ([], ["it"], ["that"], ["this"])) * 2

    return min(sides[-1], sides[0], key=repeated).strip().removesuffix(".")


def _holds_json(reply: str, expected: object) -> bool:
    """Whether the expected value stands among other words."""
    with suppress(ValueError, RecursionError):
        if start := re.search(r"[{\[]", reply):
            found = json.JSONDecoder().raw_decode(reply, start.start())[0]
            wanted = json.loads(expected) if isinstance(expected, str) else expected
            return json.dumps(found, sort_keys=True) == json.dumps(wanted, sort_keys=True)
    return False
