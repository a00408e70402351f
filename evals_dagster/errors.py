"""The ways in which work stops, told apart by who can mend it."""

import difflib
from collections.abc import Iterable

from evals_dagster.blame import Cause
from evals_dagster.redaction import redacted


class EvalsError(Exception):
    """The base of this package's errors. Its message says what to do, so commands show it without a traceback."""

    exit_code = 1
    stops_one_provider = False
    """Set on an error that a provider's runner raised: what the other providers made is still whole."""

    def __init__(self, *args: object) -> None:
        super().__init__(*redacted(args))


class UsageError(EvalsError):
    """Bad input or set-up. Stops the whole command, since every other cell would meet it too."""

    exit_code = 2


class RaterError(UsageError):
    """What a rater sent is refused. Unlike any other, its message names no cell or run, so a rater may read it."""


class ProviderUnreachable(UsageError):
    """No connection could be made: a wrong address, or an outage that may pass."""


class ProviderDown(ProviderUnreachable):
    """The provider is out of service for now, so that every further cell would only fail too."""

    exit_code = 1


class Overtaken(EvalsError):
    """Going on would replace what a command with newer files has made."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"stopped: a later command has made {what} from an edited experiment, and this one would "
            "replace that; run again to go on with the experiment as it is now"
        )


class InfrastructureError(EvalsError):
    """Raise it when something outside the system under test failed, such as a service that it depends on.

    The cell is then `invalid` instead of failed: it is in no rate, and the next run tries it again. Some
    causes, such as a request that the agent itself made too long, still count as the agent's failure.
    """

    cause: Cause = "infrastructure"
    """What failed, such as `provider_outage`. Reports group invalid cells by it."""

    def __init__(self, *args: object, cause: Cause | None = None) -> None:
        super().__init__(*args)
        self.cause = cause or self.cause


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest valid one, or else the choices."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return f'did you mean "{choices[nearest[0]]}"?'
    shown = list(choices.values())
    if not shown:
        return "there are none to choose from"
    return f"choose from {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}"
