"""What our use of Dagster's private modules saves: the processor time to store one partition's record.

python benchmarks/records.py [RECORDS]
"""

import sys
import tempfile
import time

import dagster as dg

from evals_dagster.assets.graph import range_tags
from evals_dagster.launch.event_storage import PooledSqliteEventLogStorage
from evals_dagster.resources.internals import UNPLANNED_TAG, EventBatch

_NO_TELEMETRY = {"telemetry": {"enabled": False}}
_QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
_STORAGE = {"module": PooledSqliteEventLogStorage.__module__, "class": PooledSqliteEventLogStorage.__name__}


def milliseconds_each(count: int, *, pooled: bool, batched: bool) -> float:
    keys, seconds = [str(number) for number in range(count)], []

    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(keys), output_required=False)
    def cells(context: dg.AssetExecutionContext):
        started, batch = time.process_time(), EventBatch(context)
        for key in keys:
            made = dg.AssetMaterialization("cells", partition=key, metadata={"status": "pass", "tokens": 15})
            if batched:
                batch.materialized(made)
            else:
                yield made
            if len(batch) == 125:  # What ends in half a second, in speed.py.
                batch.flush()
        batch.flush()
        seconds.append(time.process_time() - started)

    with tempfile.TemporaryDirectory() as home:
        settings = {"event_log_storage": _STORAGE | {"config": {"base_dir": home}}} if pooled else {}
        with dg.DagsterInstance.local_temp(home, overrides=settings | _NO_TELEMETRY) as instance:
            dg.materialize([cells], _QUIET, instance, tags=range_tags(keys) | {UNPLANNED_TAG: "true"})
    return 1000 * seconds[0] / count


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    for name, pooled, batched in [
        ("Dagster's public API and storage", False, False),
        ("With our storage", True, False),
        ("With our storage and batches", True, True),
    ]:
        print(f"{name}: {milliseconds_each(count, pooled=pooled, batched=batched):.2f} ms a record")
