"""Sends a process's transactions to the log from a thread, as many in one entry as have gathered."""

import atexit
import random
import secrets
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from evals_dagster.store.base import ClaimLost, StoreUnavailable
from evals_dagster.store.bucket.checkpoints import write_checkpoint
from evals_dagster.store.bucket.replica import Hold, Replica, Transaction
from evals_dagster.store.bucket.state import Entry, Lease, gathered
from evals_dagster.store.bucket.unsent import Unsent

_LINGER_SECONDS = 0.25
"""How long a write that nobody waits for may wait for others."""
_SHORTEST_GAP_SECONDS = 0.01
_POLL_SECONDS = 0.1
_NEVER = float("inf")
_INLINE_BYTES = 2**18
"""More goes in an object of its own, which other writers need not fetch, nor this one send twice."""
_CLOCK_TOLERANCE_SECONDS = 2
_TURNS_IN_A_LEASE = 20
_ENTRIES_WORTH_A_CHECKPOINT = 16
_ENTRIES_BETWEEN_CHECKPOINTS = 1024


class _Waiter(NamedTuple):
    through: int
    hold: Hold | None
    future: Future[None]


class Writer:
    def __init__(self, replica: Replica, unsent: Unsent) -> None:
        self.replica, self._unsent = replica, unsent
        self.open_holds: dict[str, Hold] = {}
        self.failure: BaseException | None = None
        """Once it is set, nothing more is sent."""
        self._log, self._lock = replica.log, replica.lock
        self._lease_seconds = replica.log.objects.lease_seconds
        self._network = threading.RLock()
        """Held from reading the log's end until what was read, or added, is taken in."""
        self._thread: threading.Thread | None = None
        self._waiters: list[_Waiter] = []
        self._clock_offset: float | None = None
        self._wants_news = False
        self._renewed_at = self._next_turn = self._followed_at = 0.0
        self._round_trip = 0.05
        self._conflicts = 0

    def now(self) -> float:
        """By the store's clock, so that a machine with a wrong one takes no living worker's claims."""
        return time.time() + (self._clock_offset or 0)

    def claim(self, key: str) -> Hold | None:
        with self._lock:
            holder = self.replica.state.claims.get(key, self.replica.id)
            if key in self.open_holds:
                return None
            if holder != self.replica.id and not self._has_lapsed(holder):
                if self.failure:
                    raise self.failure
                self._wants_news = True
                self._wake()
                return None
            hold = self.open_holds[key] = Hold(key, None if holder == self.replica.id else holder)
            self.replica.holds.add(hold)
            self.add(Transaction([], [hold], {key: True}))
            return hold

    def is_claimed(self, key: str) -> bool:
        with self._lock:
            holder = self.replica.state.claims.get(key)
            return key in self.open_holds or (holder is not None and not self._has_lapsed(holder))

    def release(self, hold: Hold) -> None:
        with self._lock:
            del self.open_holds[hold.key]
            hold.is_closed = True
            own = [] if hold.is_sent else [each for each in self.replica.pending if hold in each.holds]
            if len(own) == 1:  # Nothing was done under it, and nobody has heard of it.
                self.replica.pending.remove(own[0])
                self.replica.holds.discard(hold)
                hold.last = 0
            else:
                self.add(Transaction([], [hold], {hold.key: False}))

    def add(self, transaction: Transaction) -> None:
        with self._lock:
            self.replica.add(transaction)
            if self.failure:
                self._unsent.keep(self.replica, [transaction])
            elif len(self.replica.pending) == 1:
                self._wake()

    def sync(self, hold: Hold | None = None) -> Future[None]:
        """Ends when the transactions under the hold, or all so far, are in the log."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # A waiter that gives up stops no write.
        with self._lock:
            if not self._answer(waiter := _Waiter(hold.last if hold else self.replica.count, hold, future)):
                self._waiters.append(waiter)
                if len(self._waiters) == 1:
                    self._wake()
        return future

    def follow(self) -> None:
        with self._network:
            self._wants_news, self._followed_at = False, time.monotonic()
            for entries in self._log.after(self.replica.state.number):
                self._take_in(entries)

    def close(self) -> None:
        try:
            self.sync().result()
        except KeyboardInterrupt:
            self.give_up()
            raise
        with self._lock:
            is_worth_it = self.replica.state.number - self.replica.checkpoint > _ENTRIES_WORTH_A_CHECKPOINT
            # Of several workers, the last to leave does it.
            is_due = is_worth_it and self._renewed_at and not self._rivals()
        if is_due:
            self._checkpoint()

    def give_up(self) -> None:
        self._fail(StoreUnavailable(f"stopped before {self._log.objects.url} had stored everything"))

    def _checkpoint(self) -> None:
        with suppress(StoreUnavailable, OSError):  # Without it, the run is only slower to open.
            self.replica.checkpoint = write_checkpoint(self._log)

    def _wake(self) -> None:
        if self._thread:
            self._lock.notify()
        elif not self.failure:
            self._thread = threading.Thread(target=self._work, name="evals-store", daemon=True)
            self._thread.start()
            _busy.add(self)

    def _work(self) -> None:
        try:
            while self._await_turn():
                with self._network:
                    if self._commit_due() <= time.monotonic():
                        self._commit()
                    else:
                        self.follow()
        except BaseException as error:
            self._fail(error)

    def _await_turn(self) -> bool:
        """False once there is nothing to send, to renew or to look for."""
        with self._lock:
            while not self.failure:
                due = min(
                    self._commit_due(), self._followed_at + _POLL_SECONDS if self._wants_news else _NEVER
                )
                if due == _NEVER:
                    break
                if (wait := max(due, self._next_turn) - time.monotonic()) <= 0:
                    return True
                self._lock.wait(wait)
            self._thread = None
            _busy.discard(self)
            return False

    def _commit_due(self) -> float:
        with self._lock:
            if self._waiters:
                return 0
            if self.replica.pending:
                return self.replica.pending[0].made_at + _LINGER_SECONDS
            return self._renewed_at + self._lease_seconds / 4 if self.open_holds else _NEVER

    def _commit(self) -> None:
        if self._clock_offset is None:
            offset = self._log.objects.probe()
            self._clock_offset = offset if abs(offset) > _CLOCK_TOLERANCE_SECONDS else 0
        with self._lock:
            batch, rivals = list(self.replica.pending), self._rivals()
            for hold in (hold for transaction in batch for hold in transaction.holds):
                hold.is_sent = True
        self._upload(batch)
        if rivals:
            self.follow()
        # Writers take turns at random, each the less often the more there are. Without a gap, none could join.
        turn = (rivals + 1) * self._round_trip
        entry, began = self._entry(batch, turn if rivals else 0), time.monotonic()
        if stored := self._log.append(entry):
            self._round_trip = min(time.monotonic() - began, self._round_trip * 1.1)
            self._renewed_at, self._conflicts = began, 0
            self._take_in([stored])
            if stored.number % max(_ENTRIES_BETWEEN_CHECKPOINTS, 2 ** stored.number.bit_length() // 8) == 0:
                threading.Thread(target=self._checkpoint, name="evals-checkpoint", daemon=True).start()
        else:
            self._conflicts += 1
            self.follow()
        gap = random.uniform(0, 2 * (rivals + 1) * self._round_trip) / (1 + self._conflicts)
        self._next_turn = time.monotonic() + max(gap, _SHORTEST_GAP_SECONDS)

    def _upload(self, batch: list[Transaction]) -> None:
        # Every worker reads the ledger before each call, so its lines stay in the entry.
        batch = [each for each in batch if each.holds or any(w.action != "append" for w in each.writes)]
        if sum(transaction.unsent_bytes for transaction in batch) > _INLINE_BYTES:
            name, content = f"data/{secrets.token_hex(8)}", bytearray()
            placed = [gathered(each.uploaded or each.writes, name, content) for each in batch]
            self._log.upload(name, bytes(content))
            for transaction, writes in zip(batch, placed, strict=True):
                transaction.uploaded = writes

    def _entry(self, batch: list[Transaction], turn: float) -> Entry:
        replica, state = self.replica, self.replica.state
        with self._lock:
            if early := [h for h in replica.holds if h.taken_from and not self._has_lapsed(h.taken_from)]:
                for hold in early:
                    hold.is_lost = True
                self._take_in([])
            through = state.leases.get(replica.id, Lease(0, 0)).through
            # An earlier try may have reached the log although it seemed to fail.
            due = [each for each in batch if each.number > through and not each.is_lost]
            seconds = max(self._lease_seconds, _TURNS_IN_A_LEASE * turn)
            return Entry(
                number=state.number + 1,
                id=secrets.token_hex(8),
                previous=state.last_id,
                writer=replica.id,
                lease=Lease(self.now() + seconds, due[-1].number if due else through),
                claims={key: is_held for each in due for key, is_held in each.claims.items()},
                writes=[write for each in due for write in each.uploaded or each.writes],
            )

    def _has_lapsed(self, writer: str) -> bool:
        """After an outage every lease has run out, so the others get time to renew theirs."""
        is_calm = time.time() - self._log.objects.troubled_at > self._lease_seconds
        return is_calm and self.replica.state.leases[writer].until < self.now()

    def _rivals(self) -> int:
        state = self.replica.state
        holders = set(state.claims.values()) - {self.replica.id}
        return sum(state.leases[writer].until > self.now() for writer in holders)

    def _take_in(self, entries: list[Entry]) -> None:
        with self._lock:
            self.replica.take_in(entries)
            self._waiters = [waiter for waiter in self._waiters if not self._answer(waiter)]

    def _answer(self, waiter: _Waiter) -> bool:
        (through, hold, future), pending = waiter, self.replica.pending
        lease = self.replica.state.leases.get(self.replica.id, Lease(0, 0))
        # After a pause, only a new entry shows whether the claim is still this process's.
        is_in_doubt = hold and not hold.is_closed and lease.until - self.now() < self._lease_seconds / 4
        if hold and hold.is_lost:
            future.set_exception(
                ClaimLost(f"another process took over {hold.key} in {self._log.objects.url}")
            )
        elif not (is_in_doubt or (pending and pending[0].number <= through)):
            future.set_result(None)
        elif self.failure:
            future.set_exception(self.failure)
        return future.done()

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            if not self.failure:
                self.failure = error
                if self._unsent.keep(self.replica, self.replica.pending) and isinstance(
                    error, StoreUnavailable
                ):
                    self.failure = type(error)(f"{error}\n{self._unsent.explanation()}")
            self._thread = None
            _busy.discard(self)
            self._take_in([])


_busy: set[Writer] = set()


@atexit.register
def _finish_writing() -> None:
    for writer in list(_busy):
        with suppress(StoreUnavailable, TimeoutError):
            writer.sync().result(writer.replica.log.objects.lease_seconds)
        writer.give_up()
