"""Compares the bundled reports with a reduction made again from the bundled records."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from evals_dagster import __version__
from evals_dagster.provenance.archive import BundleError
from evals_dagster.stats.rules import RULES, VERSIONS, Rules
from evals_dagster.store.published import FIGURES, PAGES

TOLERANCE = 1e-5
"""results.json rounds to six places, and other libraries or processors may round the other way."""

_REQUIRED_KEYS = ("variants", "compute_matched", "win_rates", "judges", "counts", "claim_boundary", "cells")
_WORDING = {
    "answer",
    "findings",
    "warnings",
    "lacking",
    "reason",
    "reason_vs_retry",
    "flags",
    "label",
    "error",
    "why",
    # Rules of thumb, which a later build may improve. No figure rests on them.
    "cause",
    "causes",
    "suspects",
    "without_suspects",
}


def rules_of(bundled: Mapping[str, bytes], *, is_this_build: bool) -> Rules:
    """The version of the rules to compute the figures by. A report of this build cannot ask for older ones."""
    if not is_this_build:
        with suppress(ValueError, RecursionError, AttributeError, TypeError):
            return VERSIONS.get(json.loads(bundled.get(FIGURES, b"")).get("rules", 1), RULES)
    return RULES


def compare_reports(
    bundled: Mapping[str, bytes], fresh: Mapping[str, bytes], made_by: str, *, is_this_build: bool
) -> bool:
    """Raises if a figure differs. Returns whether the words and pages, too, are as this build writes them.

    Another build may word and draw the same figures differently, so there a difference shows no edit.
    """
    if absent := [name for name in (FIGURES, *PAGES) if name not in bundled]:
        raise BundleError(f"the report {absent[0]} is missing from the bundles")
    if bundled[FIGURES] != fresh[FIGURES]:
        try:
            _compare_figures(bundled[FIGURES], fresh[FIGURES], strict=is_this_build)
        except BundleError:
            if _release(made_by) <= _release(__version__):
                raise
            raise BundleError(
                f"the report was edited, or needs evals {made_by} to be checked; this is {__version__}, so upgrade"
            ) from None
    changed = [name for name in PAGES if bundled[name] != fresh[name]]
    if changed and is_this_build:
        raise BundleError(f"the report was edited: {changed[0]} is not what the bundled records give")
    return is_this_build or (not changed and bundled[FIGURES] == fresh[FIGURES])


def _compare_figures(bundled: bytes, fresh: bytes, strict: bool) -> None:
    try:
        recorded = json.loads(bundled, object_pairs_hook=_without_repeats)
        if not isinstance(recorded, dict) or not recorded.keys() >= set(_REQUIRED_KEYS):
            raise ValueError
    except (ValueError, RecursionError):
        raise BundleError(f"the report was edited: {FIGURES} does not fit its schema") from None
    if difference := next(_differences(recorded, json.loads(fresh), "", strict), None):
        raise BundleError(f"the report was edited: in {FIGURES}, {difference}")


def _differences(recorded: Any, fresh: Any, at: str, strict: bool) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(fresh, dict):
        for key in sorted(recorded.keys() | fresh.keys() if strict else recorded.keys() - _WORDING):
            if key in recorded and key in fresh:
                yield from _differences(recorded[key], fresh[key], f"{at}.{key}".lstrip("."), strict)
            else:
                yield f"{f'{at}.{key}'.lstrip('.')[:200]} was {'added' if key in recorded else 'removed'}"
    elif isinstance(recorded, list) and isinstance(fresh, list):
        if len(recorded) != len(fresh):
            yield f"{at} has {len(recorded)} entries, but the records give {len(fresh)}"
        for index, (one, other) in enumerate(zip(recorded, fresh, strict=False)):
            yield from _differences(one, other, f"{at}[{index}]", strict)
    elif not _agree(recorded, fresh):
        yield f"{at} is {json.dumps(recorded)[:200]}, but the records give {json.dumps(fresh)[:200]}"


def _agree(recorded: object, fresh: object) -> bool:
    if isinstance(recorded, float) and isinstance(fresh, float):
        return math.isclose(recorded, fresh, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return recorded == fresh


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Readers differ in which of two values they keep."""
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError
    return values


def _release(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()
