"""spending/*.sent: a process's calls in flight, so that those which a kill cuts off are still charged.

A line `+N CHARGE` is written before call N is sent, and `-N` once the ledger has what became of it.
"""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count

from evals_dagster.store.base import CannotAfford, Claim, ClaimLost, Store

SPENDING = "spending"
_CLAIM_TRIES = 5


class InFlight:
    def __init__(self, files: Store) -> None:
        self._files = files
        self._claim: Claim | None = None
        self._numbers = count()

    @contextmanager
    def noted(self, charge_line: bytes) -> Iterator[None]:
        if self._claim and self._claim.is_lost:  # This process was taken for dead.
            self.close()
        self._claim = self._claim or self._new_claim()
        number = next(self._numbers)
        self._claim.append(b"+%d %s" % (number, charge_line))
        try:
            yield
        finally:
            if self._claim:
                self._claim.append(b"-%d\n" % number)

    def _new_claim(self) -> Claim:
        """A claim that ends when this process dies, which is how others can tell. A reader may claim it first."""
        for _ in range(_CLAIM_TRIES):
            if claim := self._files.claim(f"{SPENDING}/{secrets.token_hex(8)}.sent"):
                return claim
        raise CannotAfford(f"stopped: no file can be made in {self._files.where(SPENDING)}")

    def close(self) -> None:
        if self._claim:
            self._claim.truncate(0)
            self._claim.close()
            self._claim = None


def are_calls_going(files: Store) -> bool | None:
    """Whether a process that has called a model is still at work. None if none has left a trace."""
    keys = _keys(files)
    return any(map(files.is_claimed, keys)) if keys else None


def _keys(files: Store) -> list[str]:
    return [f"{SPENDING}/{name}" for name in files.list(SPENDING) if name.endswith(".sent")]


def charge_abandoned_calls(files: Store) -> None:
    """Turns the calls that dead processes left in flight into files of the ledger."""
    for key in _keys(files):
        # Another reader came first, or the run may not be written to.
        with suppress(OSError, CannotAfford, ClaimLost):
            if claim := files.claim(key):
                with closing(claim), files.under_claim(key):
                    if charges := _unended(claim.read()):
                        files.put(key.removesuffix(".sent") + ".jsonl", charges)
                    claim.truncate(0)
                claim.sync().result()


def _unended(content: bytes) -> bytes:
    lines = [line for line in content.splitlines(keepends=True) if line.endswith(b"\n")]
    ended = {line[1:-1] for line in lines if line.startswith(b"-")}
    sent = (line[1:].partition(b" ") for line in lines if line.startswith(b"+"))
    return b"".join(charge for number, _, charge in sent if number not in ended)
