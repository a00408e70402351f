"""A task's images and variables, as the experiment's settings make them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from evals_dagster.errors import UsageError
from evals_dagster.kinds.terminal.directories import read_as_it_is
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.files import Tree, shown
from evals_dagster.spec.services import Source, TerminalSettings, ignored_by_docker

_BASE = re.compile(r"^([ \t]*(?:FROM[ \t]+(?:--\S+[ \t]+)*|COPY\b.*?--from=))(\S+)", re.I | re.M)
_STAGE = re.compile(r"^[ \t]*FROM\b.*[ \t]AS[ \t]+(\S+)", re.I | re.M)
_ARGUMENT = re.compile(r"""^[ \t]*ARG[ \t]+(\w+)=["']?([^\s"']*)""", re.I | re.M)
_VARIABLE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)(?:(:?[-?+])([^}]*))?\})")


class Unsupported(Exception):
    """The task is sound, but asks for something that cannot be given. Other tasks still run."""


@dataclass(frozen=True)
class Sources:
    directory: Path
    """The task's."""
    settings: TerminalSettings
    build_seconds: float

    def pulled(self, name: str) -> Source:
        return Source(self._mirrored(name), task=self.directory.name)

    def built(
        self,
        context: Path,
        dockerfile: str = "Dockerfile",
        arguments: Mapping[str, str] = {},
        target: str | None = None,
    ) -> Source:
        dockerfile = Path(dockerfile).as_posix()
        rules = read_bytes(context / ".dockerignore") if (context / ".dockerignore").is_file() else b""
        files = read_as_it_is(context, ignored_by_docker(rules, dockerfile))
        if not (recipe := files.files.get(dockerfile)):
            raise UsageError(f"{shown(context / dockerfile)} is missing; add it, or name a prebuilt image")
        text = recipe.data.decode(errors="surrogateescape")
        known, stages = dict(_ARGUMENT.findall(text)) | dict(arguments), set(_STAGE.findall(text))

        def based(found: re.Match[str]) -> str:
            name = _VARIABLE.sub(lambda used: known.get(used[2] or used[3], used[0]), found[2])
            mirror = name if name in stages or name.isdecimal() or name == "scratch" else self._mirrored(name)
            return found[0] if mirror == name else found[1] + mirror

        files |= Tree.of({dockerfile: _BASE.sub(based, text).encode(errors="surrogateescape")})
        tag = short(digest_of(files.digest, dockerfile, arguments, target), 16)
        source = Source(f"localhost/evals-task:{tag}", files, dockerfile, dict(arguments), target)
        return replace(
            source,
            layout=short(files.layout.digest, 8) if files.layout.digest else "",
            task=self.directory.name,
            build_network=self.settings.build_network,
            build_seconds=self.build_seconds,
        )

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """In task.toml, only a value that is all one ${NAME} or ${NAME:-default} is filled in."""
        return {
            name: self.filled(value) if re.fullmatch(r"\$\{\w+(:-[^}]*)?\}", value) else value
            for name, value in env.items()
        }

    def filled(self, text: str, given: Mapping[str, str] = {}) -> str:
        """As Compose fills it, but never from this machine's environment, where keys are."""

        def value_of(found: re.Match[str]) -> str:
            name, (rule, other) = found[2] or found[3], found.group(4, 5)
            value = self.settings.variables.get(name, given.get(name))
            is_set = bool(value) if rule and rule[0] == ":" else value is not None
            if found[1] or (rule and rule[-1] == "+"):
                return found[1] or (other if is_set else "")
            if is_set or (rule and rule[-1] == "-"):
                return (value or "") if is_set else other
            raise Unsupported(
                f"the variable {name} of this machine, and no container gets those "
                "(a value that is no secret can go under terminal.variables, or in --variable of `tasks verify`)"
            )

        return _VARIABLE.sub(value_of, text)

    def _mirrored(self, image: str) -> str:
        mirrors, name = self.settings.mirrors, _in_full(image)
        exact = {_in_full(key): to for key, to in mirrors.items() if not key.endswith("/")}
        if found := exact.get(name) or exact.get(name.partition("@")[0]):
            return found
        prefixes = sorted((key for key in mirrors if key.endswith("/") and name.startswith(key)), key=len)
        return f"{mirrors[prefixes[-1]].rstrip('/')}/{name.removeprefix(prefixes[-1])}" if prefixes else image


def _in_full(image: str) -> str:
    """With the registry and the tag that the engine would assume."""
    host, slash, rest = image.partition("/")
    if not slash or not (re.search(r"[.:]", host) or host == "localhost"):
        host, rest = "docker.io", image
    rest = f"library/{rest}" if host == "docker.io" and "/" not in rest else rest
    return f"{host}/{rest}" if ":" in rest else f"{host}/{rest}:latest"
