"""A comparison in full: how the prompts differ, and each task that got worse or better, with both answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from typing import Literal, NamedTuple, get_args

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.changes import first_request, first_results, is_asked_alike, real_results
from evals_dagster.analysis.comparison import RunComparison, compare, matched
from evals_dagster.analysis.measures import leading_metric, variant_of
from evals_dagster.analysis.run import Analysis
from evals_dagster.stats.records import Entry, Figure, Variant
from evals_dagster.store.entries import Stored

_TASKS_SEARCHED = 20
"""How many of a variant's edited tasks are opened to find an example of the edit."""
_MOST_DIFF_LINES = 5_000
_Part = Literal["instructions", "turns", "prompt"]


class ChangedTask(Entry):
    task: str
    label: str
    """Of the variant."""
    metric: str
    outcome: Literal["worse", "better"]
    baseline_value: Figure
    candidate_value: Figure
    baseline_cell: str
    """With `candidate_cell`, the two repetitions that show the change best."""
    candidate_cell: str


class PromptDiff(Entry):
    part: _Part
    labels: list[str]
    """Of the variants that had this edit."""
    task: str
    """The example that is shown."""
    diff: str
    """The hunks of a unified diff."""

    @property
    def title(self) -> str:
        part = "earlier turns" if self.part == "turns" else self.part
        return f"The {part} of {w.listed(self.labels)}, as sent for {self.task}"


class SideBySide(RunComparison):
    prompts: list[PromptDiff] = []
    tasks: list[ChangedTask] = []
    """Worst first, by the pass rate or, where nothing passes or fails, by the first metric with a direction."""

    def that_got(self, outcome: str) -> list[ChangedTask]:
        """The largest change first."""
        found = (each for each in self.tasks if each.outcome == outcome)
        return sorted(found, key=lambda each: -abs(each.candidate_value - each.baseline_value))


class _Move(NamedTuple):
    variant: Variant
    label: str
    task: str
    metric: str
    was: float
    now: float
    is_worse: bool


def side_by_side(before: Analysis, after: Analysis, names: tuple[str, str] | None = None) -> SideBySide:
    comparison = compare(before, after, names)
    leading = leading_metric(after.evidence.plan.tasks, {each.metric for each in comparison.metrics})
    comparison = comparison.but(metrics=sorted(comparison.metrics, key=lambda each: each.metric != leading))
    tasks = _changed_tasks(before, after, comparison)
    return SideBySide(**vars(comparison), prompts=_prompt_diffs(before, after), tasks=tasks)


def of_variant(run: Analysis, variant: Variant) -> Analysis:
    """The run with that variant alone, to set against another."""
    own = {cell_id for cell_id, result in run.sample.outputs.items() if variant_of(result) == variant}
    return run.without((run.sample.planned | run.sample.outputs.keys()) - own)


def answer_text(run: Analysis, cell_id: str) -> str:
    """What the cell handed in, or else why it has nothing."""
    result = run.sample.outputs[cell_id]
    answer = run.evidence.store.answer(result)
    patch = (answer.patch or b"").decode(errors="replace")
    return answer.text or patch or f"({result.execution.agent_error or 'no answer'})"


def _moves(comparison: RunComparison) -> Iterator[_Move]:
    for rates in comparison.variants:
        for flip in rates.flips:
            was, now = flip.baseline_rate, flip.candidate_rate
            yield _Move(rates.variant, rates.label, flip.task, w.PASS_RATE, was, now, now < was)
    directed = [each for each in comparison.metrics if each.better and each.tasks and not comparison.variants]
    for change in (each for each in directed if each.metric == directed[0].metric):
        for task in change.tasks:
            was, now = task.baseline_value, task.candidate_value
            is_worse = (now < was) == (change.better == "higher")
            yield _Move(change.variant, change.label, task.task, change.metric, was, now, is_worse)


def _changed_tasks(before: Analysis, after: Analysis, comparison: RunComparison) -> list[ChangedTask]:
    old, new = matched(before, after, _by_variant(before)), _by_variant(after)
    found = []
    for move in _moves(comparison):
        rose = move.now > move.was
        found.append(
            ChangedTask(
                task=move.task,
                label=move.label,
                metric=move.metric,
                outcome="worse" if move.is_worse else "better",
                baseline_value=move.was,
                candidate_value=move.now,
                baseline_cell=_example(before, old[move.variant][move.task], move.metric, highest=not rose),
                candidate_cell=_example(after, new[move.variant][move.task], move.metric, highest=rose),
            )
        )
    return sorted(found, key=_loss, reverse=True)


def _loss(task: ChangedTask) -> float:
    return abs(task.candidate_value - task.baseline_value) * (1 if task.outcome == "worse" else -1)


def _by_variant(run: Analysis) -> dict[Variant, dict[str, list[Stored]]]:
    found: dict[Variant, dict[str, list[Stored]]] = defaultdict(lambda: defaultdict(list))
    for result in real_results(run):
        task = result.experiment.task_id
        found[variant_of(result)][run.sample.originals.get(task, task)].append(result)
    return found


def _example(run: Analysis, results: list[Stored], metric: str, *, highest: bool) -> str:
    def value(result: Stored) -> float:
        if metric == w.PASS_RATE:
            return result.outcome.status == "pass"
        measure = run.sample.metrics[result.cell_id].get(metric)
        return measure.value if measure else 0

    return (max if highest else min)(results, key=value).cell_id


def _prompt_diffs(before: Analysis, after: Analysis) -> list[PromptDiff]:
    """One example for each variant and part. Variants with the same example share it."""
    old, labels = matched(before, after, _firsts(before)), w.labels({*before.labels, *after.labels})
    shared: dict[tuple[_Part, str, str], list[str]] = defaultdict(list)
    for variant, own in _firsts(after).items():
        earlier = old.get(variant, {})
        edited = [task for task in own if task in earlier and not is_asked_alike(earlier[task], own[task])]
        requests = [
            (task, first_request(before, earlier[task]), first_request(after, own[task]))
            for task in edited[:_TASKS_SEARCHED]
        ]
        for part in get_args(_Part):
            texts = ((task, getattr(was, part), getattr(now, part)) for task, was, now in requests)
            if example := next((each for each in texts if each[1] != each[2]), None):
                shared[part, example[0], _hunks(*example[1:])].append(labels[variant])
    return [
        PromptDiff(part=part, labels=names, task=task, diff=diff)
        for (part, task, diff), names in shared.items()
    ]


def _firsts(run: Analysis) -> Mapping[Variant, Mapping[str, Stored]]:
    found: dict[Variant, dict[str, Stored]] = defaultdict(dict)
    for (task, variant), result in first_results(run).items():
        found[variant][task] = result
    return found


def _hunks(was: str, now: str) -> str:
    old, new = (text.split("\n") if text else [] for text in (was, now))
    if max(len(old), len(new)) > _MOST_DIFF_LINES:  # difflib can take quadratic time.
        return f"(over {_MOST_DIFF_LINES:,} lines, which is too long to compare)"
    return "\n".join(list(unified_diff(old, new, lineterm="", n=2))[2:])
