"""What a model's tokens cost."""

from operator import not_

from pydantic import Field

from evals_dagster.spec.fields import Spec

LONG_PROMPT = 32_000
"""The fewest tokens above which a price can change. Usage keeps the counts of each longer call."""


class Rates(Spec):
    """US dollars for a million tokens. Unless priced, cached tokens cost as input does, except Claude's."""

    input: float = Field(ge=0, description="Of the prompt.")
    output: float = Field(ge=0, description="Of the reply, reasoning included.")
    cache_read: float | None = Field(None, ge=0, description="Read from the cache.")
    cache_write: float | None = Field(None, ge=0, description="Written to it.")

    def of(self, input: int, output: int, cache_read: int, cache_write: int) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        return (input * self.input + output * self.output + (cache_read * read + cache_write * write)) / 1e6


class LongPromptRates(Rates):
    over: int = Field(ge=LONG_PROMPT, description="The tokens of one call's prompt, cached ones included.")


class Price(Rates):
    long_prompt: LongPromptRates | None = Field(
        None, exclude_if=not_, description="The rates of a whole call whose prompt is long."
    )
