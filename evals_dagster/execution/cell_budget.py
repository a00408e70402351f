"""What a cell may still spend: seconds, tokens and calls."""

from evals_dagster.errors import InfrastructureError
from evals_dagster.records import Reply
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.experiment import CellLimits

_SMALLEST_CONTEXT = 200


class CellBudget:
    def __init__(self, cell: Cell) -> None:
        self._limits, self._scenario = cell.limits, cell.task.scenario
        self.spent: list[Reply] = []
        """The finished calls: whole attempts, or single turns of one."""
        self.in_flight: set[str] = set()
        """The keys of the calls that are under way."""

    def seconds_left(self) -> float:
        """If the experiment sets no timeout, a scenario's own applies to each attempt."""
        scenario, most = self._scenario, self._limits.cell_timeout_seconds
        if scenario and scenario.seconds and most == CellLimits().cell_timeout_seconds:
            return scenario.seconds
        return most - sum(reply.seconds for reply in self.spent)

    def tokens_left(self) -> int | None:
        most = self._limits.cell_max_tokens
        return most and most - sum(reply.usage.total_tokens or 0 for reply in self.spent)

    def calls_left(self) -> int:
        return self._limits.cell_max_calls - sum(reply.calls for reply in self.spent) - len(self.in_flight)

    def within_limits(self, reply: Reply) -> Reply:
        """Marks the reply as failed if it took the cell over its tokens. Raises if its prompt was cut."""
        # A truncated prompt still fills a context. A far lower count means that cached tokens went uncounted.
        if reply.prompt_truncated and (counted := reply.usage.input or 0) >= _SMALLEST_CONTEXT:
            raise InfrastructureError(
                f"the provider counted only {counted:,} tokens of a far longer prompt, so it has cut it",
                cause="prompt_cut",
            )
        if reply.status != "completed":
            return reply
        # Checked again, since concurrent attempts have spent tokens too.
        if (left := self.tokens_left()) is not None and (reply.usage.total_tokens or 0) > left:
            return reply.model_copy(
                update={"status": "budget_exhausted", "error": "over the cell's limit of tokens"}
            )
        return reply
