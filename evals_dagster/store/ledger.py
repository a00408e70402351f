"""spending/*.jsonl: every call that a run id has paid for, and whether it may pay for more."""

import io
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import fsum, inf

from pydantic import Field, ValidationError

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.records import Record, Usage
from evals_dagster.records.transcript import Role
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.spec.files import shown
from evals_dagster.spec.names import directory_name
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Endpoint
from evals_dagster.store.base import Appender, CannotAfford, Store
from evals_dagster.store.in_flight import SPENDING, InFlight, charge_abandoned_calls
from evals_dagster.store.index import Index

_PARTS_VARIABLE = "EVALS_BUDGET_PARTS"
_LINES_WORTH_INDEXING = 100
_DISK_READING_SECONDS = 0.02
_USAGES_HELD = 1000


class Charge(Record):
    """One call. A line from 0.1.0 is a whole attempt, and has only the first three keys."""

    tokens: int | None = Field(ge=0)
    usd: float | None = Field(ge=0, description="At the price of the day; used where the plan has none.")
    answered: bool = Field(description="False if the reply was thrown away, as before a retry.")
    role: Role | None = None
    model: str | None = None
    usage: Usage = Usage()
    calls: int = Field(1, ge=0)
    estimated: bool = Field(False, description="True if the call ended before its provider gave the counts.")

    def cost(self, plan: Plan) -> float | None:
        endpoint = plan.endpoints.get(self.model or "")
        return self.usage.cost(endpoint.model.price) if endpoint else self.usd


class Ledger:
    """Each process appends to a file of its own, since appends to one file can be lost on a network disk."""

    def __init__(self, files: Store, plan: Plan) -> None:
        self._files = files
        self._plan = plan
        self._file: Appender | None = None
        self._in_flight = InFlight(files)
        self._read_up_to: dict[str, int] = {}
        self._tokens = self._estimated_tokens = 0
        self._usd = 0.0
        self._uncounted = 0
        self._free_bytes, self._disk_read_at = 0, -inf
        self.recorded_usd: float | None = 0.0
        """Of the calls that this object recorded. None once an answered one had no price."""

    def sending(self, role: Role, endpoint: Endpoint, estimate: Usage) -> AbstractContextManager[None]:
        """Wraps a call. If this process dies during it, the call is charged at `estimate`."""
        return self._in_flight.noted(_line(_charge(role, endpoint, estimate, answered=False, estimated=True)))

    def record(
        self,
        role: Role,
        endpoint: Endpoint,
        usage: Usage,
        *,
        kept: bool,
        calls: int = 1,
        estimated: bool = False,
    ) -> None:
        charge = _charge(role, endpoint, usage, answered=kept, calls=calls, estimated=estimated)
        if charge.usd is None and kept:
            self.recorded_usd = None
        elif self.recorded_usd is not None:
            self.recorded_usd += charge.usd or 0
        if self._file is None:
            self._file = self._files.append(f"{SPENDING}/{secrets.token_hex(8)}.jsonl")
        try:
            self._file.append(_line(charge))
        except OSError:
            self._close_file()  # What follows a torn line would be lost with it.
            raise

    def spare_bytes(self) -> int:
        if time.monotonic() > self._disk_read_at + _DISK_READING_SECONDS:
            self._free_bytes, self._disk_read_at = self._files.free_bytes(), time.monotonic()
        return self._free_bytes - limits.FREE_DISK_BYTES

    def ensure_affordable(self) -> None:
        # A reply that cannot be stored would be paid for twice.
        if self.spare_bytes() < 0:
            raise CannotAfford(
                f"stopped: less than {limits.FREE_DISK_BYTES // limits.MIB} MiB is free on the disk of "
                f"{shown(self._files.directory)}; free some space, and run again to resume"
            )
        budget = self._plan.experiment.budget
        if budget.tokens is None and budget.usd is None:
            return
        if not self._read_up_to:
            charge_abandoned_calls(self._files)
        for charge in self._unread():
            self._tokens += charge.tokens or 0
            self._estimated_tokens += (charge.tokens or 0) if charge.estimated else 0
            self._usd += charge.cost(self._plan) or 0
            self._uncounted += charge.answered and charge.tokens is None
        if self._uncounted:
            raise CannotAfford(
                "stopped: a provider reported no token counts, so no budget can be kept; remove it"
            )
        parts = _budget_parts()
        share = f"1/{parts} of " if parts > 1 else ""
        if budget.tokens and self._tokens * parts >= budget.tokens:
            raise self._spent("tokens", f"{self._tokens:,} of {share}{budget.tokens:,} tokens")
        if budget.usd and self._usd * parts >= budget.usd:
            raise self._spent("usd", f"${self._usd:.4f} of {share}${budget.usd:g}")

    def _spent(self, key: str, amount: str) -> CannotAfford:
        if self._estimated_tokens:
            amount += f", with {self._estimated_tokens:,} tokens estimated for calls that broke off"
        return CannotAfford(
            f"stopped: the budget is spent ({amount}); raise budget.{key}, and run again to resume"
        )

    def totals(self, *, reprice: bool, damaged: set[str]) -> dict[str, list[Charge]]:
        """By file, a sum for each role and model. A damaged line counts as a call of unknown size."""
        charge_abandoned_calls(self._files)
        totals = {}
        for key in ledger_keys(self._files):
            sums, is_damaged = self._sums(key, self._plan if reprice else None)
            totals[key.removeprefix(f"{SPENDING}/")] = sums
            damaged.update([self._files.where(key)] if is_damaged else [])
        return totals

    def _sums(self, key: str, prices: Plan | None) -> tuple[list[Charge], bool]:
        """The sums of one file, and whether it has a damaged line."""
        index, lines = Index(self._files), self._lines(key)
        inputs = digest_of(digest_bytes(b"".join(lines)), prices and prices_digest(prices))
        if kept := index.recall(key, inputs):
            return list(map(Charge.model_validate, kept)), False
        sums, is_damaged = _summed(lines, prices)
        if len(lines) >= _LINES_WORTH_INDEXING and not is_damaged:
            index.remember(key, inputs, sums)
        return sums, is_damaged

    def adopt(self, name: str, content: bytes) -> None:
        """Takes in a file of another machine's ledger, unless as many of its calls are known already."""

        def calls(lines: Iterable[bytes]) -> int:
            return sum(charge.calls for charge in map(_parsed, lines) if charge)

        key = f"{SPENDING}/{directory_name(name)}"
        if calls(content.splitlines()) > calls(self._lines(key)):
            self._files.put(key, content)

    def _unread(self) -> Iterator[Charge]:
        for key in ledger_keys(self._files):
            for line in self._lines(key, self._read_up_to.setdefault(key, 0)):
                if (charge := _parsed(line)) is None:
                    raise UsageError(
                        f"{self._files.where(key)} is damaged at byte {self._read_up_to[key]:,}, so no budget "
                        "can be kept; mend or delete that line"
                    )
                self._read_up_to[key] += len(line)
                yield charge

    def _lines(self, key: str, start: int = 0) -> list[bytes]:
        """The complete lines. The last may still be being written, or have been torn by a crash."""
        return [line for line in io.BytesIO(self._files.get(key, start) or b"") if line.endswith(b"\n")]

    def close(self) -> None:
        self._in_flight.close()
        self._close_file()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


