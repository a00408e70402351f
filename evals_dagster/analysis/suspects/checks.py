"""The signs of a broken task that lie in its own check, and need no second model."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median

from evals_dagster.analysis.causes import Failure
from evals_dagster.analysis.measures import variant_of
from evals_dagster.analysis.replies import comparable, expected_by, expected_texts, right_answers
from evals_dagster.analysis.suspects.records import Sign
from evals_dagster.analysis.wording import listed, shortened
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.task import Scorer, Task
from evals_dagster.stats.records import Variant
from evals_dagster.store.entries import Stored
from evals_dagster.store.run_store import DATA, OUTPUT, PATCH, RunStore

_NEARLY_CERTAIN = 20.0
_LIKELY = 3.0
_HAS_ONE_ANSWER = ("exact", "number", "math", "choice")
_TINY_BYTES = 20
_TINY_SHARE = 1 / 20
_OPTION_LABEL = re.compile(r"^\W*[A-Z][.)]\s", re.MULTILINE)


def conflicting_duplicates(plan: Plan, results: Mapping[str, Sequence[Stored]]) -> Iterator[Sign]:
    """Tasks that ask the same, and of which no answer can pass both."""
    by_question = defaultdict(list)
    for task in plan.tasks:
        if _sole_answer_scorer(task):
            by_question[hash(_question(task))].append(task)
    for candidates in (tasks for tasks in by_question.values() if len(tasks) > 1):
        alike = defaultdict(list)
        for task in candidates:
            worded = [
                variant.prompt_for(task)
                for variant in plan.variants
                if variant.settings.prompt or variant.settings.use
            ]
            alike[
                digest_of(task.replace(id="", instruction=_question(task)).generation_digest, worded)
            ].append(task)
        for tasks in alike.values():
            yield from _conflicts(tasks, results)


def _sole_answer_scorer(task: Task) -> Scorer | None:
    fitting = (each for each in task.all_scorers if each.type in _HAS_ONE_ANSWER)
    return next((each for each in fitting if each.required and not (each.negate or each.extract)), None)


def _question(task: Task) -> str:
    """Whatever its spacing, and the order of its shuffled options."""
    lines = sorted(_OPTION_LABEL.sub("", task.prompt).splitlines()) if task.choices else [task.prompt]
    return " ".join(" ".join(lines).split())


def _conflicts(tasks: Sequence[Task], results: Mapping[str, Sequence[Stored]]) -> Iterator[Sign]:
    by_answers: dict[frozenset[str], list[Task]] = defaultdict(list)
    for task in tasks:
        if scorer := _sole_answer_scorer(task):
            right = right_answers(task, scorer)
            texts = (_OPTION_LABEL.sub("", each) if task.choices else each for each in right)
            by_answers[frozenset(map(comparable, texts))].append(task)
    if len(by_answers) < 2 or frozenset.intersection(*by_answers):
        return
    # An application sees the whole row. If it passes two of them, something there tells them apart.
    passing = [
        {variant_of(r) for task in own for r in results.get(task.id, ()) if r.outcome.status == "pass"}
        for own in by_answers.values()
    ]
    if sum(map(len, passing)) > len(set().union(*passing)):
        return
    first, second, *_ = by_answers.values()
    for own in by_answers.values():
        other = (second if own is first else first)[0]
        why = f'It asks the same as {other.id}, which expects "{shortened(expected_by(other) or "", 80)}".'
        yield from (Sign("conflicting_duplicate", task.id, _NEARLY_CERTAIN, why) for task in own)


def broken_checks(
    counted: Iterable[Stored], results: Mapping[str, Sequence[Stored]], failures: Mapping[str, Failure]
) -> Iterator[Sign]:
    """A check that is known to be broken, or that ends in an error or a timeout on every model's answer."""
    known = {
        result.experiment.task_id: result
        for result in counted
        if result.execution.failure_cause == "task_error"
    }
    for task, result in known.items():
        error = shortened(" ".join((result.execution.infrastructure_error or "").split()), 200)
        yield Sign("broken_check", task, _NEARLY_CERTAIN, f"Its check broke: {error}", result.cell_id)
    for task, own in results.items():
        causes = (failure and failure.cause for failure in (failures.get(each.cell_id) for each in own))
        if task not in known and all(cause in ("broke_check", "check_timeout") for cause in causes):
            models = sorted({result.variant.requested_model for result in own})
            if len(models) > 1:
                why = f"Its check could not finish on any answer of {listed(models, 3)}."
                yield Sign("broken_check", task, _LIKELY, why, own[0].cell_id)


def tiny_passes(
    tasks: Mapping[str, Task], results: Mapping[str, Sequence[Stored]], store: RunStore
) -> Iterator[Sign]:
    """A pass with next to nothing, by a variant whose other passes are far longer."""
    sizes: dict[Variant, list[int]] = defaultdict(list)
    tiny = []
    for task, own in results.items():
        # An answer that was compared with an expected text is as long as it has to be.
        if any(
            each.required and not each.negate and expected_texts(each) for each in tasks[task].all_scorers
        ):
            continue
        for result in own:
            if result.outcome.status == "pass" and (work := _work(result, store)) is not None:
                sizes[variant_of(result)].append(len(work))
                if len(work) <= _TINY_BYTES:
                    tiny.append((result, work.decode(errors="replace")))
    usual = {variant: median(own) for variant, own in sizes.items()}
    found = {}
    for result, text in tiny:
        task, length = result.experiment.task_id, usual[variant_of(result)]
        is_blank = PATCH not in result.artifacts and not any(character.isalnum() for character in text)
        is_reference = bool(text) and comparable(text) == comparable(expected_by(tasks[task]) or "\0")
        if not is_reference and (is_blank or len(text) < length * _TINY_SHARE):
            what = (
                f'the answer "{text}"' if text else "no change" if PATCH in result.artifacts else "no answer"
            )
            found[task] = Sign("tiny_pass", task, _LIKELY, f"A cell passed with {what}.", result.cell_id)
    yield from found.values()


def _work(result: Stored, store: RunStore) -> bytes | None:
    """Its patch, or else its reply. None where the work lies elsewhere, as in tool calls or a terminal."""
    if DATA in result.artifacts or any(name.startswith("answer/") for name in result.artifacts):
        return None
    return (store.artifact(result, PATCH if PATCH in result.artifacts else OUTPUT) or b"").strip()
