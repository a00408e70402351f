"""The files of a trial that its cell keeps."""

from collections.abc import Mapping
from contextlib import suppress

from evals_dagster import limits
from evals_dagster.environments.errors import EngineRefused, FilesUnavailable
from evals_dagster.environments.services import RunningServices
from evals_dagster.kinds.terminal.spec import Step
from evals_dagster.spec.files import NO_FILES
from evals_dagster.spec.services import MAIN

_ARTIFACTS = "/logs/artifacts"
_KEPT_BYTES = 8 * limits.MIB
_KEPT_FILES = 200


async def artifacts(services: RunningServices, step: Step) -> dict[str, bytes]:
    found = NO_FILES
    usual = {} if await services.main.is_still_empty(_ARTIFACTS) else {_ARTIFACTS: MAIN}
    for path, service in {**usual, **step.verifier.artifacts}.items():
        with suppress(FilesUnavailable, EngineRefused):
            found |= await services.containers[service].read(path, _KEPT_BYTES)
    return within_limits(
        {path: file.data for path, file in found.files.items() if not file.symlink}, "artifacts"
    )


def within_limits(files: Mapping[str, bytes], directory: str) -> dict[str, bytes]:
    """As many as a cell should keep, of those whose names are safe on any machine."""
    kept: dict[str, bytes] = {}
    room = _KEPT_BYTES
    for path, data in files.items():
        is_plain = path.isascii() and path.isprintable() and len(path) < 200 and not {*path} & {*'\\:*?"<>|'}
        if is_plain and len(data) <= room and len(kept) < _KEPT_FILES:
            kept[f"{directory}/{path}"], room = data, room - len(data)
    return kept
