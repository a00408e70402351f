"""An agent-evaluation harness on Dagster.

The public API is `__all__` here and in `evals_dagster.extend`, and the code location
`evals_dagster.definitions`. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evals_dagster.api.result import GateFailed, Run
    from evals_dagster.api.running import evaluate, load_run, run
    from evals_dagster.errors import EvalsError, InfrastructureError
    from evals_dagster.modes.base import Attempt, ModeContext, mode
    from evals_dagster.planning.from_python import Application
    from evals_dagster.report.frames import Frames, load_frames

__version__ = "0.3.0"
__all__ = [
    "Application",
    "Attempt",
    "EvalsError",
    "Frames",
    "GateFailed",
    "InfrastructureError",
    "ModeContext",
    "Run",
    "evaluate",
    "load_frames",
    "load_run",
    "mode",
    "run",
]

# Imported on first use, since every command imports this module and most need none of them.
_HOMES = {
    "Application": "planning.from_python",
    "Attempt": "modes.base",
    "EvalsError": "errors",
    "Frames": "report.frames",
    "GateFailed": "api.result",
    "InfrastructureError": "errors",
    "ModeContext": "modes.base",
    "Run": "api.result",
    "evaluate": "api.running",
    "load_frames": "report.frames",
    "load_run": "api.running",
    "mode": "modes.base",
    "run": "api.running",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
