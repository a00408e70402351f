"""What the user asked of a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from evals_dagster.errors import UsageError, suggest
from evals_dagster.spec.cells import Cell
from evals_dagster.spec.experiment import AXES
from evals_dagster.spec.plan import Plan

_FILTER_KEYS = (*AXES, "task", "repetition", "cell_id", "shard")


@dataclass(frozen=True)
class Options:
    rerun: bool = False
    stub: bool = False
    generate: bool = True
    grade: bool = True
    keep_workspaces: bool = False
    sandbox: str = "auto"
    filters: Sequence[str] = ()
    reuse: Sequence[str] = ()
    restore: bool = False
    """Only tell of what is stored: call no model, and change no file."""
    signing_key: str | None = None
    shards: int = 1
    """How many runs share each provider's `concurrency`."""
    container_url: str | None = None
    retry: int = 0
    """How many retries by a sensor led to this run."""
    resume: bool = False
    """Keep the stored answers of an application that has no version, since this run continues theirs."""

    def __post_init__(self) -> None:
        if self.restore:
            object.__setattr__(self, "generate", False)
            object.__setattr__(self, "grade", False)

    def redoes(self, *, was_stub: bool) -> bool:
        """Whether a finished result is made again. A real one replaces a stub, and never the other way round."""
        return self.rerun if was_stub == self.stub else was_stub


def select_cells(plan: Plan, filters: Sequence[str]) -> list[Cell]:
    """The cells that match the key=value filters. * is a wildcard, values of one key are ORed, and keys ANDed."""
    wanted: dict[str, list[str]] = {}
    for text in filters:
        key, equals, values = text.partition("=")
        key = {"cell": "cell_id"}.get(key.strip(), key.strip())
        if not equals or key not in _FILTER_KEYS:
            raise UsageError(f"--filter {text}: write it as key=value; {suggest(key, _FILTER_KEYS)}")
        wanted.setdefault(key, []).extend(values.split(","))
    cells, shards = list(plan.cells.values()), wanted.pop("shard", [])
    for key, patterns in wanted.items():
        levels = {_level(cell, key) for cell in plan.cells.values()}
        chosen = set()
        for pattern in patterns:
            matches = (
                {pattern} if pattern in levels else {level for level in levels if fnmatchcase(level, pattern)}
            )
            if not matches:
                raise UsageError(f"--filter {key}={pattern} matches no cell; {suggest(pattern, levels)}")
            chosen |= matches
        cells = [cell for cell in cells if _level(cell, key) in chosen]
    if shards:
        chosen_cells = {cell for shard in shards for cell in _shard(cells, shard)}
        cells = [cell for cell in cells if cell in chosen_cells]
    if not cells:
        raise UsageError("no cell matches all of the filters together; leave one out")
    return cells


def _shard(cells: list[Cell], shard: str) -> list[Cell]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--filter shard={shard}: write it as 2/8, for the second of eight shards")
    return in_shard_order(cells)[int(found[1]) - 1 :: int(found[2])]


def in_shard_order(cells: Sequence[Cell]) -> list[Cell]:
    """Sorts the cells by variant, so that round-robin shards each get an even share of every variant."""
    places = {variant: place for place, variant in enumerate(dict.fromkeys(cell.variant for cell in cells))}
    return sorted(cells, key=lambda cell: places[cell.variant])


def _level(cell: Cell, key: str) -> str:
    levels = {str(axis): level for axis, level in cell.variant.levels.items()}
    return (levels | {"task": cell.task.id, "repetition": str(cell.repetition), "cell_id": cell.id})[key]
