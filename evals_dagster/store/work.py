"""work/: the journals of cells that have not ended, for a reader who takes no claim."""

from evals_dagster.records.transcript import AnyStep, parse_transcript
from evals_dagster.store.base import Store, find
from evals_dagster.store.journal import TRANSCRIPT


def unfinished_cells(files: Store) -> list[str]:
    """Their ids, whether they are being made or were interrupted."""
    return [key.split("/")[1] for key in find(files, f"work/*/{TRANSCRIPT}")]


def unfinished_calls(files: Store, cell_id: str) -> list[AnyStep]:
    """Those within the cell's attempts that have not ended."""
    keys = find(files, f"work/calls/{cell_id}.*/{TRANSCRIPT}")
    return [step for key in keys for step in parse_transcript(files.get(key) or b"")]
