"""Tunes Python's garbage collector, when the process runs nothing but the command."""

import gc

_WHILE_STARTING = (1_000_000, 20, 20)
_WHILE_WORKING = (50_000, 5, 20)


def hold_back() -> None:
    """Collects rarely during start-up. At the default threshold, collecting is a fifth of Dagster's import time."""
    gc.set_threshold(*_WHILE_STARTING)


def release() -> None:
    """Ends start-up: freezes the modules and the plan, which live to the end, and collects later garbage soon."""
    if gc.get_threshold()[0] == _WHILE_STARTING[0]:
        gc.freeze()
        gc.set_threshold(*_WHILE_WORKING)
