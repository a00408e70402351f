"""Gathers the signs into a list of suspects, and ranks the variants without them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from evals_dagster.analysis.causes import Failure
from evals_dagster.analysis.replies import expected_by
from evals_dagster.analysis.sample import Sample
from evals_dagster.analysis.suspects.across_models import AcrossModels
from evals_dagster.analysis.suspects.checks import broken_checks, conflicting_duplicates, tiny_passes
from evals_dagster.analysis.suspects.records import RateWithout, Sign, SignName, Suspect, WithoutSuspects
from evals_dagster.analysis.wording import shortened
from evals_dagster.spec.task import Task
from evals_dagster.stats.records import Ranking, Variant
from evals_dagster.stats.tallies import Tally

_EXPECTED_CHARACTERS = 200
_REMEDIES: dict[SignName, str] = {
    "models_agree": "If the models are right, correct the expected answer",
    "conflicting_duplicate": "Correct the expected answer of the copy that is wrong",
    "broken_check": "Mend the check",
    "tiny_pass": "If that should not pass, make the check stricter",
    "weak_beat_strong": "If the stronger model is right, correct the expected answer or the check",
}


def suspects_in(sample: Sample, failures: Mapping[str, Failure]) -> list[Suspect]:
    """The likeliest first."""
    if sample.stub:
        return []
    plan = sample.evidence.plan
    tasks = {task.id: task for task in plan.tasks if task.is_scored}
    results = defaultdict(list)
    for result in sample.valid:
        if result.experiment.task_id in tasks:
            results[result.experiment.task_id].append(result)
    by_task: dict[str, list[Sign]] = defaultdict(list)
    signs = (
        *AcrossModels(tasks, results, failures).signs(),
        *conflicting_duplicates(plan, results),
        *broken_checks(sample.counted, results, failures),
        *tiny_passes(tasks, results, sample.evidence.store),
    )
    for sign in sorted(signs, key=lambda sign: -sign.weight):
        by_task[sign.task].append(sign)
    # Rounded, so that another machine's last digits give the same order.
    weights = {task: round(sum(sign.weight for sign in own), 6) for task, own in by_task.items()}
    found = sorted((task for task in plan.tasks if task.id in by_task), key=lambda task: -weights[task.id])
    return [_suspect(task, by_task[task.id]) for task in found]


def _suspect(task: Task, signs: Sequence[Sign]) -> Suspect:
    agreement = next((sign for sign in signs if sign.agreed), None)
    expected = agreement.expected if agreement else expected_by(task)
    return Suspect(
        task=task.id,
        why=" ".join(sign.why for sign in signs),
        signs=[sign.name for sign in signs],
        expected=expected and shortened(expected, _EXPECTED_CHARACTERS),
        agreed=agreement.agreed if agreement else None,
        cell_id=next((sign.cell_id for sign in signs if sign.cell_id), None),
        remedy=f"{_REMEDIES[signs[0].name]}, or list {task.id} under the experiment's `skip`.",
    )


def ranking_without_suspects(
    whole: Ranking, rest: Ranking, tallies: Mapping[Variant, Tally]
) -> WithoutSuspects | None:
    """`rest` and `tallies` are of the tasks that are not suspect. None unless two variants are ranked."""
    if len(whole.standings) < 2 or len(rest.standings) < 2:
        return None

    def has_a_leader(ranking: Ranking) -> bool:
        return (gap := ranking.standings[1].gap) is not None and gap.significant

    return WithoutSuspects(
        ranking=[
            RateWithout(
                **each.variant._asdict(), label=each.label, pass_rate=tallies[each.variant].corrected_mean
            )
            for each in rest.standings
        ],
        order_changes=[each.variant for each in whole.standings] != [each.variant for each in rest.standings],
        lead_is_significant=has_a_leader(rest),
        lead_was_significant=has_a_leader(whole),
    )
