"""Large reports are written in pieces, and must be the same as if they were written whole."""

import pytest

from evals_dagster.report import standalone, writing
from evals_dagster.report.reduction import reduce
from evals_dagster.report.standalone import DataList, data_pieces, data_script
from evals_dagster.store.atomic import record_bytes
from tests.report.imagined import imagined, matrix, number_of


@pytest.mark.parametrize("length", [0, 1, 1000, 1001, 2500])
def test_data_in_pieces_is_the_same_text(length):
    items = [[number, None, '</script> "é" & 🙂'] for number in range(length)]
    pieces = data_pieces({"a<": {"b": []}, "items": DataList(iter(items)), "last": "&"})
    assert "".join(pieces) == data_script({"a<": {"b": []}, "items": items, "last": "&"})


@pytest.mark.parametrize("at_once", [1, 3, 4, 8])
def test_reports_do_not_depend_on_the_size_of_the_pieces(project, monkeypatch, at_once):
    outcomes = [True, False, None, "invalid"]
    evidence = imagined(matrix(project, 4, ["a", "b"]), lambda cell: outcomes[number_of(cell)])
    whole = writing.render_reports(evidence)
    assert whole["results.json"] == record_bytes(reduce(evidence))
    monkeypatch.setattr(writing, "_CELLS_AT_ONCE", at_once)
    monkeypatch.setattr(standalone, "_ITEMS_AT_ONCE", at_once)
    assert writing.render_reports(evidence) == whole