def prices_digest(plan: Plan) -> str:
    prices = {name: endpoint.model.price for name, endpoint in plan.endpoints.items()}
    return digest_of({name: price and price.model_dump_json() for name, price in prices.items()})


def ledger_keys(files: Store) -> list[str]:
    return sorted(f"{SPENDING}/{name}" for name in files.list(SPENDING) if name.endswith(".jsonl"))


def _budget_parts() -> int:
    """Among how many machines the budget is divided, where they cannot see each other's ledgers."""
    parts = os.environ.get(_PARTS_VARIABLE, "").strip() or "1"
    if not parts.isdecimal() or int(parts) < 1:
        raise UsageError(f'{_PARTS_VARIABLE} is "{parts}"; give the number of machines that share the budget')
    return int(parts)


def ledger_bytes(charges: Iterable[Charge]) -> bytes:
    return b"".join(map(_line, charges))


def charges_in(lines: bytes) -> Iterator[Charge]:
    """The charges in these lines, skipping damaged ones."""
    return filter(None, map(_parsed, lines.splitlines()))


def _charge(
    role: Role, endpoint: Endpoint, usage: Usage, *, answered: bool, calls: int = 1, estimated: bool
) -> Charge:
    return Charge(
        tokens=usage.total_tokens,
        usd=usage.cost(endpoint.model.price),
        answered=answered,
        role=role,
        model=endpoint.name,
        usage=usage,
        calls=calls,
        estimated=estimated,
    )


def _line(charge: Charge) -> bytes:
    return charge.model_dump_json(exclude_defaults=True).encode() + b"\n"


def _parsed(line: bytes) -> Charge | None:
    try:
        return Charge.model_validate_json(line)
    except ValidationError:
        return None if line.strip() else Charge(tokens=0, usd=0, answered=False, calls=0)


@dataclass
class _Total:
    """The sum of charges that differ only in their amounts."""

    first: Charge
    tokens: int = 0
    calls: int = 0
    costs: list[float | None] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)

    def add(self, charge: Charge, usd: float | None) -> None:
        self.tokens += charge.tokens or 0
        self.calls += charge.calls
        self.costs.append(usd)
        self.usages.append(charge.usage)
        if len(self.usages) == _USAGES_HELD:
            self.usages = [Usage.sum(self.usages)]

    def as_charge(self) -> Charge:
        amounts = {
            "tokens": None if self.first.tokens is None else self.tokens,
            "usd": None if None in self.costs else fsum(filter(None, self.costs)),
            "usage": Usage.sum(self.usages),
            "calls": self.calls,
        }
        return self.first.model_copy(update=amounts)


def _summed(lines: Iterable[bytes], prices: Plan | None) -> tuple[list[Charge], bool]:
    """The summed charges, and whether any line is damaged."""
    totals: dict[object, _Total] = {}
    is_damaged = False
    for charge in map(_parsed, lines):
        if charge is None:
            is_damaged, charge = True, Charge(tokens=None, usd=None, answered=True)
        if charge.calls:
            usd = charge.cost(prices) if prices else charge.usd
            unknown = charge.tokens is None, usd is None
            alike = charge.role, charge.model, charge.answered, charge.estimated, unknown
            if alike not in totals:
                totals[alike] = _Total(charge)
            totals[alike].add(charge, usd)
    return [total.as_charge() for total in totals.values()], is_damaged
