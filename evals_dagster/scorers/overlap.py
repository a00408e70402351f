"""Scorers that measure how close a reply's wording is to a reference text."""

import asyncio
import string
import unicodedata
from abc import abstractmethod
from collections import Counter
from functools import cache
from typing import Annotated, Any, Literal

import regex
from pydantic import Field

from evals_dagster.records import Check
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.comparison import References, compared
from evals_dagster.scorers.feedback import WRONG, measured, unfinished
from evals_dagster.spec.fields import Keyword
from evals_dagster.spec.task import Answer

_MOST_CHARACTERS = 200_000
_MOST_WORD_PAIRS = 10_000_000
"""ROUGE-L fills a table with a cell for each pair of a reply's word and a reference's."""
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
"""Scripts that put no spaces between words. Each of their characters counts as one."""


class TooLong(Exception):
    """The texts are more than the measure can compare in a few seconds."""


class Overlap(ScorerType):
    expected: References = Field(description="The reference text, or a list of them.")
    threshold: float = Field(0.5, ge=0, le=1, description="The least score that passes.")

    def describe(self) -> str:
        return "\nor\n".join(self.expected)

    async def score(self, answer: Answer, grading: Grading) -> Check:
        reply = _composed(answer.text)
        try:
            if max(map(len, [reply, *self.expected])) > _MOST_CHARACTERS:
                raise TooLong(f"over {_MOST_CHARACTERS:,} characters")
            references = list(map(_composed, self.expected))
            check = await asyncio.to_thread(self._check, reply, references) if reply else WRONG
        except TooLong as error:
            check = unfinished(f"The texts are too long to compare: {error}.")
        return compared(check, reply, self.expected)

    @abstractmethod
    def _check(self, reply: str, references: list[str]) -> Check: ...


class TokenF1(Overlap):
    """SQuAD's F1 of words, without case, punctuation and English articles."""

    def method(self) -> str:
        return "SQuAD's F1 of words, without case, punctuation and articles, against the closest reference."

    def _check(self, reply: str, references: list[str]) -> Check:
        return measured(max(_token_f1(reply, reference) for reference in references), self.threshold)


def _token_f1(reply: str, reference: str) -> float:
    """Rajpurkar et al. 2016."""
    given, wanted = _squad_words(reply), _squad_words(reference)
    if not wanted:  # As for the answer "A", which would otherwise equal "the".
        return float(reply.lower().rstrip(".") == reference.lower().rstrip("."))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def _squad_words(text: str) -> Counter[str]:
    bare = regex.sub(rf"[\p{{P}}{regex.escape(string.punctuation, special_only=False)}]", "", text.lower())
    return Counter(regex.sub(_UNSPACED, r" \g<0> ", regex.sub(r"\b(?:a|an|the)\b", " ", bare)).split())


class Levenshtein(Overlap):
    """1 less the edit distance over the longer text's length."""

    max_edits: int | None = Field(None, ge=0, description="If set, this decides in place of `threshold`.")

    def method(self) -> str:
        return (
            "1 less the edit distance over the longer text's length, to the closest reference, by RapidFuzz."
        )

    def _check(self, reply: str, references: list[str]) -> Check:
        from rapidfuzz.distance.Levenshtein import distance

        edits = {reference: distance(reply, reference) for reference in references}
        likeness = max(1 - count / max(len(reply), len(reference)) for reference, count in edits.items())
        fewest, check = min(edits.values()), measured(likeness, self.threshold)
        passed = check.passed if self.max_edits is None else fewest <= self.max_edits
        return check.model_copy(update={"passed": passed, "reason": f"The edit distance is {fewest:,}."})


class Rouge(Overlap):
    """ROUGE, by rouge-score, but keeping letters outside ASCII."""

    needs_extra = "text"

    variant: Annotated[Literal["1", "2", "l", "lsum"], Keyword] = Field(
        "l", description="Words, pairs of words, or the longest common subsequence, whole or by line."
    )
    measure: Annotated[Literal["f1", "precision", "recall"], Keyword] = Field(
        "f1", description="Which is the score."
    )
    stem: bool = Field(False, description="Compare English words by their Porter stems.")

    def method(self) -> str:
        stems = ", on Porter stems" if self.stem else ""
        return f"ROUGE-{self.variant.title()} {self.measure} against the closest reference{stems}, by rouge-score."

    def _check(self, reply: str, references: list[str]) -> Check:
        from rouge_score.rouge_scorer import RougeScorer

        name, words = f"rouge{self.variant.title()}", _RougeWords(self.stem)
        pairs = len(words.tokenize(reply)) * sum(len(words.tokenize(each)) for each in references)
        if self.variant.startswith("l") and pairs > _MOST_WORD_PAIRS:
            raise TooLong(f"over {_MOST_WORD_PAIRS:,} pairs of words")
        scorer, field = RougeScorer([name], tokenizer=words), self.measure.replace("f1", "fmeasure")
        return measured(
            max(getattr(scorer.score(each, reply)[name], field) for each in references), self.threshold
        )


class _RougeWords:
    """The library's own tokenizer gives the same for ASCII, and drops every other letter."""

    def __init__(self, stem: bool) -> None:
        self._stem = stem

    def tokenize(self, text: str) -> list[str]:
        words = regex.findall(rf"(?V1){_UNSPACED}|[\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}]+", text.lower())
        return [_stemmer().stem(word) if self._stem and len(word) > 3 else word for word in words]


@cache
def _stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer()


class Bleu(Overlap):
    """SacreBLEU's sentence BLEU, over 100."""

    needs_extra = "text"

    tokenize: Annotated[Literal["13a", "intl", "zh", "char", "none"], Keyword] | None = Field(
        None, description="SacreBLEU's tokenizer. Default: 13a, or char for a script without spaces."
    )

    def method(self) -> str:
        return "SacreBLEU's BLEU of each answer, over 100. Its mean is not the BLEU of the corpus."

    def _check(self, reply: str, references: list[str]) -> Check:
        from sacrebleu import sentence_bleu

        text = "".join(references)
        is_unspaced = 2 * len(regex.findall(_UNSPACED, text)) > len(regex.findall(r"\p{L}", text))
        tokenize = self.tokenize or ("char" if is_unspaced else "13a")
        return measured(sentence_bleu(reply, references, tokenize=tokenize).score / 100, self.threshold)


class Chrf(Overlap):
    """SacreBLEU's chrF, over 100."""

    needs_extra = "text"

    word_order: int = Field(0, ge=0, le=4, description="2 gives chrF++.")

    def method(self) -> str:
        return f"SacreBLEU's chrF{'+' * self.word_order} of each answer, over 100."

    def _check(self, reply: str, references: list[str]) -> Check:
        from sacrebleu import sentence_chrf

        return measured(
            sentence_chrf(reply, references, word_order=self.word_order).score / 100, self.threshold
        )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
