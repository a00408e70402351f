"""work/: the journals of cells that have not ended, for a reader who takes no claim."""

from evals_dagster.records.transcript import AnyStep, parse_transcript
from evals_dagster.store.base import Store, find
from evals_dagster.store.journal import TRANSCRIPT


def unfinished_cells(files: Store) -> list[str]:
    """The ids of the cells that are running or were interrupted."""
    return [key.split("/")[1] for key in find(files, f"work/*/{TRANSCRIPT}")]


def unfinished_calls(files: Store, cell_id: str) -> list[AnyStep]:
    """The calls made so far in the cell's unfinished attempts."""
    keys = find(files, f"work/calls/{cell_id}.*/{TRANSCRIPT}")
    return [step for key in keys for step in parse_transcript(files.get(key) or b"")]
