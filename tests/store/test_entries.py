"""An entry gives back its result's digests as they were, whatever they look like."""

import pytest
from pydantic_core import from_json, to_json

from evals_dagster.spec.digest import digest_of
from evals_dagster.store.entries import entry_from, entry_of, row_of
from tests.report.imagined import matrix, result_of

HASHES = ("spec_hash", "generation_hash", "grading_hash", "output_digest")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"artifacts": {}},
        {"grading_hash": None},
        {"spec_hash": ""},
        {"generation_hash": f"sha256:{'A' * 64}"},
        {"output_digest": f"{digest_of(1)}\n"},
        {"artifacts": {"b": digest_of(1), "a": "sha256:00", "é": digest_of(2) * 2}},
    ],
)
def test_an_entry_gives_back_every_digest(project, changes):
    (cell,) = matrix(project, 1, ["a"]).cells.values()
    usual = {name: digest_of(name) for name in HASHES} | {"artifacts": {n: digest_of(n) for n in "cab"}}
    result = result_of(cell, True).model_copy(update=usual | changes)
    for entry in (entry_of(result), entry_from(from_json(to_json(row_of(result))), "another")):
        assert {name: getattr(entry, name) for name in usual} == usual | changes
        assert (entry.cell_id, list(entry.artifacts)) == (cell.id, list(result.artifacts))
