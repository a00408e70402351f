"""The two sides of the comparison page, as its address names them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from aiohttp import web

from evals_dagster.analysis import wording as w
from evals_dagster.analysis.run import Analysis
from evals_dagster.analysis.side_by_side import SideBySide, of_variant, side_by_side
from evals_dagster.provenance.stored_runs import analysis_as_run
from evals_dagster.spec.plan import Plan
from evals_dagster.stats.records import Variant
from evals_dagster.store.run_store import RunStore
from evals_dagster.store.versions import Versions, at_version


class Side(NamedTuple):
    run: str
    """A run id, or one with a version, as in main@2."""
    variant: str = ""
    """As `variant_key` gives it. Default: each variant, against itself on the other side."""

    @classmethod
    def named(cls, query: Mapping[str, str], name: str, default: Self) -> Self:
        return cls(query[name], query.get(f"{name}_variant", "")) if name in query else default


class Compared(NamedTuple):
    before: Analysis
    after: Analysis
    found: SideBySide
    variants: tuple[Mapping[str, str], Mapping[str, str]]
    """For each side, the labels of those that could be chosen, by key."""


def variant_key(variant: Variant) -> str:
    return " ".join(variant)


def run_choices(run: RunStore, chosen: Iterable[Side]) -> dict[str, str]:
    """The names of this run's versions, newest first, and of the experiment's other runs, by `Side.run`."""
    current = Versions(run.files).current()
    version = f" (version {current})" if current > 1 else ""
    choices = {run.run_id: f"{run.run_id}, as it is now{version}"}
    choices |= {f"{run.run_id}@{n}": f"{run.run_id}, version {n}" for n in range(current - 1, 0, -1)}
    others = (each.run_id for each in run.siblings() if each.has("cells") and each.run_id != run.run_id)
    choices |= {name: name for name in others}
    named = {side.run: side.run.replace("@", ", version ") for side in chosen}
    return choices | {name: text for name, text in named.items() if name not in choices}


def default_sides(run: RunStore, plan: Plan) -> tuple[Side, Side] | None:
    """The last edit, or else the first two variants, or else the latest other run."""
    if (current := Versions(run.files).current()) > 1:
        return Side(f"{run.run_id}@{current - 1}"), Side(run.run_id)
    if len(plan.variants) > 1:
        first, second = (
            Side(run.run_id, variant_key(Variant(*v.levels.values()))) for v in plan.variants[:2]
        )
        return first, second
    others = [each for each in run.siblings() if each.has("cells") and each.run_id != run.run_id]
    return (Side(max(others, key=RunStore.last_change).run_id), Side(run.run_id)) if others else None


def compare_sides(run: RunStore, plan: Plan, first: Side, second: Side) -> Compared:
    notes: list[str] = []
    runs = {
        name: analysis_as_run(_store_named(run, name), plan, notes.append) for name in {first.run, second.run}
    }
    whole = runs[first.run], runs[second.run]
    # A variant that is chosen on one side alone is compared with itself.
    keys = first.variant or second.variant, second.variant or first.variant
    labels = w.labels({*whole[0].labels, *whole[1].labels})
    offered = [{variant_key(variant): labels[variant] for variant in each.labels} for each in whole]
    before, after = (_narrowed(each, key) for each, key in zip(whole, keys, strict=True))
    if first.run != second.run or keys[0] == keys[1]:
        found = side_by_side(before, after)
    else:
        found = side_by_side(before, after, (offered[0][keys[0]], offered[1][keys[1]]))
        if len(labels) > 2:
            notes.append(
                f"This compares only two of the {len(labels):,} variants. The report corrects for all the pairs."
            )
    return Compared(before, after, found.but(notes=[*found.notes, *notes]), (offered[0], offered[1]))


def _store_named(run: RunStore, name: str) -> RunStore:
    """Only the experiment's own runs, since an address must not open any directory."""
    run_id, at, number = name.partition("@")
    found = next((each for each in run.siblings() if each.run_id == run_id), None)
    if found is None or (at and not (number.isdecimal() and len(number) < 10)):
        raise web.HTTPNotFound(text=f'This experiment has no run "{name}".')
    return at_version(found, int(number)) if at else found


def _narrowed(run: Analysis, key: str) -> Analysis:
    if not key:
        return run
    if (variant := next((each for each in run.labels if variant_key(each) == key), None)) is None:
        raise web.HTTPNotFound(text=f'The run "{run.run_id}" has no variant "{key}" in that version.')
    return of_variant(run, variant)
