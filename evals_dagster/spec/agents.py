"""Agents: the named set-ups, from a prompt to a whole program, that an experiment tries a model with."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import Field, JsonValue, model_validator

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.equipment import Equipment, read_files, read_mcp, read_skills
from evals_dagster.spec.fields import AlsoWritten, Keyword, Name, OneOrMore, Record, Settings, Spec
from evals_dagster.spec.file_reader import read_text
from evals_dagster.spec.files import NO_FILES, File, Tree
from evals_dagster.spec.messages import Message, from_openai
from evals_dagster.spec.providers import Endpoint, Provider, ShellOptions
from evals_dagster.spec.templates import column_name, names_in, template_for

if TYPE_CHECKING:
    from evals_dagster.spec.task import Task

_PROMPT_PLACE = re.compile(r"\{\{\s*prompt\s*\}\}", re.IGNORECASE)
WORDED = "_prompts"
"""The column in which a plan keeps what the agents' functions made of a row."""
_PROGRAM = ("runner", "image", "command", "env", "shell")


class Agent(Record):
    """With its files read. A field that is left at its default is in no hash, so more can be added."""

    instructions: str | None = None
    """A system prompt or, if it holds {{prompt}}, a wording of the user's message."""
    sampling: dict[str, JsonValue] = {}
    prompt: str | None = None
    use: str | None = None
    runner: str | None = None
    in_container: bool = False
    """Whether `runner` acts in one."""
    runner_settings: type[Provider] = Field(Provider, exclude=True)
    """The settings model of `runner`."""
    image: str | None = None
    command: list[str] = []
    env: dict[str, str] = {}
    shell: dict[str, JsonValue] = {}
    tools: tuple[str, ...] | None = None
    skills: Tree = NO_FILES
    mcp: dict[str, dict[str, JsonValue]] = {}
    files: Tree = NO_FILES

    @model_validator(mode="before")
    @classmethod
    def _reads_instructions_alone(cls, value: Any) -> Any:
        return {"instructions": value} if isinstance(value, str) else value

    @property
    def settings(self) -> dict[str, JsonValue]:
        return self.described(lambda file: f"{file.mode:o} {file.digest}")

    def described(self, describe: Callable[[File], str]) -> dict[str, JsonValue]:
        return self.model_dump(
            mode="json",
            exclude={"in_container"},
            exclude_defaults=True,
            context=lambda tree: {path: describe(file) for path, file in sorted(tree.files.items())},
        )

    @cached_property
    def equipment(self) -> Equipment:
        return Equipment(self.tools, self.skills, self.mcp, self.files)

    @property
    def identity(self) -> JsonValue:
        """What hashes cover."""
        return self.settings if self.settings.keys() - {"instructions"} else self.instructions

    @property
    def system_prompt(self) -> str | None:
        return None if _PROMPT_PLACE.search(self.instructions or "") else self.instructions

    def worded(self, task: "Task") -> Any:
        """What it makes of the task's row, for hashes. None if it only passes the task's prompt on."""
        if self.use:
            return cast(Any, task.row[WORDED])[self.use]
        return self.prompt_for(task) if self.prompt else None

    def turns_before(self, task: "Task") -> tuple[Message, ...]:
        return (*task.messages, *from_openai(self.worded(task))[:-1]) if self.use else task.messages

    def prompt_for(self, task: "Task") -> str:
        """Raises BadValue if the task's row lacks a column that `prompt` uses."""
        if self.use:
            return from_openai(self.worded(task))[-1].text
        if self.prompt is not None:
            row = {key: value for key, value in task.row.items() if column_name(key) != "prompt"}
            values = row | {"prompt": task.prompt.rstrip()}
            return str(template_for(self.prompt, values).fill(values))
        if self.instructions is None or self.system_prompt is not None:
            return task.prompt
        return _PROMPT_PLACE.sub(lambda _: task.prompt.rstrip(), self.instructions.strip())

    def applied_to(self, endpoint: Endpoint) -> Endpoint:
        if self.sampling:
            model = endpoint.model.model_copy(update={"sampling": endpoint.model.sampling | self.sampling})
            endpoint = endpoint.model_copy(update={"model": model})
        if not (program := {key: value for key in _PROGRAM if (value := getattr(self, key))}):
            return endpoint
        provider = endpoint.provider
        if self.runner and self.runner != provider.runner:
            provider = provider.for_runner(self.runner, self.runner_settings)
        return endpoint.model_copy(
            update={
                "provider": provider.with_program(program),
                "in_container": self.in_container if self.runner else endpoint.in_container,
                "program": short(digest_of(program)),
            }
        )


