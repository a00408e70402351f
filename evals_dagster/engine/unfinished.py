"""Notes what a stage was asked to make and did not, so that a sensor can retry just that."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from evals_dagster.errors import EvalsError, ProviderUnreachable
from evals_dagster.records import UnfinishedWork
from evals_dagster.store.base import CannotAfford

if TYPE_CHECKING:
    from evals_dagster.execution.stage import StageContext

_ERRORS_SHOWN = 5


class PartitionsFailed(EvalsError):
    """The stage ran to its end, but some cells or pairs failed for a reason other than the model."""

    @classmethod
    def of(cls, heading: str, errors: dict[str, str], advice: Iterable[str] = ()) -> "PartitionsFailed":
        lines = [f"  {key}: {error}" for key, error in list(errors.items())[:_ERRORS_SHOWN]]
        return cls("\n".join([f"{len(errors):,} {heading}", *lines, *advice]))


@contextmanager
def tracking_unfinished(
    stage: "StageContext", work: Literal["cells", "verdicts"], keys: Iterable[str]
) -> Iterator[set[str]]:
    """The caller removes each key that it completes. If it raises, the rest are noted in the store."""
    unfinished = set(keys)
    try:
        yield unfinished
    except BaseException as error:
        if unfinished and not stage.options.stub and not stage.plan.overrides:
            note = UnfinishedWork(
                stage=work,
                partitions=sorted(unfinished),
                may_pass=isinstance(error, PartitionsFailed | ProviderUnreachable),
                retry=stage.options.retry,
                at=datetime.now(UTC),
            )
            with suppress(OSError, CannotAfford):  # A failing store must not hide the error itself.
                stage.store.save_unfinished(stage.dagster_run_id, note)
        raise
