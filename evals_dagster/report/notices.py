"""What a reader must know before trusting the figures, gravest first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from evals_dagster.analysis.causes import CUT_SHORT
from evals_dagster.analysis.measures import is_refusal
from evals_dagster.analysis.rankings import groups_of
from evals_dagster.analysis.versions import exposure
from evals_dagster.analysis.wording import count, listed
from evals_dagster.blame import explain_invalid
from evals_dagster.planning.consistency import design_warnings
from evals_dagster.report.appendix import agent_failure
from evals_dagster.report.explanations import cheating_lines
from evals_dagster.report.model import Notice, Reduction
from evals_dagster.report.suspects import suspects_line
from evals_dagster.spec.experiment import DEFAULT_IMAGE
from evals_dagster.stats.records import MOST_GROUP_LEVELS
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import outdated_scorers

_Notices = Iterator[tuple[str, str]]

_ENDINGS = ("timeout", "budget_exhausted", "error")
_OF_CELLS: tuple[tuple[str, Callable[[Stored], object], str], ...] = (
    (
        "recorded",
        lambda result: result.variant.harness == "recorded",
        "This run did not make the answers of {cells}: they were recorded elsewhere, and read from the dataset. "
        "Their tokens and times are the log's, and nothing was paid for them here.",
    ),
    (
        "weak_isolation",
        lambda result: result.container.isolation == "host-shell",
        "In {cells} the agent had a shell on the host, so it could have read the checks.",
    ),
    (
        "weak_isolation",
        lambda result: result.container.isolation == "host",
        "In {cells} the agent acted on the host, in no container.",
    ),
    (
        "weak_isolation",
        lambda result: result.outcome.sandbox == "host",
        "The checks of {cells} ran on the host, in no sandbox.",
    ),
    (
        "network",
        lambda result: (
            result.container.isolation in ("container", "terminal") and result.container.network != "none"
        ),
        "In {cells} the agent's container had the network, so it could have looked answers up.",
    ),
    (
        "stopped_early",
        lambda result: (
            result.container.isolation == "terminal" and result.execution.session.stop_reason in _ENDINGS
        ),
        "In {cells} the agent ran out of time, calls or context, or crashed. What it had done was verified.",
    ),
    (
        "prompt_truncated",
        lambda result: result.execution.session.prompt_truncated,
        "The provider seems to have truncated the prompt of {cells}; raise the model's context window.",
    ),
    (
        "reply_cut_short",
        lambda result: result.execution.session.stop_reason in CUT_SHORT,
        "The reply of {cells} stopped at the model's `max_tokens`.",
    ),
    (
        "refused",
        lambda result: is_refusal(result) and result.outcome.status != "invalid",
        "The model or its provider's filter refused in {cells}. A refusal is scored like any other reply.",
    ),
    (
        "unknown_tokens",
        lambda result: (
            result.execution.session.usage.total_tokens is None and result.outcome.status != "invalid"
        ),
        "Token counts are unknown for {cells}, so their variants cannot be compared by tokens.",
    ),
)


def notices(evidence: Evidence, reduction: Reduction) -> list[Notice]:
    found = [*_completeness(reduction), *_judges(reduction), *_cells(evidence), *_comparisons(evidence)]
    found += [("design", f"{text[0].upper()}{text[1:]}.") for text in design_warnings(evidence.plan)]
    found += [*_metrics(reduction), *_reach(evidence, reduction)]
    found += [("cheating", line) for line in cheating_lines(reduction)]
    if suspects := suspects_line(reduction):
        found.append(("suspects", suspects))
    return [Notice(kind=kind, message=message) for kind, message in found]


def _completeness(reduction: Reduction) -> _Notices:
    counts = reduction.counts
    if reduction.stub:
        yield "stub", "STUB RUN: no model was called. The figures only show that the pipeline works."
    elif counts.stub or counts.stub_verdicts:
        stubs = [
            count(n, noun) for n, noun in ((counts.stub, "cell"), (counts.stub_verdicts, "verdict")) if n
        ]
        yield (
            "stub",
            f"STUB records are left out of every figure: {listed(stubs)}. Run again without `--stub`.",
        )
    ungraded = sum(cell.status == "ungraded" for cell in reduction.cells)
    if ungraded and ungraded == counts.missing:
        yield (
            "missing",
            f"Ungraded: {ungraded:,} of {count(counts.cells, 'cell')}. `evals grade` scores them.",
        )
    elif counts.missing:
        remedy = (
            "Some only need grading; `evals run` finishes them all" if ungraded else "`evals run` runs them"
        )
        yield "missing", f"Missing or stale: {counts.missing:,} of {count(counts.cells, 'cell')}. {remedy}."
    if counts.invalid:
        why = explain_invalid(cell.failure_cause for cell in reduction.cells if cell.status == "invalid")
        cells = count(counts.invalid, "invalid cell")
        yield (
            "invalid",
            f"Left out of the rates: {cells}. A conclusion must hold whatever their results. {' '.join(why)}",
        )


def _judges(reduction: Reduction) -> _Notices:
    for judge in reduction.judges:
        for flag in judge.flags if not reduction.stub else ():
            yield f"judge_{flag.kind}", f"Judge {judge.id} {flag.message}."
        if judge.missing:
            cause = f" ({judge.unreachable:,} through infrastructure failures)" if judge.unreachable else ""
            pairs = count(judge.missing, "pair")
            yield (
                "missing_verdicts",
                f"Judge {judge.id} has no verdict on {pairs}{cause}. `evals judge` asks for the rest.",
            )


def _cells(evidence: Evidence) -> _Notices:
    real = [result for result in evidence.outputs.values() if not result.run.stub]
    for kind, applies, message in _OF_CELLS:
        if amount := sum(1 for result in real if applies(result)):
            yield kind, message.format(cells=count(amount, "cell"))
    if any(scorer.type == "recorded" for task in evidence.plan.tasks for scorer in task.scorers):
        yield (
            "recorded",
            "Recorded scores were given elsewhere, and were not checked here.",
        )
    failed = (result.execution for result in real if result.outcome.failure_class == "agent_execution")
    for failure, amount in Counter(
        agent_failure(e.failure_cause, e.agent_status) for e in failed
    ).most_common():
        yield "agent_failures", f"In {count(amount, 'cell')} {failure}, which counts as failing."
    if errors := [n for result in real if (n := result.execution.session.tool_errors)]:
        yield (
            "tool_errors",
            f"In {count(len(errors), 'cell')}, {count(sum(errors), 'tool call')} got an error, which was handed "
            "back to the model. If the toolbox is at fault, mend it.",
        )
    image = evidence.plan.experiment.container.image
    if image != DEFAULT_IMAGE and (outside := sum(result.outcome.sandbox == "bubblewrap" for result in real)):
        cells = count(outside, "cell")
        yield "outside_image", f"The checks of {cells} ran in bubblewrap, without what {image} holds."
    graded = (r for r in evidence.results.values() if not r.run.stub)
    outdated = [names for r in graded if (names := outdated_scorers(evidence.plan.cells[r.cell_id], r))]
    if outdated:
        mended = listed(sorted({name for each in outdated for name in each}))
        yield (
            "outdated_scorer",
            f"An older version of the scorer {mended} graded {count(len(outdated), 'cell')}. "
            "`evals grade` scores the stored answers again.",
        )
    if reused := [result.run.reused.run_id for result in real if result.run.reused]:
        cells, runs = count(len(reused), "cell"), listed(sorted(set(reused)))
        yield "reused", f"The attempts of {cells} were made earlier, under the run id {runs}, and reused."
    if retried := sum(1 for r in real if r.execution.session.retries or r.execution.tries > 1):
        yield "retries", f"Infrastructure faults made {count(retried, 'cell')} retry a call or run again."


def _metrics(reduction: Reduction) -> _Notices:
    valid = [
        c for c in reduction.cells if c.status in ("pass", "fail", "unscored") and c.stub == reduction.stub
    ]
    due: dict[str, set[str]] = defaultdict(set)
    for cell in valid:
        due[cell.task].update(cell.metrics)
    for name, amount in sorted(
        Counter(n for cell in valid for n in due[cell.task] - {*cell.metrics}).items()
    ):
        yield (
            "metric_missing",
            f"{name} leaves out {count(amount, 'cell')} for which its scorer gave no value, though it gave one "
            "for others on the same task.",
        )


def _comparisons(evidence: Evidence) -> _Notices:
    shown = [(given.pair_id, given.comparison) for given in evidence.verdicts]
    shown += [(given.pair_id, given.comparison) for given in evidence.preferences]
    if masked := {pair_id: comparison.masked for pair_id, comparison in shown if comparison.masked}:
        names, pairs = count(sum(masked.values()), "identifying name"), count(len(masked), "pair")
        yield "masked", f"Masked before comparing: {names} in {pairs}."
    if cut := {pair_id for pair_id, comparison in shown if comparison.truncated}:
        yield (
            "material_cut",
            f"The material of {count(len(cut), 'pair')} was cut for length, evenly for both sides.",
        )


def _reach(evidence: Evidence, reduction: Reduction) -> _Notices:
    if any(variant.n and variant.unit == "repetition" for variant in reduction.variants) or (
        len(evidence.plan.tasks) == 1
    ):
        yield "one_task", "With one task, repetitions are the unit, and the result is about that task only."
    elif raters := sorted({m.rater for m in reduction.head_to_head if m.unit == "repetition"}):
        yield (
            "one_task",
            f"Some votes of {listed(raters)} are all on one task, so they are about that task only.",
        )
    if reduction.stopped:
        yield (
            "stopped",
            "A stopping rule skipped tasks. Intervals and tests of rates, shares and votes allow for that, which makes "
            "them wider. Those of metrics with no stated bounds (such as tokens), of strengths and of the judge audit "
            "do not, and may be too narrow.",
        )
    if reduction.counts.versions > 1:
        yield "versions", exposure(evidence).warning
    if sample := evidence.plan.experiment.sample:
        yield (
            "sample",
            f"The {count(len(evidence.plan.tasks), 'task')} are a sample, drawn with the seed {sample.seed}.",
        )
    raced = {race.mode for race in reduction.compute_matched if race.verdict != "justified"}
    if blind := sorted(name for name in raced if not evidence.plan.modes[name].consults_check):
        yield (
            "mode_without_check",
            f"Solo@k passes if any of its attempts does, as if the check picked one, and {listed(blind)} "
            "cannot see the check. Where you have no check either, read the plain difference in pass rate.",
        )
    for group, tasks_in in groups_of(evidence).items():
        if (levels := len(tasks_in)) > MOST_GROUP_LEVELS:
            yield (
                "large_group",
                f"The group {group} is left out: its {levels:,} categories are over the limit of "
                f"{MOST_GROUP_LEVELS}. `evals query` can still group by it.",
            )
    for route in {route.model: route for route in reduction.provenance.routes}.values():
        if len(route.served) > 1:
            yield "several_served", f"{route.model} was served as {listed(route.served)}."