class AgentSpec(Spec):
    instructions: Name | None = Field(
        None, description="A file: the system prompt or, if it holds {{prompt}}, the user's message."
    )
    sampling: Settings = Field({}, description="Sent with every call, over the model's own.")
    prompt: str | None = Field(None, description="The user's message, from {{prompt}} and the row's columns.")
    use: Name | None = Field(
        None,
        description="file.py:function, which turns a row into the prompt or the messages, alike each time.",
    )
    runner: Annotated[Name, Keyword] | None = Field(None, description="In place of the provider's.")
    image: Name | None = Field(None, description="Holds the program. Pin it as NAME@sha256:...")
    command: OneOrMore[str] = Field([], description="For the runner `command`.")
    env: dict[str, str] = Field({}, description="Variables for the program. Recorded: never keys.")
    shell: ShellOptions = Field(ShellOptions(), description="For the runner `shell`.")
    tools: OneOrMore[Annotated[Name, Keyword]] | None = Field(
        None, description="The only ones of the program's own tools that it may use."
    )
    skills: OneOrMore[Name] = Field([], description="Directories of skills, each skill with its SKILL.md.")
    mcp: Name | None = Field(None, description="A JSON file of MCP servers, under `mcpServers`.")
    files: dict[Name, Name] = Field(
        {}, description="By path in the working directory, a file or directory. Left out of the patch."
    )

    @model_validator(mode="before")
    @classmethod
    def _reads_a_file_alone(cls, value: Any) -> Any:
        return {"instructions": value} if isinstance(value, str) else value

    def read(self, directory: Path) -> Agent:
        text = (
            None if self.instructions is None else read_text(directory / self.instructions, limits.SPEC_BYTES)
        )
        tools = self.tools and (name.strip() for names in self.tools for name in names.split(","))
        plain = Agent(
            instructions=text,
            shell=self.shell.model_dump(exclude_unset=True),
            tools=None if tools is None else tuple(sorted(set(tools))),
            mcp=read_mcp(directory / self.mcp) if self.mcp else {},
            **self.model_dump(include={"sampling", "prompt", "use", "runner", "image", "command", "env"}),
        )
        agent = plain.model_copy(
            update={
                "skills": read_skills([directory / name for name in self.skills]),
                "files": read_files({target: directory / name for target, name in self.files.items()}),
            }
        )
        if self.prompt is not None and not names_in(self.prompt):
            raise UsageError("its prompt would be the same for every task; put {{prompt}} or a column in it")
        if self.use and self.prompt is not None:
            raise UsageError("both its prompt and its function give the user's message; keep one")
        if (self.use or self.prompt is not None) and agent.system_prompt != text:
            raise UsageError("both its prompt and its file give the user's message; keep one")
        return agent


AnyAgent = Annotated[AgentSpec, AlsoWritten({"type": "string"})]


def differences(agents: Mapping[str, Agent]) -> dict[str, dict[str, JsonValue]]:
    """For each setting in which the agents differ, as in `sampling.temperature`, its value by agent."""
    flat = {name: _flat(agent.described(_content)) for name, agent in agents.items()}
    keys = dict.fromkeys(key for settings in flat.values() for key in settings)
    every = {key: {name: settings.get(key) for name, settings in flat.items()} for key in keys}
    return {key: values for key, values in every.items() if len(set(map(repr, values.values()))) > 1}


def _content(file: File) -> str:
    if b"\0" in file.data:
        return f"{file.size:,} bytes, {short(file.digest)}"
    text = file.data.decode(errors="backslashreplace")
    return f"{text}\n(executable)" if file.executable else text


def _flat(settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    flat: dict[str, JsonValue] = {}
    for key, value in settings.items():
        flat |= (
            {f"{key}.{inner}": item for inner, item in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
    return flat
