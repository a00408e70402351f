"""How the scorers agree with the labels, and where they do not: the feedback on an edit to a rubric."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evals_dagster.labelling.queue import Labelled, labelled
from evals_dagster.printable import printable
from evals_dagster.records import RaterKind
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import is_graded

Verdicts = Mapping[str, bool]
"""By cell id, whether the scorers passed it."""

_TEXT_CHARACTERS = 160


@dataclass(frozen=True)
class Agreement:
    """With all labels of one kind that say right or wrong. It is a count, and no estimate."""

    kind: RaterKind
    answers: Sequence[Labelled]
    now: Verdicts
    before: Verdicts
    """Empty unless the scorers have just changed."""

    def errors(self, verdicts: Verdicts) -> list[Labelled]:
        return [each for each in self.answers if verdicts.get(each.cell.id, each.passed) != each.passed]

    @property
    def summary(self) -> str:
        raters = sorted({label.rater.id for each in self.answers for label in each.labels})
        whose = "people's labels" if self.kind == "person" else f"model labels ({', '.join(raters)})"
        line = f"the scorers agree with {whose} on {self._counts(self.now)}"
        return printable(f"{line}; before, on {self._counts(self.before)}" if self.before else line)

    def _counts(self, verdicts: Verdicts) -> str:
        total, errors = sum(each.cell.id in verdicts for each in self.answers), self.errors(verdicts)
        passes = sum(not each.passed for each in errors)
        return (
            f"{total - len(errors):,} of {total:,} answers "
            f"(false passes {passes:,}, false fails {len(errors) - passes:,})"
        )


def agreements(evidence: Evidence, before: Verdicts | None = None) -> list[Agreement]:
    """With people's labels and with models', apart. Cells whose grade is outdated are left out."""
    found = []
    for kind in ("person", "model"):
        decided = [each for each in labelled(evidence, kind).values() if each.passed is not None]
        stored = {each.cell.id: evidence.entries[each.cell.id] for each in decided}
        now = {
            name: result.outcome.status == "pass"
            for name, result in stored.items()
            if result.outcome.status in ("pass", "fail") and is_graded(evidence.plan.cells[name], result)
        }
        if now:
            earlier = {name: passed for name, passed in (before or {}).items() if name in now}
            found.append(Agreement(kind, decided, now, earlier))
    return found


def agreement_lines(evidence: Evidence, agreement: Agreement, most: int | None = None) -> Iterator[str]:
    """The summary, and the disagreements, of which those that the edit brought come first."""
    yield f"labels: {agreement.summary}"
    old = {each.cell.id for each in agreement.errors(agreement.before)}
    errors = sorted(agreement.errors(agreement.now), key=lambda each: each.cell.id in old)
    for each in errors[:most]:
        is_new = each.cell.id in agreement.before and each.cell.id not in old
        yield f"  false {'fail' if each.passed else 'pass'}{' (new)' if is_new else ''}: {each.cell.id}"
        for name, text in _explanation(evidence, each):
            yield f"    {printable(name)}: {_one_line(text)}"
    if most and len(errors) > most:
        yield f"  and {len(errors) - most:,} more, which `evals label EXPERIMENT --agreement` lists"


def _explanation(evidence: Evidence, labelled_answer: Labelled) -> Iterator[tuple[str, str]]:
    if (result := evidence.output_of(labelled_answer.cell)) is None:
        return
    yield "task", labelled_answer.cell.task.prompt
    yield "answer", evidence.store.answer(result).text or "(no text)"
    grade = evidence.store.grade(result)
    for scored in grade.scorers if grade else ():
        check = scored.check
        has_erred = scored.required and check.passed != labelled_answer.passed
        if has_erred and (reason := check.reason or check.output):
            expected = f" Expected: {check.expected}" if check.expected else ""
            yield f"scorer {scored.name}", reason + expected
    yield from ((label.rater.id, label.note) for label in labelled_answer.labels if label.note)


def _one_line(text: str) -> str:
    """Both ends of a long text, since a conclusion comes last."""
    line, half = printable(" ".join(text.split())), _TEXT_CHARACTERS // 2
    return line if len(line) <= _TEXT_CHARACTERS + 5 else f"{line[:half]} ... {line[-half:]}"
