"""What a judge or a rater is shown of a pair: the declared inputs, masked, and nothing of the session."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from evals_dagster.judging.masking import Masker, names_of
from evals_dagster.kinds.viewing import views_of
from evals_dagster.records import Comparison, Side
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.task import Answer, Task
from evals_dagster.store.entries import Stored
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.standing import judged_inputs, material_digest
from evals_dagster.views.blocks import Diff, Text, View, attached, blind, media_in, reworded
from evals_dagster.views.patches import readable
from evals_dagster.views.text import common_length, shortened, text_of

PART_TITLES = {
    "output": "Final message",
    "view": "Answer",
    "diff": "Diff",
    "steps": "Steps",
    "data": "What came with it",
    "evaluator_summary": "Automatic check",
}


@dataclass(frozen=True)
class Material:
    pair: Pair
    digest: str
    instruction: View
    source: View
    """The task's input, its attachments, and what its kind shows of it."""
    sides: Mapping[Side, Mapping[str, View]]
    """For each side, its parts by name: output or the kind's view, diff and evaluator_summary, as declared."""
    masked: int
    stub: bool
    truncated: bool = False

    @property
    def length(self) -> int:
        return sum(self._lengths())

    def _lengths(self) -> list[int]:
        parts = [view for side in self.sides.values() for view in side.values()]
        return [len(text_of(view)) for view in (self.instruction, self.source, *parts)]

    def comparison(self, *seed_parts: object) -> Comparison:
        """Draws which side is shown as A, the same way whenever `seed_parts` are the same."""
        seed = int(short(digest_of(self.pair.id, *seed_parts)), 16)
        return Comparison(
            left=self.pair.left.id,
            right=self.pair.right.id,
            blinding_seed=seed,
            presented_order=("right", "left") if seed % 2 else ("left", "right"),
            material_digest=self.digest,
            masked=self.masked,
            truncated=self.truncated,
        )

    def within(self, characters: int) -> "Material":
        """Cuts the longest texts to one common length, so that neither side loses more for being that side."""
        lengths = self._lengths()
        if sum(lengths) <= characters:
            return self
        cap = common_length(lengths, characters)
        return replace(
            self,
            instruction=shortened(self.instruction, cap),
            source=shortened(self.source, cap),
            sides={
                side: {name: shortened(view, cap) for name, view in own.items()}
                for side, own in self.sides.items()
            },
            truncated=True,
        )


def material_of(evidence: Evidence, pair: Pair) -> Material:
    return _material(evidence, pair, evidence.outputs[pair.left.id], evidence.outputs[pair.right.id])


def material_now(evidence: Evidence, pair: Pair) -> Material | None:
    """Reads the pair's two cells afresh, and no others. None if they can no longer be compared."""
    left, right = evidence.output_of(pair.left), evidence.output_of(pair.right)
    if left and right and "invalid" not in (left.outcome.status, right.outcome.status):
        return _material(evidence, pair, left, right)
    return None


def _material(evidence: Evidence, pair: Pair, left: Stored, right: Stored) -> Material:
    task, results = pair.left.task, (left, right)
    mask = masker_for(evidence.plan, {pair.left: left, pair.right: right})
    views = [blind(view) for view in views_of(evidence.store, ((task, result) for result in results))]
    own = [[block for block in view if not block.of_task] for view in views]
    # If the kind can show only one of the answers, both are shown plain.
    shown = [
        _parts(evidence, pair, result, view if all(own) else [])
        for result, view in zip(results, own, strict=True)
    ]
    first, second = ({name: reworded(view, mask) for name, view in parts.items()} for parts in shown)
    return Material(
        pair,
        material_digest(evidence.plan, pair, left, right),
        instruction_of(task),
        source_of(task, [block for block in views[0] if block in views[1]]),
        {"left": first, "right": second},
        mask.count,
        left.run.stub or right.run.stub,
    )


def masker_for(plan: Plan, results: Mapping[Cell, Stored]) -> Masker:
    """For answers to one task."""
    served = (model for result in results.values() for model in result.execution.session.response_models)
    return Masker(names_of(plan.endpoints.values(), served), results, next(iter(results)).task.prompt)


def instruction_of(task: Task) -> View:
    return [Text(task.instruction or ("Be the assistant in a conversation." if task.dialogue else ""))]


def source_of(task: Task, view: View) -> View:
    """The task's input and attachments, and what more an answer's view shows of the task."""
    source = [*([Text(task.source)] if task.source else []), *attached(task.media_files)]
    known = {media.content for media in media_in(source)}
    for block in (block for block in view if block.of_task):
        if not (data := {media.content for media in media_in([block])}) or data - known:
            source.append(block)
    return source


def answer_parts(task: Task, answer: Answer, view: View, inputs: Collection[str]) -> dict[str, View]:
    parts: dict[str, View] = {}
    if view and "output" in inputs:
        parts["view"] = view
    elif "output" in inputs or "final_message" in inputs or ("diff" in inputs and answer.patch is None):
        parts["output"] = [Text(answer.text)]
    if "diff" in inputs and task.environment:
        parts["diff"] = [Diff(readable(answer.patch or b""))]
    return parts


def _parts(evidence: Evidence, pair: Pair, result: Stored, view: View) -> dict[str, View]:
    inputs = judged_inputs(evidence.plan, pair)
    parts = answer_parts(pair.left.task, evidence.store.answer(result), view, inputs)
    if "evaluator_summary" in inputs:
        scores = (
            f"{name}: {score.value:g} of {score.max:g}" for name, score in result.outcome.scores.items()
        )
        parts["evaluator_summary"] = [Text("\n".join([result.outcome.status, *scores]))]
    return parts


def is_one_part(parts: Mapping[str, View]) -> bool:
    """Whether a response needs no heading for each of its parts."""
    return parts.keys() in ({"output"}, {"view"})
