"""What an agent is given to work with: tools, skills, MCP servers and files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Keyword, Name, Spec
from evals_dagster.spec.file_reader import read_file, read_text, read_tree
from evals_dagster.spec.files import NO_FILES, File, Tree, shown
from evals_dagster.spec.scenario import Scenario

SKILL = "SKILL.md"
McpServers = Mapping[str, Mapping[str, JsonValue]]
"""By name. Each has `type` (stdio, http or sse), and command, args and env or else url and headers."""

_DESCRIBED = re.compile(r"\A---\s*\n(?:(?!---).*\n)*?description:\s*\S")


@dataclass(frozen=True)
class Equipment:
    tools: tuple[str, ...] | None = None
    """Default: the program's own."""
    skills: Tree = NO_FILES
    """One directory for each skill."""
    mcp: McpServers = field(default_factory=dict)
    files: Tree = NO_FILES
    """For the working directory. They are no part of the answer."""


class McpServer(Spec):
    type: Annotated[Literal["stdio", "http", "streamable-http", "sse"], Keyword] | None = None
    command: Name | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: Name | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_started_or_reached(self) -> Self:
        if bool(self.command) == bool(self.url) or self.type == ("stdio" if self.url else "http"):
            raise ValueError("give either a `command` to start, or a `url` to reach")
        if "${" in self.model_dump_json():
            raise ValueError("environment variables are not passed into containers; write the value itself")
        return self

    def plain(self) -> dict[str, JsonValue]:
        kind = "stdio" if self.command else "sse" if self.type == "sse" else "http"
        return self.model_dump(mode="json", exclude_defaults=True) | {"type": kind}


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,40}", name, re.ASCII):
        raise ValueError("name a server with at most 40 letters, digits, _ and -")
    return name


class _McpFile(Spec):
    """As Claude Code, Cursor and Pi write it, or as VS Code does."""

    mcpservers: dict[Annotated[str, BeforeValidator(_server_name)], McpServer] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _finds_the_servers(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            "mcpservers" if key in ("servers", "mcp_servers") else key: item
            for key, item in value.items()
            if key != "$schema"
        }


def read_mcp(path: Path) -> dict[str, dict[str, JsonValue]]:
    return {name: server.plain() for name, server in Document.read(path).parse(_McpFile).mcpservers.items()}


def servers_of(scenario: Scenario) -> dict[str, dict[str, JsonValue]]:
    return {
        re.sub(r"[^\w-]", "_", str(server["name"]), flags=re.ASCII): {
            **{key: value for key, value in server.items() if key not in ("name", "transport")},
            "type": str(server["transport"]).removeprefix("streamable-"),
        }
        for server in scenario.mcp_servers
    }


def read_skills(directories: list[Path]) -> Tree:
    """Each directory is one skill, or holds one directory for each."""
    skills: dict[str, Tree] = {}
    for directory in directories:
        tree = read_tree(directory)
        places = [""] if SKILL in tree.files else [p[: -len(SKILL)] for p in tree.files if _opens_a_skill(p)]
        if not places:
            raise UsageError(f"{shown(directory)} holds no skill; give each a directory with a {SKILL}")
        for place in places:
            name, text = place.rstrip("/") or directory.resolve().name, read_text(directory / place / SKILL)
            if not _DESCRIBED.search(text):
                raise UsageError(
                    f"{shown(directory / place / SKILL)}:1: no agent would be told of this skill; "
                    "begin it with a line `---`, then `name:` and `description:`, then `---`"
                )
            if name in skills:
                raise UsageError(f'two skills are named "{name}"; rename one of their directories')
            own = {path.removeprefix(place): f for path, f in tree.files.items() if path.startswith(place)}
            skills[name] = Tree(own) | Tree.of({SKILL: text.encode()})
    return _bounded({f"{name}/{path}": f for name, tree in skills.items() for path, f in tree.files.items()})


def read_files(sources: Mapping[str, Path]) -> Tree:
    """`sources` has a file or a directory for each path in the working directory."""
    files: dict[str, File] = {}
    for target, source in sources.items():
        found = read_tree(source).under(target).files if source.is_dir() else {target: read_file(source)}
        for path, file in found.items():
            parts = PurePosixPath(path).parts
            if not parts or {"/", "..", ".git"} & {*parts} or path.startswith("~") or not path.isprintable():
                raise UsageError(
                    f'"{target}" is no path inside the working directory; write one like AGENTS.md'
                )
            files["/".join(parts)] = file
    return _bounded(files)


def _opens_a_skill(path: str) -> bool:
    return path.partition("/")[2] == SKILL


def _bounded(files: dict[str, File]) -> Tree:
    if sum(file.size for file in files.values()) > limits.INPUT_BYTES:
        raise UsageError(
            f"its files are over the limit of {limits.INPUT_BYTES // limits.MIB} MiB; put programs in an image"
        )
    return Tree(files)
