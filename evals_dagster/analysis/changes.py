"""What two runs leave out of their figures, and how they differ besides their results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from evals_dagster.analysis.measures import variant_of
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.wording import count, listed
from evals_dagster.records import Outcome
from evals_dagster.records.transcript import AttemptStep
from evals_dagster.spec.fingerprints import still_hold
from evals_dagster.stats.records import Variant
from evals_dagster.store.entries import Stored
from evals_dagster.views.blocks import Conversation
from evals_dagster.views.text import text_of

_RECORDED: dict[str, Callable[[Stored], Iterable[str | None]]] = {
    "The served models": lambda result: result.execution.session.response_models,
    "The runners": lambda result: [result.variant.harness],
    "The images": lambda result: [result.container.digest],
    "The sandboxes": lambda result: [result.outcome.sandbox],
    "The harness versions": lambda result: [result.run.harness_version],
}


def real_results(run: Analysis) -> list[Stored]:
    return [] if run.sample.stub else run.sample.valid


def tasks_by_variant(run: Analysis) -> dict[Variant, set[str]]:
    """Those with a real, valid result."""
    found = defaultdict(set)
    for result in real_results(run):
        found[variant_of(result)].add(result.experiment.task_id)
    return dict(found)


def first_results(run: Analysis) -> dict[tuple[str, Variant], Stored]:
    """One for each task and variant, to tell what it was asked and scored by."""
    return {
        (r.experiment.task_id, variant_of(r)): r for r in real_results(run) if r.experiment.repetition == 1
    }


def is_asked_alike(first: Stored, second: Stored) -> bool:
    return first.generation_hash == second.generation_hash and still_hold(
        first.fingerprints, second.fingerprints
    )


def is_scored_alike(first: Stored, second: Stored) -> bool:
    """By the same scorers, in the same versions, with the same graders and the same data files."""
    was, now = first.outcome, second.outcome
    return (
        first.grading_hash == second.grading_hash
        and still_hold(first.grading_fingerprints, second.grading_fingerprints)
        and all(still_hold(files, now.files_read.get(name, {})) for name, files in was.files_read.items())
        and _have_same_versions(was, now)
    )


def _have_same_versions(first: Outcome, second: Outcome) -> bool:
    """A graded cell that names no versions had 1 throughout. One whose agent failed may have met no scorer."""
    names = {*first.scorer_versions, *second.scorer_versions}
    was, now = (
        each.scorer_versions or dict.fromkeys(names if each.scores else (), 1) for each in (first, second)
    )
    return all(was[name] == now[name] for name in was.keys() & now.keys())


def edited_variants(before: Analysis, after: Analysis) -> set[Variant]:
    old, new = first_results(before), first_results(after)
    return {key[1] for key in old.keys() & new.keys() if not is_asked_alike(old[key], new[key])}


def what_is_left_out(run: Analysis, name: str) -> Iterator[str]:
    sample, outputs = run.sample, run.sample.outputs.values()
    amounts = {
        "STUB cell": sum(result.run.stub for result in outputs),
        "invalid cell": sum(result.outcome.status == "invalid" for result in outputs),
        "ungraded cell": len(outputs) - len(sample.results),
    }
    if left_out := [count(amount, noun) for noun, amount in amounts.items() if amount]:
        yield f"Left out of {name}: {listed(left_out)}."
    if absent := len(sample.planned - sample.outputs.keys()):
        yield f"{name} has no result for {absent:,} of its {count(len(sample.planned), 'cell')}."
    if run.stopping and run.stopping.has_cut:
        yield f"A stopping rule skipped tasks of {name}. The intervals of rates and shares allow for that."
    if run.redrawn:
        yield f"In {name}, {count(run.redrawn, 'result')} came from a rerun, which can flatter it."


def what_differs(before: Analysis, after: Analysis, names: tuple[str, str]) -> Iterator[str]:
    old, new = real_results(before), real_results(after)
    if not old or not new:
        return
    earlier, later = ({result.experiment.task_id for result in side} for side in (old, new))
    for name, alone in zip(names, (earlier - later, later - earlier), strict=True):
        if alone:
            yield f"Only {name} scored {count(len(alone), 'task')}: {listed(sorted(alone))}."
    yield from _specs(before, after)
    for what, values_of in _RECORDED.items():
        was, now = (sorted({value for r in side for value in values_of(r) if value}) for side in (old, new))
        if was != now:
            yield f"{what} differ: {listed(was) or 'none'} in {names[0]}; {listed(now) or 'none'} in {names[1]}."
    if before.evidence.verdicts and after.evidence.verdicts:
        judged_by, now_by = ({j.id: j.digest for j in run.evidence.plan.judges} for run in (before, after))
        if edited := sorted(name for name, digest in now_by.items() if judged_by.get(name, digest) != digest):
            yield f"The model, settings or rubric of the judge {listed(edited)} differ."


def _specs(before: Analysis, after: Analysis) -> Iterator[str]:
    old, new = first_results(before), first_results(after)
    changed = defaultdict(set)
    for task, variant in old.keys() & new.keys():
        was, now = old[task, variant], new[task, variant]
        if not is_scored_alike(was, now):
            changed["The checks differ"].add(task)
        if not is_asked_alike(was, now):
            requests = zip(first_request(before, was), first_request(after, now), strict=True)
            names = ("The prompt differs", "The agent's instructions differ", "The earlier turns differ")
            found = [name for name, (a, b) in zip(names, requests, strict=True) if a != b]
            for name in found or ["The model's settings, the limits, the mode or the fixture differ"]:
                changed[name].add(task)
    for name, tasks in sorted(changed.items()):
        yield f"{name} on {count(len(tasks), 'task')}."


class Request(NamedTuple):
    prompt: str = ""
    instructions: str = ""
    turns: str = ""
    """Those before the prompt, such as few-shot examples."""


def first_request(run: Analysis, result: Stored) -> Request:
    attempts = [
        step for step in run.evidence.store.transcript(result.cell_id) if isinstance(step, AttemptStep)
    ]
    first = min(attempts, key=lambda step: step.number, default=None)
    cell = run.evidence.plan.cells.get(result.cell_id)
    turns = text_of([Conversation.of(cell.task.messages)]) if cell and cell.task.messages else ""
    return Request(first.prompt, first.instructions or "", turns) if first else Request(turns=turns)
