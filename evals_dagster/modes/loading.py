"""Resolves a mode's name and options to a function that is ready to play."""

import inspect
from collections.abc import Collection, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import JsonValue, PydanticUserError, create_model

from evals_dagster.errors import UsageError, suggest
from evals_dagster.modes.base import Mode, Traits
from evals_dagster.modes.importing import import_mode, source_of
from evals_dagster.plugins import Registry, provided_by_kinds
from evals_dagster.spec.cells import ModeSetting
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Spec

MODES = Registry[Mode](
    "mode",
    "evals_dagster.modes",
    {name: f"evals_dagster.modes.{name}:{name}" for name in ("solo", "fusion", "escalate", "deep", "codeact")}
    | provided_by_kinds("modes"),
)


def load_mode(
    name: str, declared: Mapping[str, Mapping[str, JsonValue]], document: Document, project: Path
) -> ModeSetting:
    """`declared` is the experiment's `modes`."""
    given = dict(declared.get(name, {}))
    at = ("modes", name) if given else ("matrix", "mode")
    use = given.pop("use", name if ":" in name else None)
    with document.blame(*at):
        if use and name in MODES.built_in:
            raise UsageError(f'"{name}" is built in; give your own mode another name')
        source: str | None
        if use:
            function, source = import_mode(document.path.parent, str(use), project)
        else:
            _check_known(name, given, declared)
            function = MODES.load(name)
            source = None if name in MODES.built_in else source_of(function)
        if not inspect.iscoroutinefunction(function):
            raise UsageError(f'"{use or name}" is not a mode; write it as `async def name(cell)`')
        model = _options_model(function)
    options = document.parse_part(model, given, ("modes", name))
    traits = getattr(function, "traits", Traits())
    return ModeSetting(
        name=name,
        options=options.model_dump(mode="json"),
        consults_check=traits.consults_check,
        runs_code=traits.runs_code,
        other_models=tuple(getattr(options, "models", ())),
        source=source,
        has_reviewer=traits.has_reviewer,
        attempts=function.attempts(**dict(options)) if hasattr(function, "attempts") else None,
        play=partial(function, **dict(options)),
    )


def traits_of(name: str) -> Traits:
    return getattr(MODES.load(name), "traits", Traits()) if name in MODES.built_in else Traits()


def _check_known(name: str, options: Collection[str], declared: Collection[str]) -> None:
    if name in MODES.built_in or name in MODES.paths():
        return
    if options:
        raise UsageError(f'no mode "{name}" is built in; name your own with `use: file.py:function`')
    raise UsageError(f'no mode "{name}"; {suggest(name, {*MODES.paths(), *declared} - {name})}')


@lru_cache(maxsize=64)
def _options_model(function: Mode) -> type[Spec]:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    fields: dict[str, Any] = {
        parameter.name: (
            Any if parameter.annotation is parameter.empty else parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
    }
    try:
        model = create_model("Options", __base__=Spec, **fields)
        # Annotations that were left as text are resolved among the mode's own names.
        model.model_rebuild(_types_namespace=inspect.unwrap(function).__globals__)
    except (NameError, PydanticUserError) as error:
        reason = str(error).splitlines()[0]
        raise UsageError(
            f"the mode's options cannot be checked ({reason}); use plain types for them"
        ) from error
    return model
