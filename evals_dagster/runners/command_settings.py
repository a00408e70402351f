"""The settings of the runner `command`."""

from dataclasses import replace

from evals_dagster.runners.api_settings import unknown_thinking_format
from evals_dagster.runners.contained_settings import PROGRAM, PROGRAM_KEYS, ProgramSettings
from evals_dagster.spec.agents import Agent
from evals_dagster.spec.media import is_one_recording
from evals_dagster.spec.providers import Faults, Model
from evals_dagster.spec.task import Task

RUNNER = replace(
    PROGRAM,
    path="evals_dagster.runners.command:CommandRunner",
    required_keys=("command",),
    takes_audio=True,
    honours=(*PROGRAM.honours, "command", "env"),
)
_VARIABLES = {"skills": "EVALS_SKILLS", "mcp": "EVALS_MCP_CONFIG"}
"""How an agent's keys are handed to the program."""


class Settings(ProgramSettings):
    used_keys = PROGRAM_KEYS | {"command", "env"}
    always_uses_tools = True

    def faults(self, model: Model) -> Faults:
        yield from super().faults(model)
        yield from unknown_thinking_format(self)

    def agent_faults(self, agent: Agent) -> Faults:
        for key, variable in _VARIABLES.items():
            if key in agent.settings and variable not in " ".join(self.command):
                yield (key,), f"the command would ignore this key; hand ${variable} to the program"

    def task_fault(self, model: Model, task: Task) -> str | None:
        if self.base_url or is_one_recording(task.attachments.files):
            return None
        return (
            f'has the runner command, whose agent needs a model for "{task.id}"; give its provider a base_url'
        )
