"""What a run is doing and has spent, read without any claim that a worker could meet."""

import time
from dataclasses import dataclass

from evals_dagster.store.in_flight import are_calls_going
from evals_dagster.store.ledger import charges_in, ledger_keys
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.work import unfinished_cells
from evals_dagster.viewer.index.database import Database
from evals_dagster.viewer.index.plans import RunPlan

_QUIET_SECONDS = 120
_LEDGER_BYTES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Activity:
    is_running: bool = False
    cells: frozenset[str] = frozenset()
    """The ids of those that are being made."""


def activity_of(store: RunStore) -> Activity:
    """An interrupted command leaves journals too, so they alone do not show that a run is going."""
    begun = unfinished_cells(store.files)
    is_running = are_calls_going(store.files)
    if is_running is None:  # An application makes no calls, so only recent work tells of it.
        is_recent = bool(begun) and time.time() - store.last_change() < _QUIET_SECONDS
        is_running = is_recent and not all(map(store.unfinished_steps, begun))
    return Activity(is_running, frozenset(begun if is_running else ()))


def read_spending(database: Database, store: RunStore, plan: RunPlan, deadline: float) -> bool:
    """Adds the ledger's new lines to the index. Returns whether it reached their end."""
    known, keys = (
        {row[0]: row[1:] for row in database.rows("SELECT * FROM spending")},
        ledger_keys(store.files),
    )
    database.write("DELETE FROM spending WHERE file = ?", zip(known.keys() - set(keys)))
    for key in keys:
        start, tokens, usd, unpriced = known.get(key, (0, 0, 0.0, 0))
        while size := (data := store.files.get(key, start, _LEDGER_BYTES_AT_ONCE) or b"").rfind(b"\n") + 1:
            prices = plan.load()
            for charge in charges_in(data[:size]):
                cost = charge.cost(prices)
                tokens, usd = tokens + (charge.tokens or 0), usd + (cost or 0)
                unpriced += charge.calls if cost is None and charge.answered else 0
            start += size
            database.write(
                "REPLACE INTO spending VALUES (?, ?, ?, ?, ?)", [(key, start, tokens, usd, unpriced)]
            )
            if len(data) == _LEDGER_BYTES_AT_ONCE and time.monotonic() > deadline:
                return False
    return True
