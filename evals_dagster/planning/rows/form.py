"""A task's keys, with the places in them that a row fills."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.planning.rows import jinja
from evals_dagster.planning.rows.decimals import with_decimal_points
from evals_dagster.planning.rows.row import Row, Rows
from evals_dagster.spec.attachments import BYTES_IN_A_ROW
from evals_dagster.spec.document import PLACE, Document
from evals_dagster.spec.fields import JsonText, Unquoted, as_json, field_name
from evals_dagster.spec.templates import BadValue, Template, column_name, names_in, placeholders_in
from evals_dagster.spec.yaml_reader import KeyPath

_RUN = {"command", "use", "toolbox"}
"""Keys whose value is run, and so never comes from a row."""
_DATA = {"expected", "arguments", "groups", "messages", "tools", "choices", "schema", "output_schema"}
"""Keys under which nothing is run, whatever it is called."""
_MATCHES = ("exact", "contains", "starts_with", "regex", "number", "json")
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
_SPECIAL = re.compile(r"[.^$*+?{}\[\]\\|()]")


@dataclass
class _Slot:
    at: KeyPath
    text: str
    scorer: str = ""
    """The `type` beside it."""

    @property
    def key(self) -> str:
        return next(field_name(step) for step in reversed(self.at) if isinstance(step, str))

    @property
    def is_data(self) -> bool:
        return not _DATA.isdisjoint(map(field_name, self.at))

    @property
    def is_a_number(self) -> bool:
        return (self.key == "expected" and self.scorer in ("number", "math")) or self.key == "tolerance"

    @property
    def is_run(self) -> bool:
        is_a_command = self.at in (("check",), ("holdout",))
        return is_a_command or not (self.is_data or _RUN.isdisjoint(map(field_name, self.at)))


def slots_in(value: Any, at: KeyPath = (), scorer: str = "") -> Iterator[_Slot]:
    if isinstance(value, str):
        yield _Slot(at, value, scorer)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from slots_in(item, (*at, index), scorer)
    elif isinstance(value, dict):
        kinds = (str(item).strip().lower() for key, item in value.items() if field_name(key) == "type")
        scorer = next(kinds, "exact" if at == ("match",) else "")
        for key, item in value.items():
            yield from slots_in(item, (*at, key), scorer)


class Form:
    def __init__(
        self, keys: Mapping[str, Any], language: str, document: Document, warn: Callable[[str], None]
    ) -> None:
        self._keys, self._jinja, self._document, self._warn = dict(keys), language == "jinja", document, warn
        self._slots = []
        for slot in slots_in(self._keys):
            if slot.is_run and (names := placeholders_in(slot.text)):
                self._doubt(slot, f"{{{{{names[0]}}}}} stays as written, since a row never fills what is run")
            elif not slot.is_run and (jinja.is_jinja(slot.text) if self._jinja else "{{" in slot.text):
                self._slots.append(slot)
        self.wanted = {
            name
            for slot in self._slots
            for name in (jinja.jinja_names if self._jinja else names_in)(slot.text)
        }
        """The columns that it may use."""
        self.uses_columns = False

    def fill(
        self, found: Rows, chosen: Sequence[int] | None = None
    ) -> Iterator[tuple[dict[str, Any], tuple[str, ...]]]:
        """For each row or each chosen one, the keys that vary, and each text in them that the row had a part in."""
        indexes = range(len(found.rows)) if chosen is None else chosen
        part = replace(found, rows=[found.rows[index] for index in indexes])
        # A column's decimal mark is read from all of its values.
        whole = [slot for slot in self._slots if slot.is_a_number and len(part.rows) < len(found.rows)]
        texts = self._columns([slot for slot in self._slots if slot not in whole], part)
        texts |= {
            at: [column[index] for index in indexes] for at, column in self._columns(whole, found).items()
        }
        columns = [texts[slot.at] for slot in self._slots]
        tree: dict[Any, Any] = {}
        for index, slot in enumerate(self._slots):
            branch = tree
            for step in slot.at[:-1]:
                branch = branch.setdefault(step, {})
            branch[slot.at[-1]] = index
        varying = {key: self._keys[key] for key in tree}
        each = zip(*columns, strict=True) if columns else [()] * len(part.rows)
        return ((_placed(varying, tree, filled), filled) for filled in each)

    def _columns(self, slots: list[_Slot], found: Rows) -> dict[KeyPath, list[str]]:
        if self._jinja and slots:
            self.uses_columns = True
            sources = [slot.text for slot in slots]
            columns = jinja.render(
                sources, found.rows, lambda index, *fault: self._error(slots[index], *fault)
            )
        else:
            columns = [self._plain(slot, found) for slot in slots]
        return {
            slot.at: self._as_meant(slot, texts, found) for slot, texts in zip(slots, columns, strict=True)
        }

    def _plain(self, slot: _Slot, found: Rows) -> list[str]:
        try:
            template = Template(slot.text, found.columns)
        except BadValue as error:
            headless = (
                found.dataset.columns or found.rows[0].source.separator is None or self.wanted & found.columns
            )
            hint = "" if headless else ". If the file has no header, name its dataset.columns"
            raise UsageError(
                f"{found.header}: {error}{hint} (see {self._document.place(*slot.at)})"
            ) from error
        self.uses_columns |= bool(template.places)
        for text in template.left[:1]:
            self._doubt(slot, f"{text} names no column, and stays as written")
        texts = []
        for row in found.rows:
            try:
                texts.append(template.fill(row.values))
            except BadValue as error:
                if slot.at[0] == "attachments" and template.is_one_value and _is_absent(template, row):
                    texts.append("")
                    continue
                raise row.error(f"{error} (see {self._document.place(*slot.at)})") from error
        if slot.at == ("prompt",) and template.places:
            self._check_asks_something(template, texts, found)
        return texts

    def _check_asks_something(self, template: Template, texts: list[str], found: Rows) -> None:
        """A note or a sum under a table reads as one more row."""
        remedy = "if it is no task, remove it or list it under dataset.skip"
        empty = (row for row, text in zip(found.rows, texts, strict=True) if text.strip() == template.wording)
        if row := next(empty, None):
            self._warn(str(row.error(f"the row puts nothing in the prompt; {remedy}")))
        last = found.rows[-1]
        if last.source.separator is not None and any(map(_TOTAL.fullmatch, list(last.values.values())[:2])):
            self._warn(str(last.error(f"the last row looks like a total; {remedy}")))

    def _as_meant(self, slot: _Slot, texts: list[str], found: Rows) -> list[str]:
        """Settles what a value's text leaves open, by the key that it is for."""
        is_expected = slot.key == "expected"
        if (is_expected and slot.scorer == "regex") or slot.key in ("extract", "pattern"):
            self._check_escaped(slot, found)
        for index, text in enumerate(texts):
            if (
                found.bytes_in_rows
                and slot.at[0] not in ("attachments", "messages")
                and BYTES_IN_A_ROW in text
            ):
                problem = "a column of bytes is no text; name it under `attachments`"
                raise self._error(slot, found.rows[index], problem)
            if isinstance(text, JsonText):
                self._check_structure(slot, found.rows[index], text.value)
                # A match compares a mapping as text, and `json` reads its text: stored grades rest on both.
                if is_expected and slot.scorer in _MATCHES and (slot.scorer == "json" or text[0] == "{"):
                    texts[index] = str(text)
        if slot.is_a_number:
            # In an expression, 1,2 may well be two numbers.
            return with_decimal_points(texts, found.rows, found.dataset.decimal, infer=slot.scorer != "math")
        inside = {"expected", "arguments"} & set(map(field_name, slot.at[:-1])) and isinstance(
            slot.at[-1], str
        )
        if inside and re.fullmatch(r"\{\{[^{}|]+\}\}", slot.text):
            # A table's values have no types, so inside a structure they are read as unquoted YAML is.
            return [
                Unquoted(text)
                if row.source.separator is not None and isinstance(as_json(Unquoted(text)), int | float)
                else text
                for row, text in zip(found.rows, texts, strict=True)
            ]
        return texts

    def _check_escaped(self, slot: _Slot, found: Rows) -> None:
        """A pattern that is wholly a row's is meant as one. A value inside a pattern seldom is."""
        names = (
            re.findall(r"\{\{([^{}|]+)\}\}", slot.text)
            if not re.fullmatch(r"\{\{[^{}]+\}\}", slot.text)
            else []
        )
        for name in map(str.strip, names):
            try:
                template = Template(f"{{{{{name}}}}}", found.columns)
                values = (template.fill(row.values) for row in found.rows if template.places)
                special = next(filter(_SPECIAL.search, values), None)
            except BadValue:
                continue  # An expression of Jinja's.
            if special:
                self._doubt(
                    slot,
                    f"{{{{{name}}}}} holds {special[:40]!r}, which is read as a pattern; write "
                    f"{{{{{name} | regex_escape}}}} to match it as it stands, "
                    f"or {{{{{name} | text}}}} if that is meant",
                )

    def _check_structure(self, slot: _Slot, row: Row, value: Any) -> None:
        is_any_of = (
            slot.key == "expected" and slot.scorer not in ("json", "tool_call") and isinstance(value, list)
        )
        if is_any_of and (not value or None in value):
            raise self._error(
                slot, row, "the list is empty, or holds null or NaN; give it values, or remove the row"
            )
        is_a_scorer = (
            field_name(slot.at[0]) in ("scorers", "check", "holdout", "environment") and not slot.is_data
        )
        if is_a_scorer and any(each.is_run for each in slots_in(value, ("row",))):
            raise self._error(
                slot, row, "a row cannot give a command or a program; write it in the task file"
            )

    def _error(self, slot: _Slot, row: Row | None, problem: str) -> UsageError:
        error = self._document.error(slot.at, problem)
        return in_row(error, row) if row else error

    def _doubt(self, slot: _Slot, problem: str) -> None:
        self._warn(str(self._document.error(slot.at, problem)))


def _is_absent(template: Template, row: Row) -> bool:
    """Whether the row has no value in the column that the template names."""
    column = template.places[0].path[0]
    return all(value is None for title, value in row.values.items() if column_name(title) == column)


def in_row(error: UsageError, row: Row, row_id: str = "") -> UsageError:
    """Names the row first, and then the line of the task file."""
    found = re.match(f"({PLACE}): (.*)", str(error))
    problem = f"{found[2]} (see {found[1]})" if found else str(error)
    return row.error(problem.replace("list the row under", f'list "{row_id}" under') if row_id else problem)


def _placed(template: Any, tree: dict[Any, Any], texts: tuple[str, ...]) -> Any:
    filled = template.copy()
    for step, branch in tree.items():
        filled[step] = texts[branch] if type(branch) is int else _placed(template[step], branch, texts)
    return filled
