"""Sums up what models found in `evals explain`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import Field

from evals_dagster.analysis.measures import variant_of
from evals_dagster.analysis.sample import Sample
from evals_dagster.records.explanations import Explanation
from evals_dagster.stats.records import Entry, Variant


class Quoted(Entry):
    cell_id: str
    finding: str
    quote: str


class ExplainedCause(Entry):
    cause: str
    description: str
    cells: int
    by_variant: dict[str, int] = Field(description="By label.")
    example: Quoted


class Explained(Entry):
    """One model's findings. The table `explanations` has each cell's."""

    model: str
    source: Literal["model-labelled"] = "model-labelled"
    failures_read: int
    passes_read: int
    dropped: int = Field(description="Replies that do not count, as for a quote that is not in the cell.")
    truncated: int = Field(description="Cells of which the model saw only part.")
    causes: list[ExplainedCause] = Field(description="The commonest first.")
    cheating: list[Quoted]


def explained_in(sample: Sample, labels: Mapping[Variant, str]) -> Iterator[Explained]:
    by_model = defaultdict(list)
    for each in sample.evidence.explanations:
        if each.cell_id in sample.results:
            by_model[each.model].append(each)
    for model, given in sorted(by_model.items()):
        failures = [each for each in given if each.about == "failure"]
        passes = [each for each in given if each.about == "cheating"]
        yield Explained(
            model=model,
            failures_read=len(failures),
            passes_read=len(passes),
            dropped=sum(each.dropped is not None for each in given),
            truncated=sum(each.truncated for each in given),
            causes=sorted(_causes(failures, sample, labels), key=lambda each: (-each.cells, each.cause)),
            cheating=[_quoted(each) for each in passes if each.finding],
        )


def _causes(
    failures: Sequence[Explanation], sample: Sample, labels: Mapping[Variant, str]
) -> Iterator[ExplainedCause]:
    by_cause, descriptions = defaultdict(list), {}
    for each in failures:
        if each.finding:
            by_cause[each.finding.name].append(each)
            descriptions[each.finding.name] = each.finding.description
    for name, own in by_cause.items():
        counts = Counter(variant_of(sample.results[each.cell_id]) for each in own)
        yield ExplainedCause(
            cause=name,
            description=descriptions[name],
            cells=len(own),
            by_variant={label: counts[variant] for variant, label in labels.items() if variant in counts},
            example=_quoted(own[0]),
        )


def _quoted(explanation: Explanation) -> Quoted:
    name = explanation.finding.name if explanation.finding else ""
    return Quoted(cell_id=explanation.cell_id, finding=name, quote=explanation.quote)
