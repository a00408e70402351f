"""The settings of the runner `shell`."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from evals_dagster.runners import api_settings
from evals_dagster.runners.base import RunnerType
from evals_dagster.spec.fields import Thinking
from evals_dagster.spec.providers import CALL_KEYS, Model, ShellOptions

RUNNER = RunnerType(
    "evals_dagster.runners.shell:ShellRunner",
    in_container=True,
    has_tools=True,
    in_terminal=True,
    honours=("sampling", "image", "shell", "files"),
    meters_calls=True,
)


class Settings(api_settings.Settings):
    used_keys = CALL_KEYS | {"image", "stream"}

    shell: ShellOptions = Field(ShellOptions(), description="The loop's settings.")

    @property
    def is_local(self) -> bool:
        return not self.base_url

    def uses(self, key: str) -> bool:
        return self.is_local if key == "source" else super().uses(key)

    def with_program(self, program: Mapping[str, Any]) -> Self:
        return super().with_program({**program, "shell": self.shell.model_copy(update=program.get("shell"))})

    def thinking_sent(self, model: Model, level: Thinking) -> str:
        return "{}" if self.is_local else super().thinking_sent(model, level)
