"""The random queue, the labels that count, and a person's session."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from evals_dagster.labelling.queue import labelled, queue_of, random_sample
from evals_dagster.labelling.session import AnswerReplaced, LabelSession
from evals_dagster.views.text import text_of
from tests.support.labels import BOTH, evidence_of, give, run_to_label


def queue(project):
    return list(queue_of(evidence_of(project)))


def counted(project, kind="person"):
    sample = random_sample(evidence_of(project), kind)
    return {variant.endpoint.model.id: [each.passed for each in own] for variant, own in sample.items()}


def session_of(project, rater="one", **options):
    evidence = evidence_of(project)
    return LabelSession(evidence.plan, evidence.store, rater, **options)


def test_the_queue_has_each_variant_once_a_task_in_no_fixed_order_and_keeps_it_as_the_run_grows(project):
    run_to_label(project, 12)
    before = queue(project)
    assert [cell.task.id for cell in before[::2]] == [cell.task.id for cell in before[1::2]]
    assert [cell.task.id for cell in before[::2]] != [task.id for task in project.plan().tasks]
    assert {cell.variant.endpoint.name for cell in before[::2]} == {"p/alpha", "p/beta"}

    run_to_label(project, 14, {"model": ["p/arbiter", "p/beta", "p/alpha"], "repetitions": 2})
    after, known = [cell.id for cell in queue(project)], [cell.id for cell in before]
    assert [name[-2:] for name in after] == ["r1"] * 14 * 3 + ["r2"] * 14 * 3
    assert [name for name in after if name in known] == known


def test_only_an_unbroken_start_counts_and_people_are_never_mixed_with_models(project):
    run_to_label(project)
    cells = queue(project)
    give(project, [*cells[:2], *cells[4:6]])
    give(project, cells[2:4], "wrong", source="chosen")
    give(project, cells[:4], "wrong", rater="p/arbiter", kind="model")
    assert counted(project) == {"alpha": [True], "beta": [True]}
    assert len(labelled(evidence_of(project), "person")) == 6
    assert counted(project, "model") == {"alpha": [False] * 2, "beta": [False] * 2}

    give(project, cells[2:4], "cannot_tell", rater="two")
    assert counted(project)["alpha"] == [True, None, True]
    give(project, cells[:2], "wrong", rater="two")
    assert counted(project)["alpha"] == [None, None, True]
    give(project, cells[:2], "wrong", rater="ONE", source="chosen")
    assert counted(project)["alpha"] == [False, None, True]


def test_a_label_outlives_regrading_and_not_a_new_answer(project):
    run_to_label(project, 2)
    give(project, queue(project))
    project.task(dataset="rows.jsonl", prompt="Say {{n}}", match={"type": "contains", "expected": "{{n}}"})
    project("grade")
    assert counted(project) == {"alpha": [True] * 2, "beta": [True] * 2}

    session = session_of(project, "two", overlap=True)
    while "It is" not in text_of((shown := session.next()).material.answer["output"]):
        session.label(shown.token, "right")
    project.server.script = lambda call: call.prompt.split()[-1]
    project("run", "--rerun")
    assert counted(project) == {"alpha": [True] * 2}
    with pytest.raises(AnswerReplaced):
        session.label(shown.token, "right")


def test_raters_at_once_lose_nothing(project, either_store):
    run_to_label(project, 2)
    sessions = [session_of(project, name, overlap=True) for name in ("a", "b", "c")]

    def work(session):
        while answer := session.next():
            session.label(answer.token, "right", session.rater.id)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, sessions))
    assert sorted(label.note for label in evidence_of(project).labels) == sorted("abc" * 4)
    assert sessions[0].progress() == (4, 4, 4, 0)
    assert session_of(project, "d").next() is None


def test_an_undone_label_stops_counting_and_its_file_is_kept(project):
    run_to_label(project, 1)
    session = session_of(project)
    first = session.next()
    session.label(first.token, "wrong", "Off by one.")
    undone = session.undo()
    assert (undone.token, undone.value, undone.note) == (first.token, "wrong", "Off by one.")
    assert session.progress() == (2, 0, 0, 2) and session.undo() is None
    session.label(undone.token, "right")
    assert [label.value for label in evidence_of(project).labels] == ["right"]
    assert len(list(project.run_directory().glob("labels/one/*/*.json"))) == 3


def test_a_rater_sees_neither_the_variant_nor_the_grade(project):
    project.experiment(BOTH)
    project.server.script = lambda call: f"I am {call.model}, and say {4 if call.model == 'alpha' else 5}"
    project.task(match={"type": "contains", "expected": "4"})
    project("run")
    session = session_of(project)
    seen = []
    while answer := session.next():
        seen.append(answer)
        session.label(answer.token, "cannot_tell")
    assert sorted(text_of(answer.material.answer["output"]) for answer in seen) == [
        "I am [masked], and say 4",
        "I am [masked], and say 5",
    ]
    assert text_of(seen[0].material.guidance) == "Expected answer:\n4"
    assert not any(word in repr(seen) for word in ("alpha", "beta", "pass", "fail"))
