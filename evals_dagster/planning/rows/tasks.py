"""Resolves one task file: to one task or, with a dataset, to one for each row."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Annotated, Any

from evals_dagster import extras, limits
from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import kind_named, reading
from evals_dagster.planning.idle_keys import idle_in_task
from evals_dagster.planning.output_schema import with_output_schema
from evals_dagster.planning.rows.choices import with_choices, with_place_for_choices
from evals_dagster.planning.rows.examples import Examples, names_an_option
from evals_dagster.planning.rows.form import Form, in_row
from evals_dagster.planning.rows.reading import read_rows
from evals_dagster.planning.rows.row import Row, Rows
from evals_dagster.planning.sampling import Draw
from evals_dagster.scorers.labels import with_figures
from evals_dagster.scorers.loading import with_scorers
from evals_dagster.spec.attachments import AttachingSpec, read_attachments
from evals_dagster.spec.datasets import Choices, Dataset, FewShot, Language
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Keyword, Name, Spec, field_name
from evals_dagster.spec.shared_files import SharedFiles, sharing
from evals_dagster.spec.task import BLANK_LEVEL, Answer, Task, TaskSpec
from evals_dagster.spec.templates import column_name, placeholders_in

_NEWER_KEYS = {"output_schema", "template", "few_shot", "choices", "groups", "figures"}
"""A kind from another package may have had a key of its own by one of these names."""
_BLANK = Task("", "", "")


class _Kind(Spec, extra="ignore"):
    kind: Annotated[str, Keyword]


class _Id(Spec, extra="ignore"):
    id: Name


class _Head(Spec):
    """The keys that are read before any row."""

    dataset: Dataset | None = None
    template: Language = "plain"
    few_shot: FewShot | None = None


class _Prompt(str):
    """A filled prompt. Trimming it trims the template, and never the row's text: cells' hashes rest on that."""

    template: str

    def lstrip(self, characters: str | None = None, /) -> str:
        return self[len(self.template) - len(self.template.lstrip(characters)) :]

    def rstrip(self, characters: str | None = None, /) -> str:
        return self[: len(self) - len(self.template) + len(self.template.rstrip(characters))]

    def strip(self, characters: str | None = None, /) -> str:
        return self.rstrip(characters)[len(self) - len(self.lstrip(characters)) :]


def _may_be_the_rows(error: UsageError, filled_keys: set[str]) -> bool:
    """False for an error in a key that no row fills, or in the spelling of a key or a type."""
    at_fault = re.match(r"(?:[^\n:]+:\d+: |argument )(\w+)([^\s:]*)", str(error))
    if at_fault is None:
        return True
    return (
        at_fault[1] in filled_keys and not at_fault[2].endswith(".type") and "unknown key" not in str(error)
    )


class TaskFile:
    def __init__(self, document: Document, warn: Callable[[str], None]) -> None:
        self._document, self._warn = document, warn
        self._origin, self._directory = document.place(), document.path.parent
        with document.blame("kind"):
            self._kind = kind_named(document.parse(_Kind).kind)
            extras.require(self._kind.needs_extra)
        self._keys = {field_name(key): value for key, value in document.data.items()}
        below = self._kind.spec.__mro__[: self._kind.spec.__mro__.index(TaskSpec)]
        self._ours = _NEWER_KEYS.difference(*(vars(spec).get("__annotations__", ()) for spec in below))
        early = {key for key in _Head.model_fields if key == "dataset" or key in self._ours}
        self._head = document.parse_part(
            _Head, {key: self._keys[key] for key in early & self._keys.keys()}, ()
        )
        # A kind may look at the name of its dataset.
        self._keys = {
            key: value for key, value in self._keys.items() if key not in early or isinstance(value, str)
        }
        if (
            "choices" in self._ours
            and self._keys.get("choices")
            and isinstance(self._keys.get("prompt"), str)
        ):
            self._keys["prompt"] = with_place_for_choices(self._keys["prompt"])
        self._examples: Examples | None = None
        self._is_audited = False

    def tasks(self, cells_each: int, draw: Draw | None = None) -> Iterator[Task]:
        """With a sample, it resolves only the rows that could be drawn."""
        document, head = self._document, self._head
        if head.dataset is None:
            self._check_without_rows()
            yield self._resolve(self._keys, None)
            return
        form = self._form(
            {key: value for key, value in self._keys.items() if key not in ("id", "kind", "dataset")}
        )
        # A kind may read the row itself. It then says which columns it needs, as far as it knows.
        own = getattr(self._kind.spec, "columns_read", lambda keys: None)(self._keys)
        found = read_rows(
            head.dataset,
            document,
            ("dataset",),
            form.wanted | self._wanted_by_examples() | (own or set()),
            self._warn,
        )
        if (cells := len(found.rows) * cells_each) > limits.CELLS:
            problem = f"{cells:,} cells are over the limit of {limits.CELLS:,}; take a `sample`, or use fewer levels"
            raise document.error(("dataset",), problem)
        chosen = range(len(found.rows)) if not draw or draw.takes_all else self._drawn_rows(found, draw)
        if not chosen:  # --unseen leaves out every row of this file.
            return
        filled = form.fill(found, chosen)
        is_ours = self._kind.resolve.__module__.startswith("evals_dagster.")
        if not form.uses_columns and own is None and is_ours:
            raise document.error(("prompt",), "uses no column of the dataset; add one, as in {{question}}")
        self._examples = self._read_examples(found)
        commits = tuple(sorted(found.commits))
        files = self._shared_files(found)
        for index, (keys, files.from_row) in zip(chosen, filled, strict=True):
            row, row_id = found.rows[index], found.ids[index]
            try:
                # Not around the yield: a reader that raised would leave later loads with these stale files.
                with sharing(files):
                    task = self._resolve(self._keys | keys, row)
            except UsageError as error:
                if not _may_be_the_rows(error, {*keys, "few_shot"}):
                    raise
                raise in_row(error, row, row_id) from error
            yield task.replace(
                id=f"{task.id}-{row_id}",
                dataset_id=task.id,
                dataset_commits=commits,
                origin=row.origin,
                instruction=str(task.instruction),
            )

    def _shared_files(self, found: Rows) -> SharedFiles:
        roots = [root.resolve() for root in (self._directory, *found.directories)]
        return SharedFiles(roots, bytes_in_rows=found.bytes_in_rows)

    def _drawn_rows(self, found: Rows, draw: Draw) -> list[int]:
        """Their indexes, with those of a repeated id, which is then refused as it is without a sample."""
        prefix = self._document.parse(_Id).id
        ids = [f"{prefix}-{row_id}" for row_id in found.ids]
        repeated = [name for name, count in Counter(ids).items() if count > 1]
        kept = draw.among(ids).union(repeated[:1])
        return [index for index, name in enumerate(ids) if name in kept]

    def _form(self, keys: dict[str, Any]) -> Form:
        return Form(keys, self._head.template, self._document, self._warn)

    def _check_without_rows(self) -> None:
        document, few_shot = self._document, self._head.few_shot
        if self._head.template != "plain":
            raise document.error(
                ("template",), "there is no dataset to fill it from; add one, or remove this key"
            )
        if few_shot:
            raise document.error(
                ("few_shot",), "examples are asked with the task's prompt, so it needs a dataset too"
            )
        if self._kind.spec.warns_of_placeholders and (
            names := placeholders_in(str(self._keys.get("prompt")))
        ):
            self._warn(
                str(
                    document.error(
                        ("prompt",), f"{{{{{names[0]}}}}} is sent as written, since there is no dataset"
                    )
                )
            )

    def _resolve(self, keys: dict[str, Any], row: Row | None) -> Task:
        document, prompt, template = self._document, keys.get("prompt"), self._keys.get("prompt")
        spec = document.parse_part(self._kind.spec, keys | {"prompt": template} if prompt == "" else keys, ())
        if prompt is template or not isinstance(prompt, str) or self._head.template != "plain":
            prompt = spec.prompt
        elif prompt != prompt.strip():
            prompt = _Prompt(prompt)
            prompt.template = str(template)
        task = _BLANK.replace(
            id=spec.id,
            kind=spec.kind,
            instruction=prompt,
            reference=None if spec.reference is None else Answer(spec.reference),
            wrong=tuple(map(Answer, spec.wrong)),
            check_timeout_seconds=spec.check_timeout_seconds,
            network=spec.network,
            untrusted=spec.untrusted,
            metrics=tuple(spec.metrics),
            tags=tuple(spec.tags),
            origin=self._origin,
            row=row.as_json() if row else _BLANK.row,
            groups={name: level.strip() or BLANK_LEVEL for name, level in spec.groups.items()}
            if "groups" in self._ours and spec.groups
            else _BLANK.groups,
        )
        choices = spec.choices if "choices" in self._ours else None
        try:
            task = with_choices(task, choices) if choices else task
            if isinstance(spec, AttachingSpec) and spec.attachments is not None:
                task = self._with_attachments(task, spec.attachments)
            turns = self._examples.turns_for(task, row) if self._examples else ()
            task = self._kind.resolve(spec, task, self._directory)
            if "output_schema" in self._ours and spec.output_schema is not None:
                task = with_output_schema(task, spec.output_schema, self._directory)
        except UsageError as error:
            raise document.blamed(error) from error
        if turns:
            system = sum(1 for _ in takewhile(lambda turn: turn.role == "system", task.messages))
            task = task.replace(messages=(*task.messages[:system], *turns, *task.messages[system:]))
        task = with_scorers(spec, task, document)
        if "figures" in self._ours and spec.figures:
            task = with_figures(spec.figures, task, document)
        if not self._is_audited:
            self._is_audited = True
            for doubt in idle_in_task(spec, task, document):
                self._warn(doubt)
        if (
            choices
            and choices.shuffle
            and task.all_scorers
            and all(each.type != "choice" for each in task.all_scorers)
        ):
            problem = (
                "only a scorer of type choice knows the shuffled letters; "
                "add one, or write {options: ..., shuffle: false}"
            )
            raise document.error(("choices",), problem)
        return task

    def _with_attachments(self, task: Task, given: Any) -> Task:
        with reading("attachments"):
            return task.replace(attachments=read_attachments(given, self._directory))

    def _example_form(self, few_shot: FewShot) -> Form:
        names = ("prompt", "attachments", *{"choices"} & self._ours)
        asking = {key: self._keys[key] for key in names if self._keys.get(key)}
        return self._form(asking | {"few_shot": {"answer": few_shot.answer}})

    def _wanted_by_examples(self) -> set[str]:
        few_shot = self._head.few_shot
        if few_shot is None:
            return set()
        same = {column_name(few_shot.same)} if few_shot.same else set()
        return same if few_shot.dataset else same | self._example_form(few_shot).wanted

    def _read_examples(self, own: Rows) -> Examples | None:
        if (few_shot := self._head.few_shot) is None:
            return None
        form, found = self._example_form(few_shot), own
        if few_shot.dataset:
            wanted = form.wanted | self._wanted_by_examples()
            found = read_rows(few_shot.dataset, self._document, ("few_shot", "dataset"), wanted, self._warn)
            own.commits.update(found.commits)
        asked = []
        for row, (filled, _) in zip(found.rows, form.fill(found), strict=True):
            keys = self._keys | {"few_shot": {"answer": few_shot.answer}} | filled
            task, answer = Task("", "", str(keys.get("prompt", ""))), str(keys["few_shot"]["answer"])
            if "choices" in self._ours and keys.get("choices"):
                try:
                    choices = self._document.parse_part(Choices, keys["choices"], ("choices",))
                    shuffled = with_choices(task, choices)
                    # An answer in prose names options by the dataset's letters, so those must stay.
                    stays = not few_shot.given_as and not names_an_option(
                        answer, list(shuffled.choices.values())
                    )
                    task = (
                        with_choices(task, choices.model_copy(update={"shuffle": False}))
                        if stays
                        else shuffled
                    )
                except UsageError as error:
                    raise in_row(self._document.blamed(error), row) from error
            if keys.get("attachments") and issubclass(self._kind.spec, AttachingSpec):
                try:
                    with sharing(self._shared_files(found)):
                        task = self._with_attachments(task, keys["attachments"])
                except UsageError as error:
                    raise in_row(self._document.blamed(error), row) from error
            asked.append((row, task, answer))
        return Examples(few_shot, asked)
