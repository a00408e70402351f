"""`Run`: what `run`, `evaluate` and `load_run` return."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evals_dagster.analysis.gate.claims import Ruling, claims_of
from evals_dagster.api.errors import raising_evals_errors
from evals_dagster.cli.progress import warn
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.printable import printable
from evals_dagster.store.atomic import record_bytes, write_atomically
from evals_dagster.store.evidence import Evidence

# pandas and the statistics are slow to import. The engine imports them while it waits for the model.
if TYPE_CHECKING:
    import pandas as pd

    from evals_dagster.analysis.run import Analysis
    from evals_dagster.records import RaterKind
    from evals_dagster.report.model import Reduction
    from evals_dagster.stats.records import VariantEntry

Pair = tuple[str, str]

_GATE_FLAGS = (
    "mode strict min-pass-rate better no-worse by baseline margin filter allow-incomplete metric "
    "relative-margin max min confident group max-age"
)
_GATE_ARGUMENTS = {f"--{flag}": flag.replace("-", "_") for flag in _GATE_FLAGS.split()}


class GateFailed(EvalsError, AssertionError):
    """Raised by `Run.gate` when a claim does not hold. It is an AssertionError, so it fails a test."""

    def __init__(self, message: str, rulings: Sequence[Ruling] = ()) -> None:
        super().__init__(message)
        self.rulings = list(rulings)
        """Every check, those that hold included."""


class Run:
    """The results of one run. They are read once, so running again under the same id does not change them."""

    def __init__(self, evidence: Evidence, results: bytes | None = None) -> None:
        from evals_dagster.analysis.run import Analysis
        from evals_dagster.report.frames import frames_of
        from evals_dagster.report.reduction import reduce

        self._analysis = Analysis.of(evidence)
        self._results = results or record_bytes(reduce(evidence))
        self.id: str = evidence.plan.id
        self.run_id: str = evidence.store.run_id
        self.directory: Path = evidence.store.published.page.parent
        """The directory of the reports. For a run in a bucket, they are downloaded to it."""
        self.frames = frames_of(evidence)

    @cached_property
    def results(self) -> dict[str, Any]:
        """The contents of results.json, as a dict."""
        return dict(json.loads(self._results))

    @cached_property
    def reduction(self) -> "Reduction":
        """The contents of results.json, as typed records."""
        from evals_dagster.report.model import Reduction

        return Reduction.model_validate_json(self._results)

    @property
    def variants(self) -> "list[VariantEntry]":
        """Each variant's pass rate and other figures, as typed records."""
        return self.reduction.variants

    @property
    def cells(self) -> "pd.DataFrame":
        """A DataFrame with a row for each planned cell."""
        return self.frames.cells

    @property
    def metrics(self) -> "pd.DataFrame":
        """A DataFrame with a row for each metric of each cell."""
        return self.frames.metrics

    @property
    def figures(self) -> "pd.DataFrame":
        """A DataFrame of the report's figures, with their 95% intervals."""
        return self.frames.figures

    @property
    def suspects(self) -> "pd.DataFrame":
        """A DataFrame of the tasks that may be broken, the likeliest first."""
        return self.frames.suspects

    @property
    def explanations(self) -> "pd.DataFrame":
        """A DataFrame of what models found with `evals explain`. It is model-labelled."""
        return self.frames.explanations

    @property
    def verdicts(self) -> "pd.DataFrame":
        """A DataFrame of the judges' verdicts on pairs."""
        return self.frames.verdicts

    @property
    def preferences(self) -> "pd.DataFrame":
        """A DataFrame of people's preferences on pairs."""
        return self.frames.preferences

    @property
    def labels(self) -> "pd.DataFrame":
        """A DataFrame of the labels that mark answers right or wrong."""
        return self.frames.labels

    def to_label(self, count: int, *, by_model: bool = False) -> "pd.DataFrame":
        """Returns the next `count` answers of the random labelling queue, blind, as a DataFrame.

        Fill in its column `pass` from the top, and give it to `add_labels`. Set `by_model` if a model will
        label.
        """
        from evals_dagster.api.labelling import rows_to_label

        with raising_evals_errors({}):
            return rows_to_label(self._analysis.evidence, count, "model" if by_model else "person")

    def add_labels(self, rows: Any, *, rater: str, by_model: bool = False, chosen: bool = False) -> "Run":
        """Stores labels, as `evals label --from` does, rewrites the reports, and returns the updated `Run`.

        `rows` is a DataFrame, dicts or a table's path, with `cell_id`, `pass` and optionally `note`, or a dict
        from cell id to True or False. `rater` names who labelled them. Set `by_model` if that was a model, and
        `chosen` if the cells were picked by hand, not at random.
        """
        from evals_dagster.api.labelling import add_labels

        with raising_evals_errors({}):
            kind: RaterKind = "model" if by_model else "person"
            evidence = add_labels(self._analysis.evidence, rows, rater, kind, chosen=chosen)
            return Run(evidence, evidence.store.published.report())

    def gate(
        self,
        *,
        min_pass_rate: float | None = None,
        min: Mapping[str, float] | str | Sequence[str] = (),
        max: Mapping[str, float] | str | Sequence[str] = (),
        confident: bool = False,
        better: Pair | Sequence[Pair] = (),
        no_worse: Pair | Sequence[Pair] = (),
        baseline: "Run | str | os.PathLike[str] | None" = None,
        metric: str | Sequence[str] = (),
        by: str | None = None,
        margin: float | None = None,
        relative_margin: float | None = None,
        mode: str | Sequence[str] = (),
        strict: bool = False,
        filter: Mapping[str, str] | str | Sequence[str] = (),
        group: Mapping[str, str] | str | Sequence[str] = (),
        allow_incomplete: bool = False,
        max_age: str | None = None,
        junit: str | os.PathLike[str] | None = None,
    ) -> list[Ruling]:
        """Raises `GateFailed` unless every claim holds, and otherwise returns the checks that it made.

        The arguments are the options of `evals gate`, as in `min_pass_rate=0.9`, `max={"seconds": 2.5}` or
        `better=("python/new", "python/old")`. `baseline` may also be a `Run`.
        """
        __tracebackhide__ = True  # pytest then shows the caller's line.
        from evals_dagster.analysis.gate.rulings import rule
        from evals_dagster.report.junit import junit as as_junit

        plan = self._analysis.evidence.plan
        with raising_evals_errors(_GATE_ARGUMENTS):
            claims = claims_of(
                plan.whole or plan,
                modes=_texts(mode),
                strict=strict,
                min_pass_rate=_number(min_pass_rate, "min_pass_rate"),
                most=_texts(max),
                least=_texts(min),
                confident=confident,
                better=_pairs(better, "better"),
                no_worse=_pairs(no_worse, "no_worse"),
                metrics=_texts(metric),
                rater=by,
                has_baseline=baseline is not None,
                margin=_number(margin, "margin"),
                relative_margin=_number(relative_margin, "relative_margin"),
                filters=_texts(filter),
                groups=_texts(group),
                allow_incomplete=allow_incomplete,
                max_age=None if max_age is None else str(max_age),
            )
            with self._baseline(baseline) as before:
                rulings = rule(self._analysis, claims, before)
            if junit:
                write_atomically(Path(junit), as_junit(self.id, rulings))
        if failed := [each for each in rulings if not each.holds]:
            lines = [f"FAIL  {printable(each.claim)}\n      {printable(each.detail)}" for each in failed]
            raise GateFailed("\n".join([f"{len(failed)} of {len(rulings)} checks failed", *lines]), rulings)
        return rulings

    def _baseline(
        self, given: "Run | str | os.PathLike[str] | None"
    ) -> "AbstractContextManager[Analysis | None]":
        from evals_dagster.provenance.named_runs import analysis_of, find_side

        if given is self:
            raise UsageError("baseline: the run would be compared with itself; name another")
        if given is None or isinstance(given, Run):
            return nullcontext(given._analysis if given else None)
        evidence = self._analysis.evidence
        side = find_side(os.fspath(given), evidence.store, besides=evidence.store)
        return analysis_of(side, evidence.plan, warn)

    def __repr__(self) -> str:
        return f"<Run {self.id}/{self.run_id}: {printable(self.reduction.answer)}>"

    def __str__(self) -> str:
        from evals_dagster.report.headline import headline_of

        return headline_of(self.reduction)

    def _repr_html_(self) -> str:
        from evals_dagster.report.notebook import notebook_html

        return notebook_html(self.reduction)


def _texts(given: Mapping[str, object] | str | Sequence[str]) -> list[str]:
    """As they would be typed after an option."""
    if isinstance(given, Mapping):
        return [f"{key}={value}" for key, value in given.items()]
    return list(map(str, given)) if isinstance(given, list | tuple | set) else [str(given)]


def _pairs(given: Any, argument: str) -> list[Pair]:
    pairs = (
        [given]
        if given and not (isinstance(given, list | tuple) and isinstance(given[0], list | tuple))
        else given
    )
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise UsageError(
            f'{argument}: give two levels, as in ("python/new", "python/old"), or a list of such'
        )
    return [(str(first), str(second)) for first, second in pairs]


def _number(given: object, argument: str) -> float | None:
    if given is None or isinstance(given, int | float):
        return given
    raise UsageError(f"{argument}: give a number, such as 0.8")
