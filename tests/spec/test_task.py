"""Copies of a task."""

import copy
import dataclasses
import pickle

import pytest

from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Scorer, Task


@pytest.mark.parametrize(
    "changes", [{}, {"instruction": "b"}, {"check": Scorer({"a": 2})}, {"fixture": Tree.of({"a": b""})}]
)
def test_a_copy_has_the_digests_of_its_own_fields(changes):
    def derived(task):
        return task.generation_digest, task.grading_digest, task.all_scorers

    task = Task("t", "transform", "a", check=Scorer({"a": 1}))
    before, wanted = derived(task), dataclasses.replace(task, **changes)
    changed = task.replace(**changes)
    for each in (changed, copy.copy(changed), pickle.loads(pickle.dumps(changed))):
        assert each == wanted and derived(each) == derived(wanted)
    assert (derived(changed) != before) == bool(changes)


def test_a_copy_refuses_an_unknown_field():
    with pytest.raises(TypeError, match="no prompt"):
        Task("t", "transform", "a").replace(prompt="b")
