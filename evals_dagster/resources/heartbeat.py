"""Shows, through Dagster's database, that a run's worker lives, where workers share no disk.

Celery reports the task of a killed worker as running for ever, so its launcher cannot tell.
"""

import itertools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import dagster as dg
from sqlalchemy.exc import SQLAlchemyError

from evals_dagster.store.locations import lease_seconds

_BEATS_IN_A_LEASE = 4
_LEASES_OF_SILENCE = 2

Silences = Mapping[str, tuple[str, float]]
"""By Dagster run, its last beat and for how many seconds that has stood."""


@contextmanager
def beating(instance: dg.DagsterInstance, dagster_run_id: str) -> Iterator[None]:
    ended, pause = threading.Event(), lease_seconds() / _BEATS_IN_A_LEASE

    def beat() -> None:
        for count in itertools.count():
            # The database may be back by the next beat.
            with suppress(SQLAlchemyError, dg.DagsterError):
                instance.daemon_cursor_storage.set_cursor_values({_key(dagster_run_id): str(count)})
            if ended.wait(pause):
                return

    thread = threading.Thread(target=beat, name="evals-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def close_silent_runs(
    instance: dg.DagsterInstance, before: Silences, seconds_since: float
) -> tuple[list[str], Silences]:
    """Fails each run whose beats have stopped. Returns their ids, and what to pass as `before` next time.

    Silence is added up from one look to the next, so that neither clocks nor an outage of the database count.
    """
    closed, silences = [], {}
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        key = _key(run.run_id)
        if (beat := instance.daemon_cursor_storage.get_cursor_values({key}).get(key)) is None:
            continue
        last_beat, silence = before.get(run.run_id, (None, 0))
        silence = silence + seconds_since if beat == last_beat else 0
        if silence > _LEASES_OF_SILENCE * lease_seconds():
            instance.report_run_failed(run, f"The worker of this run has been silent for {silence:.0f} s.")
            closed.append(run.run_id)
        else:
            silences[run.run_id] = (beat, silence)
    return closed, silences


def _key(dagster_run_id: str) -> str:
    return f"evals/heartbeat/{dagster_run_id}"
