"""Rewords the harness's errors for a caller in Python."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from evals_dagster.errors import EvalsError, UsageError


@contextmanager
def raising_evals_errors(arguments: Mapping[str, str]) -> Iterator[None]:
    """`arguments` maps each command-line option that a message may name to its Python argument."""
    try:
        yield
    except OSError as error:
        raise EvalsError(str(error)) from error
    except UsageError as error:
        message = re.sub(r"--[a-z-]+", lambda flag: arguments.get(flag[0], flag[0]), str(error))
        # The message says all that the caller needs, and would be lost under the harness's own frames.
        raise UsageError(message) from None
