"""The stored records that count: those that are up to date with the current plan."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from pydantic import ValidationError

from evals_dagster.records import Invocation, Label, Preference, Result, Verdict, total_cost
from evals_dagster.records.explanations import Explanation
from evals_dagster.records.labels import latest_labels
from evals_dagster.records.transcript import AttemptStep, CallStep, parse_transcript
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.lock import Lock
from evals_dagster.spec.pairs import Pair
from evals_dagster.spec.plan import Judge, Plan
from evals_dagster.stats.rules import RULES, Rules
from evals_dagster.store.entries import CellEntry, Stored, entry_of
from evals_dagster.store.ledger import Charge, prices_digest
from evals_dagster.store.run_store import GRADER_CALLS, RunStore
from evals_dagster.store.standing import (
    answer_digest,
    explained_digest,
    is_current,
    is_generated,
    is_graded,
    material_digest,
)
from evals_dagster.store.stopping import StoppingState


@dataclass(frozen=True, eq=False)
class Evidence:
    """Reads each part once, when it is first asked for. Take a new one to see later writes."""

    plan: Plan
    store: RunStore
    reprice: bool = True
    """Costs follow the plan's prices. Off for bundles, which keep the costs that they were published with."""
    rules: Rules = RULES
    """Older ones are for verifying the bundles of an earlier release."""

    stopping: "StoppingState | None" = field(default=None, init=False)
    """Under a stopping rule, where the run stands. `plan` then lacks the cells that the rule has skipped."""

    def __post_init__(self) -> None:
        if self.plan.experiment.stop and not self.plan.whole:
            object.__setattr__(
                self, "stopping", stopping := StoppingState(self.plan, self.store, self.rules).advance()
            )
            object.__setattr__(self, "plan", stopping.counted())

    @cached_property
    def entries(self) -> Mapping[str, CellEntry]:
        """The `outputs` exactly as stored, with the prices and the lock that they were made under."""
        cells = self.plan.cells
        stored = ((name, entry) for name, entry in self._stored.items() if name in cells)
        return {name: entry for name, entry in stored if is_generated(cells[name], entry)}

    @cached_property
    def _stored(self) -> Mapping[str, CellEntry]:
        return self.store.entries((self.plan.whole or self.plan).cells)

    @cached_property
    def outputs_digest(self) -> str:
        """Changes whenever the `outputs` do."""
        digests = [entry.digest for entry in self.entries.values()]
        return digest_of(digests, self.reprice and prices_digest(self.plan), sorted(self.lock_digests))

    @property
    def lock_digests(self) -> set[str]:
        """The digests of the locks that the outputs were made under, and that the plan still agrees with."""
        named = set(filter(None, (each.run.lock_digest for each in self.entries.values())))
        return named - self._broken_locks

    @cached_property
    def outputs(self) -> Mapping[str, CellEntry]:
        """Every result whose answer is up to date, graded or not, by cell id and in the plan's order."""
        found = (self._up_to_date(self.plan.cells[name], entry) for name, entry in self.entries.items())
        return {entry.cell_id: entry for entry in found if entry}

    def _up_to_date(self, cell: Cell, entry: CellEntry) -> CellEntry | None:
        has_new_price = self._follows_prices(cell) and _differs(
            entry.execution.session.cost_usd, self._cost(cell, entry)
        )
        if not has_new_price and entry.run.lock_digest not in self._broken_locks:
            return entry
        result = self.output_of(cell)
        return entry_of(result) if result else None

    @cached_property
    def results(self) -> Mapping[str, CellEntry]:
        """The outputs whose grade is up to date too, and the `invalid` cells. All other cells count as missing."""
        cells = self.plan.cells
        return {
            cell_id: result
            for cell_id, result in self.outputs.items()
            if result.outcome.status == "invalid" or is_graded(cells[cell_id], result)
        }

    @cached_property
    def materials(self) -> Mapping[str, str]:
        """By pair id, the material digest of each pair that can be compared."""
        digests = {}
        for pair in self.plan.pairs.values():
            left, right = self.entries.get(pair.left.id), self.entries.get(pair.right.id)
            if left and right and "invalid" not in (left.outcome.status, right.outcome.status):
                digests[pair.id] = material_digest(self.plan, pair, left, right)
        return digests

    @property
    def comparable_pairs(self) -> list[Pair]:
        return [self.plan.pairs[pair_id] for pair_id in self.materials]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The verdicts that are up to date, invalid ones included."""
        found = (self.verdict_of(judge, pair) for judge in self.plan.judges for pair in self.comparable_pairs)
        return [verdict for verdict in found if verdict]

    @cached_property
    def preferences(self) -> list[Preference]:
        return self.standing(self.store.preferences())

    @cached_property
    def answers(self) -> Mapping[str, str]:
        """By cell id, in the plan's order: the digest of each answer that can be labelled."""
        stored = self.entries
        return {
            name: answer_digest(each) for name, each in stored.items() if each.outcome.status != "invalid"
        }

    @cached_property
    def labels(self) -> list[Label]:
        """Each rater's latest label on each current answer, from people and from models."""
        given = (label for label in latest_labels(self.store.labels()) if label.value)
        return [label for label in given if self.answers.get(label.cell_id) == label.answer_digest]

    @cached_property
    def explanations(self) -> list[Explanation]:
        return self.standing_explanations(self.store.explanations())

    def standing_explanations(self, given: Iterable[Explanation]) -> list[Explanation]:
        """The explanations that are about the current cells, by model and cell."""
        found = ((each, self.entries.get(each.cell_id)) for each in given)
        standing = (each for each, result in found if result and explained_digest(result) == each.digest)
        return sorted(standing, key=lambda each: (each.model, each.cell_id))

    def refresh_labels(self) -> None:
        """Picks up new labels without reading the cells again."""
        vars(self).pop("labels", None)

    @cached_property
    def invocations(self) -> list[Invocation]:
        return sorted(self.store.invocations(), key=lambda made: (made.started_at, made.dagster_run_id))

    @cached_property
    def spending(self) -> Mapping[str, list[Charge]]:
        """Every call that the run id paid for, whatever became of it, summed within each file of the ledger."""
        return self.store.ledger(self.plan).totals(reprice=self.reprice, damaged=self.store.unreadable)

    def output_of(self, cell: Cell) -> Result | None:
        """The whole result, as it is in the store now."""
        result = self.store.result(cell.id)
        if result is None or not is_generated(cell, result):
            return None
        result = self.priced(cell, result) if self._follows_prices(cell) else result
        return result.without_lock() if result.run.lock_digest in self._broken_locks else result

    def _follows_prices(self, cell: Cell) -> bool:
        """Whether new prices apply. A grade that depends on cost keeps the old, until `to_grade` updates both."""
        return self.reprice and not _limits_cost(cell)

    def status_of(self, cell_id: str) -> str:
        if result := self.results.get(cell_id):
            return result.outcome.status
        return "ungraded" if cell_id in self.outputs else "missing"

    def stale_cells(self) -> int:
        """How many stored cells an edit has made stale, in their answer or their grade."""
        uncounted = (cell for cell in self.plan.cells.values() if cell.id not in self.results)
        stored = ((cell, self.store.result(cell.id)) for cell in uncounted)
        return sum(
            not (is_generated(cell, result) and is_graded(cell, result))
            for cell, result in stored
            if result and result.grading_hash
        )

    def is_overtaken(self) -> bool:
        """Whether a later command has since made any of these cells from an edited experiment."""
        if not self.store.plans.later_than(self.plan):
            return False
        stale = (self.store.result(cell_id) for cell_id in self.plan.cells.keys() - self.results.keys())
        times = (datetime.fromisoformat(r.run.finished_at).timestamp() for r in stale if r and r.grading_hash)
        return any(ended > self.plan.read_at for ended in times)

    def as_stored(self, cell: Cell) -> Stored | None:
        """As `to_grade`, but from the index where that says enough."""
        entry = self._stored.get(cell.id)
        return self.to_grade(cell) if entry and _limits_cost(cell) else entry

    def to_grade(self, cell: Cell) -> Result | None:
        """The stored result, as ungraded if a new price changes the cost that a scorer put a limit on."""
        result = self.store.result(cell.id)
        if result and _limits_cost(cell) and (priced := self.priced(cell, result)) is not result:
            return priced.model_copy(update={"grading_hash": None})
        return result

    def _cost(self, cell: Cell, result: Stored) -> float | None:
        session = result.execution.session
        if cell.variant.has_one_model:
            costs = [session.usage.cost(cell.variant.endpoint.model.price)] if session.attempts else []
        else:
            costs = [self.cost_of_step(step) for step in self._calls(cell.id) if step.role == "agent"]
            # A resumed cell may have left stored attempts unused.
            costs = costs if len(costs) == session.attempts else [session.cost_usd]
        return total_cost(costs)

    def priced(self, cell: Cell, result: Result) -> Result:
        session = result.execution.session
        if not _differs(session.cost_usd, cost := self._cost(cell, result)):
            return result
        execution = result.execution.model_copy(
            update={"session": session.model_copy(update={"cost_usd": cost})}
        )
        return result.model_copy(update={"execution": execution})

    def cost_of_step(self, step: CallStep) -> float | None:
        return step.cost(self.plan.endpoints)

    def helping_calls(self, result: Stored) -> list[CallStep]:
        """The calls of a cell's graders and simulated user, which do not count in its own usage."""
        steps = [
            *self.store.transcript(result.cell_id),
            *parse_transcript(self.store.artifact(result, GRADER_CALLS) or b""),
        ]
        return [step for step in steps if isinstance(step, CallStep) and step.role != "agent"]

    def _calls(self, cell_id: str) -> list[AttemptStep]:
        return [step for step in self.store.transcript(cell_id) if isinstance(step, AttemptStep)]

    @cached_property
    def _broken_locks(self) -> set[str]:
        """The locks that the plan has departed from. That need not make a cell stale, as when a task is dropped."""
        return {digest for digest, copy in self.store.locks().items() if not self._keeps_to(copy)}

    def _keeps_to(self, lock: bytes) -> bool:
        try:
            return not Lock.model_validate_json(lock).differences(self.plan, {}, comments=False)
        except ValidationError:
            return False

    def verdict_of(self, judge: Judge, pair: Pair) -> Verdict | None:
        verdict = self.store.verdict(judge.id, pair.id)
        if verdict is None or not is_current(self.plan, judge, verdict, self.materials.get(pair.id)):
            return None
        if self.reprice and _differs(
            verdict.cost_usd, cost := verdict.usage.cost(judge.endpoint.model.price)
        ):
            return verdict.model_copy(update={"cost_usd": cost})
        return verdict

    def standing(self, preferences: Iterable[Preference]) -> list[Preference]:
        return [p for p in preferences if self.materials.get(p.pair_id) == p.comparison.material_digest]

    def is_stub(self, pair: Pair) -> bool:
        return any(self.entries[cell.id].run.stub for cell in (pair.left, pair.right))


def _limits_cost(cell: Cell) -> bool:
    return any(
        scorer.type == "cost" or '"type": "cost"' in json.dumps(scorer.settings.get("scorers"))
        for scorer in cell.task.scorers
    )


def _differs(recorded: float | None, priced: float | None) -> bool:
    if recorded is None or priced is None:
        return recorded != priced
    return not math.isclose(recorded, priced, abs_tol=1e-9)
