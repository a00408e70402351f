"""Reads a column of expected numbers, whose decimal mark may be a comma."""

import re
from collections.abc import Sequence

from evals_dagster.planning.rows.cell_formats import ShownNumber
from evals_dagster.planning.rows.row import Row
from evals_dagster.spec.fields import JsonText, Unquoted
from evals_dagster.spec.templates import typed

_GAP = "[ '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"  # noqa: RUF001
_NUMBER = re.compile(rf"(\D*?)(\d(?:[.,\d]|{_GAP}(?=\d{{3}}))*(?<=\d))((?:[eE][-+]?\d+)?\D*)")
_FORMS = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"),
}


def with_decimal_points(
    texts: list[str], rows: Sequence[Row], stated: str | None, *, infer: bool
) -> list[str]:
    """A file has one mark. Where all its numbers fit both, as 3,142 does, `;` between values makes it doubtful."""
    texts = [_shown_or_plain(text) if isinstance(text, ShownNumber) else text for text in texts]
    if stated != "," and not any("," in text for text in texts):
        return texts
    shown: dict[str, dict[str, tuple[Row, str]]] = {}
    for row, text in zip(rows, texts, strict=True):
        for number in _each(text):
            if infer and len(marks := _marks(number)) == 1:
                shown.setdefault(row.source.name, {}).setdefault(marks[0], (row, number))

    def read(number: str, row: Row) -> str:
        if not (marks := _marks(number)):
            return number
        evidence = shown.get(row.source.name, {})
        mark = stated or next(iter(evidence), None)
        if mark is None and row.source.separator == ";" and "," in number:
            raise row.error(
                f'{number!r} could hold a decimal comma or a thousands separator; set dataset.decimal to "," or "."'
            )
        if mark and mark not in marks:
            cause = (
                "dataset.decimal says"
                if stated
                else f"line {evidence[mark][0].line} has in {evidence[mark][1]!r}"
            )
            raise row.error(
                f'the decimal mark of {number!r} is not "{mark}", as {cause}; write all numbers one way'
            )
        if mark != ",":
            return number
        return _NUMBER.sub(
            lambda found: found[1] + re.sub(rf"\.|{_GAP}", "", found[2]).replace(",", ".") + found[3], number
        )

    return [
        typed([read(each, row) if isinstance(each, str) else each for each in text.value])
        if isinstance(text, JsonText) and isinstance(text.value, list)
        else read(text, row)
        for row, text in zip(rows, texts, strict=True)
    ]


def _shown_or_plain(shown: ShownNumber) -> str:
    from evals_dagster.scorers.numbers import number_named  # Slow to import, and only a workbook needs it.

    return shown.plain if number_named(shown) is None else shown


def _each(text: str) -> list[str]:
    return [each for each in text.value if isinstance(each, str)] if isinstance(text, JsonText) else [text]


def _marks(number: str) -> list[str]:
    """Those under which this is a number. A number of JSON's own has no doubt about it, and gets none."""
    if (
        isinstance(number, Unquoted)
        or not (found := _NUMBER.fullmatch(number))
        or found[1].endswith((".", ","))
    ):
        return []
    return [mark for mark, form in _FORMS.items() if form.fullmatch(re.sub(_GAP, "", found[2]))]
