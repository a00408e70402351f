"""The figures that tasks ask for over all of their cells, such as macro F1."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from evals_dagster.analysis.measures import Metrics, variant_of
from evals_dagster.analysis.sample import Sample
from evals_dagster.records import Grade
from evals_dagster.scorers.labels import label_given
from evals_dagster.spec.figures import Figure
from evals_dagster.spec.task import Task
from evals_dagster.stats.classification import Answer, Classified, Measure
from evals_dagster.stats.readings import Readings
from evals_dagster.stats.records import Variant
from evals_dagster.store.entries import Stored


def task_figures(sample: Sample) -> Metrics:
    tasks = {task.id: task for task in sample.evidence.plan.tasks if task.figures}
    figures: dict[str, Figure] = {}
    cells: dict[tuple[str, Variant], list[tuple[Stored, Figure, str | None]]] = defaultdict(list)
    for result in sample.counted if tasks else ():
        if task := tasks.get(result.experiment.task_id):
            has_answer = result.execution.agent_status == "completed" and result.outcome.status != "invalid"
            grade = sample.evidence.store.grade(result) if has_answer else None
            for figure in task.figures:
                figures[figure.name] = figure
                cells[figure.name, variant_of(result)].append((result, figure, _given(figure, task, grade)))
    found: dict[str, dict[Variant, Readings]] = defaultdict(dict)
    for (name, variant), own in sorted(cells.items(), key=lambda item: item[0]):
        answers: dict[bool, list[Answer]] = {True: [], False: []}
        for result, figure, given in own:
            answer = Answer(result.experiment.task_id, figure.expected, given or "")
            answers[result.outcome.status != "invalid"].append(answer)
        average, _, measure = figures[name].type.rpartition("_")
        readings = Classified.of(name, Measure(measure, average, figures[name].positive), *answers.values())
        is_known = all(given is not None for *_, given in own)
        found[name][variant] = readings if is_known else replace(readings, totals=readings.totals * np.nan)
    return found


def _given(figure: Figure, task: Task, grade: Grade | None) -> str | None:
    """A cell with no answer gives the empty label, which is wrong."""
    scorers = {each.name: each for each in task.all_scorers}
    for each in grade.scorers if grade else ():
        if each.name == figure.scorer and each.name in scorers:
            return label_given(figure, scorers[each.name], each.check)
    return ""
