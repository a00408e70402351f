"""The signs that come from comparing models.

A model counts once, however many repetitions, thinking levels, agents, modes or providers it ran with.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from evals_dagster.analysis.causes import BY_SCORER, Failure
from evals_dagster.analysis.replies import comparable, expected_by, is_no_answer
from evals_dagster.analysis.suspects.records import Sign
from evals_dagster.analysis.wording import listed, shortened
from evals_dagster.scorers.options import options_in
from evals_dagster.spec.task import Task
from evals_dagster.store.entries import Stored

_OPEN_COINCIDENCE = 0.1
"""The chance that two wrong answers to an open question are the same."""
_LEAST_AGREEMENT = math.log(2)
_LEAST_REVERSAL = math.log(50)
_HABIT_TASKS = 3
"""An answer that is agreed on for this many tasks, and is right for none, is a habit of the models."""


class _Outcome(NamedTuple):
    """What one model mostly did on one task."""

    passed: bool
    answer: str
    """In comparable form. Empty if it passed, or gave no one short answer."""
    cell_id: str


class AcrossModels:
    def __init__(
        self,
        tasks: Mapping[str, Task],
        results: Mapping[str, Sequence[Stored]],
        failures: Mapping[str, Failure],
    ) -> None:
        """`results` are by task: the cells that passed or failed."""
        self._tasks, self._results, self._failures = tasks, results, failures
        tally: dict[str, list[int]] = defaultdict(lambda: [1, 1])
        for result in (result for own in results.values() for result in own):
            tally[result.variant.requested_model][result.outcome.status == "pass"] += 1
        self._skill = {model: math.log(passes / fails) for model, (fails, passes) in tally.items()}

    def signs(self) -> Iterator[Sign]:
        if len(self._skill) < 2:
            return
        agreements = []
        for task, results in self._results.items():
            if len(outcomes := self._outcomes(results)) > 1:
                yield from self._reversal(task, outcomes)
                if answer := _majority_answer(outcomes):
                    agreements.append((task, answer, outcomes))
        if not agreements:
            return
        right = {comparable(expected_by(self._tasks[task]) or "") for task in self._results}
        # Where many tasks share a few answers, those are labels, and wrong ones coincide often.
        labels = len(right) if 1 < len(right) <= len(self._results) / 2 else None
        uses = Counter(answer for _, answer, _ in agreements)
        for task, answer, outcomes in agreements:
            if answer in right or uses[answer] < _HABIT_TASKS:
                yield from self._agreement(self._tasks[task], answer, outcomes, labels)

    def _outcomes(self, results: Sequence[Stored]) -> dict[str, _Outcome]:
        """By model. A timeout, a refusal or a wrong form says nothing of the expected answer."""
        by_model: dict[str, list[_Outcome]] = defaultdict(list)
        for result in results:
            failure = self._failures.get(result.cell_id)
            if failure is None or failure.cause.startswith(BY_SCORER):
                answer = comparable(failure.answer) if failure and failure.answer else ""
                by_model[result.variant.requested_model].append(_Outcome(not failure, answer, result.cell_id))
        return {model: _usual(given) for model, given in by_model.items()}

    def _agreement(
        self, task: Task, answer: str, outcomes: Mapping[str, _Outcome], labels: int | None
    ) -> Iterator[Sign]:
        """Weighs "the agreed answer is right" against "the expected one is", as if models erred independently."""
        agreeing = sorted(model for model, outcome in outcomes.items() if outcome.answer == answer)
        passing = [model for model, outcome in outcomes.items() if outcome.passed]
        cell_id = outcomes[agreeing[0]].cell_id
        failure = self._failures[cell_id]
        if not (expected := failure.expected or expected_by(task, failure.scorer)):
            return
        is_choice = failure.scorer is not None and failure.scorer.type == "choice"
        options = (is_choice and len(task.choices or options_in(task.prompt))) or labels
        coincidence = (
            max(1 / (options - 1), _OPEN_COINCIDENCE) if options and options > 1 else _OPEN_COINCIDENCE
        )
        weight = sum(self._skill[model] for model in agreeing) - sum(self._skill[model] for model in passing)
        weight -= (len(agreeing) - 1 - len(passing)) * math.log(coincidence)
        # Wrong expected answers make the models look weak, so unanimity on an open question always counts.
        if weight < _LEAST_AGREEMENT and (options or len(agreeing) < len(outcomes)):
            return
        who = (
            f"{len(agreeing)} of {len(outcomes)} models"
            if len(agreeing) < len(outcomes)
            else _all(len(outcomes))
        )
        why = f'{who} answered "{shortened(failure.answer, 80)}", where "{shortened(expected, 80)}" is expected.'
        yield Sign("models_agree", task.id, weight, why, cell_id, expected, failure.answer)

    def _reversal(self, task: str, outcomes: Mapping[str, _Outcome]) -> Iterator[Sign]:
        """Weighs what the models did against its mirror image, in which the strong pass and the weak fail."""
        weakest, *_, strongest = sorted(outcomes, key=lambda model: (self._skill[model], model))
        if outcomes[strongest].passed or not outcomes[weakest].passed:
            return
        middle = fmean(self._skill[model] for model in outcomes)
        weight = sum(
            (self._skill[model] - middle) * (-1 if outcome.passed else 1)
            for model, outcome in outcomes.items()
        )
        if weight >= _LEAST_REVERSAL:
            weak = sorted(
                model for model, outcome in outcomes.items() if outcome.passed and self._skill[model] < middle
            )
            strong = sorted(
                model
                for model, outcome in outcomes.items()
                if not outcome.passed and self._skill[model] > middle
            )
            why = f"The weaker {listed(weak, 3)} passed, and the stronger {listed(strong, 3)} failed."
            # This comes by luck far more often than an agreement does, so it weighs less.
            yield Sign(
                "weak_beat_strong",
                task,
                _LEAST_AGREEMENT * weight / (1 + weight),
                why,
                outcomes[strongest].cell_id,
            )


def _usual(given: Sequence[_Outcome]) -> _Outcome:
    """A pass or an answer that makes up half of a model's cells, or else a failure with no one answer."""
    passes = [each for each in given if each.passed]
    if 2 * len(passes) >= len(given):
        return passes[0]
    answers = [each.answer for each in given if not each.passed]
    commonest = max(dict.fromkeys(answers), key=answers.count)
    first = next(each for each in given if not each.passed and each.answer == commonest)
    return first if 2 * answers.count(commonest) >= len(given) else first._replace(answer="")


def _majority_answer(outcomes: Mapping[str, _Outcome]) -> str | None:
    answers = [outcome.answer for outcome in outcomes.values() if outcome.answer]
    if len(answers) < 2:
        return None
    answer, models = Counter(answers).most_common(1)[0]
    return answer if 2 * models > len(outcomes) and not is_no_answer(answer) else None


def _all(models: int) -> str:
    return "Both models" if models == 2 else f"All {models} models"
